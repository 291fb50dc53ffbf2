"""A sketch as decoders see it, and the Gaussians and modes that they fit to it.

If t is normal with mean theta and variance V, the square wave of t, scaled so that its first
harmonic is sin t, has the mean: sum over odd h of sin(h theta) exp(-h^2 V / 2) / h. A tight
cluster needs dozens of those terms, and a table gives them all for the price of one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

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

    weights: Array  # (components,): windows, or in a result, shares of them
    means: Array  # (components, features)
    factors: Array  # (components, rank, features)

    @property
    def covariances(self) -> Array:
        """(components, features, features)."""
        return np.asarray(self.factors.mT @ self.factors)

    @classmethod
    def of_points(cls, points: Array, weights: Array | float) -> Self:
        count, d = points.shape
        return cls(weights * np.ones(count), points.astype(float), np.zeros((count, d, d)))

    def normalised(self) -> "Mixture":
        return Mixture(self.weights / self.weights.sum(), self.means, self.factors)

    def mapped(self, matrix: Array, offset: Array) -> "Mixture":
        """The distribution of `x @ matrix + offset`."""
        return Mixture(self.weights, self.means @ matrix + offset, self.factors @ matrix)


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
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def pooled(self) -> "Modes":
        """One mode with the weight, mean and variance of them all."""
        shares = (self.weights + 1e-12) / (self.weights + 1e-12).sum()
        mean = shares @ self.means
        variance = shares @ (self.variances + (self.means - mean) ** 2)
        return Modes(self.weights.sum(keepdims=True), mean[None], variance[None])

    def grouped(self, labels: Array) -> "Modes":
        """One pooled mode for each label, in their order."""
        return Modes.joined([self[labels == label].pooled() for label in np.unique(labels)])


def smoothed(angles: Array, variances: Array, square: bool) -> Array:
    """The waves under Gaussian noise, and their slopes by the angle and by the log variance.

    Each of the three holds the cosine-like wave and then the sine-like one. Both arguments are
    float32, and are overwritten.
    """
    levels = np.log(np.clip(variances, _LEAST, _MOST, out=variances))
    levels -= _LOG_LEAST
    row, column = np.rint(levels * (1 / _LOG_STEP)), np.rint(angles * (1 / _ANGLE_STEP))
    levels -= row * _LOG_STEP
    angles -= column * _ANGLE_STEP
    cells = column.astype(np.int32)
    cells &= _ANGLES - 1
    cells += (row * _ANGLES).astype(np.int32)
    found = np.moveaxis(_table(square).take(cells, axis=0, mode="clip"), -1, 0).copy()
    waves = found.reshape(3, 2, *angles.shape)
    waves[0] += waves[1] * angles
    waves[0] += waves[2] * levels
    return waves


@cache
def _table(square: bool) -> Array:
    """A row holds all six values of `smoothed`, so a look-up touches one cache line."""
    orders = np.arange(_ANGLES)  # the last is damped to 1e-9 at the least variance
    exponents = -0.5 * orders**2 * np.exp(_LOG_LEAST + _LOG_STEP * np.arange(_LEVELS))[:, None]
    present = orders % 2 == 1 if square else orders == 1
    terms = present * np.exp(np.maximum(exponents, -100)) / np.maximum(orders, 1)
    # The real part of a Fourier transform sums cosines; of i times the terms, sines.
    series = np.fft.fft([1j * terms, orders * terms, 1j * exponents * terms]).real
    columns = [np.roll(each, -lead, axis=1) for each in series for lead in (_QUARTER, 0)]
    # Rounded, since arithmetic on subnormal numbers is slow.
    return np.stack(columns, axis=-1).round(9).astype(np.float32).reshape(-1, len(columns))


class Observation:
    """A sketch in standard units, where u stands for mean + spread * u of the sketched space.

    With t = frequencies @ u + phases, `values` estimates the mean of exp(i t). If `square`, its
    parts are means of square waves, scaled so that exp(i t) is their first harmonic.
    """

    def __init__(self, sketch: Sketch, spectrum: Array | None = None, far_apart: bool = True):
        """With `far_apart`, it is of the windows that are not in the far list."""
        sketcher, far = sketch.sketcher, sketch.sums.far[: None if far_apart else 0]
        sums = sketch.sums.without(Sums.of_reduced(sketcher, far))
        omega, self.square = _angular_frequencies(sketcher), spectrum is None
        phases = np.pi * (sketcher.phases + 0.5) / 2**sketcher.shift * self.square
        if spectrum is None:
            self.values = np.pi / 4 * (sums.waves[:, 1] + 1j * sums.waves[:, 0])
        else:
            self.values = np.conj(spectrum - complex_sums(sketcher, far)) / sums.windows
        self.windows, self.mean = sums.windows, sums.mean
        self.spread = float(np.sqrt(max(sums.variance.mean(), 1e-12)))
        self.frequencies = omega * self.spread  # (count, dimensions)
        self.phases = (phases + omega @ self.mean) % (2 * np.pi)
        self.variances = np.maximum(sums.variance / self.spread**2, _LEAST_VARIANCE)
        self.constant = self.variances.max() <= _LEAST_VARIANCE  # or else their mean is 1
        self.low, self.high = ((end - self.mean) / self.spread for end in (sums.low, sums.high))
        self.centre = (sketcher.centre - self.mean) / self.spread  # the calibration's mean
        self.calibration = calibration_of(sketcher)

    def placed(self, mixture: Mixture) -> Mixture:
        """A mixture moved from standard units to the sketched space."""
        return mixture.mapped(self.spread * np.eye(len(self.mean)), self.mean)


def _angular_frequencies(sketcher: Sketcher) -> Array:
    return np.asarray(sketcher.rows * (np.pi / 2**sketcher.shift))


def complex_sums(sketcher: Sketcher, reduced: Array) -> Array:
    """The published complex sketch before division by N: the sum of exp(-i <w, y>)."""
    omega = _angular_frequencies(sketcher)
    total = np.zeros(len(omega), complex)
    for part in chunks(len(reduced), 2 * len(omega)):
        total += np.exp(-1j * (reduced[part] @ omega.T)).sum(axis=0)
    return total


def calibration_of(sketcher: Sketcher) -> Calibration:
    features = sketcher.input.n_features
    return Calibration.from_bytes(sketcher.calibration, sketcher.dimensions, features)
