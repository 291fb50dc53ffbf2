"""Tests for drift: against a baseline, and among a stream's earlier intervals.

Windows that follow each other are far from independent, so no formula gives the distance to
expect between two intervals. The stream's own history does.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from bitgist._cluster.baseline import Baseline
from bitgist._cluster.decode import Lift
from bitgist._cluster.learning import lasting
from bitgist._cluster.modes import find_modes
from bitgist._core.arrays import Array
from bitgist._core.sketch import Sketch, Sums
from bitgist._errors import BitgistError
from bitgist._words import listed
from bitgist_shared.alarm_rule import MODE_EDGE

RANK_LEVEL = 0.05
LEAST_HISTORY = 19  # intervals: with fewer, no rank can be as rare as RANK_LEVEL

_RIDGE = 0.2
_SUCCESSORS = 3
_QUIET = 0.05  # of the mean variance: a sum that hardly varies is magnified only so far
_MOST_NAMED = 5
_NOTABLE = 0.1  # of the windows' own spread

LEVEL = 0.01

_WANDER = 0.9  # spreads: how far a healthy interval's mean is taken to stray, in each feature
_SMALLEST_SHARE = 0.02  # sums place a smaller mode only roughly
_DUTY = 0.1  # of the time, moved between states
_DRAWS = 20_000


def detect(old: Sequence[Sketch], new: Sketch, archive: Sequence[Sketch] = ()) -> dict[str, Any]:
    """The JSON of `drift` without a baseline: how the new windows rank among earlier intervals.

    `old` holds snapshots of `new`'s stream, or unrelated sketches, all of one encoder.
    Whatever in `archive` is an earlier snapshot of one of `old` adds to the history.
    """
    old, new = interval(old, new)
    earlier = [sketch for sketch in archive if any(each.follows(sketch) for each in old)]
    history = [each.sums for each in intervals([*old, *earlier]).values()]
    if not history or not new.windows:
        raise BitgistError("one of the sketches holds no windows; sketch some data first")

    before, after = Sums.total(new.sketcher, history), new.sums
    lift = Lift(new.sketcher)
    spreads = [max(0.1, np.sqrt(sums.variance.mean())) for sums in (before, after)]
    was, now, units = lift(before.mean).tolist(), lift(after.mean).tolist(), lift.units
    moved = lift.notable(after.mean - before.mean, _NOTABLE * spreads[0], _MOST_NAMED)
    p_value = _p_value(history, after) if len(history) >= LEAST_HISTORY else None
    return {
        "drifted": None if p_value is None else p_value <= RANK_LEVEL,
        "p_value": p_value,
        # An estimate, from 0 to 2, of the maximum mean discrepancy under the encoder's kernel.
        "distance": float(np.sqrt(np.mean((before.waves - after.waves) ** 2))),
        "features": [
            {"feature": lift.names[i], "before": was[i], "after": now[i], "unit": units.get(i, "")}
            for i in moved
        ],
        "spread_ratio": float(spreads[1] / spreads[0]),
        "history": len(history),
        "history_needed": LEAST_HISTORY,
        "old_samples": before.windows,
        "new_samples": after.windows,
    }


def interval(old: Sequence[Sketch], new: Sketch) -> tuple[Sequence[Sketch], Sketch]:
    """If some of `old` are snapshots of `new`'s stream: those, and what `new` adds to them."""
    related = [sketch for sketch in old if sketch.provenance.shared(new.provenance)]
    if not related:
        return old, new
    if not (earlier := [sketch for sketch in related if new.follows(sketch)]):
        raise BitgistError(
            "the new sketch does not add to the old one; name the earlier snapshot first, "
            "and a later one of the same boards second"
        )
    latest = max(earlier, key=lambda each: each.windows)
    return [latest, *filter(latest.follows, earlier)], new - latest


def intervals(snapshots: Sequence[Sketch]) -> dict[int, Sketch]:
    """Stretches that share no window, by the index of the snapshot that ends each.

    Each stream's are in order of time.
    """
    chains: dict[bytes, list[int]] = defaultdict(list)
    held = (at for at, each in enumerate(snapshots) if each.windows)
    # Backwards from the latest, so that a snapshot which an older flash undid is passed over.
    for at in sorted(held, key=lambda at: -snapshots[at].windows):
        source = snapshots[at].provenance
        chain = chains[next((n for n in source.streams if n in chains), min(source.streams))]
        if not chain or snapshots[chain[-1]].continues(snapshots[at]):
            chain.append(at)
        elif not any(snapshots[later].provenance.shared(source) for later in chain):
            chains[source.to_bytes()].append(at)
    found = {}
    for chain in chains.values():
        found[chain[-1]] = snapshots[chain[-1]]
        found |= {b: snapshots[b] - snapshots[a] for a, b in pairwise(reversed(chain))}
    return found


def _p_value(history: Sequence[Sums], new: Sums) -> float:
    """The share of all intervals that lie at least as far from the others as the new one."""
    waves = np.array([sums.waves.ravel() for sums in (*history, new)])
    lengths = np.array([sums.windows for sums in (*history, new)], float)
    # Long intervals lie nearer the mean. Allow for that as the history itself does.
    weights = lengths ** _variance_exponent(waves[:-1], lengths[:-1])
    scores = _conformal_score(waves, weights)
    return float(np.mean(scores >= scores[-1] * (1 - 1e-9)))


