"""FeatureSpace: how an alarm measures a front end's features, and puts a change into words."""

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, SupportsFloat

import numpy as np

from bitgist._cluster.observation import Modes
from bitgist._core.arrays import Array
from bitgist._core.front_ends.vibration import DECIBEL, Vibration, hertz
from bitgist._core.input import Input
from bitgist._core.sketch import Sums
from bitgist._core.sketcher import Projection
from bitgist._words import listed
from bitgist_shared import alarm_rule
from bitgist_shared.alarm_rule import MODE_EDGE, RISE
from bitgist_shared.decisions.alarm import GAIN_SHIFT, LOOSE, MOST_GAIN, NO_LIMIT, ONE, STUCK

Check = tuple[int, ...]  # a dimension, its least and most, and the kind of alarm
Gaps = Sequence[tuple[int, float]]  # dimensions and how far each has moved, the most telling first

_STEADY_S = 4
_CLEAR = 1.6  # times as long as rising takes
_NAMED = 3
_NOTABLE = 0.5  # of the most telling gap
_WANDER_DB = 4

_SETTLED = 3  # times the variance that a channel's jitter explains
_WANDERING = 8  # times that again
_MOST_LENIENT = 4
_COMMON = 0.25  # of the windows; a lighter mode may be only the smear of a change
_LIVELY = 0.2  # of its mean: a jitter that was never below this is not expected to vanish


