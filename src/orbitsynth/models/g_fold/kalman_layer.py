"""The adaptive Kalman layer (section 3.2 and appendix A.1). It runs on the CPU, in float64.

It follows the linearisation of the dataset's filter, the reference, by matrix products.
"""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, from_numpy, nn
from torch.nn.functional import logsigmoid, pad

from orbitsynth.arrays import Array, Floats, Integers
from orbitsynth.datasets.debris.reader import Measured
from orbitsynth.noise.radar import compute_bias_jacobian
from orbitsynth.orbits.dynamics import Transition
from orbitsynth.orbits.kalman import Filter, Update
from orbitsynth.orbits.tracks import Estimates, concatenate_tables, select_rows

STATE_COUNT = 7
BIAS_COUNT = 4
MEASUREMENT_SIZE = 6
NOMINAL_CONCENTRATION = 1e9  # 6.5″
DEFAULT_OUTLIER_LOGIT = -5.0
MAX_LOG_FACTOR = 8.0
MISFIT_DECAY = 0.7  # Of the moving average of an object's misfits, per measurement.
_IS_BIAS = torch.tensor([0.0] * STATE_COUNT + [1.0] * BIAS_COUNT, dtype=torch.float64)


@dataclass(frozen=True, eq=False)
class Steps:
    """A table of filter steps, each a prediction and an update.

    An object's last step predicts to the epoch, and has no measurement. Measurements are whitened
    by their stated noise, and padded with zeros to the radar's six values.
    """

    row: Integers
    time_s: Floats
    transition: Floats
    process_noise: Floats
    correction: Floats
    """The reference filter's update of its state."""
    residual: Floats
    jacobian: Floats
    """By the states, and then by the site's biases: three of pointing and one of range."""
    present: Array
    """Which of the six values were measured."""
    concentration: Floats
    """Of an optical direction. It is 0 in other steps."""
    new_site: Array
    """Whether the object's previous measurement was from another site."""


@dataclass(frozen=True, eq=False)
class Reference:
    prior: Estimates
    steps: Steps
    """In time order for each object."""
    final_state: Floats
    """The reference filter's state at the epoch."""


def compute_reference(tracker: Filter, measured: Measured) -> Reference:
    """Run `tracker` on `measured`, and record its linearisation at every step."""
    latest = deepcopy(measured.prior)
    last_site = np.full(len(latest.state), np.nan)
    steps = [
        _build_update_steps(update, measured, last_site)
        for update in tracker.apply_measurements(latest, measured.radar, measured.optical)
    ]
    final, _ = tracker.propagate_covariance(latest, 0.0)
    steps.append(_build_prediction_steps(np.arange(len(latest.state)), final))
    return Reference(measured.prior, concatenate_tables(steps), final.state)


def _build_prediction_steps(rows: Integers, transition: Transition) -> Steps:
    shape = (len(rows), MEASUREMENT_SIZE)
    return Steps(
        row=rows,
        time_s=np.zeros(len(rows)),
        transition=transition.matrix,
        process_noise=transition.process_noise,
        correction=np.zeros_like(transition.state),
        residual=np.zeros(shape),
        jacobian=np.zeros((*shape, STATE_COUNT + BIAS_COUNT)),
        present=np.zeros(shape, bool),
        concentration=np.zeros(len(rows)),
        new_site=np.zeros(len(rows), bool),
    )


def _build_update_steps(update: Update, measured: Measured, last_site: Floats) -> Steps:
    """Also records each object's site in `last_site`, where optical sites are negative."""
    steps = _build_prediction_steps(update.rows, update.transition)
    size = update.residual.shape[1]
    table = select_rows(getattr(measured, update.sensor), update.measurements)
    steps.time_s[:] = table.time_s
    steps.present[:, :size] = True
    steps.correction[:] = update.updated - update.transition.state
    steps.jacobian[:, :size, :STATE_COUNT] = update.jacobian
    if update.sensor == "radar":
        los_km = table.state[:, :3] - table.site_km
        steps.jacobian[..., STATE_COUNT:] = compute_bias_jacobian(los_km, table.covariance)
    else:
        los_km = update.transition.state[:, :3] - table.site_km
        by_rotation = np.cross(los_km[:, None], update.jacobian[..., :3])
        steps.jacobian[:, :size, STATE_COUNT:-1] = by_rotation / np.sqrt(NOMINAL_CONCENTRATION)
        steps.concentration[:] = table.concentration
    site = table.site if update.sensor == "radar" else -1 - table.site
    steps.new_site[:] = last_site[update.rows] != site
    last_site[update.rows] = site
    whitening = np.linalg.inv(np.linalg.cholesky(update.noise))
    steps.jacobian[:, :size] = whitening @ steps.jacobian[:, :size]
    steps.residual[:, :size] = np.matvec(whitening, update.residual)
    return steps


