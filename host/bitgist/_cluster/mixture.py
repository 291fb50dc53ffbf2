"""The default decoder: Gaussian mixtures fitted to the whole sketch, and their objective.

Several mixtures are held in one float32 array (fits, components, parameters), in coordinates
where the expected covariance is the identity. A component is a mean, the logarithms of a
diagonal covariance, the logarithm of a weight, and a few rows F that add F'F to the covariance.

A sketch leaves the distribution uncertain. Independent fits differ where it does, so their
average is a better guess than any one, and their disagreement says how much to trust it.
"""

from itertools import cycle
from typing import NamedTuple

import numpy as np

from bitgist._cluster.kmeans import Cloud
from bitgist._cluster.observation import Mixture, Observation, smoothed
from bitgist._core.arrays import Array

_BATCH = 128  # frequencies that one step of descent looks at
_LOW_FREQUENCY_BIAS = 1.5  # what a mixture cannot follow is mostly in the high frequencies
_MEAN_WEIGHT = 0.12
_VARIANCE_WEIGHT = 0.03
_DOUBT = 20  # of a calibration, for each unit of its disagreement with the sketch's moments

# Priors. They are scaled by the misfit, so they yield where the sketch can be matched closely.
_PRIOR = 0.42
_COVARIANCE_PRIOR = 120  # the whole mixture's is the calibration's
_MEAN_PRIOR = 0.3
_MEAN_REACH = 6  # beyond which the pull to the middle fades, so that rare states can stay remote
_ALIKE_PRIOR = 0.7  # components are about equally wide
_WIDTH_PRIOR = 0.05  # and wide rather than narrow
_WEIGHT_PRIOR = 0.8
_FACTOR_PRIOR = 0.7

_FITS = 3
_STEPS = 200
_RANK = 3
_START_VARIANCE = 0.35
_RATES = (0.15, 0.1, 0.03, 0.04)  # of Adam, for each of the Parts
_REALLOCATE_AT = (0.2, 0.35, 0.5, 0.65)  # of the steps
_SPLIT = 0.7  # deviations, each way
_BOLD, _CAREFUL = 0.25, 0.5  # the power of its variance that scales a component's steps
_ROUNDS = 3  # of further descent, at most
_TIGHT = 0.12  # of the variance left within components; above it, further descent gains little
_PROGRESS = 0.7  # a round that leaves more of the misfit is the last

_PLAIN_STEPS = 120
_PLAIN_SPARES = 2  # components beyond k


class Parts(NamedTuple):
    """Views of an array of parameters."""

    means: Array
    log_variances: Array
    log_weights: Array
    factors: Array  # (..., rank, dimensions)

    @classmethod
    def of(cls, parameters: Array, d: int) -> "Parts":
        factors = parameters[..., 2 * d + 1 :].reshape(*parameters.shape[:-1], -1, d)
        weights = parameters[..., 2 * d : 2 * d + 1]
        return cls(parameters[..., :d], parameters[..., d : 2 * d], weights, factors)


class Batch(NamedTuple):
    """Some of a sketch's frequencies."""

    omega: Array
    squares: Array
    phases: Array
    targets: Array
    emphasis: Array

    @classmethod
    def of(cls, omega: Array, phases: Array, targets: Array, emphasis: Array) -> "Batch":
        arrays = omega, omega**2, phases, targets, emphasis / emphasis.sum()
        return cls(*(np.ascontiguousarray(array, np.float32) for array in arrays))


