"""baselines.json: every baseline of a folder, with the boards that it belongs to and its past."""

import base64
import re
from collections.abc import Collection
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bitgist._cluster.baseline import Baseline, Centroids
from bitgist._core.sketch import Sketch
from bitgist._folder.atomic import writing
from bitgist._folder.workspace import Workspace, read_stored
from bitgist_shared.container import header

EVERY_BOARD = "all"  # the group of the boards that have no other baseline

_FIRST_LAYOUT = "retired/baseline-*.bitgist", "baselines/[0-9]*.bitgist", "baseline.bitgist"


def board_key(board_id: str) -> str:
    """A board's id as sketches and logs hold it: its last 8 bytes, in hex."""
    return board_id[-16:].rjust(16, "0")


@dataclass(frozen=True)
class Version:
    """A baseline at one time. The centroids hold its modes, names, pin and persistence."""

    blob: bytes
    accepts: list[int]  # for each state: 0 if `cluster` found it, or n for the nth `accept`
    streams: dict[str, int] = field(default_factory=dict)  # windows of each that were learnt from
    facts: dict[str, Any] = field(default_factory=dict)  # what `cluster` reported

    @cached_property
    def centroids(self) -> Centroids:
        return Centroids.from_bytes(self.blob)

    @classmethod
    def of(cls, centroids: Centroids) -> Self:
        return cls(centroids.to_bytes(), [0] * len(centroids.names))

    def followed_by(self, centroids: Centroids) -> Self:
        """Returns the version of what a board holds in its place: more states, or other ones."""
        count = len(self.accepts)
        if not np.array_equal(centroids.centres[:count], self.centroids.centres):
            return self.of(centroids)
        added = [max(self.accepts) + 1] * (len(centroids.names) - count)
        return self.changed(centroids, self.accepts + added)

    def changed(self, centroids: Centroids, accepts: list[int] | None = None) -> Self:
        return replace(self, blob=centroids.to_bytes(), accepts=accepts or self.accepts)


@dataclass(frozen=True)
class Record:
    """The baseline of one board, or of a named group."""

    owner: str  # the board's key, or the group's name
    boards: list[str] = field(default_factory=list)  # that were armed with it
    history: list[Version] = field(default_factory=list)  # the last one is in force
    draft: Version | None = None  # found by `cluster`, and not yet sent
    joining: list[str] = field(default_factory=list)  # boards that the draft is meant for
    cable: str | None = None  # "virtual" or "attached", if a board was last armed by cable

    @property
    def is_group(self) -> bool:
        return not re.fullmatch("[0-9a-f]{16}", self.owner)

    @property
    def armed(self) -> Centroids | None:
        return self.history[-1].centroids if self.history else None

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

    def knows(self, held: int | None) -> bool:
        """Whether centroids with this checksum have been in force."""
        return any(header(version.blob)[3] == held for version in self.history)

    @classmethod
    def brought(cls, board: str, centroids: Centroids, before: Self | None) -> Self:
        """The record of a board that holds centroids which the folder has not seen."""
        history = before.history if before else []
        version = history[-1].followed_by(centroids) if history else Version.of(centroids)
        return cls(board, [board], [*history, version], cable=before.cable if before else None)

    def in_force(self, version: Version, boards: Collection[str] = ()) -> Self:
        """The record with this version as its last, and these boards among its own."""
        same = bool(self.history) and self.history[-1].blob == version.blob
        history = [*self.history[: len(self.history) - same], version]
        own = sorted({*self.boards, *boards})
        joining = [board for board in self.joining if board not in own]
        return replace(self, boards=own, history=history, draft=None, joining=joining)


