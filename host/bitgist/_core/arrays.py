"""Array types, and the few conversions that every stored object needs."""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgist_shared.sums import HASH_BYTES

Array = NDArray[Any]

_CHUNK_CELLS = 1 << 21


def saturate(values: Array) -> Array:
    return np.asarray(np.clip(values, -32768, 32767), dtype=np.int16)


def chunks(rows: int, cells_a_row: int) -> Iterator[slice]:
    """Slices that keep temporary arrays small. There is one even for no rows."""
    step = max(1, _CHUNK_CELLS // max(1, cells_a_row))
    return (slice(start, start + step) for start in range(0, max(rows, 1), step))


def in_chunks(work: Callable[[Array], Array], rows: Array, cells_a_row: int) -> Array:
    """`work(rows)`, done on a few of them at a time."""
    return np.concatenate([work(rows[part]) for part in chunks(len(rows), cells_a_row)])


def wrapping_product(values: Array, rows: Array) -> Array:
    """`values @ rows.T` as a 32-bit chip computes it. Doubles hold int16 x int8 sums exactly."""
    exact = values.astype(np.float64) @ rows.T.astype(np.float64)
    return np.asarray(exact.astype(np.int64).astype(np.int32))


def stored(values: Any, dtype: str) -> bytes:
    return np.asarray(values).astype(dtype).tobytes()


def stored_matrix(rows: Array) -> bytes:
    """int8 rows as a board multiplies them: plus 128, in bands of 4 rows, column after column."""
    biased = rows.astype(np.int16) + 128
    return b"".join(stored(biased[top : top + 4].T, "u1") for top in range(0, len(rows), 4))


def read_matrix(data: memoryview, columns: int) -> Array:
    signed = (np.frombuffer(data, np.uint8) ^ 128).view(np.int8)
    bands = np.split(signed, range(4 * columns, len(signed), 4 * columns))
    return np.concatenate([band.reshape(columns, -1).T for band in bands])


def digest(sections: dict[bytes, bytes]) -> str:
    content = b"".join(tag + data for tag, data in sorted(sections.items()))
    return hashlib.sha256(content).digest()[:HASH_BYTES].hex()


def squared_distances(first: Array, second: Array) -> Array:
    """Between every row of one and every row of the other."""
    squares = (-2 * first) @ second.T
    squares += (first**2).sum(axis=1)[:, None]
    squares += (second**2).sum(axis=1)
    return np.asarray(np.maximum(squares, 0, out=squares))
