"""Baseline: a machine's healthy states, and the centroids that take them to a board."""

import hashlib
import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bitgist._cluster.feature_spaces import Check, FeatureSpace, feature_space
from bitgist._cluster.observation import Mixture, Modes
from bitgist._core.arrays import Array, in_chunks, saturate, stored
from bitgist._core.input import Input
from bitgist._core.model import Rule, Verdict, check_names, decide
from bitgist._core.sketcher import Projection, Sketcher
from bitgist._errors import BitgistError
from bitgist_shared import alarm_rule, container, decisions, limits, sketchers
from bitgist_shared.container import Reader, expect
from bitgist_shared.decisions import alarm
from bitgist_shared.sketchers import CENTRE_FRACTION

_PATIENCE = 12  # times as long as a steady departure takes
_LONGEST, _LONGEST_RISE = 65535, 60_000  # windows
_COVERED = 40  # the score up to which a mode's mean lies well within another mode


def plain_names(count: int) -> tuple[str, ...]:
    return tuple(f"state {index + 1}" for index in range(count))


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

    def of_states(self, kept: list[int]) -> Self:
        """Returns it with only these states' modes, numbered afresh."""
        some = self.with_modes(np.isin(self.owners, kept))
        return replace(some, owners=np.searchsorted(kept, some.owners))

    def extended(self, modes: Modes, owners: Array) -> Self:
        """Returns it with more states, which `owners` numbers from 0."""
        if len(self.modes) + len(modes) > alarm_rule.MOST_MODES:
            raise BitgistError(
                f"a baseline holds at most {alarm_rule.MOST_MODES} modes; learn a new one with "
                "`bitgist calibrate`, `bitgist sketch` and `bitgist cluster --afresh --deploy`"
            )
        count, modes = len(self.names), Modes.joined([self.modes, modes])
        free = [name for name in plain_names(1000)[count:] if name not in self.names]
        names = (*self.names, *free[: owners.max() + 1])
        return replace(self, modes=modes, owners=np.r_[self.owners, count + owners], names=names)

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

    def states(self) -> Modes:
        """Returns each state's lasting modes, pooled."""
        lasts = self.stays == alarm.LASTS
        return self.modes[lasts].grouped(self.owners[lasts])

    def descriptions(self) -> list[str]:
        states = self.states()
        return [self.space.describe(mean, states) for mean in states.means]

    def mixture(self) -> Mixture:
        """Returns a machine's modes in the user's units."""
        modes, space = self.modes, self.space
        factors = np.sqrt(modes.variances)[:, None] * np.diag(space.slope())
        return Mixture(modes.weights, space.features(modes.means), factors).normalised()

    def shares(self) -> Array:
        return np.asarray(self.windows() / self.modes.weights.sum())

    def windows(self) -> Array:
        return np.bincount(self.owners, self.modes.weights, len(self.names))

    def judge(self, points: Array, brief: bool = False) -> tuple[Array, Array]:
        """Each point's state and score, in the board's integers, by the lasting modes or by all."""
        used = brief | (self.stays == alarm.LASTS)
        centres, gains = self._centres()[used], self._sharpened[used]
        costs = in_chunks(lambda x: _costs(np.abs(x[:, None] - centres), gains), points, gains.size)
        roots = np.sqrt(costs.min(axis=1)).astype(np.int64)
        return self.owners[used][costs.argmin(axis=1)], roots * 100 // alarm.ONE

    def danger(self, points: Array) -> Array:
        """How far each point is above the loudest lasting modes. Danger begins at 100."""
        above = points - self._centres()[self.stays == alarm.LASTS].max(axis=0)
        costs = _costs(above.clip(0), self.space.danger * (self.gains[0] > 0))
        return np.asarray(np.sqrt(costs) * 100 // alarm.ONE)

    def rise_for(self, seconds: float) -> int:
        if not (hop_s := self.space.hop_s):
            raise BitgistError("--persist needs data with a rate; give `bitgist sketch` its --rate")
        if not 0 < seconds / hop_s <= _LONGEST_RISE:
            raise BitgistError(f"--persist is above 0, and at most {_LONGEST_RISE * hop_s:,.0f} s")
        return math.ceil(seconds / hop_s)

    def limit_for(self, mm_s: float) -> int:
        if (level := self.space.level(mm_s)) is None:
            raise BitgistError(
                "a limit in mm/s needs vibration features of accelerations in g, mg or m/s^2, at "
                "25 Hz or more; leave out --limit-mm-s"
            )
        means = self.lasting().modes.means
        if level <= (loudest := means[means[:, 0].argmax()])[0]:
            raise BitgistError(
                f"the machine reaches {self.space.velocity(loudest):.3g} mm/s in a healthy state, "
                f"which a limit of {mm_s:g} would call danger; give a higher one"
            )
        return level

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
        return saturate(np.rint(self.modes.means.astype(np.float32))).astype(np.int64)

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
        owners, stays, gains = (np.array(x, int) for x in (rule.owners, rule.stays, rule.gains))
        expect(gains.shape[1] == space.dimensions, "its baseline")

        def floats(size: int) -> Array:
            return np.frombuffer(reader.take(4 * size), "<f4").astype(float)

        weights, means = floats(len(owners)), np.array(rule.centres, float)
        variances = space.variances(gains)
        if version == 1 or not space.danger:
            means, variances = floats(2 * gains.size).reshape(2, *gains.shape)
        reader.finish()
        expect(
            set(owners[stays == alarm.LASTS]) == set(owners) == set(range(len(names)))
            and np.isfinite(np.column_stack([weights, means, variances])).all()
            and weights.min() > 0
            and variances.min() >= 0,
            "its baseline",
        )
        chosen = rule.checks, rule.rise, rule.pin, rule.danger_pin, rule.limit, rule.sensitivity
        modes = Modes(weights, means, variances)
        return cls(space, modes, owners, names, *chosen, version, gains, stays)


def _costs(gaps: Array, gains: Array) -> Array:
    distances = np.minimum(gaps.astype(np.int64) * gains >> alarm.GAIN_SHIFT, alarm.MOST_DISTANCE)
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

    @classmethod
    def of(cls, baseline: Baseline, sketcher: str, old: "Centroids | None" = None) -> Self:
        """Those of a baseline's states. States that `old` has keep their centres and edges."""
        states, space, shift = baseline.states(), baseline.space, old.shift if old else 6
        centres = np.rint(states.means.clip(-32768, 32767) * 2**CENTRE_FRACTION).astype(np.int32)
        edges = 2 * states.variances.sum(axis=1) * 4.0 ** (CENTRE_FRACTION - shift)
        units = np.clip(edges / 100, 1, 2**29).astype(np.uint32)
        if old:
            centres[: len(old.names)], units[: len(old.names)] = old.centres, old.units
        where = space.input, space.projection
        return cls(*where, centres, shift, units, baseline.names, sketcher, baseline)

    @property
    def name(self) -> str:
        """Of its content."""
        return hashlib.sha256(self.to_bytes()).hexdigest()[:16]

    @property
    def space_crc(self) -> int:
        """Names the features that are judged, in a board's log of alarms."""
        return sketchers.space_of(container.Sections(self._space_sections()))

    def _space_sections(self) -> dict[bytes, bytes]:
        return self.input.sections() | (self.projection.sections() if self.projection else {})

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

    def _distances(self, reduced: Array) -> Array:
        offsets = (reduced[:, None].astype(np.int64) << CENTRE_FRACTION) - self.centres
        gaps = np.minimum(np.abs(offsets) >> self.shift, sketchers.LARGEST_GAP)
        return np.asarray((gaps * gaps).sum(axis=2))

    def judge(self, features: Array) -> tuple[Array, Array]:
        """Each window's state (a tie goes to the first), and its anomaly score."""
        if self.baseline and self.baseline.space.is_machine:
            return self.baseline.judge(self.reduce(features))
        distances = in_chunks(self._distances, self.reduce(features), self.centres.size)
        states = distances.argmin(axis=1)
        scores = distances.min(axis=1) // self.units[states]
        return states, np.minimum(scores, sketchers.LARGEST_ANOMALY)

    def fits(self, sketcher: Sketcher) -> bool:
        """Whether they judge the very features that this encoder sketches."""
        theirs = replace(self, input=sketcher.input, projection=sketcher.projection)
        return self.space_crc == theirs.space_crc

    def only(self, kept: list[int]) -> Self:
        """Returns them with just these states, whose numbers are given in order."""
        assert self.baseline
        names = tuple(self.names[state] for state in kept)
        baseline = replace(self.baseline.of_states(kept), names=names)
        centres, units = self.centres[kept], self.units[kept]
        return replace(self, centres=centres, units=units, names=names, baseline=baseline)

    def keeping(self, old: "Centroids", wanted: Sequence[int]) -> tuple[Self, list[int]]:
        """Returns them with the wanted old states that they do not cover, and which those are."""
        assert self.baseline and old.baseline
        before = old.baseline.lasting()
        uncovered = before.owners[self.baseline.judge(np.rint(before.modes.means))[1] > _COVERED]
        if not (kept := [state for state in wanted if state in uncovered]):
            return self, []
        more = before.of_states(kept)
        return self.of(self.baseline.extended(more.modes, more.owners), self.sketcher, self), kept

    def named(self, names: Sequence[str]) -> Self:
        if len(names) != len(self.names) or len(set(names)) != len(names):
            raise BitgistError(f"there are {len(self.names)} states; give each a name of its own")
        baseline = self.baseline and replace(self.baseline, names=tuple(names))
        return replace(self, names=tuple(names), baseline=baseline)

    def renamed(self, changes: Mapping[str, str]) -> Self:
        """Returns them with some new names. A state is given by its name, or by its number."""
        names, numbers = list(self.names), [str(at + 1) for at in range(len(self.names))]
        for old, new in changes.items():
            if old not in (*self.names, *numbers):
                raise BitgistError(f"there is no state {old!r}; there are {', '.join(self.names)}")
            names[(self.names if old in self.names else numbers).index(old)] = new
        return self.named(names)

    def inheriting(self, old: "Centroids") -> Self:
        """Returns them with the old settings, and the old names of the states that remain."""
        if not ((new := self.baseline) and (before := old.baseline)):
            return self
        hops = (before.space.hop_s or 1) / (new.space.hop_s or 1)
        rise = 0 if before.rise in (0, before.space.rise) else max(1, round(before.rise * hops))
        limit = (before.limit_mm_s and new.space.level(before.limit_mm_s)) or new.limit
        new = replace(new, pin=before.pin, rise=rise, limit=limit, sensitivity=before.sensitivity)
        new = replace(new, danger_pin=before.danger_pin if new.space.danger else "")
        names = list(self.names)
        if old.space_crc == self.space_crc:
            owners, scores = before.judge(np.rint(new.states().means))
            for state in np.argsort(scores):
                name = old.names[owners[state]]
                if scores[state] <= 100 and name not in names and not name.startswith("state "):
                    names[state] = name
        return replace(self, baseline=new).named(names)

    def configured(
        self,
        *,
        pin: str | None = None,
        danger_pin: str | None = None,
        persist: float | None = None,
        limit_mm_s: float | None = None,
        sensitivity: int | None = None,
    ) -> Self:
        """Returns them with these settings of the alarm. None keeps one, and 0 is no limit."""
        if not (baseline := self.baseline):
            return self
        given = {"pin": pin, "danger_pin": danger_pin, "sensitivity": sensitivity}
        changes: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
        if persist is not None:
            changes["rise"] = baseline.rise_for(persist)
        if limit_mm_s is not None:
            changes["limit"] = baseline.limit_for(limit_mm_s) if limit_mm_s else alarm.NO_LIMIT
        if danger_pin or limit_mm_s or sensitivity not in (None, baseline.sensitivity):
            changes["version"] = 2
        baseline = replace(baseline, **changes)
        if baseline.danger_pin and not baseline.space.danger:
            raise BitgistError("only vibration has a level for danger; leave out --danger-pin")
        if baseline.pin and baseline.pin == baseline.danger_pin:
            raise BitgistError(f"pin {baseline.pin} cannot show both levels; give each its own")
        return replace(self, baseline=baseline)

    def to_bytes(self) -> bytes:
        arrays = stored(self.centres, "<i4"), stored(self.units, "<u4")
        sections = self._space_sections()
        sections[b"CENT"] = container.fields(struct.pack("<I", self.shift), *arrays)
        sections[b"NAME"] = "\n".join(self.names).encode()
        sections[b"FROM"] = bytes.fromhex(self.sketcher)
        sections |= self.baseline.sections() if self.baseline else {}
        return container.pack("centroids", sections)

    @classmethod
    def from_bytes(cls, blob: bytes) -> Self:
        sections = container.unpack(blob, "centroids")
        view = sketchers.CentroidsView(sections)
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
