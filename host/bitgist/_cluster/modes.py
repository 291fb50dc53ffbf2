"""The decoder for machines, which finds the tight modes of a sketch.

An alarm needs each mode's spread to a fraction of a decibel while modes lie tens of decibels apart.
Gradient descent is too coarse for that, so this takes Levenberg-Marquardt steps.
"""

from typing import NamedTuple

import numpy as np

from bitgist._cluster.feature_spaces import feature_space
from bitgist._cluster.observation import Modes, Observation, smoothed
from bitgist._core.arrays import Array
from bitgist._core.sketch import Sketch

_SCALES, _SEARCH_STEPS = 7, 3
_REACH = 24  # radians of the fastest wave, each way

_MOST_MODES = 16
_MOST_PARAMETERS = 1000
_STEPS = 30
_SETTLED = 0.01  # a step that removes less of the cost than this is the last
_MEAN_WEIGHT, _VARIANCE_WEIGHT = 3.0, 1.0  # of the exact moments, beside one wave
_ALIKE = 1.0  # how far a log variance strays from what its mode and its feature suggest
_SPLIT = 0.8  # deviations, each way
_SEED, _ABSENT = 1.2, 0.004  # an expected mode's first spread in units, and its least share
_LOOSE = 3  # a new mode starts this much too wide, so that it can still move
_STARTS = 12  # of the search for a missing mode, from the least values to the greatest
_TRIES = 3  # modes in a row that do not pay, before giving up
_EXPLAINED, _UNEXPLAINED = 0.4, 1e-3  # a wave's squared error: of chance's, or in all
_WORTH = 1.2  # times what a mode's parameters would gain by following noise


def strongest_clump(
    omega: Array, waves: Array, starts: Array, low: Array, high: Array
) -> tuple[Array, float, float]:
    """The mean, deviation and share of the round Gaussian that best matches these complex waves.

    A tight clump is a needle that no gradient points to. So each start begins wide, where only the
    slow waves count, and narrows as it climbs.
    """
    radii = np.linalg.norm(omega, axis=1)
    slowest, usual = np.quantile(radii[radii > 0], [0.1, 0.7])
    means, sizes, angles = starts, np.abs(waves), np.angle(waves).astype(np.float32)
    for deviation in np.geomspace(1 / slowest, 1 / usual, _SCALES):
        damping = np.exp(-0.5 * (radii * deviation) ** 2)
        pulls = (damping * sizes).astype(np.float32)
        # This bounds the curvature, so that no step overshoots.
        bound = omega.T * pulls @ omega
        inverse = np.linalg.inv(
            bound + (0.02 * bound.diagonal().mean() + 1e-9) * np.eye(len(bound))
        )
        for _ in range(_SEARCH_STEPS):
            slopes = pulls * np.sin(angles - means @ omega.T) @ omega
            means = np.clip(means + slopes @ inverse, low, high).astype(np.float32)
    matches = np.cos(angles - means @ omega.T) @ pulls
    return means[matches.argmax()], float(deviation), float(matches.max() / (damping @ damping))


class Aliases:
    """Tries each mode at every distance along each feature."""

    def __init__(self, omega: Array) -> None:
        self._omega = omega
        self._offsets = np.arange(-_REACH, _REACH + 1, dtype=np.float32) / np.abs(omega).max()
        angles = self._offsets[:, None, None] * omega.T
        self._turns = np.concatenate([np.cos(angles), -np.sin(angles)], axis=-1)

    def jumps(self, waves: Array, means: Array, variances: Array, weights: Array) -> Array:
        """(modes, features): how far to move each mean, where that is more than a step."""
        own = np.exp(1j * (means @ self._omega.T) - 0.5 * variances @ self._omega.T**2)
        products = np.conj(waves + weights[:, None] * own) * own
        matches = self._turns @ np.hstack([products.real, products.imag]).T.astype(np.float32)
        best = matches.argmax(axis=0).T
        return np.where(np.abs(best - _REACH) > 1, self._offsets[best], 0)


class _Fit(NamedTuple):
    parameters: Array  # (modes, 2 * dimensions + 1): mean, log variances, log weight
    residuals: Array

    @property
    def cost(self) -> float:
        return float(self.residuals @ self.residuals)


