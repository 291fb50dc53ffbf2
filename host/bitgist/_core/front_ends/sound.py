"""Log-mel frames of sound, and a summary of them. Every tier on the board computes exactly these.

A frame is made of a block of 32 ms, every 24 ms. With `v` the levels of its bands above the floor
(0 if below), band b is `(v[b - 1] + 2 * v[b] + v[b + 1]) >> 4`, in 64ths of an octave of power.
The outer bands are their own neighbours. Smoothing hides a voice's pitch.

A window's features do not depend on when things happen in it:

1. each band's mean;
2. for each group of four bands, the mean size of a change from one frame to the next.

A mean is the sum times `65536 // count`, shifted down by 16.
"""

import struct
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bitgist._core.arrays import Array, in_chunks, stored
from bitgist._core.front_ends import FrontEnd, Observed, Scan
from bitgist._core.input import Input
from bitgist._core.spectrum import band_levels, band_runs
from bitgist._errors import BitgistError
from bitgist_shared.front_ends.sound import GROUP, MEAN_EVERY, MOST_FRAMES, SETTINGS
from bitgist_shared.spectrum import OCTAVE, UNIT_LEVEL, WHOLE
from bitgist_shared.vibration import band_table

FULL_RATE, HALF_RATE = 16000, 8000
STEPS = 64  # of a frame's value, in an octave of power
USUAL_FRAMES = 40
_FRESH = 8  # frames between windows
_SLOWEST_HZ = 7000
_BANDS = 24
_LOWEST_HZ, _HIGHEST_SHARE = 80, 0.475  # of the rate
_FLOOR = 7  # a floor of size**2 / 2**7 hides the rounding of 16-bit samples


