"""A model: tables, motifs or ladders, class names, and the rules for confidence and unknown."""

import struct

from bitgist_shared import decisions, limits
from bitgist_shared.container import NotInstalled, Reader, Sections, require, text
from bitgist_shared.decisions import vote
from bitgist_shared.encoders import EncoderView, largest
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
        self.planes = []  # (bytes a row, [group][pattern] rows of nibbles), or else:
        self.layered = None
        if self.encoder and b"LAYR" in sections:
            self.layered = LayeredView(sections, self.encoder, len(self.classes))
        elif self.encoder:
            require(
                self.encoder.groups <= limits.TUPLES,
                "beyond the limit: %d tuples, of %d" % (self.encoder.groups, limits.TUPLES),
            )
            self.tables = sections[b"TABL"]  # the planes, which follow each other without a gap
            reader = Reader(sections, b"TABL")
            rows = self.encoder.groups << self.encoder.width
            for row_bytes in plane_widths(len(self.classes)):
                self.planes.append((row_bytes, reader.take(rows * row_bytes)))
            reader.finish()

        self.motifs = self.ladders = None
        if headed:
            try:
                from bitgist_shared.motifs import read_head
            except ImportError:
                raise NotInstalled("made of motifs or ladders, which this firmware leaves out")
            self.motifs, self.ladders = read_head(sections, self)

        reader = Reader(sections, b"RULE")
        self.novelty_limit, self.outside_limit, self.margin_step = reader.numbers(RULES)
        require(
            self.margin_step
            and max(self.novelty_limit, self.outside_limit, self.margin_step) < 1 << 30,
            "malformed (its rules are out of range)",
        )
        self.confidences = reader.take(CONFIDENCE_STEPS)  # percent
        self.temperature = reader.take(4)  # float32; only the host computes probabilities
        reader.finish()

        self.guard = None  # int16 [feature][low, high]
        if b"GARD" in sections:
            reader = Reader(sections, b"GARD")
            self.guard = reader.take(4 * self.input.features)
            reader.finish()

        self.floors = None  # uint32 [class]: the least that a winner's leads may add up to
        if b"FLOR" in sections:
            reader = Reader(sections, b"FLOR")
            self.floors = reader.take(4 * count)
            reader.finish()
            require(
                max(self.floors[at + 3] for at in range(0, 4 * count, 4)) <= MOST_FLOOR >> 24,
                "malformed (its rules are out of range)",
            )


class LayeredView:
    """The published method's tables: tuples of any length, holding only the patterns seen."""

    def __init__(self, sections: Sections, encoder: EncoderView, classes: int) -> None:
        reader = Reader(sections, b"LAYR")
        self.tuples, rows = reader.numbers(LAYERED_HEAD)
        require(
            1 <= self.tuples <= limits.LAYERED_TUPLES,
            "beyond the limit: %d tuples, of %d" % (self.tuples, limits.LAYERED_TUPLES),
        )
        self.lengths = reader.take(self.tuples)
        self.bits = reader.take(2 * sum(self.lengths))  # uint16, tuple after tuple
        self.ends = reader.take(4 * self.tuples)  # uint32: where each tuple's rows end
        self.patterns = reader.take(4 * rows)  # uint32, rising within a tuple
        self.entries = reader.take(2 * rows * classes)  # uint16 [row][class]
        reader.finish()
        require(
            encoder.width == 1 and min(self.lengths) >= 1 and max(self.lengths) <= limits.LAYERS,
            "malformed (a tuple's length)",
        )
        require(largest(self.bits, 2) < encoder.groups, "malformed (a tuple reads a missing bit)")
        start = 0
        for at in range(0, len(self.ends), 4):
            end = struct.unpack_from("<I", self.ends, at)[0]
            require(start <= end <= rows, "malformed (a tuple's rows are out of range)")
            start = end


def plane_widths(classes: int) -> "list[int]":
    """Bytes a row of each plane. Rows of 4, 2 and 1 bytes keep every load aligned and unpadded.

    Classes fill the planes in order, the low nibble first. A nibble is its entry plus 8.
    """
    pairs = (classes + 1) // 2
    return [4] * (pairs // 4) + [width for width in (2, 1) if pairs & width]


def names(sections: Sections, most: int) -> "list[str]":
    require(len(sections[b"NAME"]) <= most * (limits.LABEL_BYTES + 1), "malformed (its names)")
    found = text(sections[b"NAME"]).split("\n")
    require(len(found) <= most, "beyond the limit: %d names, of %d" % (len(found), most))
    return found
