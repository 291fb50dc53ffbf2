"""Ladders in NumPy: features or frames to levels, and levels to counts of thresholds passed."""

import struct
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bitgist._core.arrays import Array, chunks, nibbles_of, packed_nibbles, stored
from bitgist._core.motifs import Head, read_head
from bitgist_shared.container import fields
from bitgist_shared.ladders import DENSE, HEAD, POSITIONS, ROOTS, RUNGS, TAPS, VERSION, LaddersView

SCALING = np.dtype([("centre", "<i2"), ("gain", "u1"), ("shift", "u1")])


@dataclass(frozen=True, eq=False)
class Patches:
    """What a unit can read at each position of a window."""

    scalings: Array  # of SCALING: one for each band or feature, or one for all that are pooled
    stride: int | None = None  # frames between positions; None for features, which have one
    row: int = 0  # if not 0, features lie in rows this long, and are added in blocks of 2 x 2

    @property
    def table(self) -> Array:
        """A unit's value for each count."""
        if self.stride is None:
            return 4 * np.arange(RUNGS + 1, dtype=np.uint8)
        return np.frombuffer(ROOTS, np.uint8)

    def levels(self, observed: Array) -> Array:
        """int8, of int16 features (windows, features) or frames (windows, frames, bands)."""
        centred = pooled(observed.astype(np.int32) - self.scalings["centre"], self.row)
        scaled = centred * self.scalings["gain"] >> self.scalings["shift"]
        return np.asarray(scaled.clip(-128, 127), np.int8)

    def cut(self, levels: Array) -> Array:
        """The levels as (windows, positions, inputs)."""
        if self.stride is None:
            return levels[:, None]
        count, frames, bands = levels.shape
        inputs = bands * (frames - self.stride * (POSITIONS - 1))
        spans = sliding_window_view(levels.reshape(count, frames * bands), inputs, axis=1)
        return spans[:, np.arange(POSITIONS) * self.stride * bands]


def pooled(features: Array, row: int) -> Array:
    """Sums of blocks of 2 x 2 in rows of this length, or the features themselves if it is 0."""
    if not row:
        return features
    count, length = features.shape
    pairs = features.reshape(count, length // (2 * row), 2, row)
    both = (pairs[:, :, 0] + pairs[:, :, 1]).reshape(count, length // 2)
    return np.asarray(both[:, ::2] + both[:, 1::2])


@dataclass(frozen=True, eq=False)
class Ladders(Head):
    """Threshold k of a unit, from 1 to RUNGS, is at its foot + 256 * k / its gain."""

    patches: Patches
    taps: Array  # uint8 (units, taps): TAPS inputs of each unit, or all of DENSE features or fewer
    factors: Array  # int8 (units, taps), from -8 to 7
    feet: Array  # multiples of 4, from -2048 to 2044
    gains: Array  # from 0 to 63
    weights: Array
    biases: Array
    table_gain: int = 0

    def values(self, observed: Array) -> Array:
        """uint8 (windows, units), of the features or of the frames."""
        patches, units = self.patches, len(self.taps)
        cut = patches.cut(patches.levels(observed))
        _, positions, inputs = cut.shape
        matrix = np.zeros((inputs, units), np.float32)  # in which these sums are exact
        np.add.at(matrix, (self.taps, np.arange(units)[:, None]), self.factors)
        values = np.empty((len(cut), units), np.uint8)
        for part in chunks(len(cut), 8 * positions * units):
            sums = (cut[part].reshape(-1, inputs) @ matrix).astype(np.int32)
            passed = ((sums - self.feet) * self.gains >> 8).clip(0, RUNGS)
            values[part] = patches.table.take(passed.reshape(-1, positions, units).sum(axis=1))
        return values

    def sections(self) -> dict[bytes, bytes]:
        patches, (units, taps) = self.patches, self.taps.shape
        framed = patches.stride is not None
        dense = not framed and not patches.row and len(patches.scalings) <= DENSE
        padding = (0, 0), (0, (DENSE if dense else TAPS) - taps)
        ladders = (self.feet << 4 | self.gains).astype("<i2").view("u1").reshape(units, 2)
        records = [ladders, packed_nibbles(np.pad(self.factors, padding))]
        records += [] if dense else [np.pad(self.taps, padding)]
        shape = framed, patches.stride or 0, units, patches.row, self.table_gain
        parts = patches.scalings.tobytes(), stored(np.hstack(records), "u1"), *self.stored_head()
        return {b"LADR": fields(struct.pack(HEAD, VERSION, *shape), *parts)}

    @classmethod
    def from_view(cls, view: LaddersView) -> Self:
        records = np.frombuffer(view.records, np.uint8).reshape(view.units, -1)
        ladders = records[:, :2].copy().view("<i2")[:, 0].astype(np.int32)
        pairs, taps = records[:, 2:6], records[:, 6:]
        if view.dense:
            pairs, taps = records[:, 2:], np.tile(np.arange(view.inputs), (view.units, 1))
        factors = (nibbles_of(pairs) << 4 >> 4)[:, : taps.shape[1]]  # with their signs
        stride = view.stride if view.framed else None
        patches = Patches(np.frombuffer(view.scalings, SCALING), stride, view.row)
        feet, gains = ladders >> 6 << 2, ladders & 63
        return cls(patches, taps, factors, feet, gains, *read_head(view, view.units))
