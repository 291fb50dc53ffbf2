"""Sketching rows in the user's units, when nobody has calibrated an encoder for them."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bitgist._cluster.design import (
    CALIBRATION_VECTORS,
    adapted_radii,
    design_sketcher,
    draw_frequencies,
    feature_weights,
    host_dimensions,
    tamed,
)
from bitgist._cluster.observation import complex_sums
from bitgist._core.arrays import Array, chunks
from bitgist._core.input import Input
from bitgist._core.sketch import Sketch
from bitgist._core.sketcher import Sketcher
from bitgist._errors import BitgistError
from bitgist_shared import limits

SAMPLE_ROWS = 2048

_SPREAD_COUNTS = (8, 256)  # a spread of fractions becomes this many integers: the rest is headroom
_OUTGROWN = 2  # spreads


@dataclass(frozen=True, eq=False)
class Survey:
    """A uniform sample of some rows, and their range. Surveys add, like sketches."""

    rows: int
    sample: Array  # all the rows, in order, while there are at most SAMPLE_ROWS
    range: Array  # (2, channels)

    @classmethod
    def of(cls, X: Array, random: np.random.Generator) -> Self:
        if X.ndim > 3:
            raise BitgistError(f"X has {X.ndim} axes; give (samples, features) or windows")
        axes = tuple(range(X.ndim - 1))
        extremes = np.array([X.min(axis=axes), X.max(axis=axes)])
        return cls(len(X), _some(X, SAMPLE_ROWS, random), extremes)

    def plus(self, other: "Survey", random: np.random.Generator) -> "Survey":
        rows = self.rows + other.rows
        size = min(rows, SAMPLE_ROWS)
        new = random.binomial(size, other.rows / rows)
        new = int(np.clip(new, size - len(self.sample), len(other.sample)))
        sample = np.concatenate(
            [_some(self.sample, size - new, random), _some(other.sample, new, random)]
        )
        low, high = np.minimum(self.range, other.range)[0], np.maximum(self.range, other.range)[1]
        return Survey(rows, sample, np.array([low, high]))

    def input(self) -> Input:
        sample = self.sample
        if sample.ndim == 3 and sample.shape[1] > 1:
            samples = np.concatenate([sample.reshape(-1, sample.shape[2]), self.range])
            return Input.fit(samples, window=sample.shape[1])
        sample = sample.reshape(len(sample), -1)
        input = Input.fit(np.concatenate([sample, self.range]), uniform=True)
        spread = np.sqrt(tamed(sample.astype(float)).var(axis=0).mean())
        if (input.scale, input.offset) == ((1.0,), (0.0,)) and (sample % 1 == 0).all() and spread:
            return input
        # Centred, so that the headroom lies on both sides.
        offset = np.float32(np.median(sample, axis=0)).astype(float)
        peak = max(np.abs(self.range - offset).max(), 1e-30)
        least, most = np.array(_SPREAD_COUNTS) / (spread if spread > 1e-30 else peak)
        scale = np.exp2(np.floor(np.log2(np.clip(8192 / peak, least, most))))
        return replace(input, scale=(scale,), offset=tuple(offset))


@dataclass(frozen=True, eq=False)
class Summary:
    """A sketch, with the complex sketch of the same rows if that was asked for."""

    sketch: Sketch
    spectrum: Array | None

    @classmethod
    def of(cls, sketcher: Sketcher, X: Array, quantised: bool) -> Self:
        def batches() -> Iterator[Array]:
            return (sketcher.input.features(X[part]) for part in chunks(len(X), X[:1].size))

        spectrum = None
        if not quantised:
            spectrum = np.sum([complex_sums(sketcher, sketcher.reduce(b)) for b in batches()], 0)
        return cls(Sketch.of(sketcher, batches()), spectrum)

    @classmethod
    def chained(cls, parts: "Sequence[Summary]") -> Self:
        spectra = [part.spectrum for part in parts if part.spectrum is not None]
        spectrum = np.sum(spectra, axis=0) if spectra else None
        return cls(Sketch.chained([part.sketch for part in parts]), spectrum)

    def repeated(self, times: int) -> "Summary":
        if times == 1:
            return self
        half = self.repeated(times // 2)
        return Summary.chained([half, half, *[self] * (times % 2)])


@dataclass(frozen=True)
class SketchOptions:
    k: int
    sums: int | None
    far: bool
    quantised: bool
    seed: int
    published: bool  # frequencies as CL-OMPR expects them

    def design(self, survey: Survey) -> Sketcher:
        input = survey.input()
        dimensions = host_dimensions(input)
        unknowns = dimensions * self.k
        sums = self.sums or min(max(512, 4 * unknowns, min(10 * unknowns, 4096)), limits.SUMS)
        # Principal axes take more vectors to find than a scale does.
        count = CALIBRATION_VECTORS * (4 if dimensions < input.n_features else 1)
        features = input.features(_some(survey.sample, count, np.random.default_rng(self.seed)))
        draw = adapted_radii if self.published else draw_frequencies
        return design_sketcher(input, features, seed=self.seed, far=self.far, sums=sums, draw=draw)


class IncrementalSketch:
    """A growing sketch, calibrated on its first rows and again if later ones outgrow them.

    The rows before that are then stood in for by the survey's sample of them.
    """

    def __init__(self, options: SketchOptions, survey: Survey, summary: Summary | None) -> None:
        self.options = options
        self.sampled_rows = 0  # how many were stood in for
        self._random = np.random.default_rng([options.seed, 1])
        self._survey = self._calibrated = self._checked = survey
        self._summary = summary  # None while the survey holds every row

    @classmethod
    def of(cls, options: SketchOptions, X: Array) -> Self:
        survey = Survey.of(X, np.random.default_rng(options.seed))
        sketcher = options.design(survey)
        many = len(X) > SAMPLE_ROWS
        return cls(options, survey, Summary.of(sketcher, X, options.quantised) if many else None)

    @property
    def summary(self) -> Summary:
        return self._summary or self._stand_in(self.options.design(self._survey), self._survey)

    def private(self) -> Self:
        """Without a far list, a copy that holds no row, and so cannot calibrate again."""
        if self.options.far:
            return self
        stream, survey = copy(self), self._survey
        blank = Survey(survey.rows, survey.sample[:0].copy(), survey.range[:0].copy())
        stream._summary = self.summary
        stream._survey = stream._calibrated = stream._checked = blank
        return stream

    def add(self, X: Array) -> None:
        before = self._survey
        if X.shape[1:] != before.sample.shape[1:]:
            raise BitgistError(f"these rows have shape {X.shape[1:]}, unlike the earlier ones")
        if not len(before.sample):
            return self._add_as_calibrated(X)
        self._survey = before.plus(Survey.of(X, self._random), self._random)
        if self._survey.rows <= SAMPLE_ROWS:
            return
        if self._summary is None or self._outgrown(self._summary.sketch.sketcher.input):
            self._calibrated = self._survey
            self._summary = self._stand_in(self.options.design(self._survey), before)
            self.sampled_rows = before.rows if before.rows > SAMPLE_ROWS else 0
        self._count(X)

    def _add_as_calibrated(self, X: Array) -> None:
        extremes = self.summary.sketch.sketcher.input.quantise(Survey.of(X, self._random).range)
        if (np.abs(extremes.astype(int)) >= 32767).any():
            raise BitgistError(
                "these rows lie far beyond those that were fitted, and with far_list=False no "
                "sample was kept to calibrate again; fit all the rows together"
            )
        self._count(X)

    def _count(self, X: Array) -> None:
        added = Summary.of(self.summary.sketch.sketcher, X, self.options.quantised)
        self._summary = Summary.chained([self.summary, added])

    def _stand_in(self, sketcher: Sketcher, survey: Survey) -> Summary:
        times, rest = divmod(survey.rows, len(survey.sample))
        whole = Summary.of(sketcher, survey.sample, self.options.quantised).repeated(times)
        if not rest:
            return whole
        extra = Summary.of(
            sketcher, _some(survey.sample, rest, self._random), self.options.quantised
        )
        return Summary.chained([whole, extra])

    def _outgrown(self, input: Input) -> bool:
        survey, last = self._survey, self._checked
        if survey.rows < 1.02 * last.rows and np.array_equal(survey.range, last.range):
            return False
        self._checked = survey
        clipped = (np.abs(input.quantise(survey.range).astype(int)) >= 32767).any()
        if clipped and (np.array(survey.input().scale) < input.scale).any():
            return True
        old, new = (
            input.features(_some(each.sample, CALIBRATION_VECTORS, self._random))
            for each in (self._calibrated, survey)
        )
        weights = feature_weights(input, old)
        old, new = tamed(old * weights), tamed(new * weights)
        spread = max(old.var(axis=0).sum(), 1e-3)
        return bool(((new - old.mean(axis=0)) ** 2).sum(axis=1).mean() > _OUTGROWN**2 * spread)


def _some(rows: Array, count: int, random: np.random.Generator) -> Array:
    """A copy of so many rows, or of all, in their order."""
    if count >= len(rows):
        return np.array(rows)
    return np.array(rows[np.sort(random.choice(len(rows), count, replace=False))])
