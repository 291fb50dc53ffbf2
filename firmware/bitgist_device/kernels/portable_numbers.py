"""Stored numbers, and 32-bit products, within MicroPython's small integers."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array

product = [0, 0]  # what `multiply` gives: the unsigned low half, and the signed high half


def unsigned(data: memoryview, index: int) -> int:
    """A halfword."""
    return data[2 * index] | data[2 * index + 1] << 8


def signed(data: memoryview, index: int) -> int:
    """A halfword."""
    return ((data[2 * index] | data[2 * index + 1] << 8) ^ 32768) - 32768


def small(data: memoryview, index: int) -> int:
    """A word that is known to lie within 2**30 of zero."""
    return signed(data, 2 * index + 1) << 16 | unsigned(data, 2 * index)


def add(data: memoryview, at: int, size: int, value: int) -> None:
    """Add to a counter of `size` bytes, which wraps."""
    end = at + size
    while value and at < end:
        value += data[at]
        data[at] = value & 255
        value >>= 8
        at += 1


def multiply(
    matrix: memoryview, rows: int, row: int, values: "array[int]", count: int, low: int, high: int
) -> None:
    """Set `product` to row . values + low + 65536 * high, wrapped to 32 bits."""
    top = row & ~3
    step = min(4, rows - top)
    at = top * count + (row & 3)
    for start in range(0, count, 128):
        for column in range(start, min(count, start + 128)):
            low += (matrix[at] - 128) * values[column]
            at += step
        high += low >> 16
        low &= 65535
    product[0] = low
    product[1] = ((high & 65535) ^ 32768) - 32768
