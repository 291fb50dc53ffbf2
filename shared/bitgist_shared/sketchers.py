"""What a sketch is made with (a sketcher), and what is solved from one (centroids)."""

import struct
from binascii import crc32

from bitgist_shared import limits
from bitgist_shared.container import Reader, Sections, expect
from bitgist_shared.inputs import InputView
from bitgist_shared.models import names

PROJECTION_HEAD = "<HH"  # dimensions, post
FREQUENCY_HEAD = "<III"  # frequencies, shift, length of the far list
DITHER_SHIFT = 15  # dithers have 16 bits; above this shift they are shifted left to span a period

CENTRE_FRACTION = 4  # centres are kept in sixteenths
LARGEST_GAP = 4095  # keeps a sum of 64 squares within MicroPython's small integers
LARGEST_ANOMALY = 65535


def space_of(sections: Sections) -> int:
    """A small integer that differs when samples are turned into other vectors."""
    space = 0
    for tag in (b"INPT", b"FRNT", b"PROJ"):
        if tag in sections:
            space = crc32(sections[tag], space)
    return space & 0x3FFFFFFF


class ProjectionView:
    """y = (rows . (x >> pre) + bias) >> post, wrapped to 32 bits, then saturated to 16."""

    def __init__(self, sections: Sections, features: int) -> None:
        reader = Reader(sections, b"PROJ")
        self.dimensions, self.post = reader.numbers(PROJECTION_HEAD)
        self.pre = reader.take(features)
        self.bias = reader.take(4 * self.dimensions)  # int32
        self.rows = reader.last(self.dimensions * features)  # matrix [dimension][feature]
        expect(self.post <= 30 and max(self.pre) <= 15, "its projection's shifts")


class _Reduced:
    """The space that is sketched: the features, or their projection."""

    def __init__(self, sections: Sections) -> None:
        self.input = InputView(sections)
        features = self.input.features
        self.projection = ProjectionView(sections, features) if b"PROJ" in sections else None
        self.dimensions = self.projection.dimensions if self.projection else features
        limits.check(self.dimensions, 1, limits.DIMENSIONS, "dimensions")


class SketcherView(_Reduced):
    """t = row . y + dither counts (t >> shift) & 1, and the same a quarter period later."""

    def __init__(self, sections: Sections) -> None:
        super().__init__(sections)
        reader = Reader(sections, b"FREQ")
        self.frequencies, self.shift, self.far = reader.numbers(FREQUENCY_HEAD)
        limits.check(2 * self.frequencies, 2, limits.SUMS, "sums")
        limits.check(self.far, 0, limits.FAR, "far samples")
        expect(1 <= self.shift <= 30, "its shift")
        self.centre = reader.take(2 * self.dimensions)  # int16; far means far from here
        self.dithers = reader.take(2 * self.frequencies)  # uint16
        self.rows = reader.last(self.frequencies * self.dimensions)  # matrix, a row a frequency


class CentroidsView(_Reduced):
    """A distance is the sum of min(|16 y - centre| >> shift, LARGEST_GAP) squared.

    The anomaly is the least distance over that centroid's unit: 100 is the edge of its state.
    """

    def __init__(self, sections: Sections) -> None:
        super().__init__(sections)
        self.names = names(sections, limits.CENTROIDS)
        count = len(self.names)
        reader = Reader(sections, b"CENT")
        (self.shift,) = reader.numbers("<I")
        self.centres = reader.take(4 * count * self.dimensions)  # int32 [centroid][dimension]
        self.units = reader.last(4 * count)  # uint32
        expect(self.shift <= 20, "its shift")
        for index in range(count):
            unit = struct.unpack_from("<I", self.units, 4 * index)[0]
            layout = "<%di" % self.dimensions
            centre = struct.unpack_from(layout, self.centres, 4 * index * self.dimensions)
            near = max(map(abs, centre)) <= 32768 << CENTRE_FRACTION
            expect(near and 0 < unit < 1 << 30, "a centroid is out of range")
