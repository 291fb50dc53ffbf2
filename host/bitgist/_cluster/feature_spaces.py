"""FeatureSpace: how an alarm measures a front end's features, and puts a change into words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, SupportsFloat

import numpy as np

from bitgist._cluster.observation import Modes
from bitgist._core.arrays import Array
from bitgist._core.front_ends.vibration import DECIBEL, Vibration, hertz
from bitgist._core.input import Input
from bitgist._core.sketcher import Projection
from bitgist._words import listed
from bitgist_shared import alarm_rule
from bitgist_shared.decisions.alarm import GAIN_SHIFT, LOOSE, MOST_GAIN, NO_LIMIT, ONE, STUCK

if TYPE_CHECKING:
    from bitgist._core.sketch import Sums

Check = tuple[int, int, int, int]  # a dimension, its least and most, and the kind of alarm

EDGE = alarm_rule.MODE_EDGE  # spreads: the fourth root of the mean fourth power of those scored
STEADY_WINDOWS = alarm_rule.RISE
_STEADY_S = 4
_CLEAR = 1.6  # times as long as rising takes
_NAMED = 3

_NOTABLE = 0.5  # of the most telling gap
_WANDER_DB = 2.0

_SETTLED = 3  # times the variance that a channel's jitter explains
_WANDERING = 8  # times that again
_MOST_LENIENT = 4
_COMMON = 0.25  # of the windows; a lighter mode may be only the smear of a change
_LIVELY = 0.2  # of its mean: a jitter that was never below this is not expected to vanish


@dataclass(frozen=True)
class FeatureSpace:
    """The space that is sketched, for any features. Subclasses know their front end."""

    input: Input
    projection: Projection | None

    # If true, the sketch is of the features themselves and is designed for tight modes. States and
    # anomaly scores then come from those modes too.
    is_machine: ClassVar[bool] = False
    summarised: ClassVar[bool] = False  # its features are a window's statistics, in sensor units
    unit: ClassVar[float] = 1  # about a mode's spread, in the sketched space
    slack: ClassVar[float] = 1.3  # a machine goes on to wander more than its baseline showed
    inside: ClassVar[float] = alarm_rule.INSIDE  # of the edge: where an alarm begins to clear
    still: ClassVar[float] = alarm_rule.STILL  # and how far a steady machine moves meanwhile

    @classmethod
    def project(cls, input: Input, features: Array) -> Projection | None:
        """The projection that a machine's features need before they are sketched, if any."""
        return None

    @property
    def dimensions(self) -> int:
        return len(self.projection.rows) if self.projection else self.input.n_features

    @property
    def sketched(self) -> Array:
        """The dimensions that frequencies look at. Of the others a sketch holds only moments."""
        return np.ones(self.dimensions, bool)

    @property
    def scored(self) -> Array:
        return self.sketched

    @property
    def hop_s(self) -> float | None:
        return self.input.hop / self.input.rate_hz if self.input.rate_hz else None

    @property
    def rise(self) -> int:
        """The windows before an alarm rises: more than overlap one knock."""
        overlapping = -(-self.input.window // self.input.hop)
        return max(STEADY_WINDOWS, overlapping + 3, round(_STEADY_S / (self.hop_s or np.inf)))

    @property
    def clear(self) -> int:
        return round(_CLEAR * self.rise)

    def spreads(self, modes: Modes) -> Array:
        floor = self.least_spread * self.unit
        return np.asarray(np.sqrt(self.slack**2 * modes.variances + floor**2))

    def gains(self, modes: Modes) -> Array:
        """Returns what a board multiplies each gap by."""
        gains = np.clip(np.rint(self._gain_of_a_spread / self.spreads(modes)), 1, MOST_GAIN)
        return np.asarray(gains.astype(np.int64) * self.scored)

    def variances(self, gains: Array) -> Array:
        """Returns the variances of modes that have these gains, and 0 where a gain is."""
        squares = (self._gain_of_a_spread / np.maximum(gains, 1)) ** 2 * (gains > 0)
        return np.asarray((squares - (self.least_spread * self.unit) ** 2).clip(0) / self.slack**2)

    @property
    def _gain_of_a_spread(self) -> float:
        return float((ONE << GAIN_SHIFT) / (EDGE * self.scored.sum() ** 0.25))

    @property
    def least_spread(self) -> float:
        """The least spread that a mode is given, in units."""
        return 1

    @property
    def danger(self) -> int:
        """The gain for what lies above the loudest state, or 0 if nothing is ever danger."""
        return 0

    @property
    def leash(self) -> int:
        """The distance by which a centre may follow each feature."""
        return 0

    def distances(self, points: Array, modes: Modes) -> Array:
        """Distances (points, modes), where 1 is the edge. A score is 100 times their square."""
        gaps = (points[:, None] - modes.means) / self.spreads(modes)
        return np.asarray((gaps[..., self.scored] ** 4).mean(axis=2) ** 0.25 / EDGE)

    def checks(self, sums: "Sums") -> list[Check]:
        return []

    def features(self, points: Array) -> Array:
        """Points as features in the user's units. For machines only."""
        return points

    def slope(self) -> Array:
        """The slope of `features` in each dimension."""
        return np.asarray(
            np.diff(self.features(np.outer([0, 1], self.sketched * 0 + 1)), axis=0)[0]
        )

    def rank(self, state: Modes) -> float:
        """The key by which states are numbered: the commonest first."""
        return -float(state.weights[0])

    def velocity(self, point: Array) -> float | None:
        return None

    def level(self, mm_s: float) -> int | None:
        """Returns the first feature at which `velocity` gives this much, if it gives any."""
        if not (least := self.velocity(np.zeros(self.dimensions))):
            return None
        return round(float(np.clip(20 * np.log10(mm_s / least) * DECIBEL, 1, NO_LIMIT - 1)))

    @property
    def reference(self) -> str:
        """What a spectrum's levels are measured against, as a sentence."""
        return "Only differences of level have a meaning."

    def spectrum(self, point: Array) -> tuple[Array, Array] | None:
        """Each band's lowest and highest frequency, and its level in dB."""
        return None

    def describe(self, point: Array, others: Modes) -> str:
        """A state in words, as it stands among the others. For machines only."""
        raise NotImplementedError

    def change(self, gaps: Sequence[tuple[int, float]], state: str) -> str:
        """A change in words, from (dimension, gap) pairs with the most telling first."""
        step = np.zeros(self.dimensions)
        for dimension, gap in gaps:
            step[dimension] += gap
        if self.projection:
            step = step @ self.projection.rows
        names = self.input.feature_names()
        moved = [index for index in np.argsort(-np.abs(step))[:_NAMED] if step[index]]
        parts = [f"{names[i]} is {'higher' if step[i] > 0 else 'lower'}" for i in moved]
        return f"{listed(parts)} than in `{state}`"

    def wander(self, modes: Modes, parts: Modes, state: str) -> str | None:
        """How a state moved while it was learnt, if it did. `parts` are the clumps within it."""
        return None


class SummarySpace(FeatureSpace):
    summarised = True


class BandSpace(FeatureSpace):
    is_machine = True
    first: ClassVar[int] = 0  # the lowest band's dimension

    def edges(self) -> Array:
        """Each band's lowest and highest frequency, in Hz."""
        raise NotImplementedError

    def spectrum(self, point: Array) -> tuple[Array, Array]:
        edges = self.edges()
        return edges, point[self.first :][: len(edges)] / self.unit

    def describe(self, point: Array, others: Modes) -> str:
        edges, levels = self.spectrum(point)
        return f"{self._overall(point):.0f} dB, strongest at {_span(*edges[levels.argmax()])}"

    def rank(self, state: Modes) -> float:
        """The overall level, so that the order of states does not change with the duty."""
        return self._overall(state.means[0])

    def _overall(self, point: Array) -> float:
        return float(10 * np.log10((10 ** (self.spectrum(point)[1] / 10)).sum()))

    def change(self, gaps: Sequence[tuple[int, float]], state: str) -> str:
        """A change in words. Neighbouring bands that moved the same way are named as one."""
        edges, least = self.edges(), _NOTABLE * abs(gaps[0][1])
        moved = {
            dimension - self.first: gap / self.unit
            for dimension, gap in gaps
            if gap and abs(gap) >= least and 0 <= dimension - self.first < len(edges)
        }
        parts: list[str] = []
        while moved and len(parts) < _NAMED:
            low = high = next(iter(moved))
            levels = [moved.pop(low)]
            while moved.get(low - 1, 0) * levels[0] > 0:
                levels.append(moved.pop(low := low - 1))
            while moved.get(high + 1, 0) * levels[0] > 0:
                levels.append(moved.pop(high := high + 1))
            level = np.mean(levels)
            way = ("above" if level > 0 else "below") + f" `{state}`" * (not parts)
            parts.append(f"{_span(edges[low, 0], edges[high, 1])} is {abs(level):.0f} dB {way}")
        return listed(parts) or super().change(gaps, state)

    def wander(self, modes: Modes, parts: Modes, state: str) -> str | None:
        edges = self.edges()
        # A level that creeps evenly covers 3.5 deviations, and the means of its halves half that.
        moved = 3.5 * np.sqrt(Modes(parts.weights, parts.means, 0 * parts.means).pooled().variances)
        moved = moved[0, self.first :][: len(edges)] / self.unit
        if moved.max() < 2 * _WANDER_DB:
            return None
        return f"`{state}` moved by about {moved.max():.0f} dB at {_span(*edges[moved.argmax()])}"


class VibrationSpace(BandSpace):
    unit = DECIBEL
    first = 1

    @property
    def _front(self) -> Vibration:
        assert isinstance(self.input.front_end, Vibration)
        return self.input.front_end

    @property
    def sketched(self) -> Array:
        return np.arange(self.dimensions) < self.dimensions - 2

    @property
    def scored(self) -> Array:
        """The bands, without velocity, which only repeats the low ones."""
        return np.asarray(self.sketched & (np.arange(self.dimensions) >= self.first))

    @property
    def rise(self) -> int:
        return STEADY_WINDOWS if self._front.trim >= 2 else super().rise

    @property
    def least_spread(self) -> float:
        return alarm_rule.least_spread_db(self.dimensions - 3)

    @property
    def danger(self) -> int:
        return alarm_rule.danger_gain(self.dimensions - 3)

    def edges(self) -> Array:
        edges = self._front.edges(self.input)
        return np.column_stack([edges[:-1], edges[1:]])

    @property
    def reference(self) -> str:
        return f"0 dB is 1 {self._front.unit(self.input) or 'unit'} RMS, over all the axes."

    def spectrum(self, point: Array) -> tuple[Array, Array]:
        return self.edges(), 20 * np.log10(self._front.rms(self.input, point)[self.first :])

    def checks(self, sums: "Sums") -> list[Check]:
        """Limits for a stuck or loose sensor. An axis that stood still may do so again."""
        still, sway = sums.high[-2:].tolist()
        swaying = max(alarm_rule.LOOSE_SWAY, 3 * sway)
        return [(self.dimensions - 2, 0, still, STUCK), (self.dimensions - 1, 0, swaying, LOOSE)]

    def features(self, points: Array) -> Array:
        levels = 20 * np.log10(self._front.rms(self.input, points))
        return np.concatenate([levels, points[..., -2:]], axis=-1)

    def velocity(self, point: Array) -> float | None:
        return self._front.velocity(self.input, point)

    def change(self, gaps: Sequence[tuple[int, float]], state: str) -> str:
        """A change in words. A board gives the velocity first, when that is over its limit."""
        if gaps[0][0] or not gaps[0][1] or not gaps[1:]:
            return super().change(gaps, state)
        velocity = self.velocity(np.full(self.dimensions, gaps[0][1]))
        return f"{velocity or 0:.3g} mm/s is over the limit, and {super().change(gaps[1:], state)}"

    def describe(self, point: Array, others: Modes) -> str:
        levels = self._front.rms(self.input, point)[self.first :]
        parts = [
            f"{_rounded(np.linalg.norm(levels))} {self._front.unit(self.input) or 'units'} RMS"
        ]
        if (velocity := self.velocity(point)) is not None:
            parts.append(f"{_rounded(velocity)} mm/s")
        return f"{', '.join(parts)}, strongest at {_span(*self.edges()[levels.argmax()])}"


class SoundSpace(BandSpace):
    unit = DECIBEL / 4

    def edges(self) -> Array:
        front: Any = self.input.front_end
        return np.asarray(front.edges_hz(self.input))

    def features(self, points: Array) -> Array:
        return np.asarray(points / self.unit)


def _rounded(value: SupportsFloat) -> str:
    """A value to two figures, with no exponent."""
    return np.format_float_positional(float(value), 2, fractional=False, trim="-")


def _span(low: float, high: float) -> str:
    return f"{hertz(low)} to {hertz(high)} Hz"


class ProcessSpace(FeatureSpace):
    is_machine = True
    unit = 64
    slack = 1.13
    inside = 0.75
    still = 1.5  # by then, its noise is new

    @classmethod
    def project(cls, input: Input, features: Array) -> Projection:
        """A projection of each feature alone, scaled so that a mode's spread is about the unit."""
        levels, jitters = np.split(features.astype(float), 2, axis=1)
        noise = np.sqrt(_noise(np.median(jitters, axis=0), input))
        spread = np.subtract(*np.quantile(levels, [0.98, 0.02], axis=0)) / 4
        units = np.maximum(np.clip(spread, noise, 4 * noise), np.maximum(spread / 16, 0.51))
        units = np.append(units, np.maximum(units, np.median(jitters, axis=0) / 4))
        post = int(np.clip(np.log2(127 * units.min() / cls.unit), 0, 4))
        exact = cls.unit / units * 2**post
        pre = np.clip(np.ceil(np.log2(16 / exact)), 0, 15).astype(np.uint8)
        gains = np.clip(np.rint(exact * 2.0**pre), 1, 127)
        bias = -gains * (np.median(features, axis=0).astype(int) >> pre)
        return Projection(pre, np.diag(gains).astype(np.int8), bias.astype(np.int32), post)

    @property
    def scored(self) -> Array:
        return np.arange(self.dimensions) < self.input.channels

    @property
    def rise(self) -> int:
        """The hops in a whole window, since windows that overlap share their noise."""
        return max(STEADY_WINDOWS, self.input.window // self.input.hop)

    @property
    def clear(self) -> int:
        return max(STEADY_WINDOWS, self.rise // 2)

    @property
    def least_spread(self) -> float:
        return 1 / 32

    @property
    def leash(self) -> int:
        return int(ONE / self.input.channels**0.25)

    def spreads(self, modes: Modes) -> Array:
        """Each mode's spreads, wider where a channel wandered, as a temperature does.

        It will wander further in every state, though it may have paused while one was learnt.
        """
        noise, ratio = self._wandering(modes)
        spreads = np.sqrt(np.maximum(np.split(modes.variances, 2, axis=1)[0], noise))
        spreads *= self.slack * np.clip(np.sqrt(ratio), 1, _MOST_LENIENT)
        common = modes.weights >= _COMMON * modes.weights.sum()
        spreads = np.maximum(
            spreads, (spreads * (ratio > _WANDERING))[common].max(axis=0, initial=0)
        )
        return np.tile(np.maximum(spreads, self.least_spread * self.unit), 2)

    def checks(self, sums: "Sums") -> list[Check]:
        assert self.projection
        none = self.projection.apply(np.zeros((1, self.dimensions), np.int16))[0].astype(int)
        lively = ~self.scored & (sums.low - none > _LIVELY * (sums.mean - none)) & (sums.low > none)
        return [(int(i), int(none[i]) + 1, 32767, STUCK) for i in np.flatnonzero(lively)]

    def features(self, points: Array) -> Array:
        scale = np.resize(self.input.scale, self.input.channels)
        offset = np.resize(self.input.offset, self.input.channels)
        return np.asarray(self._counts(points) / np.tile(scale, 2) + np.append(offset, 0 * offset))

    def describe(self, point: Array, others: Modes) -> str:
        apart = np.abs(point - others.pooled().means[0])[self.scored]
        chosen = np.argsort(-apart, kind="stable")[:_NAMED]
        names, values = self.input.feature_names(), self.features(point)
        return ", ".join(f"{names[i]} {self._amount(i, values[i], 4)}" for i in chosen)

    def change(self, gaps: Sequence[tuple[int, float]], state: str) -> str:
        names, slope = self.input.feature_names(), self.slope()
        parts = [
            f"{names[i]} is {self._amount(i, abs(gap) * slope[i], 2)} "
            + ("above" if gap > 0 else "below")
            + f" `{state}`" * (not place)
            for place, (i, gap) in enumerate(gaps[:_NAMED])
            if gap
        ]
        return listed(parts)

    def wander(self, modes: Modes, parts: Modes, state: str) -> str | None:
        ratio, names = self._wandering(modes)[1][0], self.input.feature_names()
        if not (moved := [names[i] for i in np.flatnonzero(ratio > _WANDERING)]):
            return None
        return f"{listed(moved)} wandered, so only large changes there raise the alarm"

    def _wandering(self, modes: Modes) -> tuple[Array, Array]:
        """The variance that jitter gives each level, and how far beyond settled each one is."""
        channels = self.input.channels
        step = np.diff(self._counts(np.outer([0, 1], np.ones(2 * channels))), axis=0)[0, :channels]
        noise = (_noise(self._counts(modes.means)[:, channels:], self.input) + 0.25) / step**2
        return noise, modes.variances[:, :channels] / noise / _SETTLED

    def _counts(self, points: Array) -> Array:
        projection = self.projection
        assert projection
        products = (points + 0.5) * 2**projection.post - 0.5 - projection.bias
        return np.asarray((products / projection.rows.diagonal() + 0.5) * 2.0**projection.pre - 0.5)

    def _amount(self, channel: int, value: float, digits: int) -> str:
        unit = self.input.units[channel % self.input.channels] if self.input.units else ""
        return f"{float(f'{value:.{digits}g}'):g} {unit}".rstrip()


def _noise(jitter: Array, input: Input) -> Array:
    """The variance of a window's mean, were its samples independent and normal."""
    return np.asarray(np.pi / 4 * jitter**2 / input.window)


_SPACES: dict[str, type[FeatureSpace]] = {
    "summary": SummarySpace,
    "vibration": VibrationSpace,
    "sound": SoundSpace,
    "process": ProcessSpace,
}


def feature_space(input: Input, projection: Projection | None = None) -> FeatureSpace:
    # An encoder that was designed for clustering alone has principal axes in place of features.
    own = not projection or projection.rows.shape == (input.n_features,) * 2
    kind = _SPACES.get(input.front_end.name, FeatureSpace) if own else FeatureSpace
    return kind(input, projection)
