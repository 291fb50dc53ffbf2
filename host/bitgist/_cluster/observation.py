"""A sketch as decoders see it, and the Gaussians and modes that they fit to it.

If t is normal with mean theta and variance V, the square wave of t, scaled so that its first
harmonic is sin t, has the mean: sum over odd h of sin(h theta) exp(-h^2 V / 2) / h. A tight
cluster needs dozens of those terms, and a table gives them all for the price of one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from bitgist._core.arrays import Array, chunks
from bitgist._core.sketch import Sketch, Sums
from bitgist._core.sketcher import Calibration, Sketcher

_ANGLES = 2048  # a period
_QUARTER = _ANGLES // 4
_ANGLE_STEP = 2 * np.pi / _ANGLES
_LEVELS = 80  # of variance, evenly spaced in its logarithm
_LEAST, _MOST = 1e-5, 24.0
_LOG_LEAST = float(np.log(_LEAST))
_LOG_STEP = float(np.log(_MOST / _LEAST) / (_LEVELS - 1))

_LEAST_VARIANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Mixture:
    """A Gaussian mixture. The covariance `factors[i].T @ factors[i]` is zero for a point."""

    weights: Array  # (components,); they add up to 1
    means: Array  # (components, features)
    factors: Array  # (components, rank, features)

    @property
    def covariances(self) -> Array:
        """(components, features, features)."""
        return np.asarray(self.factors.transpose(0, 2, 1) @ self.factors)


def points_mixture(points: Array) -> Mixture:
    factors = np.zeros((len(points), 0, points.shape[1]))
    return Mixture(np.full(len(points), 1 / max(1, len(points))), points.astype(float), factors)


def pooled(parts: Sequence[Mixture], shares: Sequence[float]) -> Mixture:
    rank = max(part.factors.shape[1] for part in parts)
    factors = [np.pad(p.factors, ((0, 0), (0, rank - p.factors.shape[1]), (0, 0))) for p in parts]
    weights = np.concatenate([p.weights * share for p, share in zip(parts, shares, strict=True)])
    means = np.concatenate([part.means for part in parts])
    return Mixture(weights / weights.sum(), means, np.concatenate(factors))


def mapped(mixture: Mixture, matrix: Array, offset: Array) -> Mixture:
    """The distribution of `x @ matrix + offset`."""
    return Mixture(mixture.weights, mixture.means @ matrix + offset, mixture.factors @ matrix)


def draw(mixture: Mixture, count: int, random: np.random.Generator) -> tuple[Array, Array]:
    """About `count` points and their weights. Mirrored pairs keep every component's mean exact."""
    points, weights = [], []
    for weight, mean, factor in zip(mixture.weights, mixture.means, mixture.factors, strict=True):
        pairs = int(np.ceil(count * weight / 2))
        steps = random.normal(size=(pairs, len(factor))) @ factor
        points += [mean + steps, mean - steps]
        weights.append(np.full(2 * pairs, weight / max(1, 2 * pairs)))
    return np.concatenate(points), np.concatenate(weights)


class Waves(NamedTuple):
    """Smoothed square waves. Each member holds the cosine-like one, then the sine-like one."""

    values: tuple[Array, Array]
    by_angle: tuple[Array, Array]
    by_log_variance: tuple[Array, Array]


def smoothed(angles: Array, variances: Array, square: bool) -> Waves:
    """The waves under Gaussian noise. Both arguments are float32, and are overwritten."""
    levels = np.log(np.clip(variances, _LEAST, _MOST, out=variances))
    levels -= _LOG_LEAST
    row, column = np.rint(levels * (1 / _LOG_STEP)), np.rint(angles * (1 / _ANGLE_STEP))
    levels -= row * _LOG_STEP
    angles -= column * _ANGLE_STEP
    cells = column.astype(np.int32)
    cells &= _ANGLES - 1
    cells += (row * _ANGLES).astype(np.int32)
    found = np.moveaxis(_table(square).take(cells, axis=0, mode="clip"), -1, 0).copy()
    waves = Waves(*zip(found[::2], found[1::2], strict=True))
    for value, by_angle, by_level in zip(*waves, strict=True):
        value += by_angle * angles
        value += by_level * levels
    return waves


@cache
def _table(square: bool) -> Array:
    """The table of Waves. A row holds all six values, so a look-up touches one cache line."""
    orders = np.arange(_ANGLES)  # the last is damped to 1e-9 at the least variance
    exponents = -0.5 * orders**2 * np.exp(_LOG_LEAST + _LOG_STEP * np.arange(_LEVELS))[:, None]
    present = orders % 2 == 1 if square else orders == 1
    terms = present * np.exp(np.maximum(exponents, -100)) / np.maximum(orders, 1)
    # The real part of a Fourier transform sums cosines; of i times the terms, sines.
    series = np.fft.fft([1j * terms, orders * terms, 1j * exponents * terms]).real
    columns = [np.roll(each, -lead, axis=1) for each in series for lead in (_QUARTER, 0)]
    # Rounded, since arithmetic on subnormal numbers is slow.
    return np.stack(columns, axis=-1).round(9).astype(np.float32).reshape(-1, len(columns))


