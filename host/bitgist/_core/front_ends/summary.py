"""The integer features of a sensor window. Every tier on the board computes exactly these.

For one channel x: `mean` is sum(x) // window, `d = x - mean`, and a sample is *high* if d > 0.
Octave 0 is x. Octave k + 1 is `(p[2i] + p[2i + 1]) >> 1` of octave k, less an odd last value.
`ilog(v)` is 16 times the position of v's top bit plus the next four bits, and `ilog(0)` is 0.

1. For each channel in turn:
   - mean, minimum, maximum, ilog(sum |d|)
   - how many samples are high, and how many differ in that from the sample before
   - ilog(max(c)) and ilog(-min(c)), where c is the running sum of d, starting with 0
   - for each octave p of at least 4 values, ilog(sum |p[i] - 2 p[i + 1] + p[i + 2]|)
   - if octave 2 is among those, how many of its values exceed the one before
2. For each pair a < b with a // 6 == b // 6, counting over t from `pair_lag` to the end:
   - count(high_a[t] != high_b[t])
   - count(high_a[t] != high_b[t - lag]) - count(high_b[t] != high_a[t - lag])
3. With at most 3 channels, the outline of each in turn: `(p - mean) >> 1` for the octave p that
   has `outline_points` values. Only these depend on where in its cycle a steady signal is.

No sum reaches 2**30.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from bitgist._core.arrays import Array, in_chunks
from bitgist._core.front_ends import FrontEnd, Observed
from bitgist._core.input import Input
from bitgist_shared.front_ends import summary

_TEMPORARIES = 16  # values that are made for each sample
_SUMMARY_NAMES = (
    "level",
    "minimum",
    "maximum",
    "movement",
    "time above its level",
    "crossings of its level",
    "push up before down",
    "push down before up",
)
_MOVEMENT, _CROSSINGS = 3, 5  # among those


class Summary(FrontEnd):
    name = "summary"
    implied = True
    stand_in = "vector"

    def observe(self, input: Input, windows: Array) -> Observed:
        return Observed(window_features(windows))

    def feature_names(self, input: Input, channels: list[str]) -> list[str]:
        return feature_names(input.window, channels)

    def guarded(self, input: Input) -> int:
        """An outline is left out: it says little."""
        points = summary.outline_points(input.window, input.channels)
        return input.n_features - input.channels * points

    def cycles(self, input: Input) -> tuple[float, float]:
        values, channels = input.window * input.channels, input.channels
        return 1400 + 44 * values + 950 * channels, 6000 + 330 * values + 15_000 * channels


def window_features(windows: Array) -> Array:
    """int16 (windows, features), of int16 (windows, time, channels)."""
    return in_chunks(_features, windows, _TEMPORARIES * windows.shape[1] * windows.shape[2])


def slowest_hz(input: Input, features: Array) -> float:
    """The pace of the channel that swings most slowly. A window counts by how much it moves."""
    each = len(_kinds(input.window))
    channels = features[:, : each * input.channels].reshape(len(features), input.channels, each)
    powers = (2 ** (channels[..., _MOVEMENT] / 8) - 1).T
    paces = [
        np.average(crossings, weights=power) / 2 * (input.rate_hz or 0) / input.window
        for crossings, power in zip(channels[..., _CROSSINGS].T, powers, strict=True)
        if power.any()
    ]
    return float(min(paces, default=0))


def feature_names(window: int, channel_names: Sequence[str]) -> list[str]:
    """What each feature measures, in a user's words."""
    names = [f"{channel} {kind}" for channel in channel_names for kind in _kinds(window)]
    for a, b in _pairs(len(channel_names)):
        first, second = channel_names[a], channel_names[b]
        names += [f"{first} moving against {second}", f"{first} leading {second}"]
    points = summary.outline_points(window, len(channel_names))
    parts = [f"in part {point + 1} of {points}" for point in range(points)]
    return names + [f"{channel} {part}" for channel in channel_names for part in parts]


def _kinds(window: int) -> list[str]:
    """The names of the features that each channel has by itself."""
    kinds, octaves = list(_SUMMARY_NAMES), summary.octave_count(window)
    for octave in range(octaves):
        speed = "fast" if octave < 2 else "medium" if octave < 4 else "slow"
        kinds.append(f"{speed} movement ({3 << octave}-sample cycle)")
    return kinds + ["time spent rising"] * (octaves > summary.RISING_OCTAVE)


def _features(windows: Array) -> Array:
    x = np.ascontiguousarray(windows.transpose(2, 0, 1), np.int32)
    channels, _, window = x.shape
    mean = x.sum(2, dtype=np.int32) // window
    deviation = x - mean[..., None]
    high = deviation > 0
    running = deviation.cumsum(2, dtype=np.int32)
    octaves = _octaves(x)
    measured = octaves[: summary.octave_count(window)]

    each = [mean, x.min(2), x.max(2), _ilog(np.abs(deviation).sum(2))]
    each += [high.sum(2), _differing(high[..., 1:], high[..., :-1])]
    each += [_ilog(running.max(2)), _ilog(-running.min(2))]
    each += [_ilog(np.abs(np.diff(octave, 2)).sum(2)) for octave in measured]
    if len(measured) > summary.RISING_OCTAVE:
        each.append((np.diff(measured[summary.RISING_OCTAVE]) > 0).sum(2))
    columns = list(np.stack(each, 2))

    lag = summary.pair_lag(window)
    now, before = high[..., lag:], high[..., :-lag]
    for a, b in _pairs(channels):
        lead = _differing(now[a], before[b]) - _differing(now[b], before[a])
        columns += [_differing(now[a], now[b]), lead]

    for octave in octaves:
        if octave.shape[2] == summary.outline_points(window, channels):
            columns += list((octave - mean[..., None]) >> 1)
    return np.column_stack(columns).astype(np.int16)


def _octaves(x: Array) -> list[Array]:
    octaves = [x]
    while (pairs := x.shape[2] // 2) > 1:
        x = (x[..., : 2 * pairs : 2] + x[..., 1::2]) >> 1
        octaves.append(x)
    return octaves


def _pairs(channels: int) -> list[tuple[int, int]]:
    every = combinations(range(channels), 2)
    return [(a, b) for a, b in every if a // summary.PAIR_GROUP == b // summary.PAIR_GROUP]


def _differing(first: Array, second: Array) -> Array:
    return np.asarray(np.count_nonzero(first != second, axis=-1), np.int64)


def _ilog(values: Array) -> Array:
    """0 for anything below 1."""
    fraction, exponent = np.frexp(np.maximum(values, 1))
    return np.asarray(16 * exponent + 32 * fraction - 32, np.int64)
