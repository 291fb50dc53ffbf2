"""From a sketch, or from more windows that the user accepts, to a baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bitgist._errors import BitgistError
from bitgist._learn.arrays import Array
from bitgist._learn.clustering.cloud import Cloud
from bitgist._learn.monitoring.baseline import Baseline
from bitgist._learn.monitoring.fitting import find_modes
from bitgist._learn.monitoring.gauges import Check, Gauge, gauge_of, listed
from bitgist._learn.monitoring.modes import Modes
from bitgist._learn.sketch import Sketch
from bitgist_shared.decisions.alarm import MOST_MODES

_SAME = 1.4  # edges between two clumps of one mode, at most
_SAME_SITTING = 2.0  # and of one recording, which is more likely one state
_PASSING_SHARE = 0.15  # of all windows
# The briefer a mode is, in windows that do not overlap, the fewer usual spreads it may span.
_PASSING_WIDTH = (1, 1.01, 3, 6), (0, 1.5, 1.5, 2.5)
_ENOUGH_WINDOWS = 12  # that do not overlap, to know a state's spread
_ENOUGH_S = 120
_KNOWN = 0.02  # a mode with fewer of its windows outside adds nothing
_ACCEPTED_MODES = 6
_FALSE = 4  # a misfit from which on most healthy windows are outside the modes
_UNEXPLAINED = (
    "these states explain the sketch poorly, so expect false alarms; `bitgist accept` each healthy "
    "state that raises one"
)
UNFIT = (
    "the sums hold more states than can be located, so an alarm from them would be false most of "
    "the time; calibrate again while the machine goes through all its states, and let it run"
)


def learn(sketch: Sketch, k: int | None = None) -> tuple[Baseline, list[str]]:
    """The baseline, and reasons to let it run longer. Without `k`, every mode is a state."""
    gauge = gauge_of(sketch.sketcher.input, sketch.sketcher.projection)
    clumps, misfit = find_modes(sketch)
    clumps = clumps[lasting(gauge, clumps)]
    groups = _grouped(gauge, clumps, _SAME, k or 1)
    modes = Modes.joined([clumps[group].pooled() for group in groups])
    baseline, warnings = arranged(gauge, modes, gauge.checks(sketch.sums), k)
    if misfit > 1:
        warnings.insert(0, UNFIT if misfit > _FALSE else _UNEXPLAINED)
    for mode, group in enumerate(groups):
        state = baseline.names[baseline.judge(np.rint(modes.means[[mode]]))[0][0]]
        if moved := gauge.wander(modes[[mode]], clumps[group], state):
            warnings.append(f"the baseline is still changing: {moved}; let it run longer")
    return baseline, list(dict.fromkeys(warnings))


def arranged(
    gauge: Gauge, modes: Modes, checks: Sequence[Check], k: int | None
) -> tuple[Baseline, list[str]]:
    """These modes as `k` states, and a warning if there are too few modes for that."""
    warnings = []
    if k and k > len(modes):
        warnings.append(f"the sketch shows only {len(modes)} distinct states; leave out -k")
        modes = _divided(gauge, modes, min(k, MOST_MODES))
    owners = np.arange(len(modes))
    if k and k < len(modes):
        cloud = Cloud(modes.means[:, gauge.scored], modes.weights)
        owners = np.unique(cloud.nearest(cloud.k_means(k, 8, 0))[0], return_inverse=True)[1]
    places = [gauge.rank(modes[owners == state].pooled()) for state in np.unique(owners)]
    ranks = np.argsort(np.argsort(places, kind="stable"))
    names = tuple(f"state {index + 1}" for index in range(len(ranks)))
    return Baseline(gauge, modes, ranks[owners], names, checks), warnings


def rejects(baseline: Baseline, sketch: Sketch) -> bool:
    """Whether a sketch holds a lasting mode in which this baseline raises the alarm."""
    return bool((baseline.judge(np.rint(learn(sketch)[0].modes.means))[1] > 100).any())


def require_room(modes: int) -> None:
    if modes > MOST_MODES:
        raise BitgistError(
            f"a baseline holds at most {MOST_MODES} modes; learn a new one with "
            "`bitgist calibrate`, `bitgist sketch` and `bitgist cluster --afresh --deploy`"
        )


def too_short(
    baseline: Baseline, first: int = 0, remedy: str = "let it run longer"
) -> Iterator[str]:
    """Of the states from `first` on."""
    input, hop_s = baseline.gauge.input, baseline.gauge.hop_s
    needed = max(_ENOUGH_WINDOWS * input.window / input.hop, _ENOUGH_S / (hop_s or np.inf))
    pairs = zip(baseline.names[first:], baseline.windows()[first:], strict=True)
    if short := [f"{span(count, hop_s)} of `{name}`" for name, count in pairs if count < needed]:
        yield (
            f"the baseline is too short: it holds {listed(short)}, and under "
            f"{span(needed, hop_s)} of a state gives false alarms; {remedy}"
        )


def span(windows: float, hop_s: float | None) -> str:
    if hop_s is None:
        return f"{windows:,.0f} window" + "s" * (round(windows) != 1)
    return duration(windows * hop_s)


def duration(seconds: float) -> str:
    for size, unit in (86400, "days"), (3600, "h"), (60, "min"):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f}".removesuffix(".0") + f" {unit}"
    return f"{seconds:.0f} s"


def accepted(baseline: Baseline, points: Array, windows_each: int = 1) -> Baseline:
    """With a new state for each mode of these points that the old ones do not cover."""
    gauge, cloud = (
        baseline.gauge,
        Cloud(points[:, baseline.gauge.scored] * 1.0, np.ones(len(points))),
    )
    some = Cloud(*(each[:: 1 + len(points) // 4000] for each in (cloud.points, cloud.weights)))
    count = int(np.clip(len(points) // 12, 1, _ACCEPTED_MODES))
    labels = np.unique(cloud.nearest(some.k_means(count, 8, 0))[0], return_inverse=True)[1]
    clumps = Modes.joined([Modes.of_points(points[labels == at]) for at in np.unique(labels)])
    clumps, outside = clumps.scaled(windows_each), baseline.judge(points)[1] > 100
    new = np.flatnonzero(np.bincount(labels, outside) > _KNOWN * np.bincount(labels))
    if not len(new):
        return baseline
    modes = Modes.joined(
        [clumps[new][g].pooled() for g in _grouped(gauge, clumps[new], _SAME_SITTING)]
    )
    modes = modes[lasting(gauge, modes)]
    require_room(len(baseline.modes) + len(modes))
    free = (f"state {number}" for number in range(len(baseline.names) + 1, 1000))
    names = [name for name in free if name not in baseline.names][: len(modes)]
    return replace(
        baseline,
        modes=Modes.joined([baseline.modes, modes[np.argsort(-modes.weights, kind="stable")]]),
        owners=np.append(baseline.owners, len(baseline.names) + np.arange(len(modes))),
        names=(*baseline.names, *names),
    )


def lasting(gauge: Gauge, modes: Modes) -> Array:
    """Which are not the light, wide smears of starts and stops. Such a mode would hide faults."""
    widths = np.exp(np.log(gauge.spreads(modes)[:, gauge.scored]).mean(axis=1))
    usual = np.quantile(widths, 0.5, weights=modes.weights, method="inverted_cdf")
    shares = modes.weights / modes.weights.sum()
    lengths = modes.weights * gauge.input.hop / gauge.input.window
    passing = (shares < _PASSING_SHARE) & (widths > usual * np.interp(lengths, *_PASSING_WIDTH))
    passing[shares.argmax()] = False
    return np.asarray(~passing)


def _grouped(gauge: Gauge, clumps: Modes, within: float, fewest: int = 1) -> list[list[int]]:
    """Join the nearest two for as long as one lies about within the other's edge."""
    groups = [[index] for index in range(len(clumps))]
    while len(groups) > fewest:
        modes = Modes.joined([clumps[group].pooled() for group in groups])
        distances = gauge.distances(modes.means, modes)
        distances = np.sqrt(distances * distances.T)
        distances[np.tril_indices(len(groups))] = np.inf
        first, second = divmod(int(distances.argmin()), len(groups))
        if distances[first, second] > within:
            break
        groups[first] += groups.pop(second)
    return groups


def _divided(gauge: Gauge, modes: Modes, count: int) -> Modes:
    """Halve the heaviest along its widest feature. Both halves keep the whole's spread."""
    while len(modes) < count:
        heavy = int(modes.weights.argmax())
        halves = modes[[heavy, heavy]].scaled(0.5)
        widest = int((halves.variances[0] * gauge.scored).argmax())
        halves.means[:, widest] += np.array([0.8, -0.8]) * np.sqrt(halves.variances[0, widest])
        modes = Modes.joined([modes[np.arange(len(modes)) != heavy], halves])
    return modes
