"""Encoders, which turn features into bits, and tables, which turn bits into scores."""

import struct
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bitgist._core import arrays
from bitgist._core.arrays import Array, chunks, stored
from bitgist._core.input import Input
from bitgist_shared import container
from bitgist_shared.container import expect, fields
from bitgist_shared.encoders import HEAD, EncoderView, index_bytes
from bitgist_shared.models import LAYERED_HEAD, LayeredView, ModelView, plane_widths

NEVER_SEEN = -8


@dataclass(frozen=True, eq=False)
class NibbleTables:
    entries: Array  # int8 (tuples, patterns, classes), from NEVER_SEEN to 7

    def look_up(self, patterns: Array) -> tuple[Array, Array]:
        """Each class's sum of stored values, and its count of never-seen entries."""
        tuples, _, classes = self.entries.shape
        # One sum carries both: the count rides above the 20 bits that a score can need.
        both = self.entries.astype(np.int64) - NEVER_SEEN
        both[both == 0] = 1 << 20
        total = np.zeros((len(patterns), classes), np.int64)
        for part in chunks(len(patterns), 32 * classes):
            columns = np.ascontiguousarray(patterns[part].T)
            for index in range(tuples):
                total[part] += both[index].take(columns[index], axis=0)
        return total & ((1 << 20) - 1), total >> 20

    def sections(self) -> dict[bytes, bytes]:
        classes = self.entries.shape[2]
        pairs = arrays.packed_nibbles(self.entries.reshape(-1, classes) - NEVER_SEEN)
        return {b"TABL": fields(arrays.stored_strips(pairs, plane_widths(classes)))}

    @classmethod
    def from_view(cls, view: ModelView, encoder: "Encoder") -> Self:
        classes, rows = len(view.classes), encoder.groups << encoder.width
        nibbles = arrays.nibbles_of(arrays.read_strips(view.tables, rows, plane_widths(classes)))
        return cls(nibbles[:, :classes].reshape(encoder.groups, -1, classes) + np.int8(NEVER_SEEN))


@dataclass(frozen=True, eq=False)
class LayeredTables:
    """The published method's tables, over an encoder of width 1. Unseen patterns add nothing."""

    tuples: list[Array]  # bit indices; the first is the pattern's highest bit
    patterns: list[Array]  # for each tuple, the patterns seen, rising
    entries: list[Array]  # for each tuple, uint16 (patterns, classes)

    def look_up(self, patterns: Array) -> tuple[Array, Array]:
        """Each class's sum of entries, and its count of tuples that gave it nothing."""
        columns = np.ascontiguousarray(patterns.T)
        scores = np.zeros((len(patterns), self.entries[0].shape[1]), np.int32)
        novelty = np.full_like(scores, len(self.tuples))
        for bits, seen, entries in zip(self.tuples, self.patterns, self.entries, strict=True):
            if len(seen):
                shown = tuple_patterns(columns, bits)
                rows = np.minimum(np.searchsorted(seen, shown), len(seen) - 1)
                found = entries[rows] * (seen[rows] == shown)[:, None]
                scores += found
                novelty -= found > 0
        return scores, novelty

    def sections(self) -> dict[bytes, bytes]:
        ends = np.cumsum([len(seen) for seen in self.patterns])
        section = fields(
            struct.pack(LAYERED_HEAD, len(self.tuples), ends[-1]),
            bytes(map(len, self.tuples)),
            stored(np.concatenate(self.tuples), "<u2"),
            stored(ends, "<u4"),
            stored(np.concatenate(self.patterns), "<u4"),
            stored(np.concatenate(self.entries), "<u2"),
        )
        return {b"LAYR": section}

    @classmethod
    def from_view(cls, view: LayeredView, classes: int) -> Self:
        starts = np.cumsum(np.frombuffer(view.lengths, np.uint8))[:-1]
        ends = np.frombuffer(view.ends, "<u4")
        patterns = np.split(np.frombuffer(view.patterns, "<u4"), ends)[:-1]
        rising = all((seen[1:] > seen[:-1]).all() for seen in patterns)
        expect(rising, "a tuple's patterns are out of order")
        entries = np.split(np.frombuffer(view.entries, "<u2").reshape(-1, classes), ends)[:-1]
        return cls(np.split(np.frombuffer(view.bits, "<u2"), starts), patterns, entries)


def tuple_patterns(bit_columns: Array, bits: Array) -> Array:
    """The uint32 pattern of one tuple in each sample, from bits laid out as (bits, samples)."""
    patterns = np.zeros(bit_columns.shape[1], np.uint32)
    for bit in bits:
        patterns += patterns
        patterns |= bit_columns[bit]
    return patterns


@dataclass(frozen=True, eq=False)
class Encoder:
    """Bit i is projection i > thresholds[i]. Each `width` bits make a byte, the first highest."""

    input: Input
    thresholds: Array
    width: int
    taps: Array  # a row for each bit, which says what its projection is made of

    @property
    def n_bits(self) -> int:
        return len(self.thresholds)

    @property
    def groups(self) -> int:
        return self.n_bits // self.width

    @cached_property
    def hash(self) -> str:
        return arrays.digest(self.sections())

    def project(self, features: Array) -> Array:
        """int32 (rows, bits)."""
        raise NotImplementedError

    def _fields(self) -> tuple[int, bytes, bytes]:
        """Taps a bit, and the stored thresholds and projection."""
        raise NotImplementedError

    def select(self, bits: Array, width: int) -> Self:
        """An encoder of these bits, which may repeat."""
        bits = np.ravel(bits)
        return replace(self, thresholds=self.thresholds[bits], width=width, taps=self.taps[bits])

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
        taps, *parts = self._fields()
        head = struct.pack(HEAD, taps, self.width, self.groups)
        return self.input.sections() | {b"ENCD": fields(head, *parts)}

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
        rows = arrays.read_matrix(view.rows, input.n_features)
        return DenseEncoder(input, np.frombuffer(view.thresholds, "<i4"), view.width, rows)


class TapEncoder(Encoder):
    """Its taps are 1 to 4 features, with signs +, -, +, -. The index `n_features` reads 0."""

    def project(self, features: Array) -> Array:
        columns = np.zeros((features.shape[1] + 1, len(features)), np.int32)
        columns[:-1] = features.T
        total = columns[self.taps[:, 0]]
        for tap in range(1, self.taps.shape[1]):
            (np.subtract if tap % 2 else np.add)(total, columns[self.taps[:, tap]], out=total)
        return np.asarray(total.T)

    def _fields(self) -> tuple[int, bytes, bytes]:
        size = index_bytes(self.input.n_features)
        indices = stored(self.taps.astype(np.int32) * size, f"<u{size}")
        return self.taps.shape[1], stored(self.thresholds, "<i2"), indices


class DenseEncoder(Encoder):
    """Hyperplanes, whose taps are an int8 weight for every feature."""

    def project(self, features: Array) -> Array:
        return arrays.wrapping_product(features, self.taps)

    def _fields(self) -> tuple[int, bytes, bytes]:
        return 0, stored(self.thresholds, "<i4"), arrays.stored_matrix(self.taps)


def pack_bits(bits: Array, width: int) -> Array:
    """(rows, groups * width) bits to (rows, groups) pattern bytes."""
    patterns = bits[:, ::width].astype(np.uint8)
    for position in range(1, width):
        patterns += patterns
        patterns |= bits[:, position::width]
    return patterns
