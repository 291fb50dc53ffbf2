"""Random bits of a few taps, with thresholds that fall where the data is."""

from dataclasses import replace

import numpy as np

from bitgist._learn.arrays import Array, chunks, saturate
from bitgist._learn.encoder import TapEncoder
from bitgist._learn.input import Input
from bitgist_shared.encoders import MOST_TAPS

CALIBRATION_VECTORS = 256
_TAP_CHANCE = 0.7  # of each tap after the first
_SCREENING_ROWS = 1000


def random_bits(
    input: Input, features: Array, count: int, rng: np.random.Generator, taps: int = MOST_TAPS
) -> TapEncoder:
    """Bits of up to `taps` features, each true for between 5% and 95% of the vectors."""
    features = features[rng.permutation(len(features))[:CALIBRATION_VECTORS]]
    indices = np.full((count, MOST_TAPS), input.n_features)
    drawn = _features_of_like_spread(features.std(axis=0), (count, taps), rng)
    used = rng.random((count, taps)) < _TAP_CHANCE
    used[:, 0] = True
    for tap in range(1, taps):  # subtracting a feature from itself would leave a constant
        used[:, tap] &= (drawn[:, :tap] != drawn[:, [tap]]).all(axis=1)
    indices[:, :taps] = np.where(used, drawn, input.n_features)
    bits = TapEncoder(input, np.zeros(count, np.int16), 1, indices)
    return replace(bits, thresholds=saturate(random_quantiles(bits.project(features), rng)))


def random_quantiles(projections: Array, rng: np.random.Generator) -> Array:
    """A dither for each column: one of its quantiles, drawn from 5% to 95%, rounded down."""
    ordered = np.sort(projections, axis=0).astype(float)
    columns = np.arange(ordered.shape[1])
    place = rng.uniform(0.05, 0.95, len(columns)) * (len(ordered) - 1)
    below, above = (ordered[side(place).astype(int), columns] for side in (np.floor, np.ceil))
    # A threshold at the maximum would never be exceeded.
    return np.asarray(np.minimum(np.floor(below + place % 1 * (above - below)), ordered[-1] - 1))


def screened(pool: TapEncoder, values: Array, labels: Array, contests: Array) -> Array:
    """From each row of `contests`, the bit of the pool that says most about the labels."""
    rows = _evenly_by_class(labels, _SCREENING_ROWS)
    targets = labels[rows, None] == np.unique(labels)
    centred = (targets - targets.mean(axis=0)).astype(np.float32)
    explained = np.empty(pool.n_bits)
    for part in chunks(pool.n_bits, len(rows)):
        some = pool.select(np.arange(pool.n_bits)[part], 1)
        bits = (some.project(values[rows]) > some.thresholds).T.astype(np.float32)
        ones = bits.sum(axis=1)
        sides = 1 / (ones + 3) + 1 / (len(rows) - ones + 3)
        explained[part] = np.square(bits @ centred).sum(axis=1) * sides
    return np.asarray(contests[np.arange(len(contests)), explained[contests].argmax(axis=1)])


def _evenly_by_class(labels: Array, total: int) -> Array:
    members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    each = max(8, total // len(members))
    return np.concatenate([rows[:: -(-len(rows) // each)] for rows in members])


def _features_of_like_spread(
    spread: Array, shape: tuple[int, int], rng: np.random.Generator
) -> Array:
    """Taps have no weights, so in a sum of unlike features only the widest would count."""
    moving = np.flatnonzero(spread > 0) if spread.any() else np.arange(len(spread))
    ranked = moving[np.argsort(spread[moving], kind="stable")]
    ordered = spread[ranked]
    first = rng.integers(len(ranked), size=(shape[0], 1))
    low = np.searchsorted(ordered, ordered[first] / 2)
    high = np.searchsorted(ordered, ordered[first] * 2, side="right")
    return np.asarray(ranked[np.hstack([first, rng.integers(low, high, shape)[:, 1:]])])
