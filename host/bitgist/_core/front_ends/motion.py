"""Frames for motifs: each is the sum of a few samples, shifted down to stay within int16."""

import struct
from dataclasses import dataclass, replace

import numpy as np

from bitgist._core.arrays import Array
from bitgist._core.front_ends import FrontEnd, Observed, no_features
from bitgist._core.front_ends.summary import Summary, window_features
from bitgist._core.input import Input
from bitgist_shared.front_ends import motion
from bitgist_shared.motifs import MOST_FRAMES

_FEW_CHANNELS = 3  # so few say little at one instant, and gain from twice as many frames
_ONE_WORD_FRAMES = 36  # less a projection's span, they fit a plane of 32 bits


@dataclass(frozen=True)
class Motion(FrontEnd):
    name = "motion"
    sketched_as = "summary"
    for_events = "gesture"

    frame_samples: int = 1
    summary: bool = True  # whether it makes the summary features too, for tables and sketches

    @classmethod
    def suit(cls, input: Input, window: int | None, hop: int | None) -> Input:
        plain = Summary.suit(input, window, hop)
        window, hop = plain.window, plain.hop
        most = MOST_FRAMES if input.channels <= _FEW_CHANNELS else _ONE_WORD_FRAMES
        shortest = window // (most + 1) + 1
        # A length that divides the hop lets windows share frames, which is worth a few of them.
        sharing = (length for length in range(shortest, 3 * shortest // 2 + 1) if not hop % length)
        return replace(plain, front_end=cls(next(sharing, shortest)))

    def settings(self) -> bytes:
        return struct.pack(motion.SETTINGS, self.frame_samples, self.summary)

    @property
    def shift(self) -> int:
        return (self.frame_samples - 1).bit_length()

    def observe(self, input: Input, windows: Array) -> Observed:
        features = window_features(windows) if self.summary else no_features(windows)
        return Observed(features, self.frames(windows))

    def frames(self, windows: Array) -> Array:
        """The samples after the last whole frame are left out."""
        count, length, channels = windows.shape
        frames = length // self.frame_samples
        whole = windows[:, : frames * self.frame_samples]
        sums = whole.reshape(count, frames, self.frame_samples, channels).sum(2, dtype=np.int32)
        return np.asarray(sums >> self.shift, np.int16)

    def feature_names(self, input: Input, channels: list[str]) -> list[str]:
        return Summary().feature_names(input, channels) if self.summary else []

    def guarded(self, input: Input) -> int:
        return Summary().guarded(input) if self.summary else 0

    def cycles(self, input: Input) -> tuple[float, float]:
        values = input.window * input.channels
        framed = values / self.frame_samples
        thumb, viper = Summary().cycles(input) if self.summary else (0, 0)
        return thumb + 3000 + 6 * values + 12 * framed, viper + 8000 + 30 * values + 90 * framed