class Posterior(NamedTuple):
    offset: Tensor
    """From the reference filter's state."""
    covariance: Tensor
    log_loss: Tensor
    """Each object's negative log likelihood of its measurements, each given the earlier ones."""


class KalmanLayer(nn.Module):
    """A Kalman filter with learned noise, which equals the reference filter if its weights are zero.

    A measurement is either an inlier or an outlier with a larger noise: both updates are computed,
    and merged by their likelihoods. Four more states hold the biases of the site that last measured
    the object, so that the measurements of one pass can have a common error.
    """

    def __init__(self) -> None:
        super().__init__()
        self.log_prior_sigma = nn.Parameter(torch.zeros(2))  # Of the orbit, and of drag.
        # These two are initialised away from zero, where they have no gradient.
        self.outlier_log_variance = nn.Parameter(torch.tensor(4.0))
        self.bias_sigmas = nn.Parameter(torch.full((2, 2), 0.3))  # [sensor, pointing or range]
        self.adaptation = _build_zero_output_mlp(5, 4)
        self.optical_map = _build_zero_output_mlp(1, 1)
        self.double()

    @torch.no_grad()
    def estimate_states(self, reference: Reference) -> Estimates:
        """Return the estimates at the epoch of all objects in `reference`."""
        offset, covariance, _ = self(reference, np.arange(len(reference.final_state)))
        return replace(
            reference.prior,
            time_s=np.zeros(len(offset)),
            state=reference.final_state + offset[:, :STATE_COUNT].numpy(),
            covariance=covariance[:, :STATE_COUNT, :STATE_COUNT].numpy(),
        )

    def forward(self, reference: Reference, rows: Integers) -> Posterior:
        """Return the posterior at the epoch of the objects `rows` of `reference`."""
        # Sorted by descending track length, the unfinished objects are always a prefix.
        order = np.argsort(-np.bincount(reference.steps.row)[rows], kind="stable")
        prior = select_rows(reference.prior, rows[order])
        sigma = self.log_prior_sigma[[0] * 6 + [1]].exp()
        covariance = _pad_bias_states(from_numpy(prior.covariance) * sigma * sigma[:, None])
        mean_misfit = sigma.new_zeros(len(rows))
        time_s = prior.time_s
        finished = []
        active = Posterior(torch.zeros_like(covariance[:, 0]), covariance, mean_misfit)
        for step in _iterate_batches(reference.steps, rows[order]):
            count = len(step.row)
            finished.append([tensor[count:] for tensor in active])
            features = from_numpy(_build_features(step, time_s[:count], prior.solar_m2_kg[:count]))
            factors = _limit_log_factor(
                self.adaptation(torch.column_stack([features, mean_misfit[:count]]))
            )
            active = _predict_step(
                Posterior(*(tensor[:count] for tensor in active)), step, factors[:, 0]
            )
            active, misfit = self._update_step(active, step, factors[:, 1:3], factors[:, 3])
            mean_misfit = MISFIT_DECAY * mean_misfit[:count] + (1 - MISFIT_DECAY) * misfit
            time_s = step.time_s
        chunks = zip(active, *reversed(finished), strict=True)
        return Posterior(*(torch.cat(chunk)[order.argsort()] for chunk in chunks))

    def _update_step(
        self, predicted: Posterior, step: Steps, log_noise: Tensor, outlier_logit: Tensor
    ) -> tuple[Posterior, Tensor]:
        """Return the posterior, and the misfit: log(1 + normalised innovation squared)."""
        sigmas = pad(self.bias_sigmas[:, [0, 0, 0, 1]], (STATE_COUNT, 0), value=1.0)
        jacobian = (
            from_numpy(step.jacobian) * sigmas[from_numpy(step.concentration > 0).long(), None]
        )
        present = from_numpy(step.present)
        log_noise = log_noise.repeat_interleave(3, 1) + self._compute_optical_log_noise(step)
        noise = (torch.stack([log_noise, log_noise + self.outlier_log_variance]) * present).exp()
        innovation = from_numpy(step.residual)[..., None] - jacobian @ predicted.offset[..., None]
        cross = jacobian @ predicted.covariance
        root = torch.linalg.cholesky(cross @ jacobian.mT + noise.diag_embed())
        # With S = HPHᵀ + R, [HP ν]ᵀ S⁻¹ [HP ν] holds KHP, Kν and νᵀS⁻¹ν.
        whitened = torch.linalg.solve_triangular(
            root, torch.cat([cross, innovation], -1), upper=False
        )
        gram = whitened.mT @ whitened
        correction = gram[..., :-1, -1]
        distance2 = gram[..., -1, -1]

        logit = outlier_logit + DEFAULT_OUTLIER_LOGIT
        log_volume = root.diagonal(dim1=-2, dim2=-1).log().sum(-1)
        log_likelihood = logsigmoid(torch.stack([-logit, logit])) - distance2 / 2 - log_volume
        weight = log_likelihood.softmax(0)[..., None]
        spread = correction[1] - correction[0]
        covariance = predicted.covariance - (weight[..., None] * gram[..., :-1, :-1]).sum(0)
        covariance = covariance + (weight[0] * weight[1] * spread)[..., None] * spread[:, None]
        reference_correction = pad(from_numpy(step.correction), (0, BIAS_COUNT))
        posterior = Posterior(
            predicted.offset + (weight * correction).sum(0) - reference_correction,
            (covariance + covariance.mT) / 2,
            predicted.log_loss - log_likelihood.logsumexp(0),
        )
        return posterior, (distance2[0] / present.sum(1).clamp(min=1)).log1p()

    def _compute_optical_log_noise(self, step: Steps) -> Tensor:
        """Return the log of the learned factor on the stated variance 1/κ."""
        concentration = from_numpy(step.concentration[:, None])
        log_concentration = (concentration.clamp(min=1.0) / NOMINAL_CONCENTRATION).log()
        return (concentration > 0) * _limit_log_factor(self.optical_map(log_concentration))


