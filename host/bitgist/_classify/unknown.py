"""A model's rules for confidence and for unknown, set from held-out windows.

Codes hold no features, so a recording encoder starts with *fences*: two bits for each guarded
feature, at the ends of its calibrated range. A fence that training never crossed is a guard.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bitgist._classify.examples import Examples
from bitgist._core.arrays import Array, chunks, saturate
from bitgist._core.encoder import Encoder, NibbleTables, TapEncoder
from bitgist._core.input import Input
from bitgist._core.model import NO_LIMIT, Model
from bitgist_shared.encoders import MOST_TAPS
from bitgist_shared.models import CONFIDENCE_STEPS

_WIDENING = 0.1  # of a feature's range, at each end
_STRAY_SHARE = 0.02  # of a class's windows: crossing a fence this seldom leaves it standing
_OPEN = (-32768, 32767)

_SURE = 5.3  # log-odds at which the table of confidences ends: 99.5%
_KEPT_BY_NOVELTY = 0.975  # of held-out windows; new takes stray further, and 5% may be refused
_KEPT_BY_GUARD = 0.99
_KEPT_BY_FLOOR, _KEPT_BY_FLOOR_ALONE = 0.97, 0.95
_HIGHEST_FLOOR = 0.5  # takes of one sitting are so alike that they would refuse the next sitting


@dataclass(frozen=True, eq=False)
class Guard:
    ranges: Array  # int16 (features, 2)
    outside: Callable[[Array], Array]  # for rows of the examples, how many features lie outside
    tolerated: int  # this many outside are never a reason to refuse


def tolerated(input: Input) -> int:
    """A sensor held at a new angle moves fewer features than this out of range."""
    return input.guarded // 6


def fences(input: Input, features: Array) -> TapEncoder:
    """Bits 2i and 2i + 1: feature i is not below its range, and it is above its range."""
    count = input.guarded
    taps = np.full((2 * count, MOST_TAPS), input.n_features)
    taps[:, 0] = np.arange(2 * count) // 2
    thresholds = _widened_ranges(features[:, :count]) - np.array([1, 0])
    return TapEncoder(input, saturate(thresholds.ravel()), 1, taps)


def fenced_features(encoder: Encoder) -> Array:
    """The features that a recording encoder has fences for."""
    return np.arange(encoder.input.guarded if isinstance(encoder, TapEncoder) else 0)


def crossed_fences(encoder: Encoder, bits: Array) -> Array:
    """bool (rows, fenced features, 2): below, and above."""
    pairs = bits[:, : 2 * len(fenced_features(encoder))].reshape(len(bits), -1, 2)
    return np.asarray(pairs != np.array([1, 0]))


def from_features(examples: Examples, rows: Array) -> Guard:
    features = examples.features
    assert features is not None
    ranges = np.tile(np.array(_OPEN, np.int16), (examples.input.n_features, 1))
    count = examples.input.guarded
    ranges[:count] = _widened_ranges(features[rows, :count])

    def outside(rows: Array) -> Array:
        values = features[rows]
        return np.asarray(((values < ranges[:, 0]) | (values > ranges[:, 1])).sum(axis=1))

    return Guard(ranges, outside, tolerated(examples.input))


def from_fences(examples: Examples, rows: Array, tallied_bits: Array) -> Guard:
    """Keep the fences that no class crosses. Tallies vouch only for the fences they count."""
    encoder = examples.encoder
    assert encoder is not None
    count = len(fenced_features(encoder))
    crossings = np.zeros((len(examples.classes), count, 2))
    for part in chunks(len(rows), encoder.n_bits):
        if len(some := rows[part]):
            crossed = crossed_fences(encoder, examples.bits(some))
            for label in np.unique(examples.labels[some]):
                crossings[label] += crossed[examples.labels[some] == label].sum(axis=0)
    known = np.ones((count, 2), bool)
    if examples.tallies is not None:
        width = tallied_bits.shape[1]
        shown = np.arange(1 << width)[:, None] >> np.arange(width)[::-1] & 1
        fence = tallied_bits < 2 * count
        feature, side = np.divmod(tallied_bits[fence], 2)
        ones = (examples.tallies @ shown)[:, fence]
        crossings[:, feature, side] += np.where(side, ones, examples.tallied[:, None] - ones)
        known[:] = False
        known[feature, side] = True

    windows = np.bincount(examples.labels[rows], minlength=len(crossings)) + examples.tallied
    standing = known & (crossings <= _STRAY_SHARE * windows[:, None, None]).all(axis=0)
    ends = encoder.thresholds[: 2 * count].reshape(-1, 2) + np.array([1, 0])
    ranges = np.tile(np.array(_OPEN, np.int16), (examples.input.n_features, 1))
    ranges[:count] = saturate(np.where(standing, ends, _OPEN))

    def outside(rows: Array) -> Array:
        crossed = crossed_fences(encoder, examples.bits(rows)) & standing
        return np.asarray(crossed.sum(axis=(1, 2)))

    return Guard(ranges, outside, tolerated(examples.input) * int(known.sum()) // known.size)


def _widened_ranges(features: Array) -> Array:
    low, high = features.min(axis=0).astype(int), features.max(axis=0).astype(int)
    margin = np.ceil(_WIDENING * (high - low))
    return saturate(np.stack([low - margin, high + margin], axis=1))


def with_confidence(model: Model, sharpness: float, log_odds: Array) -> Model:
    """Confidence is the winner's probability, given only its lead over the second class."""
    temperature = float(np.float32(model.temperature * sharpness))
    # The classes behind the second take a share too: on average this much, with the second as 1.
    behind = np.sort(log_odds, axis=1)[:, :-1]
    rivals = np.exp(behind - behind[:, -1:]).sum(axis=1).mean() if len(behind) else 1.0
    step = int(np.clip(np.ceil(_SURE / temperature / (CONFIDENCE_STEPS - 1)), 1, 1 << 24))
    leads = np.arange(CONFIDENCE_STEPS) * step + (step - 1) / 2
    percent = np.rint(100 / (1 + rivals * np.exp(-temperature * leads)))
    confidences = np.minimum(percent, 99).astype(np.uint8).tobytes()
    return replace(model, temperature=temperature, margin_step=step, confidences=confidences)


