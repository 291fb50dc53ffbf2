"""Features to bits: projection, dither and the one-bit quantiser, as a board computes them."""

import struct
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bitgist._learn.arrays import (
    Array,
    chunks,
    digest,
    read_matrix,
    stored,
    stored_matrix,
    wrapping_product,
)
from bitgist._learn.input import Input
from bitgist_shared import container
from bitgist_shared.encoders import HEAD, EncoderView, index_bytes


@dataclass(frozen=True, eq=False)
class Encoder(ABC):
    """Bit i is projection i > thresholds[i]. Each `width` bits make a byte, the first highest."""

    input: Input
    thresholds: Array
    width: int

    @property
    def n_bits(self) -> int:
        return len(self.thresholds)

    @property
    def groups(self) -> int:
        return self.n_bits // self.width

    @cached_property
    def hash(self) -> str:
        return digest(self.sections())

    @abstractmethod
    def project(self, features: Array) -> Array:
        """int32 (rows, bits)."""

    @abstractmethod
    def select(self, bits: Array, width: int) -> Self:
        """An encoder of these bits, which may repeat."""

    @abstractmethod
    def _fields(self) -> tuple[int, bytes, bytes]:
        """Taps a bit, and the stored thresholds and projection."""

    def encode(self, features: Array) -> Array:
        """uint8 (rows, groups): codes at width 8, else each tuple's pattern."""
        patterns = np.empty((len(features), self.groups), np.uint8)
        for part in chunks(len(features), max(self.n_bits, features.shape[1])):
            patterns[part] = pack_bits(self.project(features[part]) > self.thresholds, self.width)
        return patterns

    def unpack(self, patterns: Array) -> Array:
        """The bits of what `encode` gave: uint8 (rows, bits)."""
        bits = np.unpackbits(patterns, axis=1).reshape(len(patterns), self.groups, 8)
        return bits[:, :, 8 - self.width :].reshape(len(patterns), self.n_bits)

    def sections(self) -> dict[bytes, bytes]:
        taps, *arrays = self._fields()
        head = struct.pack(HEAD, taps, self.width, self.groups)
        return self.input.sections() | {b"ENCD": container.fields(head, *arrays)}

    def to_bytes(self) -> bytes:
        return container.pack("encoder", self.sections() | {b"HASH": bytes.fromhex(self.hash)})

    @staticmethod
    def from_bytes(blob: bytes) -> "Encoder":
        return Encoder.from_view(EncoderView(container.unpack(blob, "encoder")))

    @staticmethod
    def from_view(view: EncoderView) -> "Encoder":
        input = Input.from_view(view.input)
        if view.taps:
            indices = np.frombuffer(view.indices, f"<u{view.index_bytes}") // view.index_bytes
            taps = indices.reshape(-1, view.taps)
            return TapEncoder(input, np.frombuffer(view.thresholds, "<i2"), view.width, taps)
        rows = read_matrix(view.rows, input.n_features)
        return DenseEncoder(input, np.frombuffer(view.thresholds, "<i4"), view.width, rows)


@dataclass(frozen=True, eq=False)
class TapEncoder(Encoder):
    """Projections of 1 to 4 features with signs +, -, +, -, and int16 thresholds."""

    taps: Array  # (bits, taps) feature indices; index n_features reads 0

    def project(self, features: Array) -> Array:
        columns = np.zeros((features.shape[1] + 1, len(features)), np.int32)
        columns[:-1] = features.T
        total = columns[self.taps[:, 0]]
        for tap in range(1, self.taps.shape[1]):
            (np.subtract if tap % 2 else np.add)(total, columns[self.taps[:, tap]], out=total)
        return np.asarray(total.T)

    def select(self, bits: Array, width: int) -> Self:
        bits = np.ravel(bits)
        return replace(self, thresholds=self.thresholds[bits], width=width, taps=self.taps[bits])

    def _fields(self) -> tuple[int, bytes, bytes]:
        size = index_bytes(self.input.n_features)
        indices = stored(self.taps.astype(np.int32) * size, f"<u{size}")
        return self.taps.shape[1], stored(self.thresholds, "<i2"), indices


@dataclass(frozen=True, eq=False)
class DenseEncoder(Encoder):
    """Hyperplanes through all the features, and int32 thresholds."""

    rows: Array  # int8 (bits, features)

    def project(self, features: Array) -> Array:
        return wrapping_product(features, self.rows)

    def select(self, bits: Array, width: int) -> Self:
        bits = np.ravel(bits)
        return replace(self, thresholds=self.thresholds[bits], width=width, rows=self.rows[bits])

    def _fields(self) -> tuple[int, bytes, bytes]:
        return 0, stored(self.thresholds, "<i4"), stored_matrix(self.rows)


def pack_bits(bits: Array, width: int) -> Array:
    """(rows, groups * width) bits to (rows, groups) pattern bytes."""
    patterns = bits[:, ::width].astype(np.uint8)
    for position in range(1, width):
        patterns += patterns
        patterns |= bits[:, position::width]
    return patterns
