"""The running sums of a sketch: computed here from features, or read from a board."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from bitgist._learn.arrays import Array, chunks
from bitgist._learn.sketcher import Sketcher
from bitgist_shared.container import Sections, require
from bitgist_shared.sums import SketchSumsView


@dataclass(frozen=True, eq=False)
class Sums:
    windows: int
    counts: Array  # int64 (frequencies, 2)
    totals: Array  # Python integers (dimensions,), since a fleet's sums outgrow 64 bits
    squares: Array
    low: Array  # int16 (dimensions,); 32767 when empty
    high: Array
    far: Array  # int16 (samples, dimensions), as `farthest` orders them

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sums) and all(
            np.array_equal(getattr(self, field.name), getattr(other, field.name))
            for field in fields(self)
        )

    @classmethod
    def of(cls, sketcher: Sketcher, features: Array) -> Self:
        reduced = sketcher.reduce(features)
        counts = np.zeros((len(sketcher.rows), 2), np.int64)
        for part in chunks(len(reduced), counts.size):
            counts += sketcher.bits(reduced[part]).sum(axis=0)
        wide = reduced.astype(np.int64)
        return cls(
            len(reduced),
            counts,
            wide.sum(axis=0).astype(object),
            (wide * wide).sum(axis=0).astype(object),
            reduced.min(axis=0, initial=32767),
            reduced.max(axis=0, initial=-32768),
            farthest(sketcher, reduced),
        )

    @classmethod
    def from_board(cls, sketcher: Sketcher, sections: Sections) -> Self:
        view = SketchSumsView(sections, sketcher.dimensions, len(sketcher.rows), sketcher.far)
        used = int.from_bytes(view.far_used, "little")
        require(used <= sketcher.far, "malformed (its far list is too long)")
        ranges = np.frombuffer(view.ranges, "<u2").reshape(-1, 2).astype(np.int32)
        far = np.frombuffer(view.far_samples, "<i2").reshape(-1, sketcher.dimensions)
        return cls(
            int.from_bytes(view.windows, "little"),
            np.frombuffer(view.counts, "<u4").reshape(-1, 2).astype(np.int64),
            np.frombuffer(view.totals, "<i8").astype(object),
            np.frombuffer(view.squares, "<u8").astype(object),
            (32767 - ranges[:, 0]).astype(np.int16),
            (ranges[:, 1] - 32768).astype(np.int16),
            farthest(sketcher, far[:used]),
        )


def farthest(sketcher: Sketcher, reduced: Array) -> Array:
    """The far list of these samples, the farthest last.

    Distance is the sum of |y - centre|, which needs no 64-bit arithmetic on a board. Ties go to
    the lexicographically larger sample, so the list does not depend on the order of arrival.
    """
    distances = np.abs(reduced.astype(np.int32) - sketcher.centre).sum(axis=1)
    order = np.lexsort((*reduced.T[::-1], distances))
    return reduced[order[max(0, len(order) - sketcher.far) :]]
