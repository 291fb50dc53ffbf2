"""Sketcher: the encoder of a sketch, and what it keeps of its calibration vectors."""

import struct
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bitgist._core import arrays
from bitgist._core.arrays import Array, chunks, saturate, stored, stored_matrix, take_array
from bitgist._core.input import Input
from bitgist_shared import container
from bitgist_shared import sketchers as shared
from bitgist_shared.container import Reader, Sections, expect

_HEAD = "<fBB"  # spread, fractional bits of the means, and which of means and deviations follow

MOST_LANDMARKS = 14

_BLOCK_CELLS = 1 << 16  # products at a time, so that they stay in the processor's cache
_BYTE_ONES = np.uint64(0x0101010101010101)


@dataclass(frozen=True, eq=False)
class Calibration:
    spread: float  # root mean variance in the sketched space; the frequencies are scaled to it
    shape: Array  # the covariance there, over spread squared
    means: Array | None = None  # of each feature, if they are projected
    deviations: Array | None = None  # what each was divided by, if they are standardised too

    def to_bytes(self) -> bytes:
        parts = [stored(self.shape[np.tril_indices(len(self.shape))], "<f2")]
        fraction = 0
        if self.means is not None:
            fraction = max(0, int(np.log2(32767 / max(1, np.abs(self.means).max()))))
            parts.append(stored(np.rint(self.means * 2**fraction), "<i2"))
        if self.deviations is not None:
            parts.append(stored(self.deviations, "<f2"))
        return container.fields(struct.pack(_HEAD, self.spread, fraction, len(parts) - 1), *parts)

    @classmethod
    def from_bytes(cls, data: bytes, dimensions: int, features: int) -> Self:
        reader = Reader(Sections({b"CALI": data}), b"CALI")
        spread, fraction, count = reader.numbers(_HEAD)
        shape, lower = np.zeros((dimensions, dimensions)), np.tril_indices(dimensions)
        shape[lower] = shape.T[lower] = take_array(reader, "<f2", len(lower[0]))
        means = take_array(reader, "<i2", features) / 2.0**fraction if count > 0 else None
        deviations = take_array(reader, "<f2", features).astype(float) if count > 1 else None
        reader.finish()
        expect(
            1e-3 < spread < 1e6
            and np.isfinite(shape).all()
            and (shape.diagonal() >= 0).all()
            and (deviations is None or (np.isfinite(deviations) & (deviations > 0)).all()),
            "its calibration is out of range",
        )
        return cls(spread, shape, means, deviations)


@dataclass(frozen=True, eq=False)
class Projection:
    pre: Array  # uint8 (features,)
    rows: Array  # int8 (dimensions, features)
    bias: Array  # int32 (dimensions,)
    post: int

    def apply(self, features: Array) -> Array:
        reduced = np.empty((len(features), len(self.rows)), np.int16)
        for part in chunks(*features.shape):
            total = arrays.wrapping_product(features[part] >> self.pre, self.rows)
            reduced[part] = saturate((total + self.bias.astype(np.int32)) >> self.post)
        return reduced

    def sections(self) -> dict[bytes, bytes]:
        head = struct.pack(shared.PROJECTION_HEAD, len(self.rows), self.post)
        parts = stored(self.pre, "u1"), stored(self.bias, "<i4"), stored_matrix(self.rows)
        return {b"PROJ": container.fields(head, *parts)}

    @classmethod
    def from_view(cls, view: shared.ProjectionView) -> Self:
        rows = arrays.read_matrix(view.rows, len(view.pre))
        return cls(np.frombuffer(view.pre, "u1"), rows, np.frombuffer(view.bias, "<i4"), view.post)