class FeatureSpace:
    """The space that is sketched, for any features. Subclasses know their front end."""

    # If true, the sketch is of the features themselves and is designed for tight modes. States and
    # anomaly scores then come from those modes too.
    is_machine = False
    summarised = False  # its features are a window's statistics, in sensor units
    unit = 1.0  # about a mode's spread, in the sketched space
    least_spread = 1.0  # that a mode is given, in the sketched space
    slack = 1.3  # a machine goes on to wander more than its baseline showed
    inside = alarm_rule.INSIDE  # of the edge: where an alarm begins to clear
    still = alarm_rule.STILL  # and how far a steady machine moves meanwhile
    danger = 0  # the gain for what lies above the loudest state, or 0 if nothing is ever danger
    leash = 0  # the distance by which a centre may follow each feature
    reference = "Only differences of level have a meaning."  # of a spectrum

    def __init__(self, input: Input, projection: Projection | None) -> None:
        self.input, self.projection = input, projection
        self.dimensions = len(projection.rows) if projection else input.n_features
        # Frequencies look at the sketched dimensions. Of the others a sketch holds only moments.
        self.sketched = self.scored = np.ones(self.dimensions, bool)
        self.hop_s = input.hop / input.rate_hz if input.rate_hz else None
        overlapping = -(-input.window // input.hop)  # the windows that one knock is in
        self.rise = max(RISE, overlapping + 3, round(_STEADY_S / (self.hop_s or np.inf)))
        self.clear = round(_CLEAR * self.rise)

    def project(self, features: Array) -> Projection | None:
        """The projection that a machine's features need before they are sketched, if any."""
        return None

    def spreads(self, modes: Modes) -> Array:
        return np.asarray(np.sqrt(self.slack**2 * modes.variances + self.least_spread**2))

    def gains(self, modes: Modes) -> Array:
        """What a board multiplies each gap by."""
        gains = np.clip(np.rint(self._gain_of_a_spread / self.spreads(modes)), 1, MOST_GAIN)
        return np.asarray(gains.astype(np.int64) * self.scored)

    def variances(self, gains: Array) -> Array:
        """The variances of modes that have these gains, and 0 where a gain is."""
        squares = (self._gain_of_a_spread / np.maximum(gains, 1)) ** 2 * (gains > 0)
        return np.asarray((squares - self.least_spread**2).clip(0) / self.slack**2)

    @property
    def _gain_of_a_spread(self) -> float:
        return float((ONE << GAIN_SHIFT) / (MODE_EDGE * self.scored.sum() ** 0.25))

    def distances(self, points: Array, modes: Modes) -> Array:
        """Distances (points, modes), where 1 is the edge. A score is 100 times their square."""
        gaps = (points[:, None] - modes.means) / self.spreads(modes)
        return np.asarray((gaps[..., self.scored] ** 4).mean(axis=2) ** 0.25 / MODE_EDGE)

    def checks(self, sums: Sums) -> list[Check]:
        """The limits outside which the sensor is at fault."""
        return []

    def features(self, points: Array) -> Array:
        """Points as features in the user's units. For machines only."""
        return points / self.unit

    def slope(self) -> Array:
        """The slope of `features` in each dimension."""
        zeros = np.zeros(self.dimensions)
        return np.asarray(self.features(zeros + 1) - self.features(zeros))

    def rank(self, state: Modes) -> float:
        """The key by which states are numbered: the commonest first."""
        return -float(state.weights[0])

    def velocity(self, point: Array) -> float | None:
        return None

    def level(self, mm_s: float) -> int | None:
        """The first feature at which `velocity` gives this much, if it gives any."""
        if not (least := self.velocity(np.zeros(self.dimensions))):
            return None
        return round(float(np.clip(20 * np.log10(mm_s / least) * DECIBEL, 1, NO_LIMIT - 1)))

    def spectrum(self, point: Array) -> tuple[Array, Array] | None:
        """Each band's lowest and highest frequency, and its level in dB."""
        return None

    def describe(self, point: Array, others: Modes) -> str:
        """A machine's state in words, as it stands among the others."""
        return ""

    def change(self, gaps: Gaps, state: str, coarse: bool = False) -> str:
        """A change from a state, in words. `coarse` gaps have been rounded toward zero."""
        step = np.bincount([at for at, _ in gaps], [gap for _, gap in gaps], self.dimensions)
        if self.projection:
            step = step @ self.projection.rows
        names = self.input.feature_names()
        moved = [index for index in np.argsort(-np.abs(step))[:_NAMED] if step[index]]
        parts = [f"{names[i]} is {'higher' if step[i] > 0 else 'lower'}" for i in moved]
        return f"{listed(parts)} than in `{state}`"

    def wander(self, clumps: Modes, state: str) -> str | None:
        """How the mode that these clumps make up moved while it was learnt, if it did."""
        return None


class SummarySpace(FeatureSpace):
    summarised = True


class BandSpace(FeatureSpace):
    """Levels in bands of frequency, as sound has them."""

    is_machine = True
    unit = least_spread = DECIBEL / 4
    first = 0  # the lowest band's dimension

    @cached_property
    def edges(self) -> Array:
        """Each band's lowest and highest frequency, in Hz."""
        front: Any = self.input.front_end
        return np.asarray(front.edges_hz(self.input))

    def spectrum(self, point: Array) -> tuple[Array, Array]:
        return self.edges, self.features(point)[self.first :][: len(self.edges)]

    def rank(self, state: Modes) -> float:
        """The overall level, so that the order of states does not change with the duty."""
        return self._overall(state.means[0])

    def _overall(self, point: Array) -> float:
        return float(10 * np.log10((10 ** (self.spectrum(point)[1] / 10)).sum()))

    def describe(self, point: Array, others: Modes) -> str:
        strongest = self._span(self.spectrum(point)[1].argmax())
        return f"{self._loudness(point)}, strongest at {strongest}"

    def _loudness(self, point: Array) -> str:
        return f"{self._overall(point):.0f} dB"

    def _span(self, *bands: int | np.integer) -> str:
        return f"{hertz(self.edges[bands[0], 0])} to {hertz(self.edges[bands[-1], 1])} Hz"

    def change(self, gaps: Gaps, state: str, coarse: bool = False) -> str:
        """A change in words. Neighbouring bands that moved the same way are named as one."""
        least, bands = _NOTABLE * abs(gaps[0][1]), range(len(self.edges))
        moved = {at - self.first: gap / self.unit for at, gap in gaps if gap and abs(gap) >= least}
        runs = [tuple(run) for _, run in groupby(bands, lambda at: np.sign(moved.get(at, 0)))]
        parts = []
        for run in dict.fromkeys(run for band in moved for run in runs if band in run):
            level = np.mean([moved[band] for band in run])
            size = f"at least {_rounded(abs(level))}" if coarse else f"{abs(level):.0f}"
            parts.append((f"{self._span(*run)} is {size} dB", level))
        return _compared(parts, state) or super().change(gaps, state)

    def wander(self, clumps: Modes, state: str) -> str | None:
        # A level that creeps evenly covers 3.5 deviations, and the means of its halves half that.
        variances = Modes(clumps.weights, clumps.means, 0 * clumps.means).pooled().variances
        moved = 3.5 * np.sqrt(variances[0, self.first :][: len(self.edges)]) / self.unit
        if moved.max() < _WANDER_DB:
            return None
        return f"`{state}` moved by about {moved.max():.0f} dB at {self._span(moved.argmax())}"


class VibrationSpace(BandSpace):
    """The velocity's level, the bands, and two features that watch the sensor."""

    unit = DECIBEL
    first = 1

    def __init__(self, input: Input, projection: Projection | None) -> None:
        super().__init__(input, projection)
        assert isinstance(input.front_end, Vibration)
        self._front, bands = input.front_end, self.dimensions - 3
        self._sensor_unit, edges = self._front.unit(input), self._front.edges(input)
        self.edges = np.column_stack([edges[:-1], edges[1:]])
        self.sketched = np.pad(np.ones(1 + bands, bool), (0, 2))
        self.scored = np.pad(np.ones(bands, bool), (1, 2))  # velocity only repeats the low bands
        self.least_spread = alarm_rule.least_spread_db(bands) * DECIBEL
        self.danger = alarm_rule.danger_gain(bands)
        self.reference = f"0 dB is 1 {self._sensor_unit or 'unit'} RMS, over all the axes."
        if self._front.trim >= 2:  # so a knock is in no window
            self.rise, self.clear = RISE, alarm_rule.CLEAR

    def checks(self, sums: Sums) -> list[Check]:
        """Limits for a stuck or loose sensor. An axis that stood still may do so again."""
        still, sway = sums.high[-2:].tolist()
        swaying = max(alarm_rule.LOOSE_SWAY, 3 * sway)
        return [(self.dimensions - 2, 0, still, STUCK), (self.dimensions - 1, 0, swaying, LOOSE)]

    def features(self, points: Array) -> Array:
        levels = 20 * np.log10(self._front.rms(self.input, points))
        return np.concatenate([levels, points[..., -2:]], axis=-1)

    def velocity(self, point: Array) -> float | None:
        return self._front.velocity(self.input, point)

    def change(self, gaps: Gaps, state: str, coarse: bool = False) -> str:
        """A change in words. A board gives the velocity first, when that is over its limit."""
        if gaps[0][0] or not gaps[0][1] or not gaps[1:]:
            return super().change(gaps, state, coarse)
        velocity = self.velocity(np.full(self.dimensions, gaps[0][1]))
        over = "the velocity" if coarse else f"{velocity or 0:.3g} mm/s"
        bands = any(gap for _, gap in gaps[1:]) and super().change(gaps[1:], state, coarse)
        return f"{over} is over the limit" + (f", and {bands}" if bands else "")

    def _loudness(self, point: Array) -> str:
        rms = f"{_rounded(10 ** (self._overall(point) / 20))} {self._sensor_unit or 'units'} RMS"
        velocity = self.velocity(point)
        return rms if velocity is None else f"{rms}, {_rounded(velocity)} mm/s"


class ProcessSpace(FeatureSpace):
    """Each channel's level, and then each one's jitter."""

    is_machine = True
    unit = 64
    least_spread = 2
    slack = 1.13
    inside = 0.75
    still = 1.5  # by then, its noise is new

    def __init__(self, input: Input, projection: Projection | None) -> None:
        super().__init__(input, projection)
        self.scored = np.arange(self.dimensions) < input.channels
        self.rise = max(RISE, input.window // input.hop)  # windows that overlap share their noise
        self.clear = max(RISE, self.rise // 2)
        self.leash = int(ONE / input.channels**0.25)

    def project(self, features: Array) -> Projection:
        """A projection of each feature alone, scaled so that a mode's spread is about the unit."""
        levels, jitters = np.split(features.astype(float), 2, axis=1)
        noise = np.sqrt(self._noise(np.median(jitters, axis=0)))
        spread = np.subtract(*np.quantile(levels, [0.98, 0.02], axis=0)) / 4
        units = np.maximum(np.clip(spread, noise, 4 * noise), np.maximum(spread / 16, 0.51))
        units = np.append(units, np.maximum(units, np.median(jitters, axis=0) / 4))
        post = int(np.clip(np.log2(127 * units.min() / self.unit), 0, 4))
        exact = self.unit / units * 2**post
        pre = np.clip(np.ceil(np.log2(16 / exact)), 0, 15).astype(np.uint8)
        gains = np.clip(np.rint(exact * 2.0**pre), 1, 127)
        bias = -gains * (np.median(features, axis=0).astype(int) >> pre)
        return Projection(pre, np.diag(gains).astype(np.int8), bias.astype(np.int32), post)

    def spreads(self, modes: Modes) -> Array:
        """Each mode's spreads, wider where a channel wandered, as a temperature does.

        It will wander further in every state, though it may have paused while one was learnt.
        """
        noise, ratio = self._wandering(modes)
        spreads = np.sqrt(np.maximum(modes.variances[:, self.scored], noise))
        spreads *= self.slack * np.clip(np.sqrt(ratio), 1, _MOST_LENIENT)
        common = modes.weights >= _COMMON * modes.weights.sum()
        least = (spreads * (ratio > _WANDERING))[common].max(axis=0, initial=self.least_spread)
        return np.tile(np.maximum(spreads, least), 2)

    def checks(self, sums: Sums) -> list[Check]:
        assert self.projection
        none = self.projection.apply(np.zeros((1, self.dimensions), np.int16))[0].astype(int)
        lively = ~self.scored & (sums.low - none > _LIVELY * (sums.mean - none)) & (sums.low > none)
        return [(int(i), int(none[i]) + 1, 32767, STUCK) for i in np.flatnonzero(lively)]

    def features(self, points: Array) -> Array:
        scale = np.resize(self.input.scale, self.dimensions)
        offset = np.resize(self.input.offset, self.dimensions) * self.scored
        return np.asarray(self._counts(points) / scale + offset)

    def describe(self, point: Array, others: Modes) -> str:
        apart = np.abs(point - others.pooled().means[0])[self.scored]
        chosen = np.argsort(-apart, kind="stable")[:_NAMED]
        names, values = self.input.feature_names(), self.features(point)
        return ", ".join(f"{names[i]} {self._amount(i, values[i], 4)}" for i in chosen)

    def change(self, gaps: Gaps, state: str, coarse: bool = False) -> str:
        names, slope, by = self.input.feature_names(), self.slope(), "at least " * coarse
        parts = [(f"{names[i]} is {by}{self._amount(i, abs(x) * slope[i], 2)}", x) for i, x in gaps]
        return _compared(parts, state)

    def wander(self, clumps: Modes, state: str) -> str | None:
        ratio, names = self._wandering(clumps.pooled())[1][0], self.input.feature_names()
        if not (moved := [names[i] for i in np.flatnonzero(ratio > _WANDERING)]):
            return None
        return f"{listed(moved)} wandered, so only large changes there raise the alarm"

    def _wandering(self, modes: Modes) -> tuple[Array, Array]:
        """The variance that jitter gives each level, and how far beyond settled each one is."""
        counts = self._counts(modes.means)
        steps = (self._counts(modes.means + 1) - counts)[:, self.scored]
        noise = (self._noise(counts[:, ~self.scored]) + 0.25) / steps**2
        return noise, modes.variances[:, self.scored] / noise / _SETTLED

    def _noise(self, jitter: Array) -> Array:
        """The variance of a window's mean, were its samples independent and normal."""
        return np.asarray(np.pi / 4 * jitter**2 / self.input.window)

    def _counts(self, points: Array) -> Array:
        projection = self.projection
        assert projection
        products = (points + 0.5) * 2**projection.post - 0.5 - projection.bias
        return np.asarray((products / projection.rows.diagonal() + 0.5) * 2.0**projection.pre - 0.5)

    def _amount(self, channel: int, value: float, digits: int) -> str:
        unit = self.input.units[channel % self.input.channels] if self.input.units else ""
        return f"{float(f'{value:.{digits}g}'):g} {unit}".rstrip()


def _compared(parts: Sequence[tuple[str, SupportsFloat]], state: str) -> str:
    """The first few changes, each above or below the state as its sign says."""
    ways = [f"{text} {'above' if float(gap) > 0 else 'below'}" for text, gap in parts if gap]
    return listed([f"{ways[0]} `{state}`", *ways[1:_NAMED]]) if ways else ""


def _rounded(value: float) -> str:
    """A value to two figures, with no exponent."""
    return np.format_float_positional(value, 2, fractional=False, trim="-")


_SPACES: dict[str, type[FeatureSpace]] = {
    "summary": SummarySpace,
    "vibration": VibrationSpace,
    "sound": BandSpace,
    "process": ProcessSpace,
}


def feature_space(input: Input, projection: Projection | None = None) -> FeatureSpace:
    # An encoder that was designed for clustering alone has principal axes in place of features.
    own = not projection or projection.rows.shape == (input.n_features,) * 2
    kind = _SPACES.get(input.front_end.name, FeatureSpace) if own else FeatureSpace
    return kind(input, projection)
