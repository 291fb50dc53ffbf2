"""Gestures: the segments that a trigger finds, as frames. A board computes exactly these.

1. A *tick* is the floored mean of `tick` samples, times the channel's gain in 256ths, saturated.
   Before a stream's first tick, every tick equals it.
2. A tick's *change* is the sum over channels of |sum of the last 3 ticks - sum of the 3 before|,
   and its *level* is its change plus the one before. `bitgist_shared.trigger` reads the levels.
3. Levels lag the motion, so a segment of n levels from s stands for ticks s - 3 to s + n - 2. The
   means of neighbouring ticks are interpolated at 32 even places in that range, in eighths.
4. Each channel loses its mean. The *size* is the mean magnitude of what is left, and a frame's
   value is 256 * value // (size + softness).
5. Two more bands hold the size and the duration, each squeezed into 0 to 1,024.
"""

import struct
from dataclasses import astuple, dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from bitgist._core.arrays import Array, saturate, stored
from bitgist._core.front_ends import FrontEnd, Observed, Scan
from bitgist._errors import BitgistError
from bitgist_shared import front_ends
from bitgist_shared.container import fields
from bitgist_shared.front_ends.gesture import (
    FRAMES,
    GAIN_BITS,
    LARGEST_VALUE,
    MEMORY,
    SETTINGS,
    Layout,
)
from bitgist_shared.trigger import Trigger

if TYPE_CHECKING:
    from bitgist._core.input import Input


@dataclass(frozen=True)
class Gesture(FrontEnd):
    """The input's window and hop mean nothing here; they are for a sketch that runs beside it."""

    name = "gesture"
    sketched_as = "summary"
    for_events = "gesture"
    judges_windows = False

    tick: int = 1  # samples
    quiet: int = 4  # ticks after which a segment is offered
    gap: int = 9  # quiet ticks that part two motions
    shortest: int = 8  # ticks of a segment
    longest: int = 125
    floor: int = 1  # no lower level is active
    gains: tuple[int, ...] = ()

    @property
    def title(self) -> str:
        return "motion"

    @classmethod
    def suit(cls, input: "Input", window: int | None, hop: int | None) -> "Input":
        raise BitgistError("gestures are taught as events; run `bitgist train --events`")

    @classmethod
    def from_layout(cls, layout: front_ends.Layout) -> Self:
        assert isinstance(layout, Layout)
        times = layout.tick, layout.quiet, layout.gap, layout.shortest, layout.longest
        return cls(*times, layout.floor, layout.gains)

    def settings(self) -> bytes:
        return fields(struct.pack(SETTINGS, *astuple(self)[:-1]), stored(self.gains, "<u2"))

    def ticks(self, samples: Array) -> Array:
        """int32 (..., ticks, channels), from int16 (..., time, channels)."""
        count = samples.shape[-2] // self.tick
        shape = (*samples.shape[:-2], count, self.tick, samples.shape[-1])
        sums = samples[..., : count * self.tick, :].reshape(shape).sum(axis=-2, dtype=np.int32)
        gained = sums // self.tick * np.array(self.gains, np.int32) >> GAIN_BITS
        return saturate(gained).astype(np.int32)

    def observe(self, input: "Input", windows: Array) -> Observed:
        """Each window as one segment."""
        ticks = self.ticks(windows)
        starts = np.zeros(len(ticks), int)
        return _observed(segment_frames(ticks, starts, starts + ticks.shape[1], layout_of(input)))

    def scan(self, input: "Input", samples: Array) -> Scan:
        layout, ticks = layout_of(input), self.ticks(samples)
        offered, starts, ends = find_segments(ticks, layout).T
        streams = np.broadcast_to(ticks, (len(starts), *ticks.shape))
        frames = segment_frames(streams, starts, ends, layout)
        return Scan(offered * self.tick, (offered - starts) * self.tick, _observed(frames))

    def cycles(self, input: "Input") -> tuple[float, float, float]:
        """For a segment. It is bytecode on every tier."""
        cycles = 60_000 + 190_000 * input.channels
        return cycles, cycles, cycles


FRONT_END = Gesture


def layout_of(input: "Input") -> Layout:
    layout = input.layout
    assert isinstance(layout, Layout)
    return layout


def levels_of(ticks: Array) -> Array:
    """(..., ticks), from (..., ticks, channels)."""
    x = np.concatenate([np.repeat(ticks[..., :1, :], MEMORY, axis=-2), ticks], axis=-2)
    sums = x[..., 2:, :] + x[..., 1:-1, :] + x[..., :-2, :]
    changes = np.abs(sums[..., 3:, :] - sums[..., :-3, :]).sum(axis=-1)
    return np.asarray(changes[..., 1:] + changes[..., :-1])


def find_segments(ticks: Array, layout: Layout) -> Array:
    """A row for each: how many ticks had come when it was offered, its start and its end."""
    trigger = Trigger(layout)
    found = [
        (now, now - trigger.age - trigger.length, now - trigger.age)
        for now, level in enumerate(levels_of(ticks).tolist(), 1)
        if trigger.push(level)
    ]
    return np.array(found, int).reshape(-1, 3)


def segment_frames(streams: Array, starts: Array, ends: Array, layout: Layout) -> Array:
    """int16 (segments, time, bands), from a stream of int32 ticks for each segment."""
    lengths, rows = (ends - starts)[:, None], np.arange(len(starts))[:, None]
    eighths = np.arange(FRAMES) * (lengths + 1) * 8 // (FRAMES - 1)
    places, parts = starts[:, None] - 3 + (eighths >> 3), (eighths & 7)[..., None].astype(np.int32)
    before, at, after = (
        streams[rows, np.clip(places + step, 0, streams.shape[1] - 1)] for step in (-1, 0, 1)
    )
    values = (before * (8 - parts) + 8 * at + after * parts) >> 4
    values -= values.sum(axis=1, keepdims=True, dtype=np.int32) // FRAMES
    channels = streams.shape[2]
    sizes = np.abs(values).sum(axis=(1, 2))[:, None] // (FRAMES * channels)

    frames = np.empty((len(starts), FRAMES, layout.bands), np.int16)
    scaled = values * 256 // (sizes[..., None] + layout.softness).astype(np.int32)
    frames[..., :channels] = np.clip(scaled, -LARGEST_VALUE, LARGEST_VALUE)
    frames[..., channels] = 1024 * sizes // (sizes + 12 * layout.softness)
    frames[..., channels + 1] = 1024 * lengths // (lengths + FRAMES)
    return frames


def _observed(frames: Array) -> Observed:
    return Observed(np.empty((len(frames), 0), np.int16), frames)
