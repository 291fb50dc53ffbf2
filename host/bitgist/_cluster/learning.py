"""Learning a machine's baseline: from a sketch's sums and list of states, or from its windows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bitgist._cluster.baseline import Baseline, Centroids, plain_names
from bitgist._cluster.feature_spaces import FeatureSpace, feature_space
from bitgist._cluster.kmeans import Cloud
from bitgist._cluster.modes import find_modes
from bitgist._cluster.observation import Modes
from bitgist._core.arrays import Array
from bitgist._core.sketch import Sketch
from bitgist._core.state_list import Entries
from bitgist._errors import BitgistError
from bitgist._words import duration, listed, span
from bitgist_shared.alarm_rule import MOST_MODES, entry_gains
from bitgist_shared.decisions.alarm import LASTS
from bitgist_shared.state_list import FINE, FLOOR, VISIT

_SAME = 1.4  # edges between two clumps of one mode, at most
_SAME_SITTING = 2.0  # and of one recording, which is more likely one state
_PASSING_SHARE = 0.15  # of all windows
# The briefer a mode is, in windows that do not overlap, the fewer usual spreads it may span.
_PASSING_WIDTH = (1, 1.01, 3, 6), (0, 1.5, 1.5, 2.5)
_ENOUGH_WINDOWS = 12  # that do not overlap, to know a state's spread
_ENOUGH_S = 120
_KNOWN = 0.02  # a mode with fewer of its windows outside adds nothing
_ACCEPTED_MODES, _FEWEST_VECTORS = 6, 5
_LISTED = 0.9  # of the windows, from which on the list of states speaks for them all
_FALSE = 4  # a misfit from which on most healthy windows are outside the modes
_PASSING = 0.1  # of a mode's windows; one that holds more of what keeps coming and going is a fault
_VISITS = 3  # from so many on, a brief entry keeps coming and going
_DRAWS = 64  # for each entry
_UNEXPLAINED = (
    "these states explain the sketch poorly, so expect false alarms; `bitgist accept` each healthy "
    "state that raises one"
)
UNFIT = (
    "the sums hold more states than can be located, so an alarm from them would be false most of "
    "the time; calibrate again while the machine goes through all its states, and let it run"
)


def learn(sketch: Sketch, k: int | None = None) -> tuple[Baseline, list[str]]:
    """The baseline, and reasons to let it run longer. Without `k`, it says how many states."""
    space = feature_space(sketch.sketcher.input, sketch.sketcher.projection)
    clumps, misfit = find_modes(sketch)
    clumps = clumps[lasting(space, clumps)]
    labels = _grouped(space, clumps, _SAME, k or 1)
    modes = clumps.grouped(labels)
    kept, found = np.ones(len(modes), bool), Baseline(space, modes, np.arange(len(modes)), ())
    if (entries := sketch.entries) and entries.lasting.any():
        if entries.taken >= _LISTED * sketch.windows:  # so no state depends on the sums
            kept, misfit = _trusted(space, modes, entries) & (misfit <= 1), 0
        found = _united(space, modes[kept], entries.thinned())
    baseline = _arranged(replace(found, checks=space.checks(sketch.sums)), k)
    warnings = [UNFIT if misfit > _FALSE else _UNEXPLAINED] if misfit > 1 else []
    if k and k > (count := found.owners.max() + 1):
        warnings.append(f"the sketch shows only {count} distinct states; leave out -k")
    states = baseline.judge(np.rint(modes.means))[0]
    for at in np.flatnonzero(kept):
        if moved := space.wander(clumps[labels == at], baseline.names[states[at]]):
            warnings.append(f"the baseline is still changing: {moved}; let it run longer")
    return baseline, list(dict.fromkeys(warnings))


def _arranged(baseline: Baseline, k: int | None) -> Baseline:
    """It as `k` states, in their order and with plain names."""
    space, count = baseline.space, int(baseline.owners.max()) + 1
    for _ in range(min((k or 0) - count, MOST_MODES - len(baseline.modes))):
        baseline = _divided(baseline)
    if k and k < count:
        joined = Cloud(baseline.states().means[:, space.scored], baseline.windows()).groups(k)
        baseline = replace(baseline, owners=joined[baseline.owners])
    states = baseline.states()
    places = [space.rank(states[[state]]) for state in range(len(states))]
    ranks = np.argsort(np.argsort(places, kind="stable"))
    return replace(baseline, owners=ranks[baseline.owners], names=plain_names(len(ranks)))


def rejects(baseline: Baseline, sketch: Sketch) -> bool:
    """Whether a sketch holds a lasting state in which this baseline raises the alarm.

    The sums are asked by themselves too, since the list leaves out what raised an alarm.
    """
    summed, warnings = learn(replace(sketch, entries=None))
    entries = sketch.entries
    means = [_centres(entries[entries.lasting])] if entries else []
    if not (entries and {UNFIT, _UNEXPLAINED}.intersection(warnings)):
        means.append(np.rint(summed.modes.means))
    return bool((baseline.judge(np.vstack(means))[1] > 100).any())


def false_alarm_share(baseline: Baseline, entries: Entries | None) -> float | None:
    """The share of a list's windows that are likely to lie beyond the edge."""
    if not entries:
        return None
    random, windows = np.random.default_rng(0), entries.forgotten
    deviations = np.pad(entries.spreads / FINE - FLOOR, ((0, 0), (1, 2)))
    for count, centre, deviation in zip(entries.counts, _centres(entries), deviations, strict=True):
        drawn = np.rint(random.normal(centre, deviation, (_DRAWS, len(centre))))
        windows += count * np.mean(baseline.judge(drawn, brief=True)[1] > 100)
    return min(1.0, float(windows) / entries.taken)


