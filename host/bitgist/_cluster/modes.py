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

_MOST_MODES = 16
_MOST_PARAMETERS = 1000
_STEPS = 30
_SETTLED = 0.01  # a step that removes less of the cost than this is the last
_MEAN_WEIGHT, _VARIANCE_WEIGHT = 3.0, 1.0  # of the exact moments, beside one wave
_SPLIT = 0.8  # deviations, each way
_SEED, _ABSENT = 1.2, 0.004  # an expected mode's first spread in units, and its least share
_LOOSE = 3  # a new mode starts this much too wide, so that it can still move
_STARTS = 12  # of the search for a missing mode, from the least values to the greatest
_SCALES, _SEARCH_STEPS = 7, 3  # of that search, and at each scale
_REACH = 24  # radians of the fastest wave, each way, in which a mode's true place is sought
_TRIES = 3  # modes in a row that do not pay, before giving up
_EXPLAINED, _UNEXPLAINED = 0.4, 1e-3  # a wave's squared error: of chance's, or in all
_WORTH = 1.2  # times what a mode's parameters would gain by following noise


class _Fit(NamedTuple):
    cost: float
    parameters: Array  # (modes, 2 * dimensions + 1): mean, log variances, log weight
    residuals: Array  # of the waves, the means and the variances


def find_modes(sketch: Sketch, expected: Array | None = None) -> tuple[Modes, float]:
    """The modes, weighted by their windows, and their misfit: up to 1, they explain the sketch.

    The search starts from `expected` means, or else from the sketcher's landmarks.
    """
    sums, sketcher, input = sketch.sums, sketch.sketcher, sketch.sketcher.input
    whole = Modes(np.array([float(sketch.windows)]), sums.mean[None], sums.variance[None])
    seen = Observation(sketch, far_apart=False)
    varying = (sums.variance > 0) & sketcher.rows.any(axis=0)
    if seen.constant or not varying.any():
        return whole, 0.0
    # Windows that overlap say less than their number.
    independent = max(1.0, sketch.windows * min(1, 1.5 * input.hop / input.window))
    problem = _Problem(seen, whole, varying, chance=0.25 / independent)
    explained = problem.sums * max(_EXPLAINED * problem.chance, _UNEXPLAINED)
    expected = sketcher.landmarks if expected is None else expected
    space, fits = feature_space(input, sketcher.projection), []
    if space.is_machine and expected is not None and len(expected) > 1:
        fits.append(problem.grown(problem.seeded(expected, space.unit)))
    if not fits or fits[0].cost > explained:
        fits.append(problem.grown(problem.refined(problem.packed(whole))))
    best = min(fits, key=lambda each: each.cost)
    modes = problem.unpacked(best.parameters) if len(best.parameters) > 1 else whole
    return modes, best.cost / explained


