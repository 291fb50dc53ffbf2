"""Which boards need attention, and which may be pooled to learn from.

Decoding a sketch, as `bitgist drift` does, takes about half a second. So all boards are first
screened with a few matrix products, and those that this leaves in doubt are decoded.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from bitgist._cluster import alarm_log, peers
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
from bitgist._fleet.store import Board, Collected, Designs, Ends, Store, store_if_any
from bitgist._folder.baselines import board_key
from bitgist._folder.workspace import Workspace
from bitgist._words import counted, timestamp
from bitgist_shared import fleet

SILENT_S = 3 * fleet.HEARTBEAT_S

_DRAWS = 1000  # from each healthy mode, to stand for its sketch
_BASELINE_WINDOWS = 500  # that a first day needs to be decoded into a baseline
_EXPLAINED = 0.07  # a distance below which the screen is trusted
_PRESENT = 0.005  # of a first day, from which on a mode counts as part of it
_MOST_DECODED = 50
_MOST_DESCRIBED = 5  # of the boards that the screen alone shows to have drifted
_UNNAMED = "it does something that is not in its baseline"
_RETIRED = "its encoder is retired, so `cluster` leaves it out; flash it again"
_CALIBRATED_ELSEWHERE = "it was calibrated in another folder, so its sketch cannot be judged here"
_NAMESAKE = "another board has this name; flash one again with another --name"


class Scores(NamedTuple):
    drift: float | None  # 1 is the edge of the ordinary; None when there is no telling
    change: str  # the drift in words
    oddness: float | None


def rank(store: Store, designs: Designs, thorough: bool = False) -> dict[str, Any]:
    """The JSON of `fleet status`: every board, the most worrying first.

    It holds the sketches of at most a few hundred boards at a time, however many there are.
    """
    listened, boards = store.listened(), list(store.boards())
    notes = {b.id: [*b.status.get("problems", ()), *[NEEDS_FLASH] * (not b.signed)] for b in boards}
    alike: dict[str, tuple[Sketcher, list[Board]]] = {}
    for board in boards:
        found = Collected(store, designs, board.id)
        if sketcher := found.sketcher:
            alike.setdefault(sketcher.hash, (sketcher, []))[1].append(board)
            if sketcher.hash != designs.present:
                notes[board.id].append(_RETIRED)
        elif found.counted:
            notes[board.id].append(_CALIBRATED_ELSEWHERE)
    for first, second in pairwise(board for board in boards if not is_silent(board, listened)):
        if first.name == second.name:
            notes[second.id].append(_NAMESAKE)

    scores: dict[str, Scores] = {}
    most, undecoded = len(boards) if thorough else _MOST_DECODED, 0
    for sketcher, group in alike.values():
        judged, more = _judge(sketcher, group, store, designs, most)
        scores, undecoded = scores | judged, undecoded + more
    standings = [
        _standing(b, is_silent(b, listened), store.alarms(b.id), scores.get(b.id), notes[b.id])
        for b in boards
    ]
    return {
        "boards": sorted(standings, key=_worry),
        "samples": sum(board.samples for board in boards),
        "lost": sum(board["lost"] for board in standings),
        "dropped": store.dropped(),
        "collected_until": timestamp(listened) if listened else None,
        "undecoded": undecoded,  # boards whose drift was only screened, and is in doubt
        "needs_flash": store.outdated(),
    }


def is_silent(board: Board, listened: float | None) -> bool:
    return not board.online or (listened or 0) - board.last_seen > SILENT_S


def _standing(
    board: Board, silent: bool, alarms: list[dict[str, Any]], found: Scores | None, notes: list[str]
) -> dict[str, Any]:
    drift, change, oddness = found or (None, "", None)
    lasting = alarms[-1]["cause"] if alarms and alarms[-1]["end"] is None else None
    # The log tells, if a namesake's state has taken the place of this board's at the broker.
    in_alarm = bool(board.state.get("alarm", lasting is not None))
    logged = alarms[-1].get("level") if lasting else None
    danger, lost = in_alarm and board.state.get("level", logged) == "danger", alarm_log.lost(alarms)
    notes = notes + [f"{counted(lost, 'alarm')} left its log before being collected"] * bool(lost)
    disarmed, last_seen = bool(board.status.get("disarmed")), timestamp(board.last_seen)
    concerns = {  # the most worrying first
        "danger": (danger, lasting or "it is in alarm"),
        "alarm": (in_alarm, lasting or "it is in alarm"),
        "disarmed": (disarmed, "it was armed, and is not; send it its centroids again"),
        "silent": (silent, f"nothing has come since {last_seen}"),
        "drifting": ((drift or 0) >= 1, change),
        "odd": ((oddness or 0) >= 1, "it does something that its peers do not"),
    }
    return {
        "name": board.name,
        "id": board.id,
        "samples": board.samples,
        **{word: applies for word, (applies, _) in concerns.items()},
        "last_seen": last_seen,
        "level": "danger" if danger else "warning" if in_alarm else "ok",
        "lost": lost,
        "drift": drift,
        "oddness": oddness,
        **{key: board.state.get(key) for key in ("state", "label", "mm_s", "hours")},
        **{key: board.status.get(key) for key in ("missed", "dropped")},
        "alarms": [each | {"time": timestamp(each["time"])} for each in alarms],
        "concerns": [word for word, (applies, _) in concerns.items() if applies],
        "reasons": [*dict.fromkeys(text for applies, text in concerns.values() if applies), *notes],
    }


def _worry(board: dict[str, Any]) -> tuple[Any, ...]:
    flags = [board[word] for word in ("danger", "alarm", "disarmed", "silent", "drifting", "odd")]
    flags.append(len(board["reasons"]) > len(board["concerns"]))
    size = max(board["drift"] or 0, board["oddness"] or 0)
    return *(not flag for flag in flags), -size, board["name"]


def _judge(
    sketcher: Sketcher, group: Sequence[Board], store: Store, designs: Designs, most_decoded: int
) -> tuple[dict[str, Scores], int]:
    """The scores of boards that share a sketcher, and how many more were worth decoding."""

    @lru_cache(maxsize=1)
    def ends_of(index: int) -> Ends | None:
        return Collected(store, designs, group[index].id).ends()

    def decodable(index: int) -> bool:
        ends = ends_of(index)
        first = ends.first.windows if ends and ends.first else 0
        return bool(armed[index]) or (is_machine and first >= _BASELINE_WINDOWS)

    armed = [designs.baseline(board, sketcher) for board in group]
    is_machine = feature_space(sketcher.input, sketcher.projection).is_machine
    changes = _screened(sketcher, armed, ends_of)
    drifts = {at: (size, _UNNAMED) for at, (_, size) in changes.items()}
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
            drifts[index] = worst.severity, f"for {worst.share:.0%} of the time, {worst.words}"
    oddness = peers.oddness(len(group), lambda at: it.last.sums if (it := ends_of(at)) else None)
    scores = {b.id: Scores(*drifts.get(at, (None, "")), oddness[at]) for at, b in enumerate(group)}
    return scores, max(0, len(doubtful) - most_decoded)


def _screened(
    sketcher: Sketcher, armed: Sequence[Baseline | None], ends_of: Callable[[int], Ends | None]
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


class Member(NamedTuple):
    name: str
    held: int | None  # the checksum of its centroids
    in_alarm: bool
    endings: set[str | None]  # of the alarms that it has logged


def members(workspace: Workspace) -> dict[str, Member]:
    """The boards that have been collected, by their keys."""
    with store_if_any(workspace) as store:
        if not store:
            return {}
        return {
            board_key(board.id): Member(
                board.name,
                board.status.get("slots", {}).get("centroids"),
                bool(board.state.get("alarm")),
                {alarm.get("ending") for alarm in store.alarms(board.id)},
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
    with store_if_any(workspace) as store:
        if not (store and (sketcher := workspace.find("sketcher"))):
            return
        designs = Designs(workspace)

        def history(index: int) -> Collected:
            return Collected(store, designs, boards[index].id)

        def in_all(index: int) -> Sums | None:
            return whole.sums if (whole := history(index).whole()) else None

        def lately(index: int) -> Sums | None:
            return ends.last.sums if (ends := history(index).ends()) else None

        boards = [
            board
            for board in store.boards()
            if board_key(board.id) in wanted
            and (used := Collected(store, designs, board.id).sketcher)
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
