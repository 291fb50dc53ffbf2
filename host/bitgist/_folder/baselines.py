"""baselines.json: every baseline of a folder, with the boards that it belongs to and its past."""

import re
from base64 import b64decode, b64encode
from collections import ChainMap
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from bitgist._cluster.baseline import Baseline, Centroids
from bitgist._core.sketch import Sketch
from bitgist._folder.atomic import writing
from bitgist._folder.workspace import Workspace, read_stored
from bitgist_shared.container import header

EVERY_BOARD = "all"  # the group of the boards that have no other baseline

_UNKNOWN_BOARD = "0" * 16  # the one that a folder in the first layout armed by cable
_FIRST_LAYOUT = "retired/baseline-*.bitgist", "baselines/[0-9]*.bitgist", "baseline.bitgist"
_BY_BOARD = "armed", "joining", "cables"


def board_key(board_id: str) -> str:
    """A board's id as sketches and logs hold it: its last 8 bytes, in hex."""
    return board_id[-16:].rjust(16, "0")


@dataclass(frozen=True)
class Version:
    """A baseline at one time. The centroids hold its modes, names, pin and persistence."""

    blob: str  # the centroids, in base64
    accepts: list[int]  # for each state: 0 if it was learnt, or n for the nth `accept`
    streams: dict[str, int] = field(default_factory=dict)  # the first windows of each: learnt from
    facts: dict[str, Any] = field(default_factory=dict)  # what `cluster` reported

    @classmethod
    def of(cls, centroids: Centroids) -> Self:
        return cls(b64encode(centroids.to_bytes()).decode(), [0] * len(centroids.names))

    @cached_property
    def centroids(self) -> Centroids:
        return Centroids.from_bytes(b64decode(self.blob))

    @cached_property
    def checksum(self) -> int:
        """By which a board says what it holds."""
        return header(b64decode(self.blob))[3]

    def changed(self, centroids: Centroids) -> Self:
        """The next version. States that are only added count as one `accept`."""
        old, new = (list(map(bytes, each.centres)) for each in (self.centroids, centroids))
        afresh = self.of(centroids)
        if not (set(old) <= set(new) or set(new) <= set(old)):
            return afresh
        numbers = dict(zip(old, self.accepts, strict=True))
        accepts = [numbers.get(centre, max(self.accepts) + 1) for centre in new]
        return replace(self, blob=afresh.blob, accepts=accepts)


@dataclass(frozen=True)
class Record:
    """The baseline of one board, or of a named group."""

    owner: str  # the board's key, or the group's name
    history: list[Version] = field(default_factory=list)  # the last one is in force
    draft: Version | None = None  # found by `cluster`, and not yet sent

    @property
    def is_group(self) -> bool:
        return not re.fullmatch("[0-9a-f]{16}", self.owner)

    @property
    def last_alarm(self) -> Version | None:
        """The last version in force that held an alarm."""
        return next((each for each in self.history[::-1] if each.centroids.baseline), None)

    @property
    def current(self) -> Version:
        """What is in force, or else the draft."""
        return self.history[-1] if self.history else self.newest

    @property
    def newest(self) -> Version:
        return self.draft or self.history[-1]

    @property
    def judging(self) -> Baseline | None:
        """What drift is measured from: an armed baseline, or a machine's states from `cluster`."""
        baseline = self.current.centroids.baseline
        return baseline if baseline and (self.history or baseline.space.is_machine) else None