@dataclass(frozen=True)
class Baselines:
    records: list[Record]  # the one that changed last comes last

    @classmethod
    def load(cls, workspace: Workspace) -> Self:
        found = workspace.parse_json(
            "baselines",
            lambda data: [_record(**each) for each in data["baselines"]],
            "restore it from a copy",
        )
        return cls(_migrated(workspace) if found is None else found)

    @classmethod
    def put(cls, workspace: Workspace, *changed: Record) -> None:
        """Store these records in one write. Their boards leave every other record."""
        with workspace.locked():
            armed = {board for each in changed for board in each.boards}
            joining = {board for each in changed for board in each.joining}
            records = [
                replace(
                    each,
                    boards=sorted(set(each.boards) - armed),
                    joining=sorted(set(each.joining) - joining),
                    cable=None if each.boards and armed.issuperset(each.boards) else each.cable,
                )
                for each in cls.load(workspace).records
                if all(each.owner != new.owner for new in changed)
            ]
            kept = [_plain(each) for each in (*records, *changed) if each.history or each.draft]
            workspace.save_json("baselines", {"baselines": kept})
            for pattern in _FIRST_LAYOUT:
                for path in workspace.folder.glob(pattern):
                    with writing(path):
                        path.unlink()

    def named(self, owner: str) -> Record | None:
        return next((each for each in self.records if each.owner == owner), None)

    def armed_on(self, board_id: str, held: int | None = None) -> Record | None:
        """The record that a board was armed from. `held` is the checksum of its centroids."""
        board, latest = board_key(board_id), self.records[::-1]
        if found := next((each for each in latest if board in each.boards), None):
            return found
        found = next((each for each in latest if each.knows(held)), None)
        return found if not found or found.is_group else Record(board, history=found.history)

    def of(self, board_id: str, held: int | None = None) -> Record | None:
        """The record that a board is to be sent."""
        joined = (each for each in self.records if board_key(board_id) in each.joining)
        return next(joined, None) or self.armed_on(board_id, held) or self.named(EVERY_BOARD)

    def for_sketch(self, sketch: Sketch | None) -> Record | None:
        """The record of the board that made a sketch; or else the folder's only one."""
        for stream in sketch.provenance.streams if sketch else ():
            if record := self.armed_on(stream[:8].hex()):
                return record
        owned = [each for each in self.records if each.boards]
        if len(owned) > 1:
            return self.named(EVERY_BOARD)
        armed = [each for each in self.records if each.history]
        return next(reversed(owned or armed or self.records), None)

    @property
    def boards(self) -> set[str]:
        return {board for each in self.records for board in each.boards}

    def known(self) -> list[Centroids]:
        """All the centroids that the folder has held, to read old alarms by."""
        versions = (v for each in self.records for v in (*each.history, each.draft) if v)
        return [Centroids.from_bytes(blob) for blob in dict.fromkeys(v.blob for v in versions)]


def _plain(item: Any) -> Any:
    """The item as JSON holds it."""
    if isinstance(item, Record | Version):
        return {each.name: _plain(getattr(item, each.name)) for each in fields(item)}
    if isinstance(item, bytes):
        return base64.b64encode(item).decode()
    return list(map(_plain, item)) if isinstance(item, list) else item


def _record(history: list[Any], draft: Any, **rest: Any) -> Record:
    def version(blob: str, **more: Any) -> Version:
        return Version(base64.b64decode(blob, validate=True), **more)

    record = Record(
        history=[version(**v) for v in history], draft=draft and version(**draft), **rest
    )
    if not (history or draft) or len(record.current.accepts) != len(record.current.centroids.names):
        raise ValueError
    return record


def _migrated(workspace: Workspace) -> list[Record]:
    """The records of a folder in the first layout, whose boards are known only by checksums."""
    retired, undoable, frozen = (
        [Version.of(read_stored(path, "centroids")) for path in sorted(workspace.folder.glob(each))]
        for each in _FIRST_LAYOUT
    )
    shown, found = workspace.find_json("clusters") or {}, workspace.find("centroids")
    history, accepts = [], list[int]()
    for number, version in enumerate([*undoable, *frozen]):
        count = len(version.accepts)
        accepts = (accepts + [number] * count)[:count]
        history.append(replace(version, accepts=accepts))
    draft = Version.of(found) if found else None
    if draft and any(draft.blob == each.blob for each in history):
        history[-1], draft = replace(history[-1], facts=shown), None
    elif draft:
        draft = replace(draft, facts=shown)
    if history and shown.get("fleet"):
        retired, history = [], [*retired, *history]
    records = [Record(each.centroids.name, history=[each]) for each in retired]
    if history and (cable := shown.get("armed")):
        records.append(Record(history[-1].centroids.name, history=history, cable=cable))
        history = []
    if history or draft:
        records.append(Record(EVERY_BOARD, history=history, draft=draft))
    return records