@dataclass(frozen=True)
class Sound(FrontEnd):
    name = "sound"
    hears = spectral = True
    fastest_hz = FULL_RATE
    for_events = "sound"
    picks_window = True

    size: int  # samples in a block
    stride: int  # samples between blocks
    floor: int  # a level of the spectrum
    table: tuple[int, ...]  # of bands

    @classmethod
    def at(cls, rate_hz: int) -> Self:
        size = rate_hz * 32 // 1000
        floor = UNIT_LEVEL + OCTAVE * (2 * (size.bit_length() - 1) - _FLOOR)
        return cls(size, size * 3 // 4, floor, _mel_table(size, rate_hz))

    @classmethod
    def suit(cls, input: Input, window: int | None, hop: int | None) -> Input:
        """Samples with no clock are taken to be at the full rate."""
        given = input.rate_hz or FULL_RATE
        if input.channels != 1 or given < _SLOWEST_HZ:
            raise BitgistError(
                f"the sound features need one channel at {_SLOWEST_HZ} Hz or more, and this is "
                f"{input.channels} at {given:g} Hz; for an accelerometer, use --features vibration"
            )
        rate = FULL_RATE if given >= (FULL_RATE + HALF_RATE) / 2 else HALF_RATE
        front = cls.at(rate)
        fresh = min((1, 2, 4, _FRESH), key=lambda n: abs(n * front.stride - (hop or rate)))
        frames = USUAL_FRAMES
        if window:
            frames = fresh * round((window - front.size + front.stride) / front.stride / fresh)
        if not 2 * _FRESH <= frames <= MOST_FRAMES:
            raise BitgistError(
                f"a window of sound is {front.length(2 * _FRESH)} to {front.length(MOST_FRAMES)} "
                f"samples at {rate} Hz, and not {window}"
            )
        if input.units == ("counts",):  # as a microphone gives them, so that levels carry over
            input = replace(input, scale=(1.0,), offset=(0.0,))
        shape = {"window": front.length(frames), "hop": fresh * front.stride}
        return replace(input, rate_hz=input.rate_hz and rate, front_end=front, **shape)  # type: ignore[arg-type]

    def settings(self) -> bytes:
        head = struct.pack(SETTINGS, self.size, self.stride, self.floor, len(self.table))
        return head + stored(self.table, "<u2")

    def length(self, frames: int) -> int:
        """The samples that make this many frames."""
        return self.size + (frames - 1) * self.stride

    def levels(self, samples: Array) -> Array:
        """Of (..., time): each block's bands (..., blocks, bands), above or below the floor."""
        blocks = sliding_window_view(samples, self.size, axis=-1)[..., :: self.stride, :]

        def levels(some: Array) -> Array:
            return band_levels(some[..., None, :], self.table, MEAN_EVERY) - np.int16(self.floor)

        return in_chunks(levels, blocks, blocks[:1].size)

    def observe(self, input: Input, windows: Array) -> Observed:
        frames = smoothed(self.levels(windows[:, :, 0]))
        return Observed(summarised(frames), frames)

    def scan(self, input: Input, samples: Array) -> Scan:
        """Windows share their frames, as on a board."""
        if len(samples) < input.window:
            return super().scan(input, samples)
        every = smoothed(self.levels(samples[:, 0]))
        frames = sliding_window_view(every, input.layout.frames, axis=0).transpose(0, 2, 1)
        frames = frames[:: input.hop // self.stride]
        return Scan.regular(input, Observed(summarised(frames), frames))

    def edges_hz(self, input: Input) -> Array:
        """(bands, 2): the lowest and highest frequency of each band."""
        bins = [(runs[:, 0].min(), runs[:, 1].max()) for runs in band_runs(self.table)]
        return np.asarray((np.array(bins) - 0.5) * (input.rate_hz or FULL_RATE) / self.size)

    def feature_names(self, input: Input, channels: list[str]) -> list[str]:
        edges = self.edges_hz(input)
        groups = zip(edges[::GROUP, 0], edges[GROUP - 1 :: GROUP, 1], strict=True)
        return [f"level at {low:.0f} to {high:.0f} Hz" for low, high in edges] + [
            f"unsteadiness at {low:.0f} to {high:.0f} Hz" for low, high in groups
        ]

    def cycles(self, input: Input) -> tuple[float, float]:
        samples = self.size * input.hop // self.stride
        return 40_000 + 80 * samples, 150_000 + 470 * samples


def smoothed(levels: Array) -> Array:
    """int16 frames, from whole levels (..., bands) that are counted from the floor."""
    above = np.maximum(levels, 0, dtype=np.int32)
    total = 2 * above
    total[..., 1:] += above[..., :-1]
    total[..., :-1] += above[..., 1:]
    total[..., [0, -1]] += above[..., [0, -1]]
    return np.asarray(total >> 4, np.int16)


def summarised(frames: Array) -> Array:
    """The features of (windows, frames, bands)."""
    count, length, bands = frames.shape
    changes = np.abs(np.diff(frames, axis=1)).sum(axis=1, dtype=np.int32)
    grouped = changes.reshape(count, bands // GROUP, GROUP).sum(axis=2)
    means = frames.sum(axis=1, dtype=np.int32) * (65536 // length)
    unsteadiness = grouped * (65536 // (GROUP * (length - 1)))
    return np.asarray(np.hstack([means, unsteadiness]) >> 16, np.int16)


def _mel_table(size: int, rate_hz: int) -> tuple[int, ...]:
    """Each band is a narrow run of bins on top of a wide one: a triangle in two steps."""
    low, high = np.log1p(np.array([_LOWEST_HZ, _HIGHEST_SHARE * rate_hz]) / 700)

    def edge(place: float) -> int:
        return int(700 * np.expm1(low + (high - low) * place / (_BANDS + 1)) * size / rate_hz + 1)

    def run(centre: int, reach: float) -> tuple[int, int, int]:
        first = edge(centre - reach)
        return first, max(first + 1, edge(centre + reach)), WHOLE // 2

    return tuple(band_table([[run(band, 0.3), run(band, 0.8)] for band in range(1, _BANDS + 1)]))
