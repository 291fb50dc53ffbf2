"""The encoders that a board records with, designed from a few unlabelled feature vectors."""

from dataclasses import replace

import numpy as np

from bitgist._learn.arrays import Array
from bitgist._learn.encoder import DenseEncoder, Encoder, TapEncoder
from bitgist._learn.input import Input
from bitgist._learn.training import guard
from bitgist._learn.training.bits import CALIBRATION_VECTORS, random_bits, random_quantiles

CODE_BITS = 1024  # beside the fences
PAPER_BITS = 200
TALLY_WIDTH = 6
TALLY_TUPLES = 96
_TALLY_FENCE_TUPLES = 16
_OUTSIDE_SHARE = 0.5  # of a take's windows; a few stray ones are no cause to calibrate again


def design_encoder(
    input: Input, features: Array, *, seed: int = 0, method: str = "softmax"
) -> Encoder:
    """The recording encoder: fences for the range guard, then random bits.

    For the method `paper` it is that method's hyperplanes, through the origin.
    """
    rng = np.random.default_rng(seed)
    if method == "paper":
        return hyperplanes(input, features, PAPER_BITS, rng, dither=False)
    fences = guard.fences(input, features)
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
    fenced = len(guard.fenced_features(encoder))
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
    fenced = guard.fenced_features(encoder)
    if not len(fenced) or not len(codes):
        return None
    crossed = guard.crossed_fences(encoder, encoder.unpack(codes)).any(axis=2)
    share = np.mean(crossed.sum(axis=1) > guard.tolerated(encoder.input))
    if share < _OUTSIDE_SHARE:
        return None
    names = encoder.input.feature_names()
    worst = fenced[np.argsort(-crossed.sum(axis=0), kind="stable")[:2]]
    return (
        f"{share:.0%} of this take lies outside what the encoder was calibrated on (such as "
        f"{' and '.join(names[feature] for feature in worst)}). It can be learned, but not told "
        "from other movements out there; if that matters, calibrate again and show this class too"
    )
