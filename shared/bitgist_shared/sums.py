"""The running sums that a board keeps, the same in its RAM and in its flash.

FROM names the encoder and the stream, NAME a tally's label, and SUMS holds the counters. A sketch
of vibration also has SEEN, the list of states.
"""

from bitgist_shared.container import Reader, Sections

HASH_BYTES = 8
STREAM_BYTES = 16  # the board's id, then random bytes drawn when these sums began
# SUMS of a board that learns alone: windows so far and in all, the most axes that stood still, the
# most sway, the pins for any alarm and for danger, and the settings that the alarm is to keep.
LEARNING = "<IIHH10s10s4Hh2x"


def sketch_fields(dimensions: int, frequencies: int, far: int) -> "tuple[int, ...]":
    """Bytes of each field of SketchSumsView, in order."""
    moments, far_samples = 8 * dimensions, 2 * far * dimensions
    return 4, 4, moments, moments, 8 * frequencies, 4 * far, 4 * dimensions, far_samples


class SketchSumsView:
    """All zeros is an empty sketch."""

    def __init__(self, sections: Sections, dimensions: int, frequencies: int, far: int) -> None:
        reader = Reader(sections, b"SUMS")
        (
            self.windows,  # uint32: when it is full (497 days at 100 a second), adding stops
            self.far_used,  # uint32
            self.totals,  # int64 [dimension]
            self.squares,  # uint64 [dimension]
            self.counts,  # uint32 [frequency][2]
            self.far_distances,  # uint32: sum of |y - centre|
            self.ranges,  # uint16 [dimension][32767 - minimum, 32768 + maximum]: both only rise
            self.far_samples,  # int16 [far][dimension], in any order
        ) = [reader.take(size) for size in sketch_fields(dimensions, frequencies, far)]
        reader.finish()


def tally_fields(groups: int, width: int) -> "tuple[int, ...]":
    return (4, 4 * groups << width)


class TallySumsView:
    def __init__(self, sections: Sections, groups: int, width: int) -> None:
        reader = Reader(sections, b"SUMS")
        self.windows = reader.take(4)  # uint32
        self.counts = reader.last(4 * groups << width)  # uint32 [group][pattern]
