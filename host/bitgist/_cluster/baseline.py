"""Baseline: a machine's healthy states, how they are learnt, and the centroids that store them."""

import hashlib
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from bitgist._cluster.feature_spaces import Check, FeatureSpace, feature_space
from bitgist._cluster.kmeans import Cloud
from bitgist._cluster.modes import find_modes
from bitgist._cluster.observation import Modes
from bitgist._core.arrays import Array, chunks, saturate, stored
from bitgist._core.input import Input
from bitgist._core.model import Rule, Verdict, check_names, decide
from bitgist._core.sketch import Sketch
from bitgist._core.sketcher import Projection
from bitgist._core.state_list import Entries
from bitgist._errors import BitgistError
from bitgist._words import listed, span
from bitgist_shared import alarm_rule, container, decisions, limits
from bitgist_shared.alarm_rule import MOST_MODES
from bitgist_shared.container import Reader, require
from bitgist_shared.decisions import alarm
from bitgist_shared.decisions.alarm import LASTS
from bitgist_shared.sketchers import (
    CENTRE_FRACTION,
    LARGEST_ANOMALY,
    LARGEST_GAP,
    CentroidsView,
    space_of,
)
from bitgist_shared.state_list import FINE, FLOOR, VISIT

_PATIENCE = 12  # times as long as a steady departure takes
_LONGEST = 65535


_SAME = 1.4  # edges between two clumps of one mode, at most
_SAME_SITTING = 2.0  # and of one recording, which is more likely one state
_PASSING_SHARE = 0.15  # of all windows
# The briefer a mode is, in windows that do not overlap, the fewer usual spreads it may span.
_PASSING_WIDTH = (1, 1.01, 3, 6), (0, 1.5, 1.5, 2.5)
_ENOUGH_WINDOWS = 12  # that do not overlap, to know a state's spread
_ENOUGH_S = 120
_KNOWN = 0.02  # a mode with fewer of its windows outside adds nothing
_ACCEPTED_MODES = 6
_LISTED = 0.9  # of the windows, from which on the list of states speaks for them all
_FALSE = 4  # a misfit from which on most healthy windows are outside the modes
_UNEXPLAINED = (
    "these states explain the sketch poorly, so expect false alarms; `bitgist accept` each healthy "
    "state that raises one"
)
UNFIT = (
    "the sums hold more states than can be located, so an alarm from them would be false most of "
    "the time; calibrate again while the machine goes through all its states, and let it run"
)
_PASSING = 0.1  # of a mode's windows; one that holds more of what keeps coming and going is a fault
_VISITS = 3  # from so many on, a brief entry keeps coming and going
_DRAWS = 64  # for each entry


