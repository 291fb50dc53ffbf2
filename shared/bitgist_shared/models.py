"""A model: tables, motifs or ladders, class names, and the rules for confidence and unknown."""

import struct

from bitgist_shared import decisions, limits
from bitgist_shared.container import NotInstalled, Reader, Sections, expect, padded, text
from bitgist_shared.decisions import vote
from bitgist_shared.encoders import EncoderView, largest, top_bytes
from bitgist_shared.inputs import InputView

# Most never-seen entries, most features outside the guard, margin a confidence step.
RULES = "<III"
CONFIDENCE_STEPS = 32
MOST_FLOOR = (1 << 30) - 1
LAYERED_HEAD = "<II"  # tuples, rows


class ModelView:
    def __init__(self, sections: Sections) -> None:
        headed = b"MOTF" in sections or b"LADR" in sections
        self.encoder = None if headed and b"ENCD" not in sections else EncoderView(sections)
        self.input = self.encoder.input if self.encoder else InputView(sections)
        self.classes = names(sections, limits.CLASSES)
        count = len(self.classes)
        named = decisions.read(sections, count, ("vote", "event", "peak"))
        self.decision = named or vote.Decision(None, 1, count)
        self.layered = self.motifs = self.ladders = self.guard = self.floors = None
        if self.encoder and b"LAYR" in sections:
            self.layered = LayeredView(sections, self.encoder, count)
        elif self.encoder:
            limits.check(self.encoder.groups, 1, limits.TUPLES, "tuples")
            rows = self.encoder.groups << self.encoder.width
            # The planes follow each other, each of [group][pattern] rows of nibbles.
            size = sum(padded(rows * row_bytes) for row_bytes in plane_widths(count))
            self.tables = Reader(sections, b"TABL").last(size)

        try:
            if b"MOTF" in sections:
                from bitgist_shared.motifs import MotifsView

                self.motifs = MotifsView(sections, self.input.layout, count)
            elif headed:
                from bitgist_shared.ladders import LaddersView

                self.ladders = LaddersView(sections, self.input.layout, count)
        except ImportError:
            raise NotInstalled("made of motifs or ladders, which this firmware leaves out")
        if head := self.motifs or self.ladders:
            suit = not self.layered and bool(head.table_gain) == bool(self.encoder)
            expect(suit, "its motifs or ladders do not suit its tables")

        reader = Reader(sections, b"RULE")
        rules = self.novelty_limit, self.outside_limit, self.margin_step = reader.numbers(RULES)
        expect(self.margin_step and max(rules) < 1 << 30, "its rules are out of range")
        self.confidences = reader.take(CONFIDENCE_STEPS)  # percent
        self.temperature = reader.last(4)  # float32; only the host computes probabilities
        if b"GARD" in sections:  # int16 [feature][low, high]
            self.guard = Reader(sections, b"GARD").last(4 * self.input.features)
        if b"FLOR" in sections:  # uint32 [class]: the least that a winner's leads may add up to
            self.floors = Reader(sections, b"FLOR").last(4 * count)
            expect(max(top_bytes(self.floors)) <= MOST_FLOOR >> 24, "its rules are out of range")


class LayeredView:
    """The published method's tables: tuples of any length, holding only the patterns seen."""

    def __init__(self, sections: Sections, encoder: EncoderView, classes: int) -> None:
        reader = Reader(sections, b"LAYR")
        self.tuples, rows = reader.numbers(LAYERED_HEAD)
        limits.check(self.tuples, 1, limits.LAYERED_TUPLES, "tuples")
        self.lengths = reader.take(self.tuples)
        self.bits = reader.take(2 * sum(self.lengths))  # uint16, tuple after tuple
        self.ends = reader.take(4 * self.tuples)  # uint32: where each tuple's rows end
        self.patterns = reader.take(4 * rows)  # uint32, rising within a tuple
        self.entries = reader.last(2 * rows * classes)  # uint16 [row][class]
        expect(encoder.width == 1, "its encoder's shape")
        expect(min(self.lengths) >= 1 and max(self.lengths) <= limits.LAYERS, "a tuple's length")
        expect(largest(self.bits) < encoder.groups, "a tuple reads a missing bit")
        start = 0
        for at in range(0, len(self.ends), 4):
            end = struct.unpack_from("<I", self.ends, at)[0]
            expect(start <= end <= rows, "a tuple's rows are out of range")
            start = end


def plane_widths(classes: int) -> "list[int]":
    """Bytes a row of each plane. Rows of 4, 2 and 1 bytes keep every load aligned and unpadded.

    Classes fill the planes in order, the low nibble first. A nibble is its entry plus 8.
    """
    pairs = (classes + 1) // 2
    return [4] * (pairs // 4) + [width for width in (2, 1) if pairs & width]


def names(sections: Sections, most: int) -> "list[str]":
    expect(len(sections[b"NAME"]) <= most * (limits.LABEL_BYTES + 1), "its names")
    found = text(sections[b"NAME"]).split("\n")
    limits.check(len(found), 1, most, "names")
    return found
