"""The ENCD section: features to bits, grouped into pattern bytes with the first bit highest."""

import struct

from bitgist_shared import limits
from bitgist_shared.container import Reader, Sections, expect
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
        expect(self.taps <= MOST_TAPS and 1 <= self.width <= 8, "its encoder's shape")
        limits.check(bits, 1, limits.BITS, "bits")
        self.index_bytes = index_bytes(features)
        if self.taps:
            self.thresholds = reader.take(2 * bits)  # int16
            # [bit][tap]. An index of two bytes is stored doubled, as an offset in bytes.
            self.indices = reader.last(bits * self.taps * self.index_bytes)
            if self.index_bytes == 1:
                exist = max(self.indices) <= features
            else:
                exist = largest(self.indices) <= 2 * features and _all_even(self.indices)
            expect(exist, "a tap reads a feature that does not exist")
        else:
            self.thresholds = reader.take(4 * bits)  # int32
            self.rows = reader.last(bits * features)  # matrix [bit][feature]


def index_bytes(features: int) -> int:
    return 1 if features <= 255 else 2


def largest(halfwords: memoryview) -> int:
    """The largest uint16, read in pieces so that a board needs no copy."""
    top = 0
    for at in range(0, len(halfwords), 128):
        count = min(128, len(halfwords) - at) // 2
        top = max(top, max(struct.unpack_from("<%dH" % count, halfwords, at)))
    return top


def top_bytes(words: memoryview) -> bytes:
    """The highest byte of each uint32."""
    return bytes(words[at] for at in range(3, len(words), 4))


def _all_even(halfwords: memoryview) -> bool:
    lowest_bits = int.from_bytes(b"\1\0" * 64, "little")
    return not any(
        int.from_bytes(halfwords[at : at + 128], "little") & lowest_bits
        for at in range(0, len(halfwords), 128)
    )