@dataclass(frozen=True, eq=False)
class Baseline:
    """Modes beyond the last of `gains` and `stays` get the space's gains, and are lasting."""

    space: FeatureSpace
    modes: Modes  # their weights are windows
    owners: Array  # each mode's state
    names: tuple[str, ...]  # of the states
    checks: Sequence[Check] = ()
    rise: int = 0  # windows; 0 leaves it to the space
    pin: str = ""
    danger_pin: str = ""
    limit: int = alarm.NO_LIMIT  # the level of velocity above which there is danger
    sensitivity: int = alarm_rule.USUAL_SENSITIVITY
    version: int = 2  # of its rule; the first knows no danger, and follows no slow channel
    gains: Array = field(default_factory=lambda: np.empty(0, np.int64))
    stays: Array = field(default_factory=lambda: np.empty(0, np.int64))

    def __post_init__(self) -> None:
        given = self.gains.reshape(-1, self.space.dimensions)
        gains = np.vstack([given, self.space.gains(self.modes)[len(given) :]])
        stays = np.append(self.stays, np.full(len(gains) - len(self.stays), alarm.LASTS))
        object.__setattr__(self, "gains", gains)
        object.__setattr__(self, "stays", stays)

    def with_modes(self, chosen: Array) -> Self:
        """Returns it with only these modes, which may be in any order and may repeat."""
        arrays = {name: getattr(self, name)[chosen] for name in ("owners", "gains", "stays")}
        return replace(self, modes=self.modes[chosen], **arrays)

    @property
    def limit_mm_s(self) -> float | None:
        point = np.full(self.space.dimensions, self.limit)
        return None if self.limit == alarm.NO_LIMIT else self.space.velocity(point)

    def lasting(self) -> Self:
        return self.with_modes(self.stays == alarm.LASTS)

    def outline(self) -> Self:
        """Returns it without modes that are brief, or within an earlier one of their state."""
        whole = self.lasting()
        inside = whole.space.distances(whole.modes.means, whole.modes) <= 1
        inside &= whole.owners[:, None] == whole.owners
        return whole.with_modes(np.tril(inside, -1).sum(axis=1) == 0)

    def state(self, index: int) -> Modes:
        return self.modes[(self.owners == index) & (self.stays == alarm.LASTS)].pooled()

    def windows(self) -> Array:
        return np.bincount(self.owners, self.modes.weights, len(self.names))

    def judge(self, points: Array, brief: bool = False) -> tuple[Array, Array]:
        """Each point's state and score, in the board's integers, by the lasting modes or by all."""
        used = brief | (self.stays == alarm.LASTS)
        centres = self._centres()[used]
        gains = self._sharpened[used]
        costs = np.empty((len(points), len(centres)), np.int64)
        for part in chunks(len(points), centres.size):
            gaps = np.abs(points[part, None].astype(np.int64) - centres)
            costs[part] = _costs(gaps, gains)
        roots = np.sqrt(costs.min(axis=1)).astype(np.int64)
        return self.owners[used][costs.argmin(axis=1)], roots * 100 // alarm.ONE

    def danger(self, points: Array) -> Array:
        """How far each point is above the loudest lasting modes. Danger begins at 100."""
        above = points.astype(np.int64) - self._centres()[self.stays == alarm.LASTS].max(axis=0)
        costs = _costs(above.clip(0), self.space.danger * (self.gains[0] > 0))
        return np.asarray(np.sqrt(costs) * 100 // alarm.ONE)

    def rule(self) -> Rule:
        space, rule, rise = self.space, alarm_rule.AlarmRule(), self.rise or self.space.rise
        times = rise, min(2 * rise, space.clear), rise + (_PATIENCE - 1) * space.rise
        rule.rise, rule.clear, rule.patience = (min(windows, _LONGEST) for windows in times)
        rule.inside, rule.still = (round(alarm.EDGE * x**4) for x in (space.inside, space.still))
        rule.judges, rule.danger, rule.leash = space.is_machine, space.danger, space.leash
        rule.pin, rule.danger_pin, rule.checks = self.pin, self.danger_pin, list(self.checks)
        rule.limit, rule.sensitivity = self.limit, self.sensitivity
        arrays = self.owners, self.stays, self._centres(), self.gains
        for mode in zip(*(each.tolist() for each in arrays), strict=True):
            rule.add(*mode)
        return Rule("alarm", rule.pack(self.version), self.version)

    @cached_property
    def _sharpened(self) -> Array:
        return np.asarray(np.vectorize(alarm_rule.sharpened)(self.gains, self.sensitivity))

    def _centres(self) -> Array:
        """Returns them from what is stored, so that a reloaded baseline gives the same alarm."""
        return saturate(np.rint(self.modes.means.astype(np.float32)))

    def sections(self) -> dict[bytes, bytes]:
        """BASE is for the host alone. The modes of vibration follow from the rule itself."""
        arrays = [self.modes.weights]
        if self.version == 1 or not self.space.danger:
            arrays += [self.modes.means, self.modes.variances]
        return self.rule().sections() | {b"BASE": b"".join(stored(a, "<f4") for a in arrays)}

    @classmethod
    def from_sections(
        cls, sections: container.Sections, space: FeatureSpace, names: tuple[str, ...]
    ) -> Self | None:
        if not decisions.read(sections, len(names), ("alarm",)):
            return None
        settings, reader = Reader(sections, b"DECI"), Reader(sections, b"BASE")
        version = settings.named(decisions.HEAD)[1]
        rule = alarm_rule.read(settings, version, len(names))
        owners, stays, gains = (
            np.array(x, np.int64) for x in (rule.owners, rule.stays, rule.gains)
        )
        require(gains.shape[1] == space.dimensions, "malformed (its baseline)")

        def floats(size: int) -> Array:
            return np.frombuffer(reader.take(4 * size), "<f4").astype(float)

        weights, means = floats(len(owners)), np.array(rule.centres, float)
        variances = space.variances(gains)
        if version == 1 or not space.danger:
            means, variances = floats(2 * gains.size).reshape(2, *gains.shape)
        reader.finish()
        require(
            set(owners[stays == alarm.LASTS]) == set(owners) == set(range(len(names)))
            and np.isfinite(np.column_stack([weights, means, variances])).all()
            and weights.min() > 0
            and variances.min() >= 0,
            "malformed (its baseline)",
        )
        checks = [(a, b, c, d) for a, b, c, d in rule.checks]
        chosen = rule.rise, rule.pin, rule.danger_pin, rule.limit, rule.sensitivity
        modes = Modes(weights, means, variances)
        return cls(space, modes, owners, names, checks, *chosen, version, gains, stays)


def _costs(gaps: Array, gains: Array) -> Array:
    distances = np.minimum(gaps * gains >> alarm.GAIN_SHIFT, alarm.MOST_DISTANCE)
    return np.asarray((((distances**2 + 32) >> 6) ** 2).sum(axis=-1))


@dataclass(frozen=True, eq=False)
class Centroids:
    input: Input
    projection: Projection | None
    centres: Array  # int32 (centroids, dimensions), in sixteenths of the sketched space
    shift: int
    units: Array  # uint32 (centroids,): a hundredth of the distance at each state's edge
    names: tuple[str, ...]
    sketcher: str  # the hash of the encoder that they were solved from
    baseline: Baseline | None = None  # with one, a board is armed

    def __post_init__(self) -> None:
        check_names(self.names, limits.CENTROIDS, "centroids")

    @property
    def name(self) -> str:
        """Of its content."""
        return hashlib.sha256(self.to_bytes()).hexdigest()[:16]

    @property
    def space_crc(self) -> int:
        """Names the features that are judged, in a board's log of alarms."""
        sections = self.input.sections() | (self.projection.sections() if self.projection else {})
        return space_of(container.Sections({tag: memoryview(d) for tag, d in sections.items()}))

    def reduce(self, features: Array) -> Array:
        return self.projection.apply(features) if self.projection else features

    def follow(self, samples: Array) -> list[Verdict]:
        """What a board says of each window of one stream of int16 samples."""
        scan = self.input.scan(samples)
        features = scan.observed.features
        pairs = zip(*(each.tolist() for each in self.judge(features)), strict=True)
        judged = [Verdict(state=state, anomaly=anomaly) for state, anomaly in pairs]
        if not self.baseline:
            ends = zip(judged, scan.ends.tolist(), strict=True)
            return [verdict._replace(clock=end) for verdict, end in ends]
        alarm = self.baseline.rule().start(len(self.names))
        return decide(alarm, judged, self.reduce(features), scan)

    def distances(self, reduced: Array) -> Array:
        """int64 (rows, centroids)."""
        distances = np.empty((len(reduced), len(self.centres)), np.int64)
        for part in chunks(len(reduced), self.centres.size):
            offsets = (reduced[part, None, :].astype(np.int64) << CENTRE_FRACTION) - self.centres
            gaps = np.minimum(np.abs(offsets) >> self.shift, LARGEST_GAP)
            distances[part] = (gaps * gaps).sum(axis=2)
        return distances

    def judge(self, features: Array) -> tuple[Array, Array]:
        """Each window's state (a tie goes to the first), and its anomaly score."""
        if self.baseline and self.baseline.space.is_machine:
            return self.baseline.judge(self.reduce(features))
        distances = self.distances(self.reduce(features))
        states = distances.argmin(axis=1)
        return states, np.minimum(distances.min(axis=1) // self.units[states], LARGEST_ANOMALY)

    def to_bytes(self) -> bytes:
        arrays = stored(self.centres, "<i4"), stored(self.units, "<u4")
        sections = self.input.sections() | (self.projection.sections() if self.projection else {})
        sections[b"CENT"] = container.fields(struct.pack("<I", self.shift), *arrays)
        sections[b"NAME"] = "\n".join(self.names).encode()
        sections[b"FROM"] = bytes.fromhex(self.sketcher)
        sections |= self.baseline.sections() if self.baseline else {}
        return container.pack("centroids", sections)

    @classmethod
    def from_bytes(cls, blob: bytes) -> Self:
        sections = container.unpack(blob, "centroids")
        view = CentroidsView(sections)
        input = Input.from_view(view.input)
        projection = Projection.from_view(view.projection) if view.projection else None
        return cls(
            input,
            projection,
            np.frombuffer(view.centres, "<i4").reshape(-1, view.dimensions),
            view.shift,
            np.frombuffer(view.units, "<u4"),
            tuple(view.names),
            sections[b"FROM"].hex(),
            Baseline.from_sections(sections, feature_space(input, projection), tuple(view.names)),
        )


def learn(sketch: Sketch, k: int | None = None) -> tuple[Baseline, list[str]]:
    """The baseline, and reasons to let it run longer. Without `k`, it says how many states."""
    space, entries = (
        feature_space(sketch.sketcher.input, sketch.sketcher.projection),
        sketch.entries,
    )
    clumps, misfit = find_modes(sketch)
    clumps = clumps[lasting(space, clumps)]
    groups = _grouped(space, clumps, _SAME, k or 1)
    modes = Modes.joined([clumps[group].pooled() for group in groups])
    kept, found = np.ones(len(modes), bool), Baseline(space, modes, np.arange(len(modes)), ())
    if entries and entries.lasting.any():
        if entries.taken >= _LISTED * sketch.windows:  # so no state depends on the sums
            kept, misfit = trusted(space, modes, entries) & (misfit <= 1), 0
        modes, owners, gains, stays = united(space, modes[kept], entries.thinned(), _SAME)
        found = Baseline(space, modes, owners, (), gains=gains, stays=stays)
    baseline, warnings = arranged(replace(found, checks=space.checks(sketch.sums)), k)
    if misfit > 1:
        warnings.insert(0, UNFIT if misfit > _FALSE else _UNEXPLAINED)
    for group in compress(groups, kept):
        mode = clumps[group].pooled()
        state = baseline.names[baseline.judge(np.rint(mode.means))[0][0]]
        if moved := space.wander(mode, clumps[group], state):
            warnings.append(f"the baseline is still changing: {moved}; let it run longer")
    return baseline, list(dict.fromkeys(warnings))


def arranged(baseline: Baseline, k: int | None) -> tuple[Baseline, list[str]]:
    """It as `k` states with plain names, and a warning if there are too few states for that."""
    space, count, warnings = baseline.space, int(baseline.owners.max()) + 1, []
    if k and k > count:
        warnings.append(f"the sketch shows only {count} distinct states; leave out -k")
        for _ in range(min(k - count, MOST_MODES - len(baseline.modes))):
            baseline = _divided(baseline)
    if k and k < count:
        means = Modes.joined([baseline.state(state) for state in range(count)]).means
        cloud = Cloud(means[:, space.scored], baseline.windows())
        joined = np.unique(cloud.nearest(cloud.k_means(k, 8, 0))[0], return_inverse=True)[1]
        baseline = replace(baseline, owners=joined[baseline.owners])
    places = [space.rank(baseline.state(state)) for state in np.unique(baseline.owners)]
    ranks = np.argsort(np.argsort(places, kind="stable"))
    names = tuple(f"state {index + 1}" for index in range(len(ranks)))
    return replace(baseline, owners=ranks[baseline.owners], names=names), warnings


def rejects(baseline: Baseline, sketch: Sketch) -> bool:
    """Whether a sketch holds a lasting state in which this baseline raises the alarm.

    The sums are asked by themselves too, since the list leaves out what raised an alarm.
    """
    summed, warnings = learn(replace(sketch, entries=None))
    entries = sketch.entries
    means = [points_of(entries[entries.lasting])] if entries else []
    if not (entries and {UNFIT, _UNEXPLAINED}.intersection(warnings)):
        means.append(np.rint(summed.modes.means))
    return bool((baseline.judge(np.vstack(means))[1] > 100).any())


def false_alarm_share(baseline: Baseline, entries: Entries | None) -> float | None:
    """Returns the share of a list's windows that are likely to lie beyond the edge."""
    if not entries:
        return None
    outside = [baseline.judge(drawn, brief=True)[1] > 100 for drawn in draws(entries)]
    windows = np.mean(outside, axis=1) @ entries.counts + entries.forgotten
    return min(1.0, float(windows) / entries.taken)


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
    input, hop_s = baseline.space.input, baseline.space.hop_s
    needed = max(_ENOUGH_WINDOWS * input.window / input.hop, _ENOUGH_S / (hop_s or np.inf))
    pairs = zip(baseline.names[first:], baseline.windows()[first:], strict=True)
    if short := [f"{span(count, hop_s)} of `{name}`" for name, count in pairs if count < needed]:
        yield (
            f"the baseline is too short: it holds {listed(short)}, and under "
            f"{span(needed, hop_s)} of a state gives false alarms; {remedy}"
        )


def accepted(baseline: Baseline, points: Array, windows_each: int = 1) -> Baseline:
    """With a new state for each mode of these points that the old ones do not cover."""
    space, cloud = (
        baseline.space,
        Cloud(points[:, baseline.space.scored] * 1.0, np.ones(len(points))),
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
        [clumps[new][g].pooled() for g in _grouped(space, clumps[new], _SAME_SITTING)]
    )
    modes = modes[lasting(space, modes)]
    require_room(len(baseline.modes) + len(modes))
    free = (f"state {number}" for number in range(len(baseline.names) + 1, 1000))
    names = [name for name in free if name not in baseline.names][: len(modes)]
    return replace(
        baseline,
        modes=Modes.joined([baseline.modes, modes[np.argsort(-modes.weights, kind="stable")]]),
        owners=np.append(baseline.owners, len(baseline.names) + np.arange(len(modes))),
        names=(*baseline.names, *names),
    )


def lasting(space: FeatureSpace, modes: Modes) -> Array:
    """Which are not the light, wide smears of starts and stops. Such a mode would hide faults."""
    widths = np.exp(np.log(space.spreads(modes)[:, space.scored]).mean(axis=1))
    usual = np.quantile(widths, 0.5, weights=modes.weights, method="inverted_cdf")
    shares = modes.weights / modes.weights.sum()
    lengths = modes.weights * space.input.hop / space.input.window
    passing = (shares < _PASSING_SHARE) & (widths > usual * np.interp(lengths, *_PASSING_WIDTH))
    passing[shares.argmax()] = False
    return np.asarray(~passing)


def _grouped(space: FeatureSpace, clumps: Modes, within: float, fewest: int = 1) -> list[list[int]]:
    """Join the nearest two for as long as one lies about within the other's edge."""
    groups = [[index] for index in range(len(clumps))]
    while len(groups) > fewest:
        modes = Modes.joined([clumps[group].pooled() for group in groups])
        distances = space.distances(modes.means, modes)
        distances = np.sqrt(distances * distances.T)
        distances[np.tril_indices(len(groups))] = np.inf
        first, second = divmod(int(distances.argmin()), len(groups))
        if distances[first, second] > within:
            break
        groups[first] += groups.pop(second)
    return groups


def _divided(baseline: Baseline) -> Baseline:
    """Halve the heaviest mode along its widest feature. The second half is a new state."""
    heavy = int((baseline.modes.weights * (baseline.stays == alarm.LASTS)).argmax())
    wider = baseline.with_modes(np.append(np.arange(len(baseline.modes)), heavy))
    modes, halves = wider.modes, [heavy, -1]
    widest = int((modes.variances[heavy] * baseline.space.scored).argmax())
    modes.weights[halves] /= 2
    modes.means[halves, widest] += np.array([0.8, -0.8]) * np.sqrt(modes.variances[heavy, widest])
    wider.owners[-1] = baseline.owners.max() + 1
    return wider


def trusted(space: FeatureSpace, modes: Modes, entries: Entries) -> Array:
    """Returns which modes hold listed windows, and few of a brief state that often came back.

    A sketch cannot tell a fault of ten seconds, heard twenty times, from a state of 200 seconds.
    """
    inside = space.distances(points_of(entries), modes) <= 1
    passing = ~entries.lasting & (VISIT * entries.counts >= _VISITS * entries.stays)
    return np.asarray(entries.counts * passing @ inside < _PASSING * (entries.counts @ inside))


def united(
    space: FeatureSpace, modes: Modes, entries: Entries, same: float
) -> tuple[Modes, Array, Array, Array]:
    """Returns the modes with the entries after them, and each one's state, gains and stay.

    A lasting entry joins the state of a mode, or of a commoner entry, within `same` edges.
    """
    entries = entries[np.lexsort((-entries.counts, ~entries.lasting))]
    gains = np.array([alarm_rule.entry_gains(row) for row in (entries.spreads / FINE).tolist()])
    listed = Modes(1.0 * entries.counts, points_of(entries), space.variances(gains))
    count, every = len(modes), Modes.joined([modes, listed])
    stays = np.append(np.full(count, LASTS), np.where(entries.lasting, LASTS, entries.stays))
    distances, owners = space.distances(listed.means, every), list(range(count))
    for at, row in enumerate(distances):
        # To a state's first mode only, or all the speeds of a machine would chain into one.
        firsts = np.unique(owners, return_index=True)[1]
        joins = len(firsts) and (row[firsts].min() <= same or not entries.lasting[at])
        owners.append(int(row[firsts].argmin()) if joins else len(firsts))
    # A mode keeps the windows that its entries do not account for.
    every.weights[:count] -= np.bincount(owners[count:], entries.counts, count)[:count]
    gains = np.vstack([space.gains(modes), gains])
    every = replace(every, weights=np.maximum(every.weights, 1))
    return every, np.array(owners), gains, stays


def draws(entries: Entries) -> Iterator[Array]:
    """Yields, for each entry, features such as its windows had."""
    random = np.random.default_rng(0)
    for centre, spreads in zip(points_of(entries), entries.spreads, strict=True):
        deviations = np.pad(spreads / FINE - FLOOR, (1, 2))
        yield np.rint(random.normal(centre, deviations, (_DRAWS, len(centre))))


def points_of(entries: Entries) -> Array:
    """Returns the centres as features, of which the last two watch the sensor."""
    return np.pad(entries.centres, ((0, 0), (0, 2))).astype(float)
