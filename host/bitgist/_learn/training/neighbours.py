"""More examples from a few: each is moved towards or away from neighbours of its own class."""

import numpy as np

from bitgist._learn.arrays import Array, chunks, saturate

_NEIGHBOURS = 10
_SEARCHED = 1000  # rows of a class among which neighbours are sought
_REACH = 0.5  # the deviation of a move, as a share of the way to the neighbour
_CROSSOVER = 0.3  # the share of a code's bits that a neighbour supplies


def nearest(values: Array, labels: Array, rng: np.random.Generator) -> Array:
    """For each row, the indices of the nearest rows with its label, itself among them."""
    spread = values.std(axis=0)
    # The floor keeps a feature that hardly ever moves from outweighing all the others.
    points = ((values - values.mean(axis=0)) / _floored(spread)).astype(np.float32)
    found = np.empty((len(values), _NEIGHBOURS), np.intp)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        searched = rng.permutation(members)[:_SEARCHED]
        others, count = points[searched], min(_NEIGHBOURS, len(searched))
        for part in chunks(len(members), len(searched)):
            distances = np.square(others).sum(axis=1) - 2 * points[members[part]] @ others.T
            closest = np.argpartition(distances, count - 1, axis=1)
            found[members[part]] = searched[closest[:, np.arange(_NEIGHBOURS) % count]]
    return found


def varied(values: Array, neighbours: Array, rows: Array, rng: np.random.Generator) -> Array:
    """A variant of each of these rows. Bits (uint8) are swapped, and features are moved."""

    def neighbour() -> Array:
        return np.asarray(values[neighbours[rows, rng.integers(_NEIGHBOURS, size=len(rows))]])

    own = values[rows]
    if values.dtype == np.uint8:
        swapped = rng.integers(256, size=own.shape, dtype=np.uint8) < 256 * _CROSSOVER
        return np.asarray(own ^ (own ^ neighbour()) & swapped)
    start = own.astype(np.float32)
    moves = _REACH * rng.standard_normal((2, len(rows), 1), np.float32)
    return saturate(np.rint(start + sum(move * (neighbour() - start) for move in moves)))


def _floored(spread: Array) -> Array:
    return np.asarray(np.maximum(spread, max(1e-3, np.median(spread) / 2)))
