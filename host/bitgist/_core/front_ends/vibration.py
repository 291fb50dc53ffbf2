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
6. Below 25 Hz there is one band, which says how much the machine shakes.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bitgist._core.arrays import Array, chunks, in_chunks
from bitgist._core.front_ends import FrontEnd, Observed, Scan, process
from bitgist._core.input import Input
from bitgist._core.spectrum import band_levels
from bitgist._errors import BitgistError
from bitgist_shared.container import Reader, Sections
from bitgist_shared.front_ends import vibration as shared
from bitgist_shared.front_ends.vibration import MM_S2, SLOWEST_HZ
from bitgist_shared.spectrum import OCTAVE, UNIT_LEVEL
from bitgist_shared.vibration import design, is_process, settings

DECIBEL = OCTAVE / (10 * np.log10(2))  # in a feature's steps


@dataclass(frozen=True)
class Vibration(FrontEnd):
    name = "vibration"
    for_machine = spectral = lists_states = True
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
    def suit(cls, input: Input, window: int | None, hop: int | None) -> Input:
        if not (rate := input.rate_hz):
            raise BitgistError("vibration is measured in Hz, so it needs the rate; give --rate")
        if is_process(rate, input.names, input.units):
            return process.Process.suit(input, window, hop)
        units = input.units or [""] * input.channels
        try:
            window, hop, packed = design(rate, units, window or 0, hop or 0)
        except ValueError as error:
            raise BitgistError(str(error)) from None
        reader = Reader(Sections({b"FRNT": packed}), b"FRNT")
        front = cls.from_layout(shared.Layout(input.channels, window, hop, reader))
        return replace(_alike(input, front.axes), window=window, hop=hop, front_end=front)

    def shortened(self, input: Input, rows: int, hop: int | None) -> Input:
        """Short recordings get windows short enough for each to hold several."""
        if rows >= 3 * input.window:
            return input
        return self.suit(input, max(rows // 3, min(rows, 2 * input.layout.span)), hop)

    def settings(self) -> bytes:
        shape = self.size, self.decimation, self.blocks, self.hops, self.trim
        return settings(shape, self.axes, self.low, self.high)

    def observe(self, input: Input, windows: Array) -> Observed:
        size = input.window * input.channels
        return Observed(in_chunks(lambda some: self._features(input, some, 1)[:, 0], windows, size))

    def scan(self, input: Input, samples: Array) -> Scan:
        """Overlapping windows share their hops, as on a board."""
        count = max(0, (len(samples) - input.window) // input.hop + 1)
        features = np.empty((count, input.n_features), np.int16)
        for part in chunks(count, input.hop * input.channels) if count else ():
            stream = samples[None, part.start * input.hop :]
            features[part] = self._features(input, stream, len(features[part]))[0]
        return Scan.regular(input, Observed(features))

    def feature_names(self, input: Input, channels: list[str]) -> list[str]:
        bands = [f"{hertz(low)} to {hertz(high)} Hz" for low, high in pairwise(self.edges(input))]
        return ["velocity", *bands, "axes that stand still", "sway"]

    def cycles(self, input: Input) -> tuple[float, float]:
        values = self.blocks * len(self.axes) * self.size * (1 + self.decimation // 2)
        bytecode = 700_000 + 2000 * values * (self.decimation > 1)
        return bytecode + 80 * values, bytecode + 600 * values

    def edges(self, input: Input) -> Array:
        """Of the bands after the velocity, in Hz."""
        low = np.reshape(self.low[1 + 3 * self.low[0] :], (-1, 4))[:, 1:3]
        bins = np.vstack([low, np.reshape(self.high, (-1, 4))[:, 1:3] * self.decimation])
        return np.asarray((np.append(bins[:, 0], bins[-1, 1]) - 0.5) * self._bin_hz(input))

    def rms(self, input: Input, features: Array) -> Array:
        """Of each band, the velocity's first, in the unit of the samples."""
        levels = np.asarray(features, float)[..., :-2]
        high = np.arange(levels.shape[-1]) >= levels.shape[-1] - len(self.high) // 4
        added = self.blocks * np.where(high, self.decimation // 2, 1)
        squares = 2 ** ((levels - UNIT_LEVEL) / OCTAVE) / (added * 3 * self.size**2 / 16)
        return np.asarray(np.sqrt(squares) / input.scale[self.axes[0] % len(input.scale)])

    def unit(self, input: Input) -> str:
        return input.units[self.axes[0]] if input.units else ""

    def velocity(self, input: Input, features: Array) -> float | None:
        """RMS in mm/s, of all the axes together. None unless the samples are fast accelerations."""
        if (factor := MM_S2.get(self.unit(input))) is None or (input.rate_hz or 0) < SLOWEST_HZ:
            return None
        reference_hz = self.low[1] * self._bin_hz(input)
        return float(self.rms(input, features)[0] * factor / (2 * np.pi * reference_hz))

    def _bin_hz(self, input: Input) -> float:
        return (input.rate_hz or 0) / (self.size * self.decimation)

    def _features(self, input: Input, streams: Array, count: int) -> Array:
        """(streams, count, features), from int16 (streams, time, channels)."""
        step, hops = input.hop // self.blocks, count + self.hops - 1
        spans = sliding_window_view(streams, self.size * self.decimation, axis=1)[:, ::step]
        spans = spans[:, : hops * self.blocks, list(self.axes)]
        spans = spans.reshape(len(streams), hops, self.blocks, len(self.axes), spans.shape[-1])
        slow, fast = spans, []
        if self.high:
            groups = spans.reshape(*spans.shape[:-1], self.size, self.decimation)
            slow = (groups.sum(axis=-1, dtype=np.int32) // self.decimation).astype(np.int16)
            fast = [_levels(spans[..., : spans.shape[-1] // 2], self.high, self.size)]
        levels = np.dstack([_levels(slow, self.low, self.size), *fast])
        ranked = np.sort(sliding_window_view(levels, self.hops, axis=1))
        kept = ranked[..., self.trim : self.hops - self.trim]

        first = spans[:, :, -1, :, : shared.STILL_SAMPLES]
        still = sliding_window_view((first == first[..., :1]).all(axis=-1), self.hops, axis=1)
        axes = still[..., -shared.STILL_HOPS :].all(axis=-1).sum(axis=-1)
        means = (slow.sum(axis=-1, dtype=np.int32) // self.size).sum(axis=2) // self.blocks
        features = kept.sum(axis=-1) // kept.shape[-1], axes, self._sway(means, count)
        return np.dstack(features).astype(np.int16)

    def _sway(self, means: Array, count: int) -> Array:
        if self.hops == 1 or len(self.axes) != 3:
            return np.zeros((len(means), count), int)
        moved = np.abs(np.diff(means, axis=1)).sum(axis=-1)
        angles = shared.RADIAN * moved // (np.abs(means[:, 1:]).sum(axis=-1) + 1)
        ranked = np.sort(sliding_window_view(angles, self.hops - 1, axis=1))
        return np.asarray(np.minimum(ranked[..., (self.hops - 2) // 2], shared.MOST_SWAY))


def hertz(value: float) -> str:
    return f"{value:.2g}" if value < 9.95 else f"{value:,.0f}"


def _levels(spans: Array, table: tuple[int, ...], size: int) -> Array:
    """(streams, hops, bands), of all the blocks of this size in each hop."""
    blocks = spans.reshape(*spans.shape[:2], math.prod(spans.shape[2:]) // size, size)
    return band_levels(blocks, table).astype(np.int32)


def _alike(input: Input, axes: tuple[int, ...]) -> Input:
    """Axes share one scale, with room for gravity on any of them, or turning would matter."""
    used = list(axes)
    scale, offset = (np.resize(each, input.channels) for each in (input.scale, input.offset))
    if len(used) == 1 or (np.ptp(scale[used]) == 0 and not offset[used].any()):
        return input
    peak = (np.abs(offset) + 8192 / scale)[used].max()
    scale[used], offset[used] = np.exp2(np.floor(np.log2(16384 / peak))), 0
    return replace(input, scale=tuple(scale), offset=tuple(offset))
