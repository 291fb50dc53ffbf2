"""The default decoder: Gaussian mixtures fitted to the whole sketch, and their objective.

Several mixtures are held in one float32 array (fits, components, parameters), in coordinates
where the expected covariance is the identity. A component is a mean, the logarithms of a
diagonal covariance, the logarithm of a weight, and a few rows F that add F'F to the covariance.

A sketch leaves the distribution uncertain. Independent fits differ where it does, so their
average is a better guess than any one, and their disagreement says how much to trust it.
"""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from numpy.random import Generator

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
_FIRST_STEPS, _PLAIN_STEPS = 100, 200
_RANK = 3
_START_SPREAD = 0.8  # of the first guess, in deviations
_REMOTE = 0.3  # of the variance: what the remote far samples are first taken to stand for
_USUAL_VARIANCE = 0.35  # of a component, for which the rates hold
_RATES = (0.15, 0.1, 0.03, 0.04)  # of Adam, for each of the `_parts`
_BOLD, _CAREFUL = 0.25, 0.5  # the power of its variance that scales a component's steps
_TIGHT = 0.12  # of the variance left within components; above it, further descent gains little
_ROUNDS = (120, 200, 200)  # steps after each new deal; only tight clusters get them all
_SPARES = 2  # components beyond k, in a plain mixture
_POINTS = 20  # drawn for each component of a new start, of 30 or more


def _parts(parameters: Array, d: int) -> tuple[Array, Array, Array, Array]:
    """Views of the means, log variances, log weights and factors (..., rank, dimensions)."""
    factors = parameters[..., 2 * d + 1 :].reshape(*parameters.shape[:-1], -1, d)
    log_weights = parameters[..., 2 * d : 2 * d + 1]
    return parameters[..., :d], parameters[..., d : 2 * d], log_weights, factors