def novelty_limit(model: Model, held_out: Array, optimistic: bool) -> int:
    """The most never-seen entries that a known window's class may have."""
    tables = model.tables
    tuples = len(tables.entries)
    if not tuples:
        return NO_LIMIT
    if not len(held_out):
        return tuples // 2 if isinstance(tables, NibbleTables) else tuples - 1
    limit = np.quantile(held_out, _KEPT_BY_NOVELTY, method="higher")
    # Part of the way to all tuples is slack: more where few or too familiar windows set the limit.
    slack = 0.02 + 1 / len(held_out) + 0.2 * optimistic
    return int(limit + min(slack, 0.5) * (tuples - limit))


def prominence_share(held_out: Array, optimistic: bool, alone: bool) -> float:
    """How much of its class's usual prominence a winner must have.

    A floor that is `alone`, with no other rule for unknown, may refuse as much as they all would.
    """
    if not len(held_out):
        return 0.0
    kept = _KEPT_BY_FLOOR_ALONE if alone else _KEPT_BY_FLOOR
    share = np.quantile(held_out, 1 - kept, method="lower") * (1 - 2 / (len(held_out) + 2))
    return float(min(share, _HIGHEST_FLOOR) * (1 - 0.3 * optimistic))


def outside_limit(tolerated: int, held_out: Array) -> int:
    """The most features that a known window may have outside the guard."""
    if not len(held_out):
        return tolerated
    return max(tolerated, int(np.quantile(held_out, _KEPT_BY_GUARD, method="higher")))
