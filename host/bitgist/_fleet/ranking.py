"""Which boards need attention, and which may be pooled to learn from.

Decoding a sketch, as `bitgist drift` does, takes about half a second. So all boards are first
screened with a few matrix products, and those that this leaves in doubt are decoded.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from bitgist._cluster import peers
from bitgist._cluster.baseline import Baseline, learn
from bitgist._cluster.drift import Shift, compare
from bitgist._cluster.feature_spaces import feature_space
from bitgist._cluster.observation import Modes
from bitgist._core.arrays import saturate
from bitgist._core.merging import check_alike
from bitgist._core.provenance import distinct
from bitgist._core.sketch import Sketch, Sums
from bitgist._core.sketcher import Sketcher
from bitgist._fleet.messages import NEEDS_FLASH
from bitgist._fleet.store import FILE_NAME, Board, Designs, Ends, History, Store, open_store
from bitgist._folder.baselines import board_key
from bitgist._folder.workspace import Workspace
from bitgist_shared import fleet

_DRAWS = 1000  # from each healthy mode, to stand for its sketch
_BASELINE_WINDOWS = 500  # that a first day needs to be decoded into a baseline
_EXPLAINED = 0.07  # a distance below which the screen is trusted
_PRESENT = 0.005  # of a first day, from which on a mode counts as part of it
_MOST_DESCRIBED = 5  # of the boards that the screen alone shows to have drifted
_UNNAMED = "it does something that is not in its baseline"

_EndsOf = Callable[[int], Ends | None]

SILENT_S = 3 * fleet.HEARTBEAT_S
_MOST_DECODED = 50


class Drift(NamedTuple):
    size: float  # from 1 on, it has drifted
    words: str


def judge(
    sketcher: Sketcher, armed: Sequence[Baseline | None], ends_of: _EndsOf, most_decoded: int
) -> tuple[dict[int, Drift], int]:
    """For boards of one sketcher, by number; and how many more were worth decoding."""
    changes = _screened(sketcher, armed, ends_of)
    found = {at: Drift(size, _UNNAMED) for at, (_, size) in changes.items() if size is not None}
    is_machine = feature_space(sketcher.input, sketcher.projection).is_machine

    def decodable(index: int) -> bool:
        ends = ends_of(index)
        first = ends.first.windows if ends and ends.first else 0
        return bool(armed[index]) or (is_machine and first >= _BASELINE_WINDOWS)

    plain, doubtful = [], []
    for index, (distance, size) in sorted(changes.items(), key=lambda each: -each[1].distance):
        if (size or 0) >= 1:
            plain.append(index)
        elif size is None or distance > _EXPLAINED:
            doubtful.append(index)
    doubtful = list(filter(decodable, doubtful))
    chosen = doubtful + list(filter(decodable, plain[:_MOST_DESCRIBED]))
    for index in chosen[:most_decoded]:
        ends = ends_of(index)
        assert ends
        if baseline := armed[index]:
            worst = compare(baseline, ends.last).shifts[0]
        else:
            worst = _since(ends.first or ends.last, ends.last)
        if worst.severity >= 1 or index not in plain:
            words = f"for {worst.share:.0%} of the time, {worst.words}"
            found[index] = Drift(worst.severity, words)
    return found, max(0, len(doubtful) - most_decoded)


def _screened(
    sketcher: Sketcher, armed: Sequence[Baseline | None], ends_of: _EndsOf
) -> dict[int, peers.Change]:
    def first(index: int) -> Sums | None:
        return ends.first.sums if (ends := ends_of(index)) and ends.first else None

    def last_if(baseline: Baseline | None) -> Callable[[int], Sums | None]:
        return lambda at: (
            ends.last.sums if armed[at] is baseline and (ends := ends_of(at)) else None
        )

    changes: dict[int, peers.Change] = {}
    for baseline in dict.fromkeys(armed):
        if baseline:
            states = _sketched(sketcher, baseline.outline().modes)
            changes |= peers.departure(len(armed), states, last_if(baseline))
        else:
            changes |= peers.drift(len(armed), first, last_if(None))
    return changes


def _since(first: Sketch, last: Sketch) -> Shift:
    """The worst shift. Decoding can overlook a brief state, so each is sought in `first` too."""
    from scipy.optimize import nnls

    baseline = learn(first)[0]
    shifts, old = compare(baseline, last).shifts, baseline.outline().modes
    if not (far := [shift for shift in shifts if shift.severity >= 1]):
        return shifts[0]
    means = np.array([shift.mean for shift in far])
    new = Modes(np.ones(len(far)), means, np.tile(np.median(old.variances, axis=0), (len(far), 1)))
    waves = [each.waves.ravel() for each in _sketched(first.sketcher, Modes.joined([new, old]))]
    shares = nnls(np.transpose(waves), first.sums.waves.ravel())[0]
    unseen = (shift for shift, share in zip(far, shares, strict=False) if share < _PRESENT)
    return next(chain(unseen, shifts[len(far) :]), far[0]._replace(severity=0))


def _sketched(sketcher: Sketcher, modes: Modes) -> list[Sums]:
    noise = np.random.default_rng(0).normal(size=(_DRAWS, sketcher.dimensions))
    return [
        Sums.of_reduced(sketcher, saturate(np.rint(mean + noise * np.sqrt(variance))))
        for mean, variance in zip(modes.means, modes.variances, strict=True)
    ]


@dataclass
class Standing:
    board: Board
    silent: bool
    alarms: list[dict[str, Any]]
    notes: list[str]
    drift: float | None = None  # 1 is the edge of the ordinary; None when there is no telling
    change: str = ""
    oddness: float | None = None  # likewise

    @property
    def alarm(self) -> bool:
        """Its log tells, if a namesake's state has taken the place of its own at the broker."""
        return bool(self.board.state.get("alarm", self._lasting))

    @property
    def _lasting(self) -> list[str]:
        return [alarm["cause"] for alarm in self.alarms[-1:] if alarm["end"] is None]

    @property
    def disarmed(self) -> bool:
        return bool(self.board.status.get("disarmed"))

    @property
    def drifting(self) -> bool:
        return (self.drift or 0) >= 1

    @property
    def odd(self) -> bool:
        return (self.oddness or 0) >= 1

    @property
    def concerns(self) -> list[str]:
        words = ("alarm", "disarmed", "silent", "drifting", "odd")
        return [word for word in words if getattr(self, word)]

    @property
    def reasons(self) -> list[str]:
        possible = (
            (self.alarm, self._lasting[0] if self._lasting else "it is in alarm"),
            (self.disarmed, "it was armed, and is not; send it its centroids again"),
            (self.silent, f"nothing has come since {timestamp(self.board.last_seen)}"),
            (self.drifting, self.change),
            (self.odd, "it does something that its peers do not"),
        )
        return [text for applies, text in possible if applies] + self.notes

    def to_json(self) -> dict[str, Any]:
        board = self.board
        return {
            "name": board.name,
            "id": board.id,
            "samples": board.samples,
            "alarm": self.alarm,
            "disarmed": self.disarmed,
            "last_seen": timestamp(board.last_seen),
            "silent": self.silent,
            "drifting": self.drifting,
            "drift": self.drift,
            "odd": self.odd,
            "oddness": self.oddness,
            "state": board.state.get("state"),
            "label": board.state.get("label"),
            "missed": board.status.get("missed"),
            "dropped": board.status.get("dropped"),
            "alarms": [each | {"time": timestamp(each["time"])} for each in self.alarms],
            "reasons": self.reasons,
        }


