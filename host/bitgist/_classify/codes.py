"""Recorded codes: the encoders that make them, and the features that can be recovered from them.

A code says on which side of each threshold a window lay. With several bits for each feature, that
leaves a small cell, and the estimate is a point well inside it: one-bit compressed sensing.
"""

from dataclasses import replace

import numpy as np

from bitgist._classify import unknown
from bitgist._classify.bits import CALIBRATION_VECTORS, random_bits, random_quantiles
from bitgist._classify.examples import Examples
from bitgist._core.arrays import Array, chunks, saturate
from bitgist._core.encoder import DenseEncoder, Encoder, TapEncoder
from bitgist._core.input import Input

CODE_BITS = 1024  # beside the fences
PAPER_BITS = 200
TALLY_WIDTH = 6
TALLY_TUPLES = 96
_TALLY_FENCE_TUPLES = 16
_OUTSIDE_SHARE = 0.5  # of a take's windows; a few stray ones are no cause to calibrate again

_FEWEST_BITS = 6  # for each feature
_MOST_OUTSIDE = 0.1  # of a class's fenced features. Beyond a fence, bits say little of a value
_MARGINS = np.geomspace(1, 0.1, 20, dtype=np.float32)  # one for each step, in deviations
_PRIOR = 0.3  # the pull towards the centre
_MOMENTUM = 0.7


def design_encoder(
    input: Input, features: Array, *, seed: int = 0, method: str = "softmax"
) -> Encoder:
    """The recording encoder: fences for the range guard, then random bits.

    For the method `paper` it is that method's hyperplanes, through the origin.
    """
    rng = np.random.default_rng(seed)
    if method == "paper":
        return hyperplanes(input, features, PAPER_BITS, rng, dither=False)
    fences = unknown.fences(input, features)
    bits = random_bits(input, features, CODE_BITS + -fences.n_bits % 8, rng)
    thresholds = np.concatenate([fences.thresholds, bits.thresholds])
    return TapEncoder(input, thresholds, 8, np.vstack([fences.taps, bits.taps]))


def hyperplanes(
    input: Input, features: Array, count: int, rng: np.random.Generator, *, dither: bool
) -> DenseEncoder:
    """At least `count` Gaussian hyperplanes, as many as fill whole bytes."""
    normals = rng.standard_normal((count + -count % 8, input.n_features))
    # Each row is scaled to fill int8, which moves no plane.
    rows = np.rint(127 * normals / np.abs(normals).max(axis=1, keepdims=True)).astype(np.int8)
    planes = DenseEncoder(input, np.zeros(len(rows), np.int32), 8, rows)
    if not dither:
        return planes
    sample = features[rng.permutation(len(features))[:CALIBRATION_VECTORS]]
    offsets = random_quantiles(planes.project(sample), rng)
    return replace(planes, thresholds=offsets.astype(np.int32))


def tally_bits(encoder: Encoder) -> Array:
    """Which recorded bits each tuple of a tally reads: (tuples, TALLY_WIDTH).

    The last few tuples count fences, so that a model made from tallies alone has a range guard.
    """
    fenced = len(unknown.fenced_features(encoder))
    free = np.arange(2 * fenced, encoder.n_bits)
    tuples = min(_TALLY_FENCE_TUPLES, 2 * fenced // TALLY_WIDTH)
    # Spaced by the golden ratio, since even spacing would meet the same feature of each channel.
    pairs = np.argsort(np.arange(fenced) * 0.618034 % 1, kind="stable")[: tuples * TALLY_WIDTH // 2]
    fences = (2 * pairs[:, None] + np.arange(2)).reshape(-1, TALLY_WIDTH)
    tuples = min(TALLY_TUPLES - len(fences), len(free) // TALLY_WIDTH)
    return np.vstack([free[: tuples * TALLY_WIDTH].reshape(-1, TALLY_WIDTH), fences])


def tally_encoder(encoder: Encoder) -> Encoder:
    """The encoder whose patterns a board counts for `record --tally`."""
    return encoder.select(tally_bits(encoder), TALLY_WIDTH)


def outside_calibration(encoder: Encoder, codes: Array) -> str | None:
    """A warning if much of this take lies where the encoder's bits cannot tell values apart."""
    fenced = unknown.fenced_features(encoder)
    if not len(fenced) or not len(codes):
        return None
    crossed = unknown.crossed_fences(encoder, encoder.unpack(codes)).any(axis=2)
    share = np.mean(crossed.sum(axis=1) > unknown.tolerated(encoder.input))
    if share < _OUTSIDE_SHARE:
        return None
    names = encoder.input.feature_names()
    worst = fenced[np.argsort(-crossed.sum(axis=0), kind="stable")[:2]]
    return (
        f"{share:.0%} of this take lies outside what the encoder was calibrated on (such as "
        f"{' and '.join(names[feature] for feature in worst)}). It can be learned, but not told "
        "from other movements out there; if that matters, calibrate again and show this class too"
    )


def recovered_features(examples: Examples) -> Array | None:
    """int16 (windows, features), or None if the codes do not say enough."""
    encoder, input = examples.encoder, examples.input
    if not isinstance(encoder, TapEncoder) or input.vectors or not input.guarded:
        return None
    free = np.arange(2 * input.guarded, encoder.n_bits)
    if len(free) < _FEWEST_BITS * input.n_features:
        return None
    rows = np.arange(len(examples.labels))
    parts = [rows[part] for part in chunks(len(rows), 4 * encoder.n_bits)]
    crossed = (unknown.crossed_fences(encoder, examples.bits(part)) for part in parts)
    outside = np.concatenate([each.any(axis=2).mean(axis=1) for each in crossed])
    if (np.bincount(examples.labels, outside) > _MOST_OUTSIDE * examples.windows).any():
        return None
    cells = _Cells(encoder.select(free, 1))
    return np.concatenate([cells.centres(examples.bits(part)[:, free]) for part in parts])


class _Cells:
    """The bits as hyperplanes, in a space where each feature has about mean 0 and deviation 1."""

    def __init__(self, bits: TapEncoder) -> None:
        normals = bits.project(np.eye(bits.input.n_features, dtype=np.int16)).T.astype(np.float32)
        offsets = bits.thresholds + np.float32(0.5)
        # Thresholds are quantiles of the calibration, so they tell its centre and its spread.
        self._centre = np.linalg.lstsq(normals, offsets, rcond=None)[0]
        offsets -= normals @ self._centre
        taps = np.abs(normals)
        variances = (offsets**2 / taps.sum(axis=1)) @ taps / np.maximum(taps.sum(axis=0), 1)
        self._spread = np.sqrt(variances) + np.float32(0.5)
        normals *= self._spread
        lengths = np.linalg.norm(normals, axis=1)
        self._normals, self._offsets = normals / lengths[:, None], offsets / lengths

    def centres(self, bits: Array) -> Array:
        """Descend on the squared shortfall of each bit from a margin, which narrows."""
        normals, sides = self._normals, 2 * bits.astype(np.float32) - 1
        points, velocity = np.zeros((2, len(bits), normals.shape[1]), np.float32)
        # About half of the bits fall short at a time.
        curvature, identity = normals.T @ normals / 2, np.eye(normals.shape[1], dtype=np.float32)
        for margin in _MARGINS:
            velocity *= _MOMENTUM
            clearances = sides * ((points + velocity) @ normals.T - self._offsets)
            pull = _PRIOR * margin**2
            descent = (sides * np.maximum(margin - clearances, 0)) @ normals - pull * points
            velocity += descent @ np.linalg.inv(curvature + pull * identity)
            points += velocity
        return saturate(np.rint(self._centre + self._spread * points))
