"""A sketch's encoder: features to the dithered low bits that are counted, as on a board."""

import struct
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bitgist._learn.arrays import Array, chunks, digest, saturate, stored, wrapping_product
from bitgist._learn.input import Input
from bitgist_shared import container
from bitgist_shared.sketchers import (
    DITHER_SHIFT,
    FREQUENCY_HEAD,
    PROJECTION_HEAD,
    ProjectionView,
    SketcherView,
)


@dataclass(frozen=True, eq=False)
class Projection:
    pre: Array  # uint8 (features,)
    rows: Array  # int8 (dimensions, features)
    bias: Array  # int32 (dimensions,)
    post: int

    def apply(self, features: Array) -> Array:
        reduced = np.empty((len(features), len(self.rows)), np.int16)
        for part in chunks(*features.shape):
            total = wrapping_product(features[part] >> self.pre, self.rows)
            reduced[part] = saturate((total + self.bias.astype(np.int32)) >> self.post)
        return reduced

    def sections(self) -> dict[bytes, bytes]:
        head = struct.pack(PROJECTION_HEAD, len(self.rows), self.post)
        arrays = stored(self.pre, "u1"), stored(self.bias, "<i4"), stored(self.rows, "i1")
        return {b"PROJ": container.fields(head, *arrays)}

    @classmethod
    def from_view(cls, view: ProjectionView) -> Self:
        rows = np.frombuffer(view.rows, "i1").reshape(view.dimensions, -1)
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
    calibration: bytes = b""  # what the host needs to read the sums; a board ignores it

    @property
    def dimensions(self) -> int:
        return int(self.rows.shape[1])

    @property
    def phases(self) -> Array:
        """The dithers as they are added to the products."""
        return self.dithers.astype(np.int64) << max(0, self.shift - DITHER_SHIFT)

    @cached_property
    def hash(self) -> str:
        return digest(self.sections())

    def reduce(self, features: Array) -> Array:
        """int16 (rows, dimensions): what is sketched."""
        return self.projection.apply(features) if self.projection else features

    def bits(self, reduced: Array) -> Array:
        """(rows, frequencies, 2): each frequency's bit, and its bit a quarter period later."""
        turns = wrapping_product(reduced, self.rows) + self.phases
        later = turns + (1 << (self.shift - 1))
        return np.stack([turns >> self.shift & 1, later >> self.shift & 1], axis=2)

    def sections(self) -> dict[bytes, bytes]:
        head = struct.pack(FREQUENCY_HEAD, len(self.rows), self.shift, self.far)
        arrays = stored(self.centre, "<i2"), stored(self.dithers, "<u2"), stored(self.rows, "i1")
        sections = self.input.sections() | (self.projection.sections() if self.projection else {})
        return sections | {b"FREQ": container.fields(head, *arrays), b"CALI": self.calibration}

    def to_bytes(self) -> bytes:
        return container.pack("sketcher", self.sections() | {b"HASH": bytes.fromhex(self.hash)})

    @classmethod
    def from_bytes(cls, blob: bytes) -> Self:
        return cls.from_sections(container.unpack(blob, "sketcher"))

    @classmethod
    def from_sections(cls, sections: container.Sections) -> Self:
        view = SketcherView(sections)
        return cls(
            Input.from_view(view.input),
            Projection.from_view(view.projection) if view.projection else None,
            np.frombuffer(view.rows, "i1").reshape(view.frequencies, -1),
            np.frombuffer(view.dithers, "<u2"),
            view.shift,
            np.frombuffer(view.centre, "<i2"),
            view.far,
            bytes(sections[b"CALI"]),
        )
