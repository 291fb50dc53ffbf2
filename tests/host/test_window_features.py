"""The vectorised features against a sample-by-sample reading of their definition."""

from itertools import accumulate, combinations, pairwise

import numpy as np
import pytest

from bitgist._core.front_ends.summary import feature_names, window_features
from bitgist_shared.front_ends.summary import feature_count


def ilog(value):
    top = value.bit_length() - 1
    return 16 * top + (value << 4 >> top & 15) if value else 0


def spelled_out(window):
    length, channels = window.shape
    summaries, outlines, highs = [], [], []
    for x in window.T.tolist():
        mean = sum(x) // length
        high = [value > mean for value in x]
        running = [0, *accumulate(value - mean for value in x)]
        octaves = [x]
        while len(p := octaves[-1]) >= 8:
            octaves.append([(p[i] + p[i + 1]) >> 1 for i in range(0, len(p) - 1, 2)])
        summaries += [mean, min(x), max(x), ilog(sum(abs(value - mean) for value in x))]
        summaries += [sum(high), sum(a != b for a, b in pairwise(high))]
        summaries += [ilog(max(running)), ilog(-min(running))]
        for p in octaves if length >= 4 else []:
            bends = [p[i] - 2 * p[i + 1] + p[i + 2] for i in range(len(p) - 2)]
            summaries.append(ilog(sum(map(abs, bends))))
        if length >= 16:
            summaries.append(sum(a < b for a, b in pairwise(octaves[2])))
        if channels <= 3:
            outline = next(p for p in octaves if len(p) * channels <= 24)
            outlines += [(value - mean) >> 1 for value in outline]
        highs.append(high)
    pairs, lag = [], max(1, length // 16)
    for (i, a), (j, b) in combinations(enumerate(highs), 2):
        if i // 6 == j // 6:
            times = range(lag, length)
            pairs.append(sum(a[t] != b[t] for t in times))
            pairs.append(sum((a[t] != b[t - lag]) - (b[t] != a[t - lag]) for t in times))
    return summaries + pairs + outlines


@pytest.mark.parametrize(
    ("length", "channels"),
    [(2, 1), (3, 3), (4, 2), (9, 3), (15, 4), (16, 7), (25, 1), (128, 6), (151, 16), (4096, 2)],
)
def test_features_follow_their_definition(length, channels):
    rng = np.random.default_rng(length)
    shape = (length, channels)
    time = np.broadcast_to(np.arange(length)[:, None], shape)
    windows = np.array(
        [
            rng.integers(-32768, 32768, shape),
            rng.integers(-2, 3, shape),
            np.full(shape, -32768),
            np.where(time % 2, 32767, -32768),
            np.where(time < length // 2, 32767, -32768),
            np.where(time == 0, -32768, 32767),
        ],
        np.int16,
    )
    features = window_features(windows)
    assert features.tolist() == [spelled_out(window) for window in windows]
    names = feature_names(length, [f"c{channel}" for channel in range(channels)])
    assert len(set(names)) == len(names) == feature_count(length, channels) == features.shape[1]


def test_many_windows_give_what_each_gives_alone():
    windows = np.random.default_rng(0).integers(-999, 999, (400, 128, 6), np.int16)
    alone = np.vstack([window_features(window[None]) for window in windows])
    assert np.array_equal(window_features(windows), alone)


def test_names_say_what_is_measured():
    turn = np.arange(128) * 2 * np.pi / 48
    window = np.stack([1000 * np.cos(turn), 1000 * np.sin(turn), -1000 * np.cos(turn)], 1)
    features = window_features(window[None].astype(np.int16))[0]
    named = dict(zip(feature_names(128, "xyz"), features, strict=True))
    assert named["x leading y"] > 50 > -50 > -named["y leading z"]
    assert named["x moving against z"] > 110
    assert named["x slow movement (48-sample cycle)"] > named["x fast movement (3-sample cycle)"]
