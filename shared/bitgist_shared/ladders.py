"""Ladders: learned projections, each compared with evenly spaced thresholds."""

from bitgist_shared.container import Reader, Sections, expect, require
from bitgist_shared.encoders import top_bytes
from bitgist_shared.front_ends import Layout

VERSION = 1
# Version, 1 if frames are read, frames between positions, units, length of a row of features that
# are pooled, and what the scores of a model's tables are multiplied by.
HEAD = "<BBHHHH"
MOST_UNITS = 4096
MOST_INPUTS = 256  # that a unit chooses its taps from
MOST_GAIN = 4095
TAPS = 8
DENSE = 16  # a unit weighs all of this many features or fewer, and stores no taps
RUNGS = 15
POSITIONS = 13  # in a window of frames
BLOCK = 8  # positions that a board works on at once
# A unit's value for each count of rungs in a window of frames.
ROOTS = bytes(int((20 * count + 10) ** 0.5 + 0.5) - 3 for count in range(RUNGS * POSITIONS + 1))


class LaddersView:
    def __init__(self, sections: Sections, layout: Layout, classes: int) -> None:
        reader = Reader(sections, b"LADR")
        version, self.framed, stride, units, row, self.table_gain = reader.numbers(HEAD)
        require(version == VERSION, "made by a newer bitgist (ladders of version %d)" % version)
        self.stride, self.units, self.row = stride, units, row
        bands = layout.bands if self.framed else layout.features // (4 if row else 1)
        self.inputs = bands * (layout.frames - stride * (POSITIONS - 1) if self.framed else 1)
        self.dense = not self.framed and not row and self.inputs <= DENSE
        expect(
            1 <= units <= MOST_UNITS
            and 1 <= self.inputs <= MOST_INPUTS
            and self.framed <= 1
            and not (row if self.framed else stride)
            and not (row and (row & 1 or layout.features % (2 * row)))
            and self.table_gain <= MOST_GAIN,
            "the shape of its ladders",
        )
        self.scalings = reader.take(4 if row else 4 * bands)  # int16 centre, byte gain, byte shift
        # A unit is a halfword of foot and gain, a nibble for each weight, and a byte for each tap.
        self.records = records = reader.take(units * (10 if self.dense else 14))
        self.biases = reader.take(4 * classes)  # these and the weights are as those of motifs
        self.weights = reader.last(2 * units * ((classes + 3) // 4))

        for at in range(6, 0 if self.dense else len(records), 14):
            expect(max(records[at : at + TAPS]) < self.inputs, "a tap reads nothing")
        expect(max(top_bytes(self.scalings)) <= 30, "a shift is out of range")
        expect(not any(top_bytes(self.biases)), "a bias is out of range")
