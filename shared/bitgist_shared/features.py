"""How many features a window gives. `bitgist._learn.features` defines them."""

LAGS = (1, 2, 4, 8, 16, 32)  # those shorter than the window are used
PAIR_LAG = 8


def feature_count(window: int, channels: int) -> int:
    """The length of the feature vector of a window of 2 or more samples."""
    lags = sum(1 for lag in LAGS if lag < window)
    pairs = channels // 3 * 3 + (channels % 3 == 2) if window > PAIR_LAG else 0
    return channels * (3 + 2 * lags) + pairs