def _conformal_score(waves: Array, weights: Array) -> Array:
    """How much of each interval a ridge regression on the others leaves unexplained.

    A rank is a p-value only if all are treated alike. The newest has no successors to resemble, so
    none is explained by the few that follow it. Variances are taken to go as 1 / weight.
    """
    shares = weights / weights.sum()
    gaps = np.sqrt(shares)[:, None] * (waves - shares @ waves)
    variances = (gaps**2).sum(axis=0)
    if variances.max() < 1e-24:
        return np.zeros(len(waves))
    gaps /= np.sqrt(variances + _QUIET * variances.mean())
    vectors, values, _ = np.linalg.svd(gaps, full_matrices=False)
    kept = values**2 / (values**2 + _RIDGE * (values**2).sum() / len(waves))
    blocks = (np.arange(len(waves))[:, None] + np.arange(1 + _SUCCESSORS)) % len(waves)
    roots, own = np.sqrt(shares)[blocks], vectors[blocks]
    centring = np.eye(1 + _SUCCESSORS) - roots[:, :, None] * roots[:, None]
    # A block of the inverse of the regression's residual matrix holds its held-out errors.
    held_out = np.linalg.pinv(centring - (own * kept) @ own.mT)
    return np.asarray(held_out[:, 0, 0] / np.linalg.pinv(centring)[:, 0, 0])


def _variance_exponent(waves: Array, lengths: Array) -> float:
    """The power of its length by which an interval's variance falls: 1 if windows are independent.

    It is fitted to the intervals alone, and joined in twos and in fours.
    """
    sizes, squares = [], []
    sums = np.cumsum(np.vstack([0 * waves[0], waves * lengths[:, None]]), axis=0)
    ends = np.append(0, lengths.cumsum())
    for run in (1, 2, 4):
        size = ends[run:] - ends[:-run]
        inside = sums[run:] - sums[:-run]
        rest = np.maximum(ends[-1] - size, 1)
        apart = inside / size[:, None] - (sums[-1] - inside) / rest[:, None]
        sizes.append(size * rest / ends[-1])
        squares.append((apart**2).sum(axis=1))
    size, square = np.log(np.concatenate(sizes)), np.log(np.concatenate(squares) + 1e-18)
    return float(np.clip(-np.polyfit(size, square, 1)[0], 0, 1))


class Shift(NamedTuple):
    """Some of an interval's windows, beside the healthy mode that is nearest to them."""

    state: int
    share: float
    severity: float  # from 1 on, it has drifted
    mean: Array
    words: str


class Comparison(NamedTuple):
    shifts: list[Shift]  # the worst first
    shares: Array  # of the interval, in each state
    severity: float
    drifted: bool
    p_value: float
    duty_changed: bool
    summary: str


def compare(baseline: Baseline, sketch: Sketch) -> Comparison:
    """How a sketch differs from a baseline. It must hold windows, and share the encoder."""
    usual, baseline = baseline.shares(), baseline.outline()
    space, healthy = baseline.space, baseline.modes
    found = find_modes(sketch, healthy.means)[0]
    distances = space.distances(found.means, healthy)
    nearest = distances.argmin(axis=1)
    shares = np.bincount(baseline.owners[nearest], found.weights, len(usual))
    shares = shares / shares.sum()
    # Clumps within one edge are pooled, or chance would choose the farthest of them.
    keys = np.where(distances.min(axis=1) <= 1, nearest, -1 - np.arange(len(found)))
    kept = lasting(space, found)
    parts = found[kept].grouped(keys[kept])
    parts = parts[parts.weights >= _SMALLEST_SHARE * sketch.windows]

    chance = _chance(int(space.scored.sum()))
    limit = np.quantile(chance, 1 - LEVEL / len(parts))
    severities, shifts = space.distances(parts.means, healthy).min(axis=1) / limit, []
    for at in np.argsort(-severities):
        state, words = departure(baseline, parts.means[at])
        share = float(parts.weights[at] / sketch.windows)
        shifts.append(Shift(state, share, float(severities[at]), parts.means[at], words))
    worst, duty = shifts[0], bool(np.abs(shares - usual).sum() / 2 >= _DUTY)
    rarer = int(np.count_nonzero(chance >= worst.severity * limit))
    p_value = min(1.0, len(parts) * max(1, rarer) / _DRAWS)

    summary = "No drift: every state is as it was."
    if drifted := worst.severity >= 1:
        share = sum(it.share for it in shifts if it.state == worst.state and it.severity >= 1)
        summary = f"Drifted: for {share:.0%} of the time, {worst.words}."
    elif duty:
        moves = [
            f"`{baseline.names[state]}` went from {usual[state]:.0%} to {shares[state]:.0%}"
            for state in np.argsort(-np.abs(shares - usual))[:2]
        ]
        summary = f"No drift, but a change of duty: {listed(moves)} of the time."
    return Comparison(shifts, shares, worst.severity, drifted, p_value, duty, summary)


def departure(baseline: Baseline, point: Array) -> tuple[int, str]:
    """The state nearest to a point, and how the point differs from it, in words."""
    baseline = baseline.lasting()
    space, healthy = baseline.space, baseline.modes
    mode = int(space.distances(point[None], healthy).argmin())
    gaps, state = point - healthy.means[mode], int(baseline.owners[mode])
    telling = np.argsort(-np.abs(gaps) / space.spreads(healthy)[mode] * space.scored)
    pairs = [(int(index), float(gaps[index])) for index in telling[:6] if space.scored[index]]
    return state, space.change(pairs, baseline.names[state])


@cache
def _chance(dimensions: int) -> Array:
    """Distances of healthy intervals, were their features to stray independently."""
    draws = np.random.default_rng(0).normal(0, _WANDER, (_DRAWS, dimensions))
    return np.asarray((np.square(draws) ** 2).mean(axis=1) ** 0.25 / MODE_EDGE)
