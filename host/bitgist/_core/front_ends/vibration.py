"""Band levels that ignore gravity and how the sensor is turned. Every tier computes exactly these.

1. Blocks overlap by about half. Each axis of a block loses its mean, which removes gravity, and
   gives its power in each band. Powers are added over the axes, which makes turning the sensor
   harmless, and over the blocks of a hop. Their logarithms are the hop's levels.
2. A feature is the mean of a band's levels over the window's hops, without the highest and lowest
   few. A knock therefore changes nothing.
3. The first band is velocity: every bin from 10 to 1,000 Hz, weighted by 1 / f^2.
4. Above 4 kHz one block cannot resolve 10 Hz. The low bands then come from means of `decimation`
   samples, and the high bands from consecutive blocks at the full rate.
5. Two last features watch the sensor: how many axes stand still, and the median angle by which
   gravity moves from one hop to the next.
"""

import struct
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from operator import add
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bitgist._core.arrays import Array, chunks, stored
from bitgist._core.front_ends import FrontEnd, Observed, Scan, process
from bitgist._core.spectrum import Powers, band_powers, band_table
from bitgist._errors import BitgistError
from bitgist_shared import front_ends
from bitgist_shared.container import fields
from bitgist_shared.front_ends import vibration as shared
from bitgist_shared.spectrum import OCTAVE, SMALLEST, UNIT_LEVEL, WHOLE

if TYPE_CHECKING:
    from bitgist._core.input import Input

DECIBEL = OCTAVE / (10 * np.log10(2))  # in a feature's steps
SLOWEST_HZ = 25

_BANDS = 24
_HOPS, _TRIM = 9, 2
_LARGEST_BLOCK = 1024
_UNDECIMATED_HZ = 4000
_VELOCITY_HZ = 10, 1000
_STAIR = 1.06  # each step of the velocity's weights spans this ratio of frequencies
_MM_S2 = {"g": 9806.65, "mg": 9.80665, "m/s^2": 1000.0}


