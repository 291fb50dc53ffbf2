"""Recorded codes: the encoders that make them, and the features that can be recovered from them.

A code says on which side of each threshold a window lay. With several bits for each feature, that
leaves a small cell, and the estimate is a point well inside it: one-bit compressed sensing.

A recording encoder starts with *fences*: two bits for each guarded feature, at the ends of its
calibrated range. A fence that training never crossed becomes part of the model's range guard.
"""

from dataclasses import replace

import numpy as np

from bitgist._classify.bits import CALIBRATION_VECTORS, random_bits, random_quantiles
from bitgist._classify.examples import Examples
from bitgist._core.arrays import Array, chunks, saturate
from bitgist._core.encoder import DenseEncoder, Encoder, TapEncoder
from bitgist._core.input import Input
from bitgist_shared.encoders import MOST_TAPS

CODE_BITS = 1024  # beside the fences
PAPER_BITS = 200
TALLY_WIDTH = 6
TALLY_TUPLES = 96
TALLY_PATTERNS = np.array(list(np.ndindex((2,) * TALLY_WIDTH)), np.uint8)  # the bits of each
_TALLY_FENCE_TUPLES = 16
_WIDENING = 0.1  # of a feature's range, at each end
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
    # Bits 2i and 2i + 1: feature i is not below its range, and it is above its range.
    ends = saturate((widened_ranges(features[:, : input.guarded]) - np.array([1, 0])).ravel())
    fences = np.full((len(ends), MOST_TAPS), input.n_features)
    fences[:, 0] = np.arange(len(ends)) // 2
    bits = random_bits(input, features, CODE_BITS + -len(ends) % 8, rng)
    return TapEncoder(input, np.append(ends, bits.thresholds), 8, np.vstack([fences, bits.taps]))


def widened_ranges(features: Array) -> Array:
    low, high = features.min(axis=0).astype(int), features.max(axis=0).astype(int)
    margin = np.ceil(_WIDENING * (high - low))
    return saturate(np.stack([low - margin, high + margin], axis=1))


def fenced(encoder: Encoder | None) -> int:
    """How many features, from the first, a recording encoder has fences for."""
    return encoder.input.guarded if isinstance(encoder, TapEncoder) else 0


def crossed_fences(encoder: Encoder, codes: Array) -> Array:
    """bool (rows, fenced features, 2): below, and above."""
    bits = np.unpackbits(codes, axis=1, count=2 * fenced(encoder))
    return np.asarray(bits.reshape(len(codes), fenced(encoder), 2) != np.array([1, 0]))


def tolerated(input: Input) -> int:
    """A sensor held at a new angle moves fewer features than this out of range."""
    return input.guarded // 6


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
    count = fenced(encoder)
    free = np.arange(2 * count, encoder.n_bits)
    tuples = min(_TALLY_FENCE_TUPLES, 2 * count // TALLY_WIDTH)
    # Spaced by the golden ratio, since even spacing would meet the same feature of each channel.
    pairs = np.argsort(np.arange(count) * 0.618034 % 1, kind="stable")[: tuples * TALLY_WIDTH // 2]
    fences = (2 * pairs[:, None] + np.arange(2)).reshape(-1, TALLY_WIDTH)
    tuples = min(TALLY_TUPLES - len(fences), len(free) // TALLY_WIDTH)
    return np.vstack([free[: tuples * TALLY_WIDTH].reshape(-1, TALLY_WIDTH), fences])


def tally_encoder(encoder: Encoder) -> Encoder:
    """The encoder whose patterns a board counts for `record --tally`."""
    return encoder.select(tally_bits(encoder), TALLY_WIDTH)


def outside_calibration(encoder: Encoder, codes: Array) -> str | None:
    """A warning if much of this take lies where the encoder's bits cannot tell values apart."""
    crossed = crossed_fences(encoder, codes).any(axis=2)
    share = np.mean(crossed.sum(axis=1) > tolerated(encoder.input)) if len(codes) else 0
    if share < _OUTSIDE_SHARE:
        return None
    names = encoder.input.feature_names()
    worst = np.argsort(-crossed.sum(axis=0), kind="stable")[:2]
    return (
        f"{share:.0%} of this take lies outside what the encoder was calibrated on (such as "
        f"{' and '.join(names[feature] for feature in worst)}). It can be learned, but not told "
        "from other movements out there; if that matters, calibrate again and show this class too"
    )


def recovered_features(examples: Examples) -> Array | None:
    """int16 (windows, features), or None if the codes do not say enough."""
    encoder, codes, input = examples.encoder, examples.codes, examples.input
    if encoder is None or codes is None or input.vectors or not fenced(encoder):
        return None
    free = np.arange(2 * input.guarded, encoder.n_bits)
    outside = crossed_fences(encoder, codes).any(axis=2).mean(axis=1)
    strays = np.bincount(examples.labels, outside) > _MOST_OUTSIDE * examples.windows
    if len(free) < _FEWEST_BITS * input.n_features or strays.any():
        return None

    # The bits as hyperplanes, in a space where each feature has about mean 0 and deviation 1.
    bits = encoder.select(free, 1)
    normals = bits.project(np.eye(input.n_features, dtype=np.int16)).T.astype(np.float32)
    offsets = bits.thresholds + np.float32(0.5)
    # Thresholds are quantiles of the calibration, so they tell its centre and its spread.
    centre = np.linalg.lstsq(normals, offsets, rcond=None)[0]
    offsets -= normals @ centre
    taps = np.abs(normals)
    variances = (offsets**2 / taps.sum(axis=1)) @ taps / np.maximum(taps.sum(axis=0), 1)
    spread = np.sqrt(variances) + np.float32(0.5)
    normals *= spread
    lengths = np.linalg.norm(normals, axis=1)
    normals, offsets = normals / lengths[:, None], offsets / lengths
    parts = (encoder.unpack(codes[part]) for part in chunks(len(codes), 4 * encoder.n_bits))
    points = np.vstack([_inside(normals, offsets, part[:, free]) for part in parts])
    return saturate(np.rint(centre + spread * points))


def _inside(normals: Array, offsets: Array, bits: Array) -> Array:
    """A point in each row's cell, by descent on the shortfalls from a margin that narrows."""
    sides = 2 * bits.astype(np.float32) - 1
    points, velocity = np.zeros((2, len(bits), normals.shape[1]), np.float32)
    # About half of the bits fall short at a time.
    curvature, identity = normals.T @ normals / 2, np.eye(normals.shape[1], dtype=np.float32)
    for margin in _MARGINS:
        velocity *= _MOMENTUM
        clearances = sides * ((points + velocity) @ normals.T - offsets)
        pull = _PRIOR * margin**2
        descent = (sides * np.maximum(margin - clearances, 0)) @ normals - pull * points
        velocity += descent @ np.linalg.inv(curvature + pull * identity)
        points += velocity
    return np.asarray(points)
