"""Stored numbers, for the portable tier.

No value may reach 2**30, where MicroPython would allocate. Numbers are put together from their
bytes, because MicroPython cannot cast a memoryview.
"""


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


def put(data: memoryview, index: int, value: int) -> None:
    """Store a halfword."""
    data[2 * index] = value & 255
    data[2 * index + 1] = value >> 8 & 255


def bit_length(value: int) -> int:
    bits = 0
    while value >> bits:
        bits += 1
    return bits