def find_modes(sketch: Sketch, expected: Array | None = None) -> tuple[Modes, float]:
    """The modes, weighted by their windows, and their misfit: up to 1, they explain the sketch.

    The search starts from `expected` means, or else from the sketcher's landmarks.
    """
    sums, sketcher = sketch.sums, sketch.sketcher
    whole = Modes(np.array([float(sketch.windows)]), sums.mean[None], sums.variance[None])
    seen = Observation.of(sketch, far_apart=False)
    varying = (sums.variance > 0) & sketcher.rows.any(axis=0)
    if seen.constant or not varying.any():
        return whole, 0.0
    problem = _Problem(seen, varying, independent_windows(sketch))
    explained = len(problem.targets) * max(_EXPLAINED * problem.chance, _UNEXPLAINED)
    expected = sketcher.landmarks if expected is None else expected
    space, fits = feature_space(sketcher.input, sketcher.projection), []
    if space.is_machine and expected is not None and len(expected) > 1:
        fits.append(problem.grown(problem.seeded(expected, space.unit), slice(None)))
    # One wrong split early on can spoil all the later ones, so each kind is also tried alone.
    for kinds in [slice(None), *[slice(1), slice(1, None)] * space.is_machine]:
        if all(fit.cost > explained for fit in fits):
            fits.append(problem.grown(problem.refined(problem.packed(whole)), kinds))
    best = min(fits, key=lambda each: each.cost)
    modes = problem.unpacked(best.parameters, whole) if len(best.parameters) > 1 else whole
    return modes, best.cost / explained


def independent_windows(sketch: Sketch) -> float:
    """Windows that overlap say less than their number."""
    input = sketch.sketcher.input
    return max(1.0, sketch.windows * min(1, 1.5 * input.hop / input.window))