class Objective:
    def __init__(self, seen: Observation) -> None:
        expected, self.trust = _expected_covariance(seen)
        kept = 0.15 + 0.8 * self.trust
        covariance = kept * expected + (1 - kept) * np.diag(seen.variances)
        self.stretch, axes = np.linalg.eigh(covariance)  # the variance along each axis
        self.basis = (axes * np.sqrt(self.stretch)).T  # from these coordinates to the observation's
        self.frequencies, self.dimensions = seen.frequencies.shape
        self.square = seen.square

        frequencies = seen.frequencies @ self.basis.T
        emphasis = np.maximum(np.linalg.norm(frequencies, axis=1), 1) ** -_LOW_FREQUENCY_BIAS
        emphasis /= emphasis.sum()
        targets = np.array([seen.values.real, seen.values.imag])
        power = (np.pi / 4) ** 2 if seen.square else 0.5
        # The misfit that the true distribution would leave, were the windows drawn from it.
        self.noise = float((power - targets**2).sum(axis=0) @ emphasis / seen.windows)
        self._basis, self._variances = (a.astype(np.float32) for a in (self.basis, seen.variances))
        # Dealt out in order of emphasis, so that each batch is a fair sample of the whole.
        order, count = np.argsort(emphasis), -(-self.frequencies // _BATCH)
        self.whole, *self.batches = (
            Batch.of(frequencies[part], seen.phases[part], targets[:, part], emphasis[part])
            for part in (order, *(order[first::count] for first in range(count)))
        )
        inverse = np.linalg.inv(self.basis)
        self._second = (inverse.T @ expected @ inverse).astype(np.float32)

    def __call__(self, parameters: Array, batch: Batch) -> Array:
        """The gradient of half of each fit's misfit plus the penalties."""
        misfit, gradient = self.misfit(parameters, batch)
        strength = (_PRIOR / self.frequencies) * misfit[:, None, None]
        return np.asarray(gradient + self.penalty(parameters, strength)[1])

    def misfit(self, parameters: Array, batch: Batch | None = None) -> tuple[Array, Array]:
        """The weighted mean squared residual, and the gradient of half of it."""
        omega, squares, phases, targets, emphasis = batch or self.whole
        means, logs, log_weights, factors = Parts.of(parameters, self.dimensions)
        variances, weights = np.exp(logs), _softmax(log_weights)
        along = _product(factors, omega.T)
        spread = _product(variances, squares.T) + np.einsum("flrj,flrj->flj", along, along)
        waves = smoothed(_product(means, omega.T) + phases, spread, self.square)

        errors = [weights.mT @ v - target for v, target in zip(waves.values, targets, strict=True)]
        pulls = [error * emphasis for error in errors]
        by_angle = waves.by_angle[0] * pulls[0] + waves.by_angle[1] * pulls[1]
        by_spread = waves.by_log_variance[0] * pulls[0] + waves.by_log_variance[1] * pulls[1]
        by_spread /= spread
        along *= by_spread[:, :, None]
        return (errors[0] * pulls[0] + errors[1] * pulls[1]).sum(axis=(1, 2)), _weighted(
            weights,
            _product(by_angle, omega),
            variances * _product(by_spread, squares),
            waves.values[0] @ pulls[0].mT + waves.values[1] @ pulls[1].mT,
            2 * _product(along, omega),
        )

    def penalty(self, parameters: Array, strength: Array) -> tuple[Array, Array]:
        """The penalty for missing the sketch's exact moments, plus `strength` times the priors."""
        d = self.dimensions
        means, logs, log_weights, factors = Parts.of(parameters, d)
        variances, weights = np.exp(logs), _softmax(log_weights)
        rows = np.concatenate([means[:, :, None], factors], axis=2)
        stacked = (rows * np.sqrt(weights)[..., None]).reshape(len(rows), -1, d)
        identity = np.eye(d, dtype=np.float32)
        second = stacked.mT @ stacked + (weights.mT @ variances) * identity

        mean = weights.mT @ means @ self._basis
        excess = ((second @ self._basis) * self._basis).sum(axis=1, keepdims=True) - self._variances
        firmness, strain = strength * (_COVARIANCE_PRIOR * self.trust), second - self._second
        value = (_MEAN_WEIGHT * mean**2 + _VARIANCE_WEIGHT * excess**2).sum(axis=(1, 2)) / (2 * d)
        value += (firmness * strain**2).sum(axis=(1, 2)) / 2
        by_mean = (_MEAN_WEIGHT / d) * mean @ self._basis.T
        by_second = (_VARIANCE_WEIGHT / d) * (self._basis * excess) @ self._basis.T
        by_second += firmness * strain
        by_rows = (rows.reshape(len(rows), -1, d) @ by_second).reshape(rows.shape)
        by_logs = variances * by_second.diagonal(axis1=1, axis2=2)[:, None]
        by_weight = (by_rows * rows).sum(axis=2) + by_logs + by_mean * means
        gradient = _weighted(
            weights,
            by_mean + 2 * by_rows[:, :, 0],
            by_logs,
            by_weight.sum(axis=2, keepdims=True),
            2 * by_rows[:, :, 1:],
        )

        unlike = (
            logs - 0.8 * logs.mean(axis=1, keepdims=True) - 0.2 * logs.mean((1, 2), keepdims=True)
        )
        flat = factors.reshape(*means.shape[:2], -1)
        reach = _MEAN_REACH * (d + 4)
        remoteness = 1 + (means**2).sum(axis=2, keepdims=True) / reach
        prior = ((_ALIKE_PRIOR / 2 * unlike - _WIDTH_PRIOR) * logs).sum(axis=(1, 2))
        prior += _MEAN_PRIOR * reach / 2 * (1 - 1 / remoteness).sum(axis=(1, 2))
        prior += _FACTOR_PRIOR * (flat**2).sum(axis=(1, 2)) / 2
        prior -= _WEIGHT_PRIOR * np.log(weights).sum(axis=(1, 2))
        by_prior = [
            _MEAN_PRIOR * means / remoteness**2,
            _ALIKE_PRIOR * unlike - _WIDTH_PRIOR,
            _WEIGHT_PRIOR * (weights.shape[1] * weights - 1),
            _FACTOR_PRIOR * flat,
        ]
        return value + strength.ravel() * prior, gradient + strength * np.concatenate(by_prior, 2)

    def mixture(self, fit: Array) -> Mixture:
        """One fit, in the observation's coordinates."""
        means, logs, log_weights, factors = Parts.of(fit.astype(float), self.dimensions)
        rows = np.hstack([np.exp(logs / 2)[:, :, None] * np.eye(self.dimensions), factors])
        square_factors = np.asarray(np.linalg.qr(rows @ self.basis, mode="r"))
        return Mixture(_softmax(log_weights).ravel(), means @ self.basis, square_factors)


def _expected_covariance(seen: Observation) -> tuple[Array, float]:
    """The sketch's variances with the calibration's correlations, and how far those are trusted."""
    shape = seen.calibration.shape.copy()
    np.fill_diagonal(shape, np.maximum(shape.diagonal(), 1e-4))
    scales = np.sqrt(seen.variances / shape.diagonal())
    logs = np.log(scales) - np.average(np.log(scales), weights=seen.variances)
    disagreement = np.mean(seen.centre**2) + np.average(logs**2, weights=seen.variances)
    trust = float(1 / (1 + (_DOUBT * disagreement) ** 2))
    values, axes = np.linalg.eigh(shape * scales * scales[:, None])
    return (axes * np.maximum(values, 0)) @ axes.T, trust


def _product(stack: Array, matrix: Array) -> Array:
    """`stack @ matrix` in one call to BLAS."""
    flat = stack.reshape(-1, len(matrix)) @ matrix
    return np.asarray(flat.reshape(*stack.shape[:-1], matrix.shape[1]))


def _softmax(log_weights: Array) -> Array:
    weights = np.exp(log_weights)
    return np.asarray(weights / weights.sum(axis=-2, keepdims=True))


def _weighted(weights: Array, means: Array, logs: Array, each: Array, factors: Array) -> Array:
    """A gradient, from its parts for components of weight 1."""
    flat = factors.reshape(*means.shape[:2], -1)
    return np.asarray(weights * np.concatenate([means, logs, each - weights.mT @ each, flat], 2))


class Fits(NamedTuple):
    mixtures: list[Mixture]
    misfit: float
    tight: bool = True


def fit_rich(objective: Objective, k: int, far: Array, random: np.random.Generator) -> Fits:
    """Mixtures of many more components than clusters, since real ones are not Gaussian."""
    d = objective.dimensions
    size = max(12, min(3 * k, k + 32))
    parameters = np.zeros((_FITS, size, (2 + min(_RANK, d - 1)) * d + 1), np.float32)
    means, logs, _, factors = Parts.of(parameters, d)
    means[:] = random.normal(0, 0.5, means.shape)
    logs[:] = np.log(_START_VARIANCE)
    factors[:] = random.normal(0, 0.1, factors.shape)
    for fit in parameters:
        _seed_remote(fit, far @ np.linalg.inv(objective.basis), int(random.integers(2**31)))
    misfits = _descend(objective, parameters, _STEPS, _BOLD)
    tight = _within(parameters, objective.stretch) < _TIGHT
    for _ in range(_ROUNDS * tight):
        before, misfits = misfits, _descend(objective, parameters, _STEPS, _CAREFUL)
        if np.median(misfits) > _PROGRESS * np.median(before):
            break
    return Fits([objective.mixture(fit) for fit in parameters], float(misfits.mean()), tight)


def fit_plain(objective: Objective, rich: Fits, cloud: Cloud, k: int, seed: int) -> Fits | None:
    """Mixtures of about k Gaussians, started from a cloud of the rich ones, if they do as well.

    Where clusters are tight and simple, spare components only follow noise.
    """
    d, size = objective.dimensions, k + _PLAIN_SPARES
    parameters = np.zeros((_FITS, size, 2 * d + 1), np.float32)
    inverse = np.linalg.inv(objective.basis)
    for index, fit in enumerate(parameters):
        means, logs, log_weights, _ = Parts.of(fit, d)
        centres = cloud.k_means(size, 2, seed + index)
        labels = cloud.nearest(centres)[0]
        within = ((cloud.points - centres[labels]) @ inverse) ** 2
        means[:] = centres @ inverse
        logs[:] = np.log(np.average(within, axis=0, weights=cloud.weights) + 1e-6)
        log_weights[:, 0] = np.log(
            np.bincount(labels, cloud.weights, size) / cloud.weights.sum() + 1e-6
        )
    enough = 1.2 * max(objective.noise, rich.misfit)
    misfits = _descend(objective, parameters, _PLAIN_STEPS, _CAREFUL)
    if np.median(misfits) > enough:
        return None
    good = misfits <= 1.5 * np.median(misfits)
    return Fits([objective.mixture(fit) for fit in parameters[good]], float(misfits[good].mean()))


def _within(parameters: Array, stretch: Array) -> float:
    """The share of the variance that lies within components, not between them."""
    _, logs, log_weights, factors = Parts.of(parameters, len(stretch))
    variances = (np.exp(logs) + (factors**2).sum(axis=2)) @ stretch / stretch.sum()
    return float(np.average(variances, weights=np.exp(log_weights[..., 0])))


def _seed_remote(fit: Array, far: Array, seed: int) -> None:
    """Start some components among remote far samples, where no gradient would lead one."""
    d = far.shape[1]
    remote = far[(far**2).sum(axis=1) > 4 * d + 16]
    if len(remote) < 8:
        return
    cloud, count = Cloud(remote, np.ones(len(remote))), min(3, len(remote) // 8)
    centres = cloud.k_means(count, 1, seed)
    labels, squares = cloud.nearest(centres)
    means, logs, log_weights, _ = Parts.of(fit, d)
    for index, centre in enumerate(centres):
        means[index] = centre
        own = squares[labels == index]
        logs[index] = np.log(own.sum() / max(1, len(own)) / d + 1e-3)
        log_weights[index] = np.log(0.3 * d * len(fit) / (count * centre @ centre + d))


def _descend(objective: Objective, parameters: Array, steps: int, care: float) -> Array:
    """Adam, in place, slowing to a halt over the second half. Returns each fit's misfit."""
    d = objective.dimensions
    velocity, power, rates = np.zeros((3, *parameters.shape), np.float32)
    rate, logs = Parts.of(rates, d), Parts.of(parameters, d).log_variances
    rate.log_variances[:], rate.log_weights[:] = _RATES[1:3]
    moments = {int(steps * share) for share in _REALLOCATE_AT}
    batches = cycle(objective.batches)
    for step in range(1, steps + 1):
        if step in moments:
            for fit, speed, scale in zip(parameters, velocity, power, strict=True):
                for source, copy in _reallocate(fit, objective.stretch):
                    speed[[source, copy]], scale[copy] = 0, scale[source]
        gradient = objective(parameters, next(batches))
        velocity += 0.15 * (gradient - velocity)
        gradient *= gradient
        gradient[..., :d] = gradient[..., :d].mean(axis=2, keepdims=True)  # no axis is special
        power += 0.05 * (gradient - power)

        # A narrow component takes short steps, or it could never settle.
        width = np.minimum(np.exp(care * logs) / _START_VARIANCE**care, 1.5)
        rate.means[:], rate.factors[:] = _RATES[0] * width, _RATES[3] * width[:, :, None]
        pace = min(1, 2 - 2 * step / steps) * (1 - 0.95**step) ** 0.5 / (1 - 0.85**step)
        parameters -= pace * rates * velocity / (np.sqrt(power) + 1e-10)
        np.clip(logs, -16, 8, out=logs)
    return objective.misfit(parameters)[0]


def _reallocate(fit: Array, stretch: Array) -> list[tuple[int, int]]:
    """Merge close components, to split those that hold most squared error. Returns the halves."""
    means, logs, log_weights, factors = Parts.of(fit, len(stretch))
    weights, points = np.exp(log_weights[:, 0]), means * np.sqrt(stretch)
    gains = weights * ((np.exp(logs) + (factors**2).sum(axis=1)) @ stretch)
    costs = ((points[:, None] - points) ** 2).sum(axis=2) / (1 / weights + 1 / weights[:, None])
    np.fill_diagonal(costs, np.inf)
    halves = []
    for _ in range(len(fit) // 4):
        wide = int(gains.argmax())
        costs[wide] = costs[:, wide] = np.inf
        light, heavy = sorted(divmod(int(costs.argmin()), len(fit)), key=lambda i: weights[i])
        if 3 * costs[light, heavy] > gains[wide]:
            break
        costs[[light, heavy]] = costs[:, [light, heavy]] = np.inf
        gains[[light, heavy, wide]] = 0

        share, gap = weights[light] / (weights[light] + weights[heavy]), means[light] - means[heavy]
        variances = np.exp(logs[[heavy, light]])
        logs[heavy] = np.log([1 - share, share] @ variances + share * (1 - share) * gap**2)
        means[heavy] += share * gap
        log_weights[heavy] = np.log(weights[light] + weights[heavy])

        rows = np.vstack([np.diag(np.exp(logs[wide] / 2)), factors[wide]])
        longest = _SPLIT * np.linalg.svd(rows * np.sqrt(stretch), full_matrices=False)[0][:, 0]
        left = 1 - longest**2
        log_weights[wide] -= np.log(2)
        logs[wide] += np.log(left[: len(stretch)])
        factors[wide] *= np.sqrt(left[len(stretch) :, None])
        fit[light] = fit[wide]
        means[light] += longest @ rows
        means[wide] -= longest @ rows
        halves.append((wide, light))
    return halves