class Objective:
    def __init__(self, seen: Observation) -> None:
        expected, self.trust = _expected_covariance(seen)
        kept = 0.15 + 0.8 * self.trust
        covariance = kept * expected + (1 - kept) * np.diag(seen.variances)
        self.stretch, axes = np.linalg.eigh(covariance)  # the variance along each axis
        basis = (axes * np.sqrt(self.stretch)).T  # from these coordinates to the observation's
        inverse, omega = np.linalg.inv(basis), seen.frequencies @ basis.T
        emphasis = np.maximum(np.linalg.norm(omega, axis=1), 1) ** -_LOW_FREQUENCY_BIAS
        targets = np.array([seen.values.real, seen.values.imag])
        power = (np.pi / 4) ** 2 if seen.square else 0.5
        # The misfit that the true distribution would leave, were the windows drawn from it.
        self.noise = np.average((power - targets**2).sum(axis=0), weights=emphasis) / seen.windows
        self.whole = [each.astype("f4") for each in (omega, seen.phases, targets.T, emphasis)]
        # Dealt out in order of emphasis, so that each batch is a fair sample of the whole.
        order, count = np.argsort(emphasis), -(-len(omega) // _BATCH)
        self.batches = [[each[order[at::count]] for each in self.whole] for at in range(count)]
        self.seen, self.d, self.inverse = seen, len(basis), inverse
        self.basis, self.variances = basis.astype("f4"), seen.variances.astype("f4")
        self.second = (inverse.T @ expected @ inverse).astype("f4")

    def gradient(self, parameters: Array, batch: list[Array]) -> Array:
        """The gradient of half of each fit's misfit at some frequencies, plus the penalties."""
        misfit, gradient = self.misfit(parameters, batch)
        strength = (_PRIOR / len(self.seen.values)) * misfit[:, None, None]
        return np.asarray(gradient + self.penalty(parameters, strength))

    def misfit(self, parameters: Array, batch: list[Array]) -> tuple[Array, Array]:
        """The weighted mean squared residual, and the gradient of half of it."""
        omega, phases, targets, emphasis = batch
        means, logs, log_weights, factors = _parts(parameters, self.d)
        variances, weights, squares = np.exp(logs), _softmax(log_weights), omega**2
        along = _product(factors, omega.T)
        spread = _product(variances, squares.T) + np.einsum("flrj,flrj->flj", along, along)
        angles = _product(means, omega.T) + phases
        values, by_angle, by_log = smoothed(angles, spread, self.seen.square)
        errors = weights.mT @ values - targets.T[:, None, None]
        pulls = errors * (emphasis / emphasis.sum())
        by_spread = (by_log[0] * pulls[0] + by_log[1] * pulls[1]) / spread
        along *= by_spread[:, :, None]
        return (errors * pulls).sum(axis=(0, 2, 3)), _weighted(
            weights,
            _product(by_angle[0] * pulls[0] + by_angle[1] * pulls[1], omega),
            variances * _product(by_spread, squares),
            (values @ pulls.mT).sum(axis=0),
            2 * _product(along, omega),
        )

    def penalty(self, parameters: Array, strength: Array) -> Array:
        """The gradient of the cost of missing the exact moments, and of `strength` x the priors."""
        d, basis = self.d, self.basis
        means, logs, log_weights, factors = _parts(parameters, d)
        variances, weights = np.exp(logs), _softmax(log_weights)
        rows = np.concatenate([means[:, :, None], factors], axis=2)
        stacked = (rows * np.sqrt(weights)[..., None]).reshape(len(rows), -1, d)
        second = stacked.mT @ stacked + (weights.mT @ variances) * np.eye(d, dtype="f4")
        excess = ((second @ basis) * basis).sum(axis=1, keepdims=True) - self.variances

        by_mean = (_MEAN_WEIGHT / d) * weights.mT @ means @ basis @ basis.T
        by_second = (_VARIANCE_WEIGHT / d) * (basis * excess) @ basis.T
        by_second += strength * (_COVARIANCE_PRIOR * self.trust) * (second - self.second)
        by_rows = (rows.reshape(len(rows), -1, d) @ by_second).reshape(rows.shape)
        by_logs = variances * by_second.diagonal(axis1=1, axis2=2)[:, None]
        by_weight = ((by_rows * rows).sum(axis=2) + by_logs + by_mean * means).sum(2, keepdims=True)
        by_moments = _weighted(
            weights, by_mean + 2 * by_rows[:, :, 0], by_logs, by_weight, 2 * by_rows[:, :, 1:]
        )

        usual = 0.8 * logs.mean(axis=1, keepdims=True) + 0.2 * logs.mean((1, 2), keepdims=True)
        remoteness = 1 + (means**2).sum(axis=2, keepdims=True) / (_MEAN_REACH * (d + 4))
        by_prior = [
            _MEAN_PRIOR * means / remoteness**2,
            _ALIKE_PRIOR * (logs - usual) - _WIDTH_PRIOR,
            _WEIGHT_PRIOR * (weights.shape[1] * weights - 1),
            _FACTOR_PRIOR * factors.reshape(*means.shape[:2], -1),
        ]
        return np.asarray(by_moments + strength * np.concatenate(by_prior, axis=2))

    def mixture(self, fit: Array) -> Mixture:
        """One fit, in the observation's coordinates."""
        means, logs, log_weights, factors = _parts(fit.astype(float), self.d)
        rows = np.hstack([np.exp(logs / 2)[:, :, None] * np.eye(self.d), factors])
        square_factors = np.asarray(np.linalg.qr(rows @ self.basis, mode="r"))
        windows = _softmax(log_weights).ravel() * self.seen.windows
        return Mixture(windows, means @ self.basis, square_factors)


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


def fit_mixtures(seen: Observation, k: int, far: Array, random: Generator) -> list[Mixture]:
    """Independent fits, with many more components than clusters, since real ones are not Gaussian.

    Descent cannot move a component from one cluster to another, so k-means deals them out again.
    Where clusters are tight, about k are taken if they do as well: spare ones only follow noise.
    """
    objective, size = Objective(seen), max(12, min(3 * k, k + 32))
    d, rank = objective.d, min(_RANK, objective.d - 1)
    start = _first_guess(objective, (far - seen.mean) / seen.spread, random)
    fits = np.array([_dealt(objective, start, size, rank, random) for _ in range(_FITS)])
    _descend(objective, fits, _BOLD, _FIRST_STEPS)
    mixtures = list(map(objective.mixture, fits))
    for steps in _ROUNDS:
        fits = np.array([_dealt(objective, each, size, rank, random) for each in mixtures])
        misfits = _descend(objective, fits, _CAREFUL, steps)
        whole = averaged(mixtures := list(map(objective.mixture, fits)))
        if np.average((whole.factors**2).sum(axis=(1, 2)), weights=whole.weights) > _TIGHT * d:
            return list(map(seen.placed, mixtures))
    fits = np.array([_dealt(objective, whole, k + _SPARES, 0, random) for _ in range(_FITS)])
    left = _descend(objective, fits, _CAREFUL, _PLAIN_STEPS)
    if np.median(left) <= 1.2 * max(objective.noise, misfits.mean()):
        mixtures = list(map(objective.mixture, fits[left <= 1.5 * np.median(left)]))
    return list(map(seen.placed, mixtures))


def _dealt(objective: Objective, old: Mixture, size: int, rank: int, random: Generator) -> Array:
    """A new start, with a component for each group that k-means finds in an old fit."""
    fit = np.zeros((size, (2 + rank) * objective.d + 1), np.float32)
    means, logs, log_weights, factors = _parts(fit, objective.d)
    cloud = draw(old, _POINTS * max(30, size), random)
    centres = cloud.k_means(size, 2, random)
    labels, shares = cloud.nearest(centres), cloud.weights / cloud.weights.sum()
    means[:] = centres @ objective.inverse
    logs[:] = np.log(shares @ ((cloud.points - centres[labels]) @ objective.inverse) ** 2 + 1e-6)
    log_weights[:, 0] = np.log(np.bincount(labels, shares, size) + 1e-6)
    factors[:] = random.normal(0, 0.15, factors.shape) * np.exp(logs / 2)[:, None]
    return fit


def _first_guess(objective: Objective, far: Array, random: Generator) -> Mixture:
    """One Gaussian, and a few points among remote far samples, where no gradient would lead."""
    d, far = objective.d, far @ objective.inverse
    remote = far[(far**2).sum(axis=1) > 4 * d + 16]
    count = min(3, len(remote) // 8)
    centres = Cloud(remote, np.ones(len(remote))).k_means(count, 1, random) if count else far[:0]
    points = Mixture.of_points(centres, _REMOTE * d / (count * (centres**2).sum(axis=1) + d))
    whole = Mixture(np.ones(1), np.zeros((1, d)), _START_SPREAD * np.eye(d)[None])
    return averaged([whole], points).mapped(objective.basis, np.zeros(d))


def _descend(objective: Objective, parameters: Array, care: float, steps: int) -> Array:
    """Adam, in place, slowing to a halt over the second half. Returns each fit's misfit."""
    d, batches = objective.d, cycle(objective.batches)
    velocity, power, rates = np.zeros((3, *parameters.shape), np.float32)
    of_means, of_logs, of_weights, of_factors = _parts(rates, d)
    of_logs[:], of_weights[:] = _RATES[1:3]
    logs = _parts(parameters, d)[1]
    for step in range(1, steps + 1):
        gradient = objective.gradient(parameters, next(batches))
        velocity += 0.15 * (gradient - velocity)
        gradient *= gradient
        gradient[..., :d] = gradient[..., :d].mean(axis=2, keepdims=True)  # no axis is special
        power += 0.05 * (gradient - power)

        # A narrow component takes short steps, or it could never settle.
        width = np.minimum(np.exp(care * logs) / _USUAL_VARIANCE**care, 1.5)
        of_means[:], of_factors[:] = _RATES[0] * width, _RATES[3] * width[:, :, None]
        pace = min(1, 2 - 2 * step / steps) * (1 - 0.95**step) ** 0.5 / (1 - 0.85**step)
        parameters -= pace * rates * velocity / (np.sqrt(power) + 1e-10)
        np.clip(logs, -16, 8, out=logs)
    return objective.misfit(parameters, objective.whole)[0]


def averaged(fits: Sequence[Mixture], *besides: Mixture) -> Mixture:
    """The average of some fits of the same windows, and other windows besides."""
    parts = [*fits, *besides]
    weights = [fit.weights / len(fits) for fit in fits] + [part.weights for part in besides]
    means, factors = [part.means for part in parts], [part.factors for part in parts]
    return Mixture(np.concatenate(weights), np.concatenate(means), np.concatenate(factors))


def draw(mixture: Mixture, count: int, random: Generator) -> Cloud:
    """About `count` weighted points. Mirrored pairs keep every component's mean exact."""
    points, weights = [], []
    for weight, mean, factor in zip(mixture.weights, mixture.means, mixture.factors, strict=True):
        pairs = 1 + int(count * weight / mixture.weights.sum() / 2)
        steps = random.normal(size=(pairs, len(factor))) @ factor
        points.append(mean + np.vstack([steps, -steps]) if factor.any() else mean[None])
        weights.append(np.full(len(points[-1]), weight / len(points[-1])))
    return Cloud(np.concatenate(points), np.concatenate(weights))