class _Problem:
    """In the observation's standard units, and without the features that never vary."""

    def __init__(self, seen: Observation, varying: Array, independent: float) -> None:
        self.seen, self.varying, self.d = seen, varying, int(varying.sum())
        self.omega = seen.frequencies[:, varying].astype(np.float32)
        self.phases = seen.phases.astype(np.float32)
        self.targets = np.concatenate([seen.values.real, seen.values.imag]).astype(np.float32)
        self.variances = seen.variances[varying].astype(np.float32)
        self.aliases = Aliases(self.omega)
        self.chance = 0.25 / independent  # the variance of a wave's mean, about

    def packed(self, modes: Modes) -> Array:
        means = (modes.means - self.seen.mean) / self.seen.spread
        logs = np.log(modes.variances / self.seen.spread**2 + 1e-6)
        shares = np.log(modes.weights / modes.weights.sum() + 1e-3)
        columns = [means[:, self.varying], logs[:, self.varying], shares]
        return np.column_stack(columns).astype(np.float32)

    def unpacked(self, parameters: Array, whole: Modes) -> Modes:
        means, variances, weights = self._parts(parameters)
        placed, spread = np.repeat([whole.means, whole.variances], len(weights), axis=1)
        placed[:, self.varying] += means * self.seen.spread
        spread[:, self.varying] = variances * self.seen.spread**2
        return Modes(weights.astype(float) * whole.weights[0], placed, spread)

    def seeded(self, means: Array, unit: float) -> _Fit:
        """A mode at each of these that is there, and perhaps a wide one for all the rest."""
        from scipy.optimize import nnls

        count, seen = len(means), self.seen
        given = Modes(np.ones(count), 1.0 * means, np.full(means.shape, (_SEED * unit) ** 2))
        rest = Modes(np.ones(1), seen.mean[None], seen.variances[None] * seen.spread**2)
        parameters = self.packed(Modes.joined([given, rest]))
        # Their shares come first, or the absent ones would go looking for something to explain.
        each = self._each(*self._waves(parameters))[:, : len(self.targets)] + self.targets
        shares = nnls(each.T, self.targets)[0]
        kept = np.argsort(-shares)[: min(_MOST_MODES, max(1, np.count_nonzero(shares > _ABSENT)))]
        parameters[:, -1] = np.log(shares + _ABSENT)
        fit = self._unaliased(self.refined(parameters[kept]))
        while (absent := self._parts(fit.parameters)[2] < _ABSENT).any():
            fit = self.refined(fit.parameters[~absent])
        return fit

    def grown(self, fit: _Fit, kinds: slice) -> _Fit:
        best, failures = fit, 0
        most = min(_MOST_MODES, _MOST_PARAMETERS // fit.parameters.shape[1])

        def pays(fit: _Fit) -> bool:
            noise = max(self.chance, fit.cost / len(self.targets))
            added = max(1, len(fit.parameters) - len(best.parameters))
            return best.cost - fit.cost > _WORTH * noise * added * (2 * self.d + 1)

        while failures < _TRIES and len(fit.parameters) < most:
            tried = [self.refined(start) for start in self._splits(fit)[kinds]]
            if not any(map(pays, tried)):
                tried.append(self.refined(self._with_missing_mode(fit)))
            if pays(fit := self._unaliased(min(tried, key=lambda each: each.cost))):
                best, failures = fit, 0
            else:
                # Chance alone may leave this much; well above it, a later mode may pay.
                failures += 1 if best.cost > 2 * self.chance * len(self.targets) else _TRIES
        return best

    def refined(self, parameters: Array) -> _Fit:
        from scipy.linalg import LinAlgError, cho_factor, cho_solve

        fit, damping = _Fit(parameters, self._residuals(parameters)), 0.1
        count, d = len(parameters), self.d
        prior = np.kron(np.eye(count) - 1 / count, np.eye(d) - 1 / d).astype(np.float32) / _ALIKE**2
        logs = np.arange(parameters.size).reshape(count, -1)[:, d:-1].ravel()

        def cost(fit: _Fit, noise: float) -> float:
            values = fit.parameters.ravel()[logs]
            return fit.cost + noise * float(values @ prior @ values)

        for _ in range(_STEPS):
            noise = max(self.chance, fit.cost / len(self.targets))
            jacobian, before = self._jacobian(fit.parameters), cost(fit, noise)
            curvature, slope = jacobian @ jacobian.T, jacobian @ fit.residuals
            curvature[np.ix_(logs, logs)] += noise * prior
            slope[logs] += noise * prior @ fit.parameters.ravel()[logs]
            # A step is measured in each mode's own deviations, so that a light one stays put.
            reach = np.ones_like(fit.parameters)
            reach[:, :d] = np.exp(-fit.parameters[:, d:-1].mean(axis=1, keepdims=True))
            diagonal = curvature.diagonal().copy()
            while damping < 1e4:
                np.fill_diagonal(curvature, diagonal + damping * reach.ravel())
                try:
                    step = cho_solve(cho_factor(curvature, check_finite=False), slope)
                except LinAlgError:
                    damping *= 4
                    continue
                moved = fit.parameters - step.reshape(count, -1)
                moved[:, d:] = np.clip(moved[:, d:], -14, 8)
                trial = _Fit(moved, self._residuals(moved))
                if cost(trial, noise) < before:
                    fit, damping = trial, max(damping / 4, noise / 4)
                    break
                damping *= 4
            if cost(fit, noise) > (1 - _SETTLED) * before:
                break
        return fit

    def _unexplained(self, fit: _Fit) -> Array:
        """As complex waves, without their dithers."""
        real, imaginary = -fit.residuals[: len(self.targets)].reshape(2, -1)
        return np.asarray((real + 1j * imaginary) * np.exp(-1j * self.phases))

    def _unaliased(self, fit: _Fit) -> _Fit:
        """A tight mode can settle a whole period of the fast waves away from its place."""
        for _ in range(_TRIES):
            modes = self._parts(fit.parameters)
            if not (jumps := self.aliases.jumps(self._unexplained(fit), *modes)).any():
                break
            moved = fit.parameters.copy()
            moved[:, : self.d] += jumps
            if (trial := self.refined(moved)).cost >= fit.cost:
                break
            fit = trial
        return fit

    def _with_missing_mode(self, fit: _Fit) -> Array:
        """One more, where a tight mode would best explain what is left of the waves."""
        means, _, weights = self._parts(fit.parameters)
        left = self._unexplained(fit)
        low, high = self.seen.low[self.varying], self.seen.high[self.varying]
        starts = np.vstack([np.linspace(low, high, _STARTS), means]).astype(np.float32)
        mean, deviation, share = strongest_clump(self.omega, left, starts, low, high)
        share = np.clip(share, 0.005, 0.9)
        kept = np.column_stack([fit.parameters[:, :-1], np.log(weights * (1 - share) + 1e-6)])
        added = np.concatenate(
            [mean, np.full(self.d, 2 * np.log(_LOOSE * deviation)), [np.log(share)]]
        )
        return np.vstack([kept, added]).astype(np.float32)

    def _splits(self, fit: _Fit) -> list[Array]:
        """The mode that most wants more variance in some direction, halved along that direction;
        and the widest, halved into a louder and a quieter one, which is how speeds differ."""
        means, variances, weights = self._parts(fit.parameters)
        spreads = variances @ self.omega.T**2
        waves = smoothed(means @ self.omega.T + self.phases, spreads, self.seen.square)
        errors = fit.residuals[: len(self.targets)].reshape(2, 1, -1)
        wants = -(np.array(waves.by_log_variance) * errors).sum(axis=0) / spreads
        scaled = self.omega * np.sqrt(variances)[:, None]
        gains, axes = np.linalg.eigh((scaled * wants[..., None]).mT @ scaled)
        chosen = int((gains[:, -1] * weights).argmax())
        widest = int((np.sqrt(weights) * variances.mean(axis=1)).argmax())
        ways = (chosen, axes[chosen, :, -1]), (widest, np.ones(self.d, np.float32))
        return [self._halved(fit.parameters, mode, axis) for mode, axis in ways]

    def _halved(self, parameters: Array, mode: int, axis: Array) -> Array:
        halves, variances = parameters[[mode, mode]], np.exp(parameters[mode, self.d : -1])
        step = _SPLIT * np.sqrt(variances) * axis / np.abs(axis).max()
        halves[:, : self.d] += [step, -step]
        halves[:, self.d : -1] = np.log(variances - step**2)
        halves[:, -1] -= np.log(2)
        return np.concatenate([np.delete(parameters, mode, axis=0), halves])

    def _parts(self, parameters: Array) -> tuple[Array, Array, Array]:
        weights = np.exp(parameters[:, -1])
        return parameters[:, : self.d], np.exp(parameters[:, self.d : -1]), weights / weights.sum()

    def _each(self, means: Array, variances: Array, values: tuple[Array, Array]) -> Array:
        """What each mode alone would give for the waves, the means and the variances."""
        first = _MEAN_WEIGHT * means / np.sqrt(self.variances)
        second = _VARIANCE_WEIGHT * ((means**2 + variances) / self.variances - 1)
        return np.hstack([np.hstack(values) - self.targets, first, second])

    def _waves(self, parameters: Array) -> tuple[Array, Array, tuple[Array, Array]]:
        means, variances, _ = self._parts(parameters)
        angles, spreads = means @ self.omega.T + self.phases, variances @ self.omega.T**2
        return means, variances, smoothed(angles, spreads, self.seen.square).values

    def _residuals(self, parameters: Array) -> Array:
        return np.asarray(self._parts(parameters)[2] @ self._each(*self._waves(parameters)))

    def _jacobian(self, parameters: Array) -> Array:
        """(parameters, residuals)."""
        means, variances, weights = self._parts(parameters)
        d, sums, omega = self.d, len(self.targets), np.tile(self.omega.T, 2)
        spreads = variances @ self.omega.T**2
        waves = smoothed(means @ self.omega.T + self.phases, spreads, self.seen.square)
        by_spread = np.hstack(waves.by_log_variance) / np.tile(spreads, 2)
        each, own = self._each(means, variances, waves.values), np.arange(d)
        jacobian = np.zeros((len(weights), 2 * d + 1, sums + 2 * d), np.float32)
        jacobian[:, :d, :sums] = np.hstack(waves.by_angle)[:, None] * omega
        jacobian[:, d:-1, :sums] = by_spread[:, None] * variances[..., None] * omega**2
        jacobian[:, own, sums + own] = _MEAN_WEIGHT / np.sqrt(self.variances)
        jacobian[:, own, sums + d + own] = 2 * _VARIANCE_WEIGHT * means / self.variances
        jacobian[:, d + own, sums + d + own] = _VARIANCE_WEIGHT * variances / self.variances
        jacobian[:, -1] = each - weights @ each
        jacobian *= weights[:, None, None]
        return jacobian.reshape(-1, sums + 2 * d)