@dataclass
class Ranking:
    standings: list[Standing]  # the most worrying first
    listened: float | None
    dropped: dict[str, int]
    undecoded: int  # boards whose drift was only screened, and is in doubt
    outdated: list[str]  # the names that publish without signing

    @property
    def samples(self) -> int:
        return sum(each.board.samples for each in self.standings)


def rank(store: Store, designs: Designs, thorough: bool = False) -> Ranking:
    """Holds the sketches of at most a few hundred boards at a time, however many there are."""
    listened = store.listened()
    standings: list[Standing] = []
    alike: dict[str, list[Standing]] = {}  # by sketcher
    for board in store.boards():
        silent = is_silent(board, listened)
        notes = list(board.status.get("problems", ())) + [NEEDS_FLASH] * (not board.signed)
        standings.append(standing := Standing(board, silent, store.alarms(board.id), notes))
        history = History(store, designs, board.id)
        if history.sketcher:
            alike.setdefault(history.sketcher.hash, []).append(standing)
            if history.sketcher.hash != designs.present:
                notes.append("its encoder is retired, so `cluster` leaves it out; flash it again")
        elif history.counted:
            notes.append("it was calibrated in another folder, so its sketch cannot be judged here")
    _note_namesakes(standings)

    most = len(standings) if thorough else _MOST_DECODED
    undecoded = sum(_judge(group, store, designs, most) for group in alike.values())
    return Ranking(
        sorted(standings, key=_worry), listened, store.dropped(), undecoded, store.outdated()
    )


