"""Gauges for levels in bands of frequency, whose natural unit is the decibel."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, SupportsFloat

import numpy as np

from bitgist._learn.arrays import Array
from bitgist._learn.front_ends.vibration import DECIBEL, Vibration, hertz
from bitgist._learn.monitoring.gauges import STEADY_WINDOWS, Check, Gauge, listed
from bitgist._learn.monitoring.modes import Modes
from bitgist_shared.decisions.alarm import LOOSE, STUCK
from bitgist_shared.front_ends.vibration import RADIAN

if TYPE_CHECKING:
    from bitgist._learn.sums import Sums

_NAMED = 3
_NOTABLE = 0.5  # of the most telling gap
_WANDER_DB = 2.0
_LOOSE_SWAY = round(np.radians(4) * RADIAN)


class BandGauge(Gauge):
    tight = True
    first: ClassVar[int] = 0  # the lowest band's dimension

    def edges(self) -> Array:
        """(bands, 2), in Hz."""
        raise NotImplementedError

    def spectrum(self, point: Array) -> tuple[Array, Array]:
        edges = self.edges()
        return edges, point[self.first :][: len(edges)] / self.unit

    def describe(self, point: Array, others: Modes) -> str:
        edges, levels = self.spectrum(point)
        return f"{self._overall(point):.0f} dB, strongest at {_span(*edges[levels.argmax()])}"

    def rank(self, state: Modes) -> float:
        """The quietest first, which does not change with the machine's duty."""
        return self._overall(state.means[0])

    def _overall(self, point: Array) -> float:
        return float(10 * np.log10((10 ** (self.spectrum(point)[1] / 10)).sum()))

    def change(self, gaps: Sequence[tuple[int, float]], state: str) -> str:
        """Neighbouring bands that moved the same way are named as one."""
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


class VibrationGauge(BandGauge):
    unit = DECIBEL
    least_spread = 0.5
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
        """Velocity only repeats the low bands."""
        return np.asarray(self.sketched & (np.arange(self.dimensions) >= self.first))

    @property
    def rise(self) -> int:
        return STEADY_WINDOWS if self._front.trim >= 2 else super().rise

    def edges(self) -> Array:
        edges = self._front.edges(self.input)
        return np.column_stack([edges[:-1], edges[1:]])

    @property
    def reference(self) -> str:
        return f"0 dB is 1 {self._front.unit(self.input) or 'unit'} RMS, over all the axes."

    def spectrum(self, point: Array) -> tuple[Array, Array]:
        return self.edges(), 20 * np.log10(self._front.rms(self.input, point)[self.first :])

    def checks(self, sums: "Sums") -> list[Check]:
        """An axis that stood still in the baseline may do so again."""
        still, sway = sums.high[-2:].tolist()
        swaying = max(_LOOSE_SWAY, 3 * sway)
        return [(self.dimensions - 2, 0, still, STUCK), (self.dimensions - 1, 0, swaying, LOOSE)]

    def features(self, points: Array) -> Array:
        levels = 20 * np.log10(self._front.rms(self.input, points))
        return np.concatenate([levels, points[..., -2:]], axis=-1)

    def velocity(self, point: Array) -> float | None:
        return self._front.velocity(self.input, point)

    def describe(self, point: Array, others: Modes) -> str:
        levels = self._front.rms(self.input, point)[self.first :]
        parts = [
            f"{_rounded(np.linalg.norm(levels))} {self._front.unit(self.input) or 'units'} RMS"
        ]
        if (velocity := self.velocity(point)) is not None:
            parts.append(f"{_rounded(velocity)} mm/s")
        return f"{', '.join(parts)}, strongest at {_span(*self.edges()[levels.argmax()])}"


class SoundGauge(BandGauge):
    unit = DECIBEL / 4

    def edges(self) -> Array:
        front: Any = self.input.front_end
        return np.asarray(front.edges_hz(self.input))

    def features(self, points: Array) -> Array:
        return np.asarray(points / self.unit)


def _rounded(value: SupportsFloat) -> str:
    """To two figures, with no exponent."""
    return np.format_float_positional(float(value), 2, fractional=False, trim="-")


def _span(low: float, high: float) -> str:
    return f"{hertz(low)} to {hertz(high)} Hz"
