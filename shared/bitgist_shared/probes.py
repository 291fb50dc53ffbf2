"""Made-up windows that both sides can run, to prove that they agree before a board switches."""

import struct
from binascii import crc32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, MutableSequence

SHIFTS = (1, 5, 8, 12)  # from near the ends of int16 down to a few counts


def fill(samples: "MutableSequence[int]", count: int, shift: int) -> None:
    state = shift
    for index in range(count):
        state = (state * 75 + 74) % 65537
        samples[index] = ((state & 0xFFFF) - 32768) >> shift


def fold(proof: int, results: "Iterable[int]") -> int:
    for value in results:
        proof = crc32(struct.pack("<I", value), proof)
    return proof
