"""Motifs in NumPy: frames to planes of bits, planes to counts of matches, counts to scores."""

import struct
from dataclasses import dataclass
from typing import Self

import numpy as np

from bitgist._core import arrays
from bitgist._core.arrays import Array, in_chunks, stored
from bitgist_shared import motifs as shared
from bitgist_shared.container import fields
from bitgist_shared.ladders import LaddersView
from bitgist_shared.motifs import LAG_BITS, LEVELS, LITERALS, MotifsView

NO_LITERAL = -1
LAG_MASK = (1 << LAG_BITS) - 1
_ROOTS = np.frombuffer(shared.ROOTS, np.uint8)
_WINDOWS_AT_ONCE = 512  # whose frames and planes stay in the processor's cache
_CELLS_A_WINDOW = 1024  # about, while it is scored


@dataclass(frozen=True, eq=False)
class Measurements:
    """One-bit measurements of a few neighbouring frames, made at each position in a window."""

    frames: int
    bands: int
    span: int  # frames that a projection may read
    taps: Array  # uint8 (projections, TAPS, 2): frame and band. The band `bands` is all zeros
    thresholds: Array  # int16 (projections, LEVELS)

    @property
    def positions(self) -> int:
        return self.frames - self.span + 1

    def project(self, frames: Array) -> Array:
        """int32 (projections, windows, positions)."""
        rows = np.zeros((self.bands + 1, len(frames), self.frames), np.int32)
        rows[:-1] = frames.transpose(2, 0, 1)
        views = np.lib.stride_tricks.sliding_window_view(rows, self.positions, axis=2)
        a, b, c, d = (views[band, :, frame] for frame, band in self.taps.transpose(1, 2, 0))
        return np.asarray(a - b + c - d)

    def planes(self, frames: Array) -> Array:
        """A word (measurements, windows) whose bit t is the measurement at position t."""
        stride = -(-self.frames // 8) * 8
        word = np.uint32 if self.positions <= 32 else np.uint64
        planes = np.empty((len(self.taps), LEVELS, len(frames)), word)
        thresholds = self.thresholds.astype(np.int32)[:, :, None]
        for start in range(0, len(frames), _WINDOWS_AT_ONCE):
            some = frames[start : start + _WINDOWS_AT_ONCE]
            # End to end, so that a tap is one slice. What spills over a window's end is masked.
            rows = np.zeros((self.bands + 1, len(some) + 1, stride), np.int32)
            rows[:-1, :-1, : self.frames] = some.transpose(2, 0, 1)
            flat, length = rows.reshape(len(rows), -1), len(some) * stride
            packed = np.empty((len(self.taps), LEVELS, length // 8 + 8), np.uint8)
            for index, taps in enumerate(self.taps.tolist()):
                a, b, c, d = (flat[band, frame : frame + length] for frame, band in taps)
                above = a - b + c - d > thresholds[index]
                packed[index, :, :-8] = np.packbits(above, axis=1, bitorder="little")
            shape, steps = (*packed.shape[:2], len(some)), (*packed.strides[:2], stride // 8)
            planes[:, :, start : start + len(some)] = np.ndarray(shape, word, packed, 0, steps)
        planes &= word((1 << self.positions) - 1)
        return planes.reshape(LEVELS * len(self.taps), len(frames))

    def with_inverses(self, planes: Array) -> Array:
        """Each plane and then its inverse, which is how literals number them."""
        both = np.repeat(planes, 2, axis=0)
        both[1::2] ^= both.dtype.type((1 << self.positions) - 1)
        return both

    def values(self, planes: Array, literals: Array) -> Array:
        """uint8 (windows, motifs): each motif's count of matches, through ROOTS."""
        values = np.empty((planes.shape[1], len(literals)), np.uint8)
        filled = np.where(literals == NO_LITERAL, literals[:, :1], literals)
        filled = filled[:, : (literals != NO_LITERAL).sum(axis=1).max(initial=1)]
        lags = (filled & LAG_MASK).astype(planes.dtype)[:, :, None]
        for start in range(0, len(values), 64):
            both = self.with_inverses(planes[:, start : start + 64])
            matches = np.bitwise_and.reduce(both[filled >> LAG_BITS] >> lags, axis=1)
            values[start : start + 64] = _ROOTS.take(np.bitwise_count(matches).T)
        return values


class Head:
    """The last step of motifs and of ladders: each value weighs a row of 4-bit class scores."""

    weights: Array  # int8 (values, classes), from -8 to 7
    biases: Array  # int32 (classes,); only their differences count
    table_gain: int  # what the scores of a model's tables are multiplied by, before these

    def values(self, observed: Array, /) -> Array:
        """uint8 (windows, values), none above 64."""
        raise NotImplementedError

    def weigh(self, values: Array) -> Array:
        """As on a board, all classes are raised alike, so that no score is negative."""
        # No sum reaches 2**24, so float32 is exact, and far quicker than integers.
        sums = values.astype(np.float32) @ (self.weights + np.float32(8))
        return np.asarray(sums.astype(np.int64) + self._raised_biases())

    def _raised_biases(self) -> Array:
        return np.asarray(np.minimum(self.biases - self.biases.min(), shared.MOST_BIAS), np.int64)

    def scores(self, observed: Array) -> Array:
        """int64 (windows, classes), exactly as a board computes them."""
        return in_chunks(lambda some: self.weigh(self.values(some)), observed, _CELLS_A_WINDOW)

    def stored_head(self) -> tuple[bytes, bytes]:
        """The biases and the weights, as a section holds them."""
        spare = -len(self.biases) % 4
        pairs = arrays.packed_nibbles(np.pad(self.weights + 8, ((0, 0), (0, spare))))
        return stored(self._raised_biases(), "<u4"), arrays.stored_strips(pairs)


def read_head(view: MotifsView | LaddersView, count: int) -> tuple[Array, Array, int]:
    """The weights of so many values and the biases that `stored_head` wrote, and the table gain."""
    biases = np.frombuffer(view.biases, "<i4")
    nibbles = arrays.nibbles_of(arrays.read_strips(view.weights, count))
    return nibbles[:, : len(biases)] - np.int8(8), biases, view.table_gain


@dataclass(frozen=True, eq=False)
class Motifs(Head):
    """Scores each class for windows of int16 frames (windows, frames, bands)."""

    measurements: Measurements
    literals: Array  # int32 (motifs, LITERALS), padded with NO_LITERAL; the shortest motifs first
    weights: Array
    biases: Array
    table_gain: int = 0

    def values(self, frames: Array) -> Array:
        return self.measurements.values(self.measurements.planes(frames), self.literals)

    def sections(self) -> dict[bytes, bytes]:
        bits, used = self.measurements, self.literals != NO_LITERAL
        counts = np.bincount(used.sum(axis=1), minlength=LITERALS + 1)[1:]
        shape = bits.frames, bits.bands, bits.span, len(bits.taps), self.table_gain
        section = fields(
            struct.pack(shared.HEAD, shared.VERSION, *shape, *counts),
            stored(bits.taps, "u1"),
            stored(bits.thresholds, "<i2"),
            stored(self.literals[used], "<u2"),
            *self.stored_head(),
        )
        return {b"MOTF": section}

    @classmethod
    def from_view(cls, view: MotifsView) -> Self:
        taps = np.frombuffer(view.taps, np.uint8).reshape(-1, shared.TAPS, 2)
        thresholds = np.frombuffer(view.thresholds, "<i2").reshape(-1, LEVELS)
        lengths = np.repeat(np.arange(1, LITERALS + 1), view.counts)
        literals = np.full((view.motifs, LITERALS), NO_LITERAL, np.int32)
        literals[np.arange(LITERALS) < lengths[:, None]] = np.frombuffer(view.literals, "<u2")
        bits = Measurements(view.frames, view.bands, view.span, taps, thresholds)
        return cls(bits, literals, *read_head(view, view.motifs))
