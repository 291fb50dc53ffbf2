"""Motifs: tuples of bits at fixed lags, counted wherever they match in a window of frames."""

from bitgist_shared.container import Reader, Sections, expect, require
from bitgist_shared.encoders import largest, top_bytes
from bitgist_shared.front_ends import Layout

VERSION = 1
MOST_FRAMES = 64  # so that a plane is two words at most
MOST_BANDS = 128
MOST_PROJECTIONS = 256
MOST_MOTIFS = 8192
LITERALS = 6  # of a motif, at most
TAPS = 4  # of a projection: added, subtracted, added, subtracted
LEVELS = 4  # thresholds on each projection
LAG_BITS = 5  # a literal is its plane << LAG_BITS | its lag
# Version, frames, bands, span, projections, what the scores of a model's tables are multiplied by,
# and how many motifs have 1, 2, ... literals.
HEAD = "<BBBBHH6H"
MOST_GAIN = 4095  # with MOST_BIAS, keeps a score within MicroPython's small integers
MOST_BIAS = (1 << 24) - 1
# A motif's value for each count of matches: 8 times the square root, rounded.
ROOTS = bytes(int(8 * count**0.5 + 0.5) for count in range(MOST_FRAMES + 1))


class MotifsView:
    def __init__(self, sections: Sections, layout: Layout, classes: int) -> None:
        reader = Reader(sections, b"MOTF")
        head = reader.numbers(HEAD)
        version, self.frames, self.bands, self.span, self.projections, self.table_gain = head[:6]
        self.counts = head[6:]
        self.motifs = sum(self.counts)
        require(version == VERSION, "made by a newer bitgist (motifs of version %d)" % version)
        expect(
            1 <= self.span <= self.frames <= MOST_FRAMES
            and 1 <= self.bands <= MOST_BANDS
            and 1 <= self.projections <= MOST_PROJECTIONS
            and 1 <= self.motifs <= MOST_MOTIFS
            and self.table_gain <= MOST_GAIN,
            "the shape of its motifs",
        )
        suit = (self.frames, self.bands) == (layout.frames, layout.bands)
        expect(suit, "its motifs are for other frames")
        self.taps = reader.take(2 * TAPS * self.projections)  # bytes: frame, band
        self.thresholds = reader.take(2 * LEVELS * self.projections)  # int16
        self.literals = reader.take(2 * sum(n * self.counts[n - 1] for n in range(1, LITERALS + 1)))
        self.biases = reader.take(4 * classes)  # uint32
        # Nibbles, raised by 8: a row of 8 classes for each motif, then the next 8, or the last 4.
        self.weights = reader.last(2 * self.motifs * ((classes + 3) // 4))

        for at in range(0, len(self.taps), 2):  # the band after the last is all zeros
            inside = self.taps[at] < self.span and self.taps[at + 1] <= self.bands
            expect(inside, "a tap reads outside the frames")
        planes = 2 * LEVELS * self.projections
        expect(largest(self.literals) >> LAG_BITS < planes, "a motif reads a missing plane")
        expect(not any(top_bytes(self.biases)), "a bias is out of range")
