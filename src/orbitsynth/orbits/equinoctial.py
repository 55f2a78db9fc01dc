"""Equinoctial elements, in which an orbit's uncertainty stays Gaussian as it grows along track.

The elements are [n, af, ag, p, q, λ] (Broucke and Cefola, 1972): the mean motion in rad/s, the
eccentricity vector, tan(i/2) times the sine and cosine of the node, and the mean longitude. They
are defined in the RTN axes of a reference state, so no orbit is singular.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from orbitsynth.arrays import Array, Floats
from orbitsynth.orbits.constants import MU_EARTH_KM3_S2 as MU
from orbitsynth.orbits.frames import compute_rtn_axes, dot
from orbitsynth.orbits.kepler import compute_semi_major_axis_km


@dataclass(frozen=True)
class Equinoctial:
    """Reference orbits: `elements` [..., 6], and the RTN `axes` [..., 3, 3] that define them."""

    elements: Floats
    axes: Floats

    @classmethod
    def from_state(cls, state: Floats) -> Self:
        """Return the osculating orbits of `state` [..., 6], in km and km/s."""
        axes = compute_rtn_axes(state)
        radius_km = np.linalg.norm(state[..., :3], axis=-1)
        radial, transverse = (dot(axes[..., k, :], state[..., 3:]) for k in (0, 1))
        axis_km = compute_semi_major_axis_km(state)
        af = radius_km * transverse**2 / MU - 1
        ag = -radius_km * transverse * radial / MU
        e_cos = 1 - radius_km / axis_km
        e_sin = radius_km * radial / np.sqrt(MU * axis_km)
        true_minus_eccentric = 2 * np.arctan2(e_sin, 1 + np.sqrt(1 - af**2 - ag**2) - e_cos)
        elements = (np.sqrt(MU / axis_km**3), af, ag, 0.0, 0.0, -true_minus_eccentric - e_sin)
        return cls(np.stack(np.broadcast_arrays(*elements), axis=-1), axes)

    def compute_state(self, offset: Array, time_s: ArrayLike = 0.0) -> Array:
        """Return the two-body state at `time_s` of the orbit with `elements + offset` at time 0."""
        n, af, ag, p, q, longitude = np.moveaxis(self.elements + offset, -1, 0)
        longitude = longitude + n * np.asarray(time_s)
        # Newton's method for the eccentric longitude, from Danby's start.
        eccentric = longitude + np.hypot(af.real, ag.real) * 0.85 * np.sign(
            np.sin(longitude.real - np.arctan2(ag.real, af.real))
        )
        change = np.inf
        for _ in range(31):
            cos = np.cos(eccentric)
            sin = np.sin(eccentric)
            if not np.any(np.abs(change) > 1e-13):
                break
            change = (eccentric - af * sin + ag * cos - longitude) / (1 - af * cos - ag * sin)
            eccentric = eccentric - change
        a = (MU / n**2) ** (1 / 3)
        b = 1 / (1 + np.sqrt(1 - af**2 - ag**2))
        xx = 1 - ag**2 * b
        xy = af * ag * b
        yy = 1 - af**2 * b
        speed = n * a / (1 - af * cos - ag * sin)
        x = np.stack([a * (xx * cos + xy * sin - af), speed * (xy * cos - xx * sin)], axis=-1)
        y = np.stack([a * (yy * sin + xy * cos - ag), speed * (yy * cos - xy * sin)], axis=-1)
        scale = (1 + p**2 + q**2)[..., None]
        f = np.stack([1 - p**2 + q**2, 2 * p * q, -2 * p], axis=-1) / scale
        g = np.stack([2 * p * q, 1 + p**2 - q**2, 2 * q], axis=-1) / scale
        inertial = (x[..., None] * f[..., None, :] + y[..., None] * g[..., None, :]) @ self.axes
        return np.asarray(inertial.reshape(*inertial.shape[:-2], 6))

    def linearise_state(self, offset: Floats, time_s: ArrayLike = 0.0) -> tuple[Floats, Floats]:
        """Return `compute_state` and its Jacobian by the elements, by complex-step differentiation."""
        step = 1e-30
        perturbations = 1j * step * np.eye(6).reshape(6, *(1,) * (offset.ndim - 1), 6)
        states = self.compute_state(offset + perturbations, time_s)
        return states[0].real, np.moveaxis(states.imag / step, 0, -1)
