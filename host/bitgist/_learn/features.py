"""The integer features of a sensor window. Every tier on the board computes exactly these."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from bitgist_shared.features import LAGS, PAIR_LAG, feature_count

_CHUNK_VALUES = 1 << 18


def window_features(windows: NDArray[np.int16]) -> NDArray[np.int16]:
    """Turn (windows, time, channels) into (windows, features)."""
    count, window, channels = windows.shape
    features = np.empty((count, feature_count(window, channels)), np.int16)
    step = max(1, _CHUNK_VALUES // (window * channels))
    for start in range(0, count, step):
        chunk = windows[start : start + step].transpose(0, 2, 1)
        features[start : start + step] = _features(np.ascontiguousarray(chunk, np.int32))
    return features


def feature_names(window: int, channel_names: list[str]) -> list[str]:
    """What each feature measures, in a user's words."""
    kinds = ["level", "minimum", "maximum"]
    for lag in LAGS:
        if lag < window:
            kinds += [f"movement over {lag} samples", f"time rising over {lag} samples"]
    names = [f"{channel} {kind}" for channel in channel_names for kind in kinds]
    pairs = _pairs(len(channel_names)) if window > PAIR_LAG else []
    return names + [f"{channel_names[a]} moving with {channel_names[b]}" for a, b in pairs]


def _features(x: NDArray[np.int32]) -> NDArray[np.int64]:
    count, channels, window = x.shape
    each = [x.sum(2) // window, x.min(2), x.max(2)]
    for lag in LAGS:
        if lag < window:
            change = x[..., lag:] - x[..., :-lag]
            each += [_ilog(np.abs(change).sum(2)), (change > 0).sum(2)]
    columns = [np.stack(each, 2).reshape(count, -1)]
    if window > PAIR_LAG:
        rising = x[..., PAIR_LAG:] > x[..., :-PAIR_LAG]
        columns += [(rising[:, [a]] == rising[:, [b]]).sum(2) for a, b in _pairs(channels)]
    return np.hstack(columns)


def _pairs(channels: int) -> list[tuple[int, int]]:
    return [(a, b) for a, b in combinations(range(channels), 2) if a // 3 == b // 3]


def _ilog(values: NDArray[np.int64]) -> NDArray[np.int64]:
    """16 times the position of the top bit, plus the next four bits; 0 for 0."""
    fraction, exponent = np.frexp(np.maximum(values, 1))
    return np.asarray(16 * exponent + 32 * fraction - 32, np.int64)