def _predict_step(posterior: Posterior, step: Steps, log_process_noise: Tensor) -> Posterior:
    """At a new site, the bias states are reset to zero mean and unit variance."""
    reset = (from_numpy(step.new_site[:, None]) * _IS_BIAS).diag_embed()
    matrix = _pad_bias_states(from_numpy(step.transition)) + _IS_BIAS.diag() - reset
    noise = log_process_noise.exp()[:, None, None] * from_numpy(step.process_noise)
    covariance = matrix @ posterior.covariance @ matrix.mT + _pad_bias_states(noise) + reset
    return Posterior((matrix @ posterior.offset[..., None])[..., 0], covariance, posterior.log_loss)


def _iterate_batches(steps: Steps, rows: Integers) -> Iterator[Steps]:
    """Yield the first step of each object in `rows`, then the second of those that have one, etc."""
    by_object = steps.row.argsort(kind="stable")
    counts = np.bincount(steps.row)
    first = (counts.cumsum() - counts)[rows]
    for index in range(counts[rows].max()):
        yield select_rows(steps, by_object[first[counts[rows] > index] + index])


def _build_features(step: Steps, previous_s: Floats, solar_m2_kg: Floats) -> Floats:
    """Return the inputs of the noise model: sensor type, time since the last step, and C_R·A/m."""
    gap = np.log1p((step.time_s - previous_s) / 60) / 3
    return np.column_stack([step.concentration > 0, step.present[:, -1], gap, np.sqrt(solar_m2_kg)])


def _pad_bias_states(matrix: Tensor) -> Tensor:
    return pad(matrix, (0, BIAS_COUNT, 0, BIAS_COUNT))


def _build_zero_output_mlp(input_size: int, output_size: int) -> nn.Module:
    last = nn.Linear(12, output_size)
    for parameter in last.parameters():
        nn.init.zeros_(parameter)
    return nn.Sequential(nn.Linear(input_size, 12), nn.Tanh(), last)


def _limit_log_factor(log_factor: Tensor) -> Tensor:
    return MAX_LOG_FACTOR * torch.tanh(log_factor / MAX_LOG_FACTOR)
