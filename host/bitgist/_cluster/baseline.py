"""Baseline: a machine's healthy states, how they are learnt, and the centroids that store them."""

import hashlib
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bitgist._cluster.feature_spaces import EDGE, Check, FeatureSpace, feature_space, listed
from bitgist._cluster.kmeans import Cloud
from bitgist._cluster.modes import find_modes
from bitgist._cluster.observation import Modes
from bitgist._core.arrays import Array, chunks, saturate, stored
from bitgist._core.input import Input
from bitgist._core.model import Rule, Verdict, check_names, decide
from bitgist._core.sketch import Sketch
from bitgist._core.sketcher import Projection
from bitgist._errors import BitgistError
from bitgist_shared import container, limits
from bitgist_shared.container import Reader, require
from bitgist_shared.decisions import alarm
from bitgist_shared.decisions.alarm import MOST_MODES
from bitgist_shared.sketchers import (
    CENTRE_FRACTION,
    LARGEST_ANOMALY,
    LARGEST_GAP,
    CentroidsView,
    space_of,
)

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
_FALSE = 4  # a misfit from which on most healthy windows are outside the modes
_UNEXPLAINED = (
    "these states explain the sketch poorly, so expect false alarms; `bitgist accept` each healthy "
    "state that raises one"
)
UNFIT = (
    "the sums hold more states than can be located, so an alarm from them would be false most of "
    "the time; calibrate again while the machine goes through all its states, and let it run"
)


@dataclass(frozen=True, eq=False)
class Baseline:
    space: FeatureSpace
    modes: Modes  # their weights are windows
    owners: Array  # each mode's state
    names: tuple[str, ...]  # of the states
    checks: Sequence[Check] = ()
    rise: int = 0  # windows; 0 leaves it to the space
    pin: str = ""

    def state(self, index: int) -> Modes:
        return self.modes[self.owners == index].pooled()

    def windows(self) -> Array:
        return np.bincount(self.owners, self.modes.weights, len(self.names))

    def judge(self, points: Array) -> tuple[Array, Array]:
        """Each point's state and score, in the board's integers."""
        centres, gains = self._integers()
        costs = np.empty((len(points), len(centres)), np.int64)
        for part in chunks(len(points), centres.size):
            gaps = np.abs(points[part, None].astype(np.int64) - centres)
            distances = np.minimum(gaps * gains >> alarm.GAIN_SHIFT, alarm.MOST_DISTANCE)
            costs[part] = (((distances**2 + 32) >> 6) ** 2).sum(axis=2)
        roots = np.sqrt(costs.min(axis=1)).astype(np.int64)
        return self.owners[costs.argmin(axis=1)], roots * 100 // alarm.ONE

    def rule(self) -> Rule:
        (centres, gains), rise = self._integers(), self.rise or self.space.rise
        clear = min(2 * rise, self.space.clear)
        patience = rise + (_PATIENCE - 1) * self.space.rise
        times = [min(windows, _LONGEST) for windows in (rise, clear, patience)]
        times += [round(alarm.EDGE * each**4) for each in (self.space.inside, self.space.still)]
        sizes = centres.shape[1], len(centres), len(self.checks)
        parts = [
            struct.pack(alarm.SETTINGS, *times, *sizes, self.space.is_machine, self.pin.encode())
        ]
        parts += [stored(self.owners, "u1"), *(stored(row, "<i2") for row in centres)]
        parts += [stored(row, "<u2") for row in gains]
        parts += [struct.pack(alarm.CHECK, *check) for check in self.checks]
        return Rule("alarm", container.fields(*parts))

    def sections(self) -> dict[bytes, bytes]:
        """BASE is for the host alone, which needs the modes themselves to accept more."""
        modes = self.modes
        arrays = (stored(each, "<f4") for each in (modes.weights, modes.means, modes.variances))
        return self.rule().sections() | {b"BASE": b"".join(arrays)}

    @classmethod
    def from_sections(
        cls, sections: container.Sections, space: FeatureSpace, names: tuple[str, ...]
    ) -> Self | None:
        if not (rule := Rule.read(sections)):
            return None
        require(rule.name == "alarm", "malformed (its decision is for another kind of file)")
        decision = rule.start(len(names))
        assert isinstance(decision, alarm.Decision)
        count, reader = len(decision.owners), Reader(sections, b"BASE")
        weights, means, variances = (
            np.frombuffer(reader.take(4 * count * size), "<f4").astype(float).reshape(count, -1)
            for size in (1, space.dimensions, space.dimensions)
        )
        reader.finish()
        require(
            len(decision.centres[0]) == space.dimensions
            and set(decision.owners) == set(range(len(names)))
            and np.isfinite(np.hstack([weights, means, variances])).all()
            and weights.min() > 0
            and variances.min() >= 0,
            "malformed (its baseline)",
        )
        owners = np.array(list(decision.owners))
        checks = [(a, b, c, d) for a, b, c, d in decision.checks]
        modes = Modes(weights[:, 0], means, variances)
        return cls(space, modes, owners, names, checks, decision.rise, decision.pin)

    def _integers(self) -> tuple[Array, Array]:
        # From what is stored, so that a reloaded baseline gives the same alarm.
        means, variances = (
            each.astype(np.float32).astype(float)
            for each in (self.modes.means, self.modes.variances)
        )
        scored = self.space.scored
        reach = self.space.spreads(Modes(self.modes.weights, means, variances))
        gains = (alarm.ONE << alarm.GAIN_SHIFT) / (reach * EDGE * scored.sum() ** 0.25)
        gains = np.clip(np.rint(gains), 1, alarm.MOST_GAIN).astype(np.int64) * scored
        return saturate(np.rint(means)), gains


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
    """The baseline, and reasons to let it run longer. Without `k`, every mode is a state."""
    space = feature_space(sketch.sketcher.input, sketch.sketcher.projection)
    clumps, misfit = find_modes(sketch)
    clumps = clumps[lasting(space, clumps)]
    groups = _grouped(space, clumps, _SAME, k or 1)
    modes = Modes.joined([clumps[group].pooled() for group in groups])
    baseline, warnings = arranged(space, modes, space.checks(sketch.sums), k)
    if misfit > 1:
        warnings.insert(0, UNFIT if misfit > _FALSE else _UNEXPLAINED)
    for mode, group in enumerate(groups):
        state = baseline.names[baseline.judge(np.rint(modes.means[[mode]]))[0][0]]
        if moved := space.wander(modes[[mode]], clumps[group], state):
            warnings.append(f"the baseline is still changing: {moved}; let it run longer")
    return baseline, list(dict.fromkeys(warnings))