def too_short(
    baseline: Baseline, first: int = 0, remedy: str = "let it run longer"
) -> Iterator[str]:
    """A warning, if any of the states from `first` on has too few windows."""
    input, hop_s = baseline.space.input, baseline.space.hop_s
    needed = max(_ENOUGH_WINDOWS * input.window / input.hop, _ENOUGH_S / (hop_s or np.inf))
    pairs = zip(baseline.names[first:], baseline.windows()[first:], strict=True)
    if short := [f"{span(count, hop_s)} of `{name}`" for name, count in pairs if count < needed]:
        yield (
            f"the baseline is too short: it holds {listed(short)}, and under "
            f"{span(needed, hop_s)} of a state gives false alarms; {remedy}"
        )


def widened(centroids: Centroids, points: Array, windows_each: int) -> Centroids:
    """Centroids with a new state for each mode of these points that the old ones do not cover."""
    baseline = centroids.baseline
    assert baseline
    for dimension, least, most, _ in baseline.checks:
        points = points[(least <= points[:, dimension]) & (points[:, dimension] <= most)]
    if len(points) < _FEWEST_VECTORS:
        seconds = baseline.space.hop_s and baseline.space.hop_s * windows_each * _FEWEST_VECTORS
        raise BitgistError(
            "there is too little from a working sensor to accept; let the machine run for "
            f"{f'over {duration(seconds)}' if seconds else 'longer'}, or give --replay"
        )
    space, weights = baseline.space, np.full(len(points), float(windows_each))
    count = int(np.clip(len(points) // 12, 1, _ACCEPTED_MODES))
    labels = Cloud(points[:, space.scored] * 1.0, weights).groups(count)
    new = np.bincount(labels, baseline.judge(points)[1] > 100) > _KNOWN * np.bincount(labels)
    if not new.any():
        return centroids
    clumps = Modes(weights, points, np.zeros(points.shape)).grouped(labels)[new]
    modes = clumps.grouped(_grouped(space, clumps, _SAME_SITTING))
    modes = modes[lasting(space, modes)]
    wider = baseline.extended(modes[np.argsort(-modes.weights)], np.arange(len(modes)))
    return Centroids.of(wider, centroids.sketcher, centroids)


def lasting(space: FeatureSpace, modes: Modes) -> Array:
    """Which are not the light, wide smears of starts and stops. Such a mode would hide faults."""
    widths = np.exp(np.log(space.spreads(modes)[:, space.scored]).mean(axis=1))
    usual = np.quantile(widths, 0.5, weights=modes.weights, method="inverted_cdf")
    shares = modes.weights / modes.weights.sum()
    lengths = modes.weights * space.input.hop / space.input.window
    passing = (shares < _PASSING_SHARE) & (widths > usual * np.interp(lengths, *_PASSING_WIDTH))
    passing[shares.argmax()] = False
    return np.asarray(~passing)


def _grouped(space: FeatureSpace, clumps: Modes, within: float, fewest: int = 1) -> Array:
    """Each clump's group. The nearest two join while one lies about within the other's edge."""
    labels = np.arange(len(clumps))
    while len(modes := clumps.grouped(labels)) > fewest:
        distances = space.distances(modes.means, modes)
        distances = np.sqrt(distances * distances.T)
        np.fill_diagonal(distances, np.inf)
        if distances.min() > within:
            break
        first, second = divmod(int(distances.argmin()), len(modes))
        labels = np.unique(np.where(labels == second, first, labels), return_inverse=True)[1]
    return labels


def _divided(baseline: Baseline) -> Baseline:
    """It with its heaviest mode halved along its widest feature. One half is a new state."""
    heavy = int((baseline.modes.weights * (baseline.stays == LASTS)).argmax())
    wider = baseline.with_modes(np.append(np.arange(len(baseline.modes)), heavy))
    modes, halves = wider.modes, [heavy, -1]
    widest = int((modes.variances[heavy] * baseline.space.scored).argmax())
    modes.weights[halves] /= 2
    modes.means[halves, widest] += np.array([0.8, -0.8]) * np.sqrt(modes.variances[heavy, widest])
    wider.owners[-1] = baseline.owners.max() + 1
    return wider


def _trusted(space: FeatureSpace, modes: Modes, entries: Entries) -> Array:
    """Which modes hold listed windows, and few of a brief state that often came back.

    A sketch cannot tell a fault of ten seconds, heard twenty times, from a state of 200 seconds.
    """
    inside = space.distances(_centres(entries), modes) <= 1
    passing = ~entries.lasting & (VISIT * entries.counts >= _VISITS * entries.stays)
    return np.asarray(entries.counts * passing @ inside < _PASSING * (entries.counts @ inside))


def _united(space: FeatureSpace, modes: Modes, entries: Entries) -> Baseline:
    """The modes, and the entries after them. An entry joins a near mode's or commoner's state."""
    entries = entries[np.lexsort((-entries.counts, ~entries.lasting))]
    gains = np.array([entry_gains(row) for row in (entries.spreads / FINE).tolist()])
    added = Modes(1.0 * entries.counts, _centres(entries), space.variances(gains))
    count, every = len(modes), Modes.joined([modes, added])
    owners = list(range(count))
    for lasts, row in zip(entries.lasting, space.distances(added.means, every), strict=True):
        # To a state's first mode only, or all the speeds of a machine would chain into one.
        firsts = np.unique(owners, return_index=True)[1]
        joins = len(firsts) and (row[firsts].min() <= _SAME or not lasts)
        owners.append(int(row[firsts].argmin()) if joins else len(firsts))
    # A mode keeps the windows that its entries do not account for.
    accounted = np.bincount(owners[count:], entries.counts, count)[:count]
    every.weights[:count] = np.maximum(modes.weights - accounted, 1)
    gains = np.vstack([space.gains(modes), gains])
    stays = np.append(np.full(count, LASTS), np.where(entries.lasting, LASTS, entries.stays))
    return Baseline(space, every, np.array(owners), (), gains=gains, stays=stays)


def _centres(entries: Entries) -> Array:
    """Their centres as features, of which the last two watch the sensor."""
    return np.pad(entries.centres, ((0, 0), (0, 2))).astype(float)
