"""Which boards need attention: those in alarm, then the disarmed, silent, drifting and odd."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from itertools import pairwise
from typing import Any

from bitgist._fleet import drifting
from bitgist._fleet.history import Designs, Ends, History
from bitgist._fleet.messages import NEEDS_FLASH
from bitgist._fleet.store import Board, Store
from bitgist._learn import peers
from bitgist._learn.sums import Sums
from bitgist_shared import fleet

SILENT_S = 3 * fleet.HEARTBEAT_S
_MOST_DECODED = 50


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
    drifts, undecoded = drifting.judge(sketcher, armed, ends, most_decoded)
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
