"""A sketch as decoders see it: samples of a characteristic function, in standard units."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bitgist._learn.arrays import Array, chunks
from bitgist._learn.calibration import Calibration
from bitgist._learn.clustering.gaussians import Mixture, mapped
from bitgist._learn.sketch import Sketch
from bitgist._learn.sketcher import Sketcher
from bitgist._learn.sums import Sums

_LEAST_VARIANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Observation:
    """A point u stands for mean + spread * u in the sketched space.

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
        """With `far_apart`, of the windows that are not in the far list."""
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
        """From standard units to the sketched space."""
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