class _Problem:
    """In the observation's standard units, and without the features that never vary."""

    def __init__(self, seen: Observation, whole: Modes, varying: Array, chance: float) -> None:
        self.seen, self.whole, self.varying = seen, whole, varying
        self.chance = chance  # the variance of a wave's mean, about
        self.d, self.sums = int(varying.sum()), 2 * len(seen.values)
        self.omega = seen.frequencies[:, varying].astype(np.float32)
        self.phases = seen.phases.astype(np.float32)
        self.targets = np.concatenate([seen.values.real, seen.values.imag]).astype(np.float32)
        self.variances = seen.variances[varying].astype(np.float32)
        # Each distance along each feature, and how it turns each wave.
        self.offsets = np.arange(-_REACH, _REACH + 1, dtype=np.float32) / np.abs(self.omega).max()
        angles = self.offsets[:, None, None] * self.omega.T
        self.turns = np.cos(angles) + 1j * np.sin(angles)

    def packed(self, modes: Modes) -> Array:
        means = (modes.means - self.seen.mean) / self.seen.spread
        logs = np.log(modes.variances / self.seen.spread**2 + 1e-6)
        shares = np.log(modes.weights / modes.weights.sum() + 1e-3)
        columns = [means[:, self.varying], logs[:, self.varying], shares]
        return np.column_stack(columns).astype(np.float32)

    def unpacked(self, parameters: Array) -> Modes:
        means, variances, weights = self._parts(parameters)
        modes = self.whole[[0] * len(weights)]
        modes.means[:, self.varying] += means * self.seen.spread
        modes.variances[:, self.varying] = variances * self.seen.spread**2
        modes.weights[:] *= weights
        return modes

    def seeded(self, means: Array, unit: float) -> _Fit:
        """A mode at each of these that is there, and perhaps a wide one for all the rest."""
        from scipy.optimize import nnls  # slow to import

        weights = np.repeat(self.whole.weights, len(means))
        given = Modes(weights, 1.0 * means, np.full(means.shape, (_SEED * unit) ** 2))
        parameters = self.packed(Modes.joined([given, self.whole]))
        # Their shares come first, or the absent ones would go looking for something to explain.
        each = self._each(parameters, self._waves(parameters)[0])[:, : self.sums] + self.targets
        shares = nnls(each.T, self.targets)[0]
        kept = np.argsort(-shares)[: np.clip(np.count_nonzero(shares > _ABSENT), 1, _MOST_MODES)]
        parameters[:, -1] = np.log(shares + _ABSENT)
        fit = self._unaliased(self.refined(parameters[kept]))
        while (absent := self._parts(fit.parameters)[2] < _ABSENT).any():
            fit = self.refined(fit.parameters[~absent])
        return fit

    def grown(self, fit: _Fit) -> _Fit:
        """It with as many more modes as explain more than chance would."""
        best, failures = fit, 0
        most = min(_MOST_MODES, _MOST_PARAMETERS // fit.parameters.shape[1])

        def pays(fit: _Fit) -> bool:
            added = fit.parameters.size - best.parameters.size
            return best.cost - fit.cost > _WORTH * self._noise(fit) * added

        while failures < _TRIES and len(fit.parameters) < most:
            tried = [self.refined(start) for start in self._splits(fit)]
            if not any(map(pays, tried)):
                tried.append(self.refined(self._with_missing_mode(fit)))
            if pays(fit := self._unaliased(min(tried, key=lambda each: each.cost))):
                best, failures = fit, 0
            else:
                # Chance alone may leave this much; well above it, a later mode may pay.
                failures += 1 if best.cost > 2 * self.chance * self.sums else _TRIES
        return best

    def refined(self, parameters: Array) -> _Fit:
        """The nearest optimum. A prior ties a log variance to those of its mode and its feature."""
        from scipy.linalg.lapack import sposv  # slow to import

        fit, damping = self._fit(parameters), 0.1
        count, d = len(parameters), self.d
        prior = np.kron(np.eye(count) - 1 / count, np.eye(d) - 1 / d).astype(np.float32)
        logs = np.arange(parameters.size).reshape(count, -1)[:, d:-1].ravel()

        def cost(fit: _Fit, noise: float) -> float:
            values = fit.parameters.ravel()[logs]
            return fit.cost + noise * float(values @ prior @ values)

        for _ in range(_STEPS):
            noise = self._noise(fit)
            jacobian, before = self._jacobian(fit.parameters), cost(fit, noise)
            curvature, slope = jacobian @ jacobian.T, jacobian @ fit.residuals
            curvature[np.ix_(logs, logs)] += noise * prior
            slope[logs] += noise * prior @ fit.parameters.ravel()[logs]
            # A step is measured in each mode's own deviations, so that a light one stays put.
            reach = np.ones_like(fit.parameters)
            reach[:, :d] = np.exp(-fit.parameters[:, d:-1].mean(axis=1, keepdims=True))
            while damping < 1e4:
                _, step, failed = sposv(curvature + np.diag(damping * reach.ravel()), slope)
                moved = fit.parameters - step.reshape(count, -1)
                moved[:, d:] = np.clip(moved[:, d:], -14, 8)
                if not failed and cost(trial := self._fit(moved), noise) < before:
                    fit, damping = trial, max(damping / 4, noise / 4)
                    break
                damping *= 4
            if cost(fit, noise) > (1 - _SETTLED) * before:
                break
        return fit

    def _noise(self, fit: _Fit) -> float:
        return max(self.chance, fit.cost / self.sums)

    def _unexplained(self, fit: _Fit) -> Array:
        """What is left of the waves, as complex ones without their dithers."""
        real, imaginary = -fit.residuals[: self.sums].reshape(2, -1)
        return np.asarray((real + 1j * imaginary) * np.exp(-1j * self.phases))

    def _unaliased(self, fit: _Fit) -> _Fit:
        """A tight mode can settle a whole period of the fast waves away from its place."""
        for _ in range(_TRIES):
            means, variances, weights = self._parts(fit.parameters)
            own = np.exp(1j * (means @ self.omega.T) - 0.5 * variances @ self.omega.T**2)
            products = np.conj(self._unexplained(fit) + weights[:, None] * own) * own
            best = (self.turns @ products.T).real.argmax(axis=0).T
            moved = fit.parameters.copy()
            moved[:, : self.d] += (jumps := self.offsets[best] * (np.abs(best - _REACH) > 1))
            if not jumps.any() or (trial := self.refined(moved)).cost >= fit.cost:
                break
            fit = trial
        return fit

    def _with_missing_mode(self, fit: _Fit) -> Array:
        """One more: the round Gaussian that best matches what is left of the waves.

        A tight mode is a needle that no gradient points to. So each start begins wide, where only
        the slow waves count, and narrows as it climbs.
        """
        omega, (old, _, weights) = self.omega, self._parts(fit.parameters)
        sizes, angles = np.abs(left := self._unexplained(fit)), np.angle(left)
        low, high = self.seen.low[self.varying], self.seen.high[self.varying]
        means = np.vstack([np.linspace(low, high, _STARTS), old], dtype=np.float32)
        radii = np.linalg.norm(omega, axis=1)
        slowest, usual = np.quantile(radii[radii > 0], [0.1, 0.7])
        for deviation in np.geomspace(1 / slowest, 1 / usual, _SCALES):
            damping = np.exp(-0.5 * (radii * deviation) ** 2)
            pulls = (damping * sizes).astype(np.float32)
            # This bounds the curvature, so that no step overshoots.
            bound = omega.T * pulls @ omega
            inverse = np.linalg.inv(bound + (0.02 * bound.trace() / self.d + 1e-9) * np.eye(self.d))
            for _ in range(_SEARCH_STEPS):
                slopes = pulls * np.sin(angles - means @ omega.T) @ omega
                means = np.clip(means + slopes @ inverse, low, high).astype(np.float32)
        matches = np.cos(angles - means @ omega.T) @ pulls
        share = np.clip(matches.max() / (damping @ damping), 0.005, 0.9)
        logs = np.full(self.d, 2 * np.log(_LOOSE * deviation))
        kept = np.column_stack([fit.parameters[:, :-1], np.log(weights * (1 - share) + 1e-6)])
        return np.vstack([kept, np.r_[means[matches.argmax()], logs, np.log(share)]], dtype="f4")

    def _splits(self, fit: _Fit) -> list[Array]:
        """The mode that most wants more variance in some direction, halved along that direction;
        and the widest, halved into a louder and a quieter one, which is how speeds differ."""
        means, variances, weights = self._parts(fit.parameters)
        spreads, errors = variances @ self.omega.T**2, fit.residuals[: self.sums].reshape(2, 1, -1)
        by_log = smoothed(means @ self.omega.T + self.phases, spreads, self.seen.square)[2]
        wants = -(by_log * errors).sum(axis=0) / spreads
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

    def _waves(self, parameters: Array) -> tuple[Array, Array, Array]:
        """Each mode's waves (modes, sums), and their slopes by the angle and by its variance."""
        means, variances, _ = self._parts(parameters)
        angles, spreads = means @ self.omega.T + self.phases, variances @ self.omega.T**2
        values, by_angle, by_log = smoothed(angles, spreads, self.seen.square)
        return np.hstack([*values]), np.hstack([*by_angle]), np.hstack([*by_log / spreads])

    def _each(self, parameters: Array, waves: Array) -> Array:
        """The residuals that each mode would leave alone."""
        means, variances, _ = self._parts(parameters)
        first = _MEAN_WEIGHT * means / np.sqrt(self.variances)
        second = _VARIANCE_WEIGHT * ((means**2 + variances) / self.variances - 1)
        return np.hstack([waves - self.targets, first, second])

    def _fit(self, parameters: Array) -> _Fit:
        residuals = self._parts(parameters)[2] @ self._each(parameters, self._waves(parameters)[0])
        return _Fit(float(residuals @ residuals), parameters, residuals)

    def _jacobian(self, parameters: Array) -> Array:
        """(parameters, residuals)."""
        means, variances, weights = self._parts(parameters)
        d, sums, omega = self.d, self.sums, np.tile(self.omega.T, 2)
        values, by_angle, by_spread = self._waves(parameters)
        each, own = self._each(parameters, values), np.arange(d)
        jacobian = np.zeros((len(weights), 2 * d + 1, sums + 2 * d), np.float32)
        jacobian[:, :d, :sums] = by_angle[:, None] * omega
        jacobian[:, d:-1, :sums] = by_spread[:, None] * variances[..., None] * omega**2
        jacobian[:, own, sums + own] = _MEAN_WEIGHT / np.sqrt(self.variances)
        jacobian[:, own, sums + d + own] = 2 * _VARIANCE_WEIGHT * means / self.variances
        jacobian[:, d + own, sums + d + own] = _VARIANCE_WEIGHT * variances / self.variances
        jacobian[:, -1] = each - weights @ each
        jacobian *= weights[:, None, None]
        return jacobian.reshape(-1, sums + 2 * d)