class Baselines:
    """A folder's records, and each board's part in them. Changes are in memory until `save`."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._tables = {name: ChainMap({}, table) for name, table in _stored(workspace).items()}
        self.records: ChainMap[str, Record] = self._tables["records"]  # by owner
        # By board: whose baseline it has, whose draft it is to get, and how it was attached.
        self.armed, self.joining, self.cables = (self._tables[name] for name in _BY_BOARD)

    def save(self) -> None:
        """Write the changes over the file as it is now. What changed last comes last in it."""
        with self._workspace.locked():
            data: dict[str, Any] = _stored(self._workspace)
            for name, table in self._tables.items():
                kept = {key: data[name][key] for key in data[name] if key not in table.maps[0]}
                data[name] = kept | {key: value for key, value in table.maps[0].items() if value}
            data["records"] = list(map(asdict, data["records"].values()))
            self._workspace.save_json("baselines", data)
            for pattern in _FIRST_LAYOUT:
                for path in self._workspace.folder.glob(pattern):
                    with writing(path):
                        path.unlink()

    def enforce(self, record: Record, version: Version, board: str | None = None) -> None:
        """Put a version in force, in place of any draft. `board` has been sent it."""
        same = bool(record.history) and record.current.blob == version.blob
        earlier = record.history[:-1] if same else record.history
        self.records[record.owner] = Record(record.owner, [*earlier, version])
        if board:
            self.armed[board], self.joining[board] = record.owner, None

    def recognise(self, board: str, held: int | None) -> None:
        """Find a new board's record by the checksum of its centroids, if the folder has them."""
        if not held or board in self.armed:
            return
        for record in reversed([*self.records.values()]):
            if held in (checksums := [version.checksum for version in record.history]):
                if not record.is_group:
                    until = len(checksums) - checksums[::-1].index(held)
                    record = self.records[board] = Record(board, record.history[:until])
                self.armed[board] = record.owner
                return

    def knows(self, held: int) -> bool:
        """Whether centroids with this checksum have been in force."""
        return any(v.checksum == held for each in self.records.values() for v in each.history)

    def adopt(self, board: str, centroids: Centroids) -> Record:
        """Make what a board has learnt or accepted without this folder its own baseline."""
        before, own = self.armed_on(board), self.records.get(board, Record(board))
        version = before.current.changed(centroids) if before else Version.of(centroids)
        draft = own.draft if self.joining.get(board) else None  # or it would undo an accept
        self.records[board] = Record(board, [*(before or own).history, version], draft)
        self.armed[board] = board
        return self.records[board]

    def armed_on(self, board: str, seen: bool = True) -> Record | None:
        """A board's record. One whose centroids were never `seen` may be the unknown board."""
        return self.records.get(self.armed.get(board, "" if seen else _UNKNOWN_BOARD))

    def meant_for(self, board: str) -> Record | None:
        return self.records.get(self.joining.get(board) or self.armed.get(board, EVERY_BOARD))

    def for_sketch(self, sketch: Sketch | None) -> Record | None:
        """The record of the board that made a sketch; or else the folder's only one."""
        for stream in sketch.provenance.streams if sketch else ():
            if record := self.armed_on(stream[:8].hex()):
                return record
        if owners := set(self.armed.values()):
            return self.records.get(EVERY_BOARD if len(owners) > 1 else owners.pop())
        records = sorted(self.records.values(), key=lambda record: bool(record.history))
        return records[-1] if records else None

    def known(self) -> dict[int, Centroids]:
        """All the centroids that the folder has held, by their checksums."""
        versions = (v for each in self.records.values() for v in (*each.history, each.draft) if v)
        return {version.checksum: version.centroids for version in versions}


def _stored(workspace: Workspace) -> dict[str, dict[str, Any]]:
    def parse(data: dict[str, Any]) -> dict[str, dict[str, Any]]:
        records = {each["owner"]: _record(**each) for each in data["records"]}
        return {"records": records} | {name: dict(data[name]) for name in _BY_BOARD}

    found = workspace.parse_json("baselines", parse, "restore it from a copy")
    return found or _migrated(workspace)


def _record(owner: str, history: list[Any], draft: Any) -> Record:
    record = Record(owner, [Version(**each) for each in history], draft and Version(**draft))
    if not (history or draft) or len(record.current.accepts) != len(record.current.centroids.names):
        raise ValueError
    return record


def _migrated(workspace: Workspace) -> dict[str, dict[str, Any]]:
    """The tables of a folder in the first layout, whose boards are known only by checksums."""
    history: list[Version] = []
    for path in (path for each in _FIRST_LAYOUT for path in sorted(workspace.folder.glob(each))):
        centroids = read_stored(path, "centroids")
        history.append(history[-1].changed(centroids) if history else Version.of(centroids))
    shown, found = workspace.find_json("clusters") or {}, workspace.find("centroids")
    draft = replace(Version.of(found), facts=shown) if found else None
    if draft and any(draft.blob == each.blob for each in history):
        history[-1], draft = replace(history[-1], facts=shown), None
    cable, records = shown.get("armed"), {}
    if history and (cable or not shown.get("fleet")):
        records[_UNKNOWN_BOARD], history = Record(_UNKNOWN_BOARD, history), []
    if history or draft:
        records[EVERY_BOARD] = Record(EVERY_BOARD, history, draft)
    cables = {_UNKNOWN_BOARD: cable} if cable else {}
    return {"records": records, "armed": {}, "joining": {}, "cables": cables}
