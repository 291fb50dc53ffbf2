"""The ENCD section: features to bits, grouped into pattern bytes with the first bit highest."""

import struct

from bitgist_shared import limits
from bitgist_shared.container import Reader, Sections, require
from bitgist_shared.inputs import InputView

HEAD = "<HHI"  # taps a bit (0: dense rows), bits a group, groups
MOST_TAPS = 4


class EncoderView:
    """With taps, a bit is x[a] - x[b] + x[c] - x[d] > threshold, and x[features] reads 0.

    With dense rows it is row . x > threshold, the product wrapping to 32 bits.

    Every int8 matrix is stored plus 128, in bands of 4 rows (the last may have fewer), and within
    a band column after column: one word then holds what one value is multiplied by.
    """

    def __init__(self, sections: Sections) -> None:
        self.input = InputView(sections)
        features = self.input.features
        reader = Reader(sections, b"ENCD")
        self.taps, self.width, self.groups = reader.numbers(HEAD)
        bits = self.width * self.groups
        require(self.taps <= MOST_TAPS and 1 <= self.width <= 8, "malformed (its encoder's shape)")
        require(1 <= bits <= limits.BITS, "beyond the limit: %d bits, of %d" % (bits, limits.BITS))
        self.index_bytes = index_bytes(features)
        if self.taps:
            self.thresholds = reader.take(2 * bits)  # int16
            # [bit][tap]. An index of two bytes is stored doubled, as an offset in bytes.
            self.indices = reader.take(bits * self.taps * self.index_bytes)
            require(
                largest(self.indices, self.index_bytes) <= features * self.index_bytes
                and (self.index_bytes == 1 or _all_even(self.indices)),
                "malformed (a tap reads a feature that does not exist)",
            )
        else:
            self.thresholds = reader.take(4 * bits)  # int32
            self.rows = reader.take(bits * features)  # matrix [bit][feature]
        reader.finish()


def index_bytes(features: int) -> int:
    return 1 if features <= 255 else 2


def largest(values: memoryview, item_bytes: int) -> int:
    """The largest unsigned value, read in pieces so that a board needs no copy."""
    if item_bytes == 1:
        return max(values)
    top = 0
    for at in range(0, len(values), 128):
        count = min(128, len(values) - at) // 2
        top = max(top, max(struct.unpack_from("<%dH" % count, values, at)))
    return top


def _all_even(halfwords: memoryview) -> bool:
    lowest_bits = int.from_bytes(b"\1\0" * 64, "little")
    return not any(
        int.from_bytes(halfwords[at : at + 128], "little") & lowest_bits
        for at in range(0, len(halfwords), 128)
    )
