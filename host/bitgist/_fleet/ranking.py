"""Which boards need attention.

Decoding a sketch, as `bitgist drift` does, takes about half a second. So all boards are first
screened with a few matrix products, and those that this leaves in doubt are decoded.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from bitgist._cluster import alarm_log, peers
from bitgist._cluster.baseline import Baseline
from bitgist._cluster.drift import Shift, compare
from bitgist._cluster.feature_spaces import feature_space
from bitgist._cluster.learning import learn
from bitgist._cluster.observation import Modes
from bitgist._core.arrays import saturate
from bitgist._core.sketch import Sketch, Sums
from bitgist._core.sketcher import Sketcher
from bitgist._fleet.messages import NEEDS_FLASH
from bitgist._fleet.store import Board, Designs, Store
from bitgist._words import counted, timestamp

_DRAWS = 1000  # from each healthy mode, to stand for its sketch
_BASELINE_WINDOWS = 500  # that a first day needs to be decoded into a baseline
_EXPLAINED = 0.07  # a distance below which the screen is trusted
_PRESENT = 0.005  # of a first day, from which on a mode counts as part of it
_MOST_DECODED = 50
_MOST_DESCRIBED = 5  # of the boards that the screen alone shows to have drifted
_CONCERNS = "danger", "alarm", "disarmed", "silent", "drifting", "odd"  # the most worrying first
_UNNAMED = "it does something that is not in its baseline"
_DISARMED = "it was armed, and is not; send it its centroids again"

Drift = tuple[float | None, str]  # its size, on which 1 is the edge of the ordinary, and its words


def rank(store: Store, thorough: bool = False) -> dict[str, Any]:
    """The JSON of `fleet status`: every board, the most worrying first.

    It holds the sketches of at most a few hundred boards at a time, however many there are.
    """
    boards, designs, alike = list(store.boards()), store.designs, defaultdict(list)
    for board in boards:
        if board.encoder in designs.sketchers:
            alike[board.encoder].append(board)
    drifts, odd, undecoded = dict[str, Drift](), dict[str, float | None](), 0
    for encoder, group in alike.items():
        most = len(group) if thorough else _MOST_DECODED
        found, more = _drifts(store, designs.sketchers[encoder], group, most)
        drifts, undecoded = drifts | found, undecoded + more
        odd |= oddness(store, group)
    live = Counter(board.name for board in boards if not board.silent)
    standings = [
        _standing(b, drifts.get(b.id, (None, "")), odd.get(b.id), _notes(b, designs, live[b.name]))
        for b in boards
    ]
    listened = store.kept("listened")
    return {
        "boards": sorted(standings, key=_worry),
        "samples": sum(board.samples for board in boards),
        "lost": sum(board["lost"] for board in standings),
        "dropped": store.dropped(),
        "collected_until": timestamp(listened) if listened else None,
        "undecoded": undecoded,  # boards whose drift was only screened, and is in doubt
        "needs_flash": store.outdated(),
    }


def oddness(store: Store, group: list[Board]) -> dict[str, float | None]:
    """How unlike its peers' each board's last day is, by its id."""
    sizes = peers.oddness(len(group), _days(store, group))
    return {board.id: size for board, size in zip(group, sizes, strict=True)}


def _notes(board: Board, designs: Designs, namesakes: int) -> list[str]:
    """What is amiss with a board, short of a concern."""
    ours, lost = board.encoder in designs.sketchers, alarm_log.lost(board.alarms)
    retired, foreign = ours and board.encoder != designs.present, board.encoder and not ours
    notes = {
        NEEDS_FLASH: not board.signed,
        "its encoder is retired, so `cluster` leaves it out; flash it again": retired,
        "it was calibrated in another folder, so its sketch cannot be judged here": foreign,
        "another board has this name; flash one again with another --name": namesakes > 1,
        f"{counted(lost, 'alarm')} left its log before being collected": lost,
    }
    return [*board.status.get("problems", ()), *(text for text in notes if notes[text])]


def _standing(board: Board, drift: Drift, odd: float | None, notes: list[str]) -> dict[str, Any]:
    # The log tells, if a namesake's state has taken the place of this board's at the broker.
    raised, last_seen = board.raised or {}, timestamp(board.last_seen)
    in_alarm, cause = bool(board.state.get("alarm", raised)), raised.get("cause", "it is in alarm")
    danger = in_alarm and (raised | board.state).get("level") == "danger"
    checks = {
        "danger": danger and cause,
        "alarm": in_alarm and cause,
        "disarmed": board.status.get("disarmed") and _DISARMED,
        "silent": board.silent and f"nothing has come since {last_seen}",
        "drifting": (drift[0] or 0) >= 1 and drift[1],
        "odd": (odd or 0) >= 1 and "it does something that its peers do not",
    }
    concerns = {word: reason for word, reason in checks.items() if reason}
    return {
        "name": board.name,
        "id": board.id,
        "samples": board.samples,
        **{word: word in concerns for word in _CONCERNS},
        "last_seen": last_seen,
        "level": "danger" if danger else "warning" if in_alarm else "ok",
        "lost": alarm_log.lost(board.alarms),
        "drift": drift[0],
        "oddness": odd,
        **{key: board.state.get(key) for key in ("state", "label", "mm_s", "hours")},
        **{key: board.status.get(key) for key in ("missed", "dropped")},
        "alarms": [each | {"time": timestamp(each["time"])} for each in board.alarms],
        "concerns": list(concerns),
        "reasons": [*dict.fromkeys(concerns.values()), *notes],
    }


def _worry(board: dict[str, Any]) -> tuple[Any, ...]:
    flags = [*(board[word] for word in _CONCERNS), len(board["reasons"]) > len(board["concerns"])]
    size = max(board["drift"] or 0, board["oddness"] or 0)
    return *(not flag for flag in flags), -size, board["name"]


def _drifts(
    store: Store, sketcher: Sketcher, group: list[Board], most_decoded: int
) -> tuple[dict[str, Drift], int]:
    """The drift of boards that share a sketcher, and how many more were worth decoding."""
    known, is_machine = store.designs.centroids, feature_space(sketcher.input).is_machine
    armed: dict[str, Baseline] = {
        board.id: held.baseline
        for board in group
        if (held := known.get(board.held)) and held.baseline and held.sketcher == sketcher.hash
    }

    def decodable(board: Board) -> bool:
        first = board.id not in armed and is_machine and store.day(board, first=True)
        return board.id in armed or bool(first and first.windows >= _BASELINE_WINDOWS)

    changes = _screened(store, sketcher, group, armed)
    drifts = {board: (change.size, _UNNAMED) for board, change in changes.items()}
    plain, doubtful = [], []
    for board in sorted((b for b in group if b.id in changes), key=lambda b: -changes[b.id][0]):
        distance, size = changes[board.id]
        if (size or 0) >= 1:
            plain.append(board)
        elif (size is None or distance > _EXPLAINED) and decodable(board):
            doubtful.append(board)
    for board in [*doubtful, *filter(decodable, plain[:_MOST_DESCRIBED])][:most_decoded]:
        first, last, baseline = store.day(board, first=True), store.day(board), armed.get(board.id)
        assert last
        worst = compare(baseline, last).shifts[0] if baseline else _since(first or last, last)
        if worst.severity >= 1 or board not in plain:
            drifts[board.id] = worst.severity, f"for {worst.share:.0%} of the time, {worst.words}"
    return drifts, max(0, len(doubtful) - most_decoded)


def _screened(
    store: Store, sketcher: Sketcher, group: list[Board], armed: dict[str, Baseline]
) -> dict[str, peers.Change]:
    """How far each board's last day is from its baseline; without one, from its first day."""
    changes: dict[str, peers.Change] = {}
    if len(armed) < len(group):
        found = peers.drift(len(group), _days(store, group, first=True), _days(store, group))
        changes = {group[at].id: change for at, change in found.items()}
    for baseline in dict.fromkeys(armed.values()):
        own = [board for board in group if armed.get(board.id) is baseline]
        states = _sketched(sketcher, baseline.outline().modes)
        found = peers.departure(len(own), states, _days(store, own))
        changes |= {own[at].id: change for at, change in found.items()}
    return changes


def _days(store: Store, group: list[Board], first: bool = False) -> Callable[[int], Sums | None]:
    return lambda at: day.sums if (day := store.day(group[at], first)) else None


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
