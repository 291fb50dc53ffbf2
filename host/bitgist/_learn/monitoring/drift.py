"""Has a machine moved from its baseline? Each state is compared with itself, whatever its share."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from bitgist._learn.arrays import Array
from bitgist._learn.monitoring.baseline import Baseline
from bitgist._learn.monitoring.fitting import find_modes
from bitgist._learn.monitoring.gauges import EDGE, listed
from bitgist._learn.monitoring.learning import lasting
from bitgist._learn.sketch import Sketch

LEVEL = 0.01

_WANDER = 0.9  # spreads: how far a healthy interval's mean is taken to stray, in each feature
_SMALLEST_SHARE = 0.02  # sums place a smaller mode only roughly
_DUTY = 0.1  # of the time, moved between states
_DRAWS = 20_000


class Shift(NamedTuple):
    """Some of an interval's windows, beside the healthy mode that is nearest to them."""

    state: int
    share: float
    severity: float  # from 1 on, it has drifted
    mean: Array
    words: str


@dataclass(frozen=True, eq=False)
class Comparison:
    shifts: list[Shift]  # the worst first
    shares: Array  # of the interval, in each state
    p_value: float
    duty_changed: bool
    summary: str

    @property
    def severity(self) -> float:
        return self.shifts[0].severity

    @property
    def drifted(self) -> bool:
        return self.severity >= 1


def compare(baseline: Baseline, sketch: Sketch) -> Comparison:
    """The sketch must hold windows, and be of the baseline's encoder."""
    gauge, healthy = baseline.gauge, baseline.modes
    found = find_modes(sketch, healthy.means)[0]
    found = found.scaled(1 / found.weights.sum())
    distances = gauge.distances(found.means, healthy)
    nearest = distances.argmin(axis=1)
    shares = np.bincount(baseline.owners[nearest], found.weights, len(baseline.names))
    # Clumps within one edge are pooled, or chance would choose the farthest of them.
    keys = np.where(distances.min(axis=1) <= 1, nearest, -1 - np.arange(len(found)))
    kept = lasting(gauge, found.scaled(sketch.windows))
    parts = [found[kept & (keys == key)].pooled() for key in np.unique(keys[kept])]
    parts = [part for part in parts if part.weights[0] >= _SMALLEST_SHARE]
    chance = _chance(int(gauge.scored.sum()))
    limit = np.quantile(chance, 1 - LEVEL / len(parts))
    shifts = []
    for part in parts:
        state, words = departure(baseline, part.means[0])
        share, severity = (
            float(part.weights[0]),
            float(gauge.distances(part.means, healthy).min() / limit),
        )
        shifts.append(Shift(state, share, severity, part.means[0], words))
    shifts.sort(key=lambda shift: -shift.severity)
    rarer = np.count_nonzero(chance >= shifts[0].severity * limit)
    usual = baseline.windows() / baseline.windows().sum()
    duty = bool(np.abs(shares - usual).sum() / 2 >= _DUTY)
    p_value = min(1.0, len(parts) * max(1, int(rarer)) / _DRAWS)
    return Comparison(shifts, shares, p_value, duty, _summary(baseline, shifts, shares, duty))


def departure(baseline: Baseline, point: Array) -> tuple[int, str]:
    """The state nearest to a point, and how the point differs from it, in words."""
    gauge, healthy = baseline.gauge, baseline.modes
    mode = int(gauge.distances(point[None], healthy).argmin())
    gaps, state = point - healthy.means[mode], int(baseline.owners[mode])
    telling = np.argsort(-np.abs(gaps) / gauge.spreads(healthy)[mode] * gauge.scored)
    pairs = [(int(index), float(gaps[index])) for index in telling[:6] if gauge.scored[index]]
    return state, gauge.change(pairs, baseline.names[state])


@cache
def _chance(dimensions: int) -> Array:
    """Distances of healthy intervals, were their features to stray independently."""
    draws = np.random.default_rng(0).normal(0, _WANDER, (_DRAWS, dimensions))
    return np.asarray((np.square(draws) ** 2).mean(axis=1) ** 0.25 / EDGE)


def _summary(baseline: Baseline, shifts: list[Shift], shares: Array, duty: bool) -> str:
    if (worst := shifts[0]).severity >= 1:
        share = sum(
            each.share for each in shifts if each.state == worst.state and each.severity >= 1
        )
        return f"Drifted: for {share:.0%} of the time, {worst.words}."
    if not duty:
        return "No drift: every state is as it was."
    usual = baseline.windows() / baseline.windows().sum()
    moves = [
        f"`{baseline.names[state]}` went from {usual[state]:.0%} to {shares[state]:.0%}"
        for state in np.argsort(-np.abs(shares - usual))[:2]
    ]
    return f"No drift, but a change of duty: {listed(moves)} of the time."