def arranged(
    space: FeatureSpace, modes: Modes, checks: Sequence[Check], k: int | None
) -> tuple[Baseline, list[str]]:
    """These modes as `k` states, and a warning if there are too few modes for that."""
    warnings = []
    if k and k > len(modes):
        warnings.append(f"the sketch shows only {len(modes)} distinct states; leave out -k")
        modes = _divided(space, modes, min(k, MOST_MODES))
    owners = np.arange(len(modes))
    if k and k < len(modes):
        cloud = Cloud(modes.means[:, space.scored], modes.weights)
        owners = np.unique(cloud.nearest(cloud.k_means(k, 8, 0))[0], return_inverse=True)[1]
    places = [space.rank(modes[owners == state].pooled()) for state in np.unique(owners)]
    ranks = np.argsort(np.argsort(places, kind="stable"))
    names = tuple(f"state {index + 1}" for index in range(len(ranks)))
    return Baseline(space, modes, ranks[owners], names, checks), warnings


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
    input, hop_s = baseline.space.input, baseline.space.hop_s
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


def _divided(space: FeatureSpace, modes: Modes, count: int) -> Modes:
    """Halve the heaviest along its widest feature. Both halves keep the whole's spread."""
    while len(modes) < count:
        heavy = int(modes.weights.argmax())
        halves = modes[[heavy, heavy]].scaled(0.5)
        widest = int((halves.variances[0] * space.scored).argmax())
        halves.means[:, widest] += np.array([0.8, -0.8]) * np.sqrt(halves.variances[0, widest])
        modes = Modes.joined([modes[np.arange(len(modes)) != heavy], halves])
    return modes