@dataclass(frozen=True)
class Vibration(FrontEnd):
    name = "vibration"
    for_machine = spectral = True
    fewest_windows = 1.5
    stand_in = "process"
    picks_window = True

    size: int
    decimation: int
    blocks: int
    hops: int
    trim: int
    axes: tuple[int, ...]
    low: tuple[int, ...]  # tables of bands
    high: tuple[int, ...]

    @classmethod
    def suit(cls, input: "Input", window: int | None, hop: int | None) -> "Input":
        if not (rate := input.rate_hz):
            raise BitgistError("vibration is measured in Hz, so it needs the rate; give --rate")
        if rate < SLOWEST_HZ:
            return process.Process.suit(input, window, hop)
        if (window or SMALLEST) < SMALLEST:
            raise BitgistError(f"a window of vibration has at least {SMALLEST} samples")
        decimation = 1 << int(np.clip(np.ceil(np.log2(rate / _UNDECIMATED_HZ)), 0, 6))
        decimation = min(decimation, _power_of_two((window or np.inf) / _LARGEST_BLOCK, 1, 64))
        size = _power_of_two(min(rate, window or rate) / decimation, SMALLEST, _LARGEST_BLOCK)
        shape = _shape(size * decimation, rate, window, hop)
        accelerations = [index for index, unit in enumerate(input.units) if unit in _MM_S2]
        axes = tuple(accelerations or range(input.channels))
        trim = min((shape[3] - 1) // 2, shape[3] * _TRIM // _HOPS)
        front = cls(size, decimation, *shape[2:], trim, axes, *_tables(size, decimation, rate))
        return replace(_alike(input, axes), window=shape[0], hop=shape[1], front_end=front)

    def shortened(self, input: "Input", rows: int, hop: int | None) -> "Input":
        """Short recordings get windows short enough for each to hold several."""
        if rows >= 3 * input.window:
            return input
        return self.suit(input, max(rows // 3, min(rows, 2 * input.layout.span)), hop)

    @classmethod
    def from_layout(cls, layout: front_ends.Layout) -> Self:
        assert isinstance(layout, shared.Layout)
        shape = layout.size, layout.decimation, layout.blocks, layout.hops, layout.trim
        return cls(*shape, tuple(layout.axes), layout.low, layout.high)

    def settings(self) -> bytes:
        shape = self.size, self.decimation, self.blocks, self.hops, self.trim
        used = sum(1 << axis for axis in self.axes)
        head = struct.pack(shared.SETTINGS, *shape, used, len(self.low), len(self.high))
        return fields(head, stored(self.low, "<u2"), stored(self.high, "<u2"))

    def observe(self, input: "Input", windows: Array) -> Observed:
        features = np.empty((len(windows), input.n_features), np.int16)
        for part in chunks(len(windows), input.window * input.channels):
            features[part] = self._features(input, windows[part], 1)[:, 0]
        return Observed(features)

    def scan(self, input: "Input", samples: Array) -> Scan:
        """Overlapping windows share their hops, as on a board."""
        count = max(0, (len(samples) - input.window) // input.hop + 1)
        features = np.empty((count, input.n_features), np.int16)
        for part in chunks(count, input.hop * input.channels):
            stream = samples[None, part.start * input.hop :]
            features[part] = self._features(input, stream, len(features[part]))[0]
        ends = input.window + input.hop * np.arange(count)
        return Scan(ends, np.full(count, input.window), Observed(features))

    def feature_names(self, input: "Input", channels: list[str]) -> list[str]:
        bands = [f"{hertz(low)} to {hertz(high)} Hz" for low, high in pairwise(self.edges(input))]
        return ["velocity", *bands, "axes that stand still", "sway"]

    def cycles(self, input: "Input") -> tuple[float, float, float]:
        values = self.blocks * len(self.axes) * self.size * (1 + self.decimation // 2)
        bytecode = 700_000 + 2000 * values * (self.decimation > 1)
        return bytecode + 80 * values, bytecode + 600 * values, bytecode + 25_000 * values

    def edges(self, input: "Input") -> Array:
        """Of the bands after the velocity, in Hz."""
        low = np.reshape(self.low[1 + 3 * self.low[0] :], (-1, 4))[:, 1:3]
        bins = np.vstack([low, np.reshape(self.high, (-1, 4))[:, 1:3] * self.decimation])
        return np.asarray((np.append(bins[:, 0], bins[-1, 1]) - 0.5) * self._bin_hz(input))

    def rms(self, input: "Input", features: Array) -> Array:
        """Of each band, the velocity's first, in the unit of the samples."""
        levels = np.asarray(features, float)[..., :-2]
        high = np.arange(levels.shape[-1]) >= levels.shape[-1] - len(self.high) // 4
        added = self.blocks * np.where(high, self.decimation // 2, 1)
        squares = 2 ** ((levels - UNIT_LEVEL) / OCTAVE) / (added * 3 * self.size**2 / 16)
        return np.asarray(np.sqrt(squares) / input.scale[self.axes[0] % len(input.scale)])

    def unit(self, input: "Input") -> str:
        return input.units[self.axes[0]] if input.units else ""

    def velocity(self, input: "Input", features: Array) -> float | None:
        """RMS in mm/s, of all the axes together. None unless the samples are accelerations."""
        if (factor := _MM_S2.get(self.unit(input))) is None:
            return None
        reference_hz = self.low[1] * self._bin_hz(input)
        return float(self.rms(input, features)[0] * factor / (2 * np.pi * reference_hz))

    def _bin_hz(self, input: "Input") -> float:
        return (input.rate_hz or 0) / (self.size * self.decimation)

    def _features(self, input: "Input", streams: Array, count: int) -> Array:
        """(streams, count, features), from int16 (streams, time, channels)."""
        step, hops = input.hop // self.blocks, count + self.hops - 1
        spans = sliding_window_view(streams, self.size * self.decimation, axis=1)[:, ::step]
        spans = spans[:, : hops * self.blocks, list(self.axes)]
        spans = spans.reshape(len(streams), hops, self.blocks, len(self.axes), spans.shape[-1])
        slow = spans
        if self.high:
            groups = spans.reshape(*spans.shape[:-1], self.size, self.decimation)
            slow = (groups.sum(axis=-1, dtype=np.int32) // self.decimation).astype(np.int16)
        levels = [_added(slow, self.low)]
        if self.high:
            levels.append(_added(spans[..., : spans.shape[-1] // 2], self.high, self.size))
        ranked = np.sort(sliding_window_view(np.concatenate(levels, -1), self.hops, axis=1))
        kept = ranked[..., self.trim : self.hops - self.trim]

        first = spans[:, :, -1, :, : shared.STILL_SAMPLES]
        still = sliding_window_view((first == first[..., :1]).all(axis=-1), self.hops, axis=1)
        axes = still[..., -shared.STILL_HOPS :].all(axis=-1).sum(axis=-1)
        means = (slow.sum(axis=-1, dtype=np.int32) // self.size).sum(axis=2) // self.blocks
        return np.dstack([kept.sum(axis=-1) // kept.shape[-1], axes, self._sway(means, count)])

    def _sway(self, means: Array, count: int) -> Array:
        if self.hops == 1 or len(self.axes) != 3:
            return np.zeros((len(means), count), int)
        moved = np.abs(np.diff(means, axis=1)).sum(axis=-1)
        angles = shared.RADIAN * moved // (np.abs(means[:, 1:]).sum(axis=-1) + 1)
        ranked = np.sort(sliding_window_view(angles, self.hops - 1, axis=1))
        return np.asarray(np.minimum(ranked[..., (self.hops - 2) // 2], shared.MOST_SWAY))


FRONT_END = Vibration


def hertz(value: float) -> str:
    return f"{value:.2g}" if value < 9.95 else f"{value:,.0f}"


def _added(spans: Array, table: tuple[int, ...], size: int | None = None) -> Array:
    """Levels (streams, hops, bands) of all the blocks in each hop, added in the board's order."""
    blocks = spans.reshape(*spans.shape[:2], -1, size or spans.shape[-1])
    powers = band_powers(blocks, table)
    total: Powers = reduce(add, (powers[:, :, index] for index in range(blocks.shape[2])))
    return total.levels().astype(np.int32)


def _power_of_two(most: float, smallest: int, largest: int) -> int:
    return 1 << int(np.log2(np.clip(most, smallest, largest)))


def _shape(
    span: int, rate: float, window: int | None, hop: int | None
) -> tuple[int, int, int, int]:
    """Window, hop, blocks in a hop, and hops in a window. A hop is a second unless told."""
    if not hop:
        wanted = max(span // 2, (window - span // 2) // _HOPS) if window else max(span, round(rate))
        parts = -(-wanted // (span // 2))
        hop = wanted // parts * parts
    most = int(np.clip(hop / (0.45 * span) + 1, 1, 1024))
    fitting = [n for n in range(most, 0, -1) if hop % n == 0 and (n == 1 or 3 * hop >= n * span)]
    for blocks in fitting:
        spare = max(0, span - hop // blocks)
        hops = (window - spare) // hop if window else _HOPS
        if hops > shared.MOST_HOPS:
            raise BitgistError(
                f"a window of vibration spans at most {shared.MOST_HOPS} hops; give a longer --hop"
            )
        if hops >= 1:
            return window or hops * hop + spare, hop, blocks, hops
    raise BitgistError(f"a hop of {hop} is longer than the window; give a shorter --hop")


def _alike(input: "Input", axes: tuple[int, ...]) -> "Input":
    """Axes share one scale, with room for gravity on any of them, or turning would matter."""
    used = list(axes)
    scale, offset = (np.resize(each, input.channels) for each in (input.scale, input.offset))
    if len(used) == 1 or (np.ptp(scale[used]) == 0 and not offset[used].any()):
        return input
    peak = (np.abs(offset) + 8192 / scale)[used].max()
    scale[used], offset[used] = np.exp2(np.floor(np.log2(16384 / peak))), 0
    return replace(input, scale=tuple(scale), offset=tuple(offset))


def _tables(size: int, decimation: int, rate: float) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Bands widen with frequency, and none is under two bins. Gravity leaks into bin 1."""
    end, edges = size * decimation // 2, [2]
    for left in range(min(_BANDS, (end - 2) // 2), 0, -1):
        edges.append(max(edges[-1] + 2, round(edges[-1] * (end / edges[-1]) ** (1 / left))))
    low, high = edges, []
    if decimation > 1:
        low = [edge for edge in edges if edge <= size // 3]
        high = [round(edge / decimation) for edge in edges[len(low) - 1 :]]
        low[-1] = high[0] * decimation
    bands = [[[(*pair, WHOLE)] for pair in pairwise(each)] for each in (low, high)]
    velocity = _velocity_runs(size, decimation, rate / (size * decimation))
    return tuple(band_table([velocity, *bands[0]])), tuple(band_table(bands[1]))


def _velocity_runs(size: int, decimation: int, bin_hz: float) -> list[tuple[int, int, int]]:
    first = int(np.clip(round(_VELOCITY_HZ[0] / bin_hz), 2, size // 2 - 1))
    end = int(np.clip(round(_VELOCITY_HZ[1] / bin_hz) + 1, first + 1, size // 2))
    bins = np.arange(1, end)
    # Taking means of samples dims the higher bins, so they weigh that much more.
    dimmed = np.sinc(bins / size) / np.sinc(bins / (size * decimation))
    weights = WHOLE * (first / (bins * dimmed)) ** 2
    edges = [first]
    while edges[-1] < end:
        edges.append(min(end, max(edges[-1] + 1, round(edges[-1] * _STAIR))))
    runs = ((a, b, round(weights[a - 1 : b - 1].mean())) for a, b in pairwise(edges))
    return [(a, b, int(np.clip(weight, 1, WHOLE))) for a, b, weight in runs]
