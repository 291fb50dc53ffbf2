"""A sketch as decoders see it: samples of a characteristic function, in standard units."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bitgist._learn.arrays import Array, chunks
from bitgist._learn.calibration import Calibration
from bitgist._learn.sketch import Sketch
from bitgist._learn.sketcher import Sketcher
from bitgist._learn.sums import Sums

_LATTICE_VARIANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Observation:
    """Of the windows that are not in the far list. A point u stands for mean + spread * u.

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
    calibration: Calibration

    @classmethod
    def of(cls, sketch: Sketch, spectrum: Array | None = None) -> Self:
        """`spectrum` is the same windows' complex sketch, to be read in place of their bits."""
        sketcher, far = sketch.sketcher, sketch.sums.far
        sums = sketch.sums.without(Sums.of_reduced(sketcher, far))
        omega = angular_frequencies(sketcher)
        if spectrum is None:
            phases = np.pi * (sketcher.phases + 0.5) / 2**sketcher.shift
            values = np.pi / 4 * (sums.waves[:, 1] + 1j * sums.waves[:, 0])
        else:
            phases = np.zeros(len(omega))
            values = np.conj(spectrum - complex_sums(sketcher, far)) / sums.windows
        variances = np.maximum(sums.variance, 0)
        spread = float(np.sqrt(max(variances.mean(), _LATTICE_VARIANCE)))
        return cls(
            omega * spread,
            (phases + omega @ sums.mean) % (2 * np.pi),
            values,
            spectrum is None,
            sums.windows,
            sums.mean,
            spread,
            np.maximum(variances / spread**2, _LATTICE_VARIANCE),
            (sums.low - sums.mean) / spread,
            (sums.high - sums.mean) / spread,
            calibration_of(sketcher),
        )

    def select(self, kept: Array) -> Self:
        return replace(
            self,
            frequencies=self.frequencies[kept],
            phases=self.phases[kept],
            values=self.values[kept],
        )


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