@dataclass(frozen=True, eq=False)
class Observation:
    """A sketch in standard units, where u stands for mean + spread * u of the sketched space.

    With t = frequencies @ u + phases, `values` estimates the mean of exp(i t). If `square`, its
    parts are means of square waves, scaled so that exp(i t) is their first harmonic.
    """

    frequencies: Array  # (count, dimensions)
    phases: Array
    values: Array  # complex
    square: bool
    windows: int
    mean: Array
    spread: float
    variances: Array  # their mean is 1, unless the windows are all alike
    low: Array
    high: Array
    centre: Array  # the calibration's mean
    calibration: Calibration

    @classmethod
    def of(cls, sketch: Sketch, spectrum: Array | None = None, far_apart: bool = True) -> Self:
        """What a sketch shows; with `far_apart`, of the windows that are not in the far list."""
        sketcher, far = sketch.sketcher, sketch.sums.far[: None if far_apart else 0]
        sums = sketch.sums.without(Sums.of_reduced(sketcher, far))
        omega = angular_frequencies(sketcher)
        if spectrum is None:
            phases = np.pi * (sketcher.phases + 0.5) / 2**sketcher.shift
            values = np.pi / 4 * (sums.waves[:, 1] + 1j * sums.waves[:, 0])
        else:
            phases = np.zeros(len(omega))
            values = np.conj(spectrum - complex_sums(sketcher, far)) / sums.windows
        variances = np.maximum(sums.variance, 0)
        spread = float(np.sqrt(max(variances.mean(), 1e-12)))
        return cls(
            omega * spread,
            (phases + omega @ sums.mean) % (2 * np.pi),
            values,
            spectrum is None,
            sums.windows,
            sums.mean,
            spread,
            np.maximum(variances / spread**2, _LEAST_VARIANCE),
            (sums.low - sums.mean) / spread,
            (sums.high - sums.mean) / spread,
            (sketcher.centre - sums.mean) / spread,
            calibration_of(sketcher),
        )

    @property
    def constant(self) -> bool:
        return bool(self.variances.max() <= _LEAST_VARIANCE)

    def placed(self, mixture: Mixture) -> Mixture:
        """A mixture moved from standard units to the sketched space."""
        return mapped(mixture, self.spread * np.eye(len(self.mean)), self.mean)


def angular_frequencies(sketcher: Sketcher) -> Array:
    return np.asarray(sketcher.rows * (np.pi / 2**sketcher.shift))


def complex_sums(sketcher: Sketcher, reduced: Array) -> Array:
    """The published complex sketch before division by N: the sum of exp(-i <w, y>)."""
    omega = angular_frequencies(sketcher)
    total = np.zeros(len(omega), complex)
    for part in chunks(len(reduced), 2 * len(omega)):
        total += np.exp(-1j * (reduced[part] @ omega.T)).sum(axis=0)
    return total


def calibration_of(sketcher: Sketcher) -> Calibration:
    return Calibration.from_bytes(
        sketcher.calibration, sketcher.dimensions, sketcher.input.n_features
    )


@dataclass(frozen=True, eq=False)
class Modes:
    """Gaussians with diagonal covariances, in the sketched space."""

    weights: Array  # (modes,)
    means: Array  # (modes, dimensions)
    variances: Array

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, chosen: Any) -> "Modes":
        return Modes(self.weights[chosen], self.means[chosen], self.variances[chosen])

    @classmethod
    def joined(cls, parts: "Sequence[Modes]") -> Self:
        return cls(*(np.concatenate(each) for each in zip(*map(_arrays, parts), strict=True)))

    @classmethod
    def of_points(cls, points: Array) -> Self:
        return cls(np.array([float(len(points))]), points.mean(0)[None], points.var(0)[None])

    def pooled(self) -> "Modes":
        """One mode with the weight, mean and variance of them all."""
        shares = (self.weights + 1e-12) / (self.weights + 1e-12).sum()
        mean = shares @ self.means
        variance = shares @ (self.variances + (self.means - mean) ** 2)
        return Modes(self.weights.sum(keepdims=True), mean[None], variance[None])

    def scaled(self, factor: float) -> "Modes":
        return Modes(self.weights * factor, self.means, self.variances)


def _arrays(modes: Modes) -> tuple[Array, Array, Array]:
    return modes.weights, modes.means, modes.variances