@dataclass(frozen=True, eq=False)
class Sketcher:
    input: Input
    projection: Projection | None
    rows: Array  # int8 (frequencies, dimensions)
    dithers: Array  # uint16 (frequencies,)
    shift: int
    centre: Array  # int16 (dimensions,): the far list keeps the samples farthest from here
    far: int  # length of the far list
    calibration: bytes = b""  # a stored Calibration, for the host; a board ignores it
    landmarks: Array | None = None  # int16 (count, dimensions): where the host first seeks modes

    @property
    def dimensions(self) -> int:
        return int(self.rows.shape[1])

    @property
    def phases(self) -> Array:
        """The dithers as they are added to the products."""
        return self.dithers.astype(np.int64) << max(0, self.shift - shared.DITHER_SHIFT)

    @cached_property
    def hash(self) -> str:
        return arrays.digest(self.sections())

    def reduce(self, features: Array) -> Array:
        """int16 (rows, dimensions): what is sketched."""
        return self.projection.apply(features) if self.projection else features

    def bits(self, reduced: Array) -> Array:
        """(rows, frequencies, 2): each frequency's bit, and its bit a quarter period later."""
        turns = arrays.wrapping_product(reduced, self.rows) + self.phases
        later = turns + (1 << (self.shift - 1))
        return np.stack([turns >> self.shift & 1, later >> self.shift & 1], axis=2)

    def count(self, reduced: Array) -> Array:
        """`bits(reduced).sum(axis=0)`, for some thousands of rows, and many times as fast.

        Adding 1.5 x 2**23 to a small whole float32 leaves the number in the low bits of its
        mantissa, so one matrix product gives integers. Eight counters then share each addition.
        """
        frequencies = len(self.rows)
        period = 2 << self.shift
        centred = np.ones((len(reduced), self.dimensions + 1), np.float32)
        np.subtract(reduced, self.centre, out=centred[:, :-1], dtype=np.float32)
        rows = self.rows.astype(np.int64)
        longest = np.sqrt(np.einsum("ij,ij->i", centred, centred).max(initial=0))
        reach = longest * np.linalg.norm(rows, axis=1).max() + period
        real, whole = (np.float32, np.int32) if reach < 4e6 else (np.float64, np.int64)
        weights = np.zeros((self.dimensions + 1, frequencies + -frequencies % 8), real)
        weights[:-1, :frequencies] = rows.T
        weights[-1, :frequencies] = (rows @ self.centre + self.phases) % period
        weights[-1] += 3 << (np.finfo(real).nmant - 1)

        step = min(255, max(16, _BLOCK_CELLS // frequencies))  # a byte counts to 255
        counts = np.zeros((2, weights.shape[1]), np.int64)
        for start in range(0, len(reduced), step):
            turns = (centred[start : start + step].astype(real, copy=False) @ weights).view(whole)
            turns >>= self.shift - 1
            quarters = turns.astype(np.uint8).view(np.uint64)
            first = quarters >> 1
            quarters ^= first
            for row, bits in zip(counts, (first, quarters), strict=True):
                bits &= _BYTE_ONES
                row += bits.sum(axis=0).view(np.uint8)
        return counts.T[:frequencies]

    def sections(self) -> dict[bytes, bytes]:
        head = struct.pack(shared.FREQUENCY_HEAD, len(self.rows), self.shift, self.far)
        parts = stored(self.centre, "<i2"), stored(self.dithers, "<u2"), stored_matrix(self.rows)
        sections = self.input.sections() | (self.projection.sections() if self.projection else {})
        if self.landmarks is not None:
            sections[b"MARK"] = stored(self.landmarks, "<i2")
        return sections | {b"FREQ": container.fields(head, *parts), b"CALI": self.calibration}

    def to_bytes(self) -> bytes:
        return container.pack("sketcher", self.sections() | {b"HASH": bytes.fromhex(self.hash)})

    @classmethod
    def from_bytes(cls, blob: bytes) -> Self:
        sections = container.unpack(blob, "sketcher")
        view = shared.SketcherView(sections)
        if calibration := bytes(sections[b"CALI"]):
            Calibration.from_bytes(calibration, view.dimensions, view.input.features)
        landmarks = None
        if b"MARK" in sections:
            count, rest = divmod(len(sections[b"MARK"]), 2 * view.dimensions)
            expect(0 < count <= MOST_LANDMARKS and not rest, "its landmarks")
            landmarks = np.frombuffer(sections[b"MARK"], "<i2").reshape(count, -1)
        return cls(
            Input.from_view(view.input),
            Projection.from_view(view.projection) if view.projection else None,
            arrays.read_matrix(view.rows, view.dimensions),
            np.frombuffer(view.dithers, "<u2"),
            view.shift,
            np.frombuffer(view.centre, "<i2"),
            view.far,
            calibration,
            landmarks,
        )
