"""Slow process data. The features are every channel's level, and then every channel's jitter.

A level is the mean of the window without its highest and lowest 16ths, rounded down. Jitter is
the mean size of the steps between samples, rounded up, so that only a constant channel has none.
"""

from dataclasses import replace

import numpy as np

from bitgist._core.arrays import Array, in_chunks, saturate
from bitgist._core.front_ends import FrontEnd, Observed
from bitgist._core.input import Input
from bitgist_shared.front_ends.process import TRIMMED

FASTEST_HZ = 10  # of data that is sketched with this front end unless another is asked for

_WINDOW = 16
_HEADROOM = 16  # for a channel that was scaled to the narrow range that it happened to show


class Process(FrontEnd):
    name = "process"
    for_machine = True
    fewest_windows = 8
    picks_window = True

    @classmethod
    def suit(cls, input: Input, window: int | None, hop: int | None) -> Input:
        window = window or max(_WINDOW, hop or 1)
        scale = np.where(np.array(input.offset) == 0, 1, 1 / _HEADROOM) * input.scale
        hop = hop or max(1, window // _WINDOW)
        return replace(input, window=window, hop=hop, scale=tuple(scale), front_end=cls())

    def observe(self, input: Input, windows: Array) -> Observed:
        return Observed(in_chunks(_features, windows, input.window * input.channels))

    def feature_names(self, input: Input, channels: list[str]) -> list[str]:
        return [*channels, *(f"{channel} jitter" for channel in channels)]

    def cycles(self, input: Input) -> tuple[float, float]:
        cycles = 5000 * input.window * input.channels  # it is bytecode on every tier
        return cycles, cycles


def _features(windows: Array) -> Array:
    values, count = windows.astype(np.int32), windows.shape[1]
    trim = count // TRIMMED
    levels = np.sort(values, axis=1)[:, trim : count - trim].sum(axis=1)
    steps = np.abs(np.diff(values, axis=1)).sum(axis=1)
    return saturate(np.hstack([levels // (count - 2 * trim), -(-steps // (count - 1))]))
