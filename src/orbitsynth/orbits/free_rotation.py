"""Torque-free rotation in closed form, which costs the same after a second and after a month."""

import numpy as np
from scipy.integrate import cumulative_simpson
from scipy.spatial.transform import Rotation
from scipy.special import ellipj, ellipk, ellipkinc

from orbitsynth.arrays import Floats

_TABLE_SIZE = 2049
_MAX_PARAMETER = 1 - 1e-9  # At 1, the motion follows the separatrix and has no period.


class FreeRotation:
    """Jacobi's solution of Euler's equations (Landau and Lifshitz, Mechanics, §37).

    Its rate is set by `period_s`: the mean time in which the long axis, that of least inertia,
    circles the angular momentum. That is the period which dominates a light curve.

    Args:
        inertia: [3, 3] in the body frame, in any unit.
        momentum_body: The unit vector of the angular momentum in the body frame at time 0. It must
            not be exactly the axis of least inertia.
        attitude: From the body frame to GCRS at time 0.
        period_s: See above.
    """

    def __init__(
        self, inertia: Floats, momentum_body: Floats, attitude: Rotation, period_s: float
    ) -> None:
        moments, axes = np.linalg.eigh(inertia)
        inverse = (1 + 1e-9 * np.array([1, 0, -1])) / moments  # The offsets separate equal moments.
        is_short_axis_mode = inverse @ (momentum_body @ axes) ** 2 < inverse[1]
        # The momentum circles the third axis, on its positive side.
        order = [0, 1, 2] if is_short_axis_mode else [2, 1, 0]
        a1, a2, a3 = self._inverse = inverse[order]
        axes = axes[:, order] * np.where(momentum_body @ axes[:, order] < 0, -1, 1)
        axes[:, 1] = np.cross(axes[:, 2], axes[:, 0])
        h1, h2, _ = momentum_body @ axes
        ratio = np.sqrt((a1 - a3) / (a2 - a3))
        sine = max(np.hypot(h1, h2 / ratio), 1e-12)
        self._amplitudes = np.array([sine, ratio * sine, np.sqrt(max(1 - sine**2, 1e-24))])
        self._parameter = min(
            (sine / self._amplitudes[2]) ** 2 * (a1 - a2) / (a2 - a3), _MAX_PARAMETER
        )
        self._is_flat_spin = is_short_axis_mode and sine < 1e-9
        self._initial_phase = ellipkinc(np.arctan2(h2 / ratio, h1), self._parameter)
        phase_rate = self._amplitudes[2] * (a1 - a3) / ratio
        # The precession rate is periodic in the phase, so one cycle is tabulated.
        self._phases = np.linspace(0, 4 * ellipk(self._parameter), _TABLE_SIZE)
        squares = self._compute_momentum(self._phases)[:, :2] ** 2
        precession_rate = squares @ (a1, a2) / squares.sum(axis=1)
        self._precession_rad = cumulative_simpson(
            precession_rate / phase_rate, x=self._phases, initial=0
        )
        cycle_rad = abs(self._precession_rad[-1]) - 2 * np.pi * is_short_axis_mode
        self._phase_rate = np.sign(phase_rate) * 2 * np.pi / period_s * self._phases[-1] / cycle_rad
        self.secondary_period_s = float(self._phases[-1] / abs(self._phase_rate))
        """The period of the angular momentum in the body frame."""
        self.momentum_scale = float(self._phase_rate / phase_rate)
        """The magnitude of the angular momentum, in the unit of `inertia` per second."""
        self._mean_rate_rad_s = 2 * np.pi / period_s
        self._to_principal = Rotation.from_matrix(axes.T)
        self._to_gcrs = attitude * self._compute_relative_attitude(np.zeros(1))[0].inv()

    def compute_attitude(self, time_s: Floats) -> Rotation:
        """Return the rotations from the body frame to GCRS at `time_s` [times]."""
        return self._to_gcrs * self._compute_relative_attitude(time_s)

    def compute_rate_rad_s(self, time_s: Floats) -> Floats:
        """Return the magnitude of the angular velocity at `time_s`."""
        momentum = self._compute_momentum(self._initial_phase + self._phase_rate * time_s)
        return np.asarray(self.momentum_scale * np.linalg.norm(self._inverse * momentum, axis=1))

    def _compute_momentum(self, phase: Floats) -> Floats:
        sn, cn, dn, _ = ellipj(phase % (4 * ellipk(self._parameter)), self._parameter)
        return np.asarray(self._amplitudes * np.column_stack([cn, sn, dn]))

    def _compute_relative_attitude(self, time_s: Floats) -> Rotation:
        """Return rotations from the body frame to a fixed one whose z axis is the momentum."""
        if self._is_flat_spin:  # The Euler angles are singular.
            return (
                Rotation.from_rotvec(np.outer(time_s, (0, 0, self._mean_rate_rad_s)))
                * self._to_principal
            )
        phase = self._initial_phase + self._phase_rate * time_s
        h1, h2, h3 = self._compute_momentum(phase).T
        cycles, remainder = np.divmod(phase, self._phases[-1])
        precession = cycles * self._precession_rad[-1] + np.interp(
            remainder, self._phases, self._precession_rad
        )
        angles = np.column_stack([precession, np.arctan2(np.hypot(h1, h2), h3), np.arctan2(h1, h2)])
        return Rotation.from_euler("ZXZ", angles) * self._to_principal
