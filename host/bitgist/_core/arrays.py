"""Array types, and the few conversions that every stored object needs."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitgist_shared.container import Reader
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


def take_array(reader: Reader, dtype: str, *shape: int) -> Array:
    """The reader's next field."""
    field = reader.take(np.dtype(dtype).itemsize * math.prod(shape))
    return np.frombuffer(field, dtype).reshape(shape)


def packed_nibbles(values: Array) -> Array:
    """uint8 rows of the values' low nibbles, two in each byte with the first lowest."""
    nibbles = np.pad(values & 15, ((0, 0), (0, values.shape[1] % 2))).astype(np.uint8)
    return nibbles[:, ::2] | nibbles[:, 1::2] << 4


def nibbles_of(pairs: Array) -> Array:
    """int8 rows from 0 to 15, of what `packed_nibbles` gave."""
    return np.dstack([pairs & 15, pairs >> 4]).reshape(len(pairs), -1).astype(np.int8)


def stored_strips(matrix: Array, widths: Sequence[int] = ()) -> bytes:
    """A matrix of bytes cut into strips of columns, which by default are one word wide."""
    ends = np.cumsum(widths or [4] * (matrix.shape[1] // 4 + 1))
    return b"".join(stored(strip, "u1") for strip in np.hsplit(matrix, ends))


def read_strips(data: memoryview, rows: int, widths: Sequence[int] = ()) -> Array:
    ends = rows * np.cumsum(widths or [4] * (len(data) // rows // 4 + 1))
    strips = np.split(np.frombuffer(data, np.uint8), ends)[:-1]
    return np.hstack([strip.reshape(rows, -1) for strip in strips])


def stored_matrix(rows: Array) -> bytes:
    """int8 rows as a board multiplies them: plus 128, in bands of 4 rows, column after column."""
    return stored_strips(rows.T.astype(np.int16) + 128)


def read_matrix(data: memoryview, columns: int) -> Array:
    return np.asarray((read_strips(data, columns) ^ 128).view(np.int8).T)


def digest(sections: dict[bytes, bytes]) -> str:
    content = b"".join(tag + data for tag, data in sorted(sections.items()))
    return hashlib.sha256(content).digest()[:HASH_BYTES].hex()


def squared_distances(first: Array, second: Array) -> Array:
    """Between every row of one and every row of the other."""
    squares = (-2 * first) @ second.T
    squares += (first**2).sum(axis=1)[:, None]
    squares += (second**2).sum(axis=1)
    return np.asarray(np.maximum(squares, 0, out=squares))
