"""Gestures as the segments that a trigger finds. Only stored models have this front end."""

import struct
from array import array
from dataclasses import astuple, dataclass

import numpy as np

from bitgist._core.arrays import Array, stored
from bitgist._core.front_ends import FrontEnd, Observed, Scan, no_features
from bitgist._core.input import Input
from bitgist._errors import BitgistError
from bitgist_shared.container import fields
from bitgist_shared.front_ends.gesture import FRAMES, SETTINGS, Layout
from bitgist_shared.front_ends.trigger import Segments


@dataclass(frozen=True)
class Gesture(FrontEnd):
    """The input's window and hop mean nothing here; they are for a sketch that runs beside it."""

    name = for_events = "gesture"
    title = "motion"
    sketched_as = "summary"
    judges_windows = False

    tick: int  # samples
    quiet: int  # ticks after which a segment is offered
    gap: int  # quiet ticks that part two motions
    shortest: int  # ticks of a segment
    longest: int
    floor: int  # no lower level is active
    gains: tuple[int, ...]

    def settings(self) -> bytes:
        return fields(struct.pack(SETTINGS, *astuple(self)[:-1]), stored(self.gains, "<u2"))

    def observe(self, input: Input, windows: Array) -> Observed:
        raise BitgistError("this model finds its own windows in a stream; use `follow`")

    def scan(self, input: Input, samples: Array) -> Scan:
        assert isinstance(input.layout, Layout)
        tick, frames = array("h"), array("h", [0] * FRAMES * input.layout.bands)
        segments, ends, lengths, found = Segments(input.layout, tick, frames), [], [], array("h")
        for end in range(self.tick, len(samples) + 1, self.tick):
            tick[:] = array("h", samples[end - self.tick : end].ravel().tolist())
            if segments.push():
                segments.resample()
                ends.append(end)
                lengths.append(segments.length())
                found += frames
        observed = Observed(no_features(ends), np.reshape(found, (-1, FRAMES, input.layout.bands)))
        return Scan(np.array(ends, int), np.array(lengths, int), observed)
