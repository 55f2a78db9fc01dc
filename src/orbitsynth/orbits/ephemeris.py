"""Interpolation of many trajectories from states at evenly spaced times."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import polyder, polyvander

from orbitsynth.arrays import Floats, Integers

# Hermite interpolation through six states is accurate to millimetres for low orbits at 300 s steps.
MARGIN_COUNT = 2
"""The number of states needed beyond each end of the interpolated span."""
_NODES = np.arange(-MARGIN_COUNT, MARGIN_COUNT + 2) - 0.5
_POWERS = np.eye(2 * len(_NODES))
_BATCH_SIZE = 100_000


def _evaluate_monomials(positions: Floats) -> Floats:
    """Return [positions, value or derivative, power]."""
    powers = polyvander(positions, len(_POWERS) - 1)
    return np.stack([powers, powers[:, :-1] @ polyder(_POWERS)], axis=1)


_FIT_MATRIX = np.linalg.inv(_evaluate_monomials(_NODES).reshape(len(_POWERS), -1))


@dataclass(frozen=True, eq=False)
class Ephemeris:
    """The states of many objects. Its methods raise `ValueError` for a time outside `time_s`."""

    time_s: Floats
    state: Floats
    """[objects, times, 6] in km and km/s."""

    def at(self, rows: Integers, time_s: Floats) -> Floats:
        """Return the states [..., 6] of the objects `rows` at `time_s`. The arguments broadcast."""
        rows, time_s = np.broadcast_arrays(rows, time_s)
        result = np.empty((rows.size, 6))
        for begin in range(0, rows.size, _BATCH_SIZE):
            batch = slice(begin, begin + _BATCH_SIZE)
            nodes, weights = self._compute_stencil(time_s.flat[batch])
            samples = self.state[rows.flat[batch][:, None], nodes].reshape(len(nodes), -1, 3)
            result[batch] = (weights @ samples).reshape(-1, 6)
        return result.reshape(*rows.shape, 6)

    def interpolate_states(self, time_s: float) -> Floats:
        """Return the states [objects, 6] of all objects at one time."""
        return self.at(np.arange(len(self.state)), np.array(time_s))

    def interpolate_positions(self, time_s: Floats) -> Floats:
        """Return the positions [times, 3, objects] of all objects at `time_s`."""
        stencils, weights = self._compute_stencil(time_s)
        # Only the states that are used are copied, since a long ephemeris is read in many calls.
        first = stencils.min(initial=len(self.time_s))
        states = self.state[:, first : stencils.max(initial=0) + 1]
        by_time = states.transpose(1, 2, 0).reshape(2 * states.shape[1], 3 * len(states))
        result = np.empty((len(time_s), by_time.shape[1]))
        for index, nodes in enumerate(stencils - first):
            result[index] = np.einsum(
                "k,kn->n", weights[index, 0], by_time[2 * nodes[0] : 2 * nodes[-1] + 2]
            )
        return result.reshape(len(time_s), 3, len(self.state))

    def _compute_stencil(self, time_s: Floats) -> tuple[Integers, Floats]:
        step_s = self.time_s[1] - self.time_s[0]
        position = (time_s - self.time_s[0]) / step_s
        if np.any((position < 0) | (position > len(self.time_s) - 1)):
            raise ValueError(
                f"time_s must be from {self.time_s[0]:g} to {self.time_s[-1]:g}, "
                f"got {time_s.min():g} to {time_s.max():g}"
            )
        left = (
            np.floor(position).astype(int).clip(MARGIN_COUNT, len(self.time_s) - MARGIN_COUNT - 2)
        )
        weights = _evaluate_monomials(position - left - 0.5) @ _FIT_MATRIX
        weights[..., 1::2] *= step_s
        weights[:, 1] /= step_s
        return left[:, None] + np.arange(-MARGIN_COUNT, MARGIN_COUNT + 2), weights


def compute_covering_times(begin_s: float, end_s: float, step_s: float) -> Floats:
    """Return the multiples of `step_s` that are needed to interpolate from `begin_s` to `end_s`."""
    return step_s * np.arange(
        np.floor(begin_s / step_s) - MARGIN_COUNT, np.ceil(end_s / step_s) + MARGIN_COUNT + 1
    )