def is_silent(board: Board, listened: float | None) -> bool:
    return not board.online or (listened or 0) - board.last_seen > SILENT_S


def timestamp(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _judge(group: Sequence[Standing], store: Store, designs: Designs, most_decoded: int) -> int:
    """Boards that have the same sketcher. Returns how many more were worth decoding."""

    @lru_cache(maxsize=1)
    def ends(index: int) -> Ends | None:
        return History(store, designs, group[index].board.id).ends()

    def last_day(index: int) -> Sums | None:
        return found.last.sums if (found := ends(index)) else None

    sketcher = History(store, designs, group[0].board.id).sketcher
    assert sketcher
    armed = [designs.baseline(each.board, sketcher) for each in group]
    drifts, undecoded = judge(sketcher, armed, ends, most_decoded)
    for index, oddness in enumerate(peers.oddness(len(group), last_day)):
        group[index].oddness = oddness
        if index in drifts:
            group[index].drift, group[index].change = drifts[index]
    return undecoded


def _note_namesakes(by_name: Sequence[Standing]) -> None:
    for first, second in pairwise(each for each in by_name if not each.silent):
        if first.board.name == second.board.name:
            second.notes.append("another board has this name; flash one again with another --name")


def _worry(each: Standing) -> tuple[Any, ...]:
    size = max(each.drift or 0, each.oddness or 0)
    flags = each.alarm, each.disarmed, each.silent, each.drifting, each.odd, bool(each.notes)
    return *(not flag for flag in flags), -size, each.board.name


class Member(NamedTuple):
    name: str
    held: int | None  # the checksum of its centroids
    in_alarm: bool
    has_alarmed: bool


def members(workspace: Workspace) -> dict[str, Member]:
    """The boards that have been collected, by their keys."""
    if not (path := workspace.folder / FILE_NAME).exists():
        return {}
    with open_store(path) as store:
        return {
            board_key(board.id): Member(
                board.name,
                board.status.get("slots", {}).get("centroids"),
                bool(board.state.get("alarm")),
                bool(store.alarms(board.id)),
            )
            for board in store.boards()
        }


def odd_ones(sketches: Sequence[Sketch], names: Sequence[str]) -> set[int]:
    """Which of these to leave out: the odd machines' sketches, their earlier snapshots included."""
    if len(sketches) < peers.FEWEST:
        return set()
    check_alike(sketches, names)
    latest = [sketches[index] for index in distinct([s.provenance for s in sketches], names)[0]]
    found = peers.oddness(len(latest), lambda index: latest[index].sums)
    odd = [each.provenance for each, size in zip(latest, found, strict=True) if (size or 0) >= 1]
    return {at for at, it in enumerate(sketches) if any(o.shared(it.provenance) for o in odd)}


def collected(
    workspace: Workspace, wanted: Collection[str], keep_odd: bool
) -> Iterator[tuple[str, Sketch | None]]:
    """The key and sketch of each wanted board that uses the folder's sketcher; None if odd."""
    path, sketcher = workspace.folder / FILE_NAME, workspace.find("sketcher")
    if not (sketcher and path.exists()):
        return
    with open_store(path) as store:
        designs = Designs(workspace)

        def history(index: int) -> History:
            return History(store, designs, boards[index].id)

        def in_all(index: int) -> Sums | None:
            return whole.sums if (whole := history(index).whole()) else None

        def lately(index: int) -> Sums | None:
            return ends.last.sums if (ends := history(index).ends()) else None

        boards = [
            board
            for board in store.boards()
            if board_key(board.id) in wanted
            and (used := History(store, designs, board.id).sketcher)
            and used.hash == sketcher.hash
        ]
        # A fault of a few days hardly shows in a year's sums, but it fills their far list.
        odd = {
            index
            for sums_of in (() if keep_odd else (in_all, lately))
            for index, size in enumerate(peers.oddness(len(boards), sums_of))
            if (size or 0) >= 1
        }
        for index, board in enumerate(boards):
            if (whole := history(index).whole()) and whole.windows:
                yield board_key(board.id), None if index in odd else whole
