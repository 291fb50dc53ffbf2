"""Which sketches `cluster` learns from, and which it leaves out because they hold an alarm."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from bitgist._cluster import editing
from bitgist._cluster.baseline import rejects
from bitgist._commands.alarms import stored_alarms
from bitgist._commands.history import History, board_of
from bitgist._commands.session import Session
from bitgist._core.provenance import distinct
from bitgist._core.sketch import Sketch
from bitgist._errors import BitgistError
from bitgist._fleet import ranking
from bitgist._folder.baselines import EVERY_BOARD, Baselines, Record, Version, board_key
from bitgist._words import listed

Files = dict[str, Sketch]  # by name

_MOST_NAMED = 10
_LEFT_OUT = (
    "Left out, as unlike the other machines: {}. "
    "Look at them; if they are healthy, add --keep-odd.",
    "Left out, as they have been in alarm: {}.",
    "Left out, with no sketch by this folder's encoder: {}. "
    "`bitgist flash --broker` gives a board the encoder.",
)


class Source(NamedTuple):
    name: str
    sketch: Sketch | None  # None if it is unlike the other machines
    boards: list[str]  # none for a sketch of files


@dataclass
class Healthy:
    """The sum of the sources that can be learnt from."""

    sketch: Sketch | None = None
    names: list[str] = field(default_factory=list)
    streams: dict[str, int] = field(default_factory=dict)  # windows of each that are in it

    def add(self, other: "Healthy") -> None:
        parts = [each for each in (self.sketch, other.sketch) if each]
        self.sketch = Sketch.chained(parts) if parts[1:] else next(iter(parts), None)
        self.names += other.names
        self.streams |= other.streams


class Sources:
    """The sketches at hand. `board` is the attached board's key, and `mine` its record."""

    def __init__(self, session: Session, board: str | None, mine: Record | None) -> None:
        self._session, self._board, self._mine = session, board, mine
        self.store = Baselines.load(session.workspace)
        self.history = History(session.workspace, session.reporter.note)
        self._members = ranking.members(session.workspace)
        pulled = map(board_of, self.history.snapshots.values())
        self._known = {board, *pulled, *self._members, *self.store.boards}
        self.fleet = False
        self.boards: list[str] = []  # that were considered
        self.odd: list[str] = []
        self.alarmed: list[str] = []
        self.absent: list[str] = []  # of the fleet, with no sketch by this folder's encoder
        self.guards: dict[bytes, Version] = {}  # the baselines that those were armed with
        self.last: Sketch | None = None

    def armed_on(self, board: str) -> Record | None:
        if board == self._board:
            return self._mine
        member = self._members.get(board)
        unowned = (each for each in self.store.records if each.cable and not each.boards)
        return self.store.armed_on(board, member and member.held) or (
            None if member else next((e for e in unowned if not e.is_group), None)
        )

    def owner(self, files: Files) -> str:
        """Whose baseline is learnt, when no group is named."""
        if files:
            boards = self._all_boards(files)
            return self._board or (boards.pop() if len(boards) == 1 else EVERY_BOARD)
        if self._board:
            record = self.store.of(self._board)
            if record and self._board in record.joining:
                return record.owner
            return self._mine.owner if self._mine else EVERY_BOARD if self._members else self._board
        boards = set(self._members) or self._all_boards(self._latest(()))
        records = [self.armed_on(board) for board in boards]
        if len({each and each.owner for each in records}) == 1 and (only := records[0]):
            return only.owner if only.is_group else min(boards) if len(boards) == 1 else EVERY_BOARD
        return min(boards) if len(boards) == 1 and not self._members else EVERY_BOARD

    def gather(
        self, files: Files, wanted: Collection[str], keep_odd: bool, afresh: bool, guarded: bool
    ) -> Healthy:
        """The healthy part of these files, or else of what was collected or pulled from boards.

        With no board `wanted`, all are. What is left out is said, with the reason.
        """
        reporter, members = self._session.reporter, self._members
        asked = set() if files else set(members).intersection(wanted or members)
        fleet = ranking.collected(self._session.workspace, asked, keep_odd)
        if asked and (first := next(fleet, None)):
            self.fleet = True
            collected = (Source(members[b].name, s, [b]) for b, s in chain([first], fleet))
            total = self._healthy(collected, afresh, guarded)
            self.absent = sorted(members[board].name for board in asked.difference(self.boards))
        else:
            sources = self._of_files(files or self._latest(wanted), keep_odd)
            total = self._healthy(sources, afresh, guarded)
        if self.fleet and total.names:
            reporter.note(
                f"Learning from the fleet that was collected; boards: {len(total.names):,}."
            )
        alarmed = self.alarmed if total.names else []
        for names, text in zip((self.odd, alarmed, self.absent), _LEFT_OUT, strict=True):
            if names:
                reporter.say(text.format(listed(names, _MOST_NAMED)))
        return total

    def _of_files(self, files: Files, keep_odd: bool) -> Iterator[Source]:
        # A board that lost power can count a stretch twice, differently: pick one by its content.
        names = sorted(files, key=lambda name: list(files[name].sums.totals))
        sketches = [files[name] for name in names]
        odd = set() if keep_odd else ranking.odd_ones(sketches, names)
        rest = [at for at in range(len(names)) if at not in odd]
        kept = distinct([sketches[at].provenance for at in rest], [names[at] for at in rest])[0]
        for at in sorted([*odd, *(rest[at] for at in kept)], key=names.__getitem__):
            boards = self._boards_of(sketches[at])
            yield Source(names[at], None if at in odd else sketches[at], boards)

    def _healthy(self, sources: Iterable[Source], afresh: bool, guarded: bool) -> Healthy:
        """The sum of those that hold no alarm. Sums are never cleared, so a fault stays in them."""
        endings = defaultdict(set, {key: set(each.endings) for key, each in self._members.items()})
        for alarm in stored_alarms(self._session.workspace):
            ending = "replaced" if alarm.get("accepted") else alarm.get("ending")
            endings[board_key(alarm.get("board", ""))].add(ending)
        total, unproved = Healthy(), dict[bytes, tuple[Version, Healthy]]()
        for name, sketch, boards in sources:
            self.boards += boards
            if not sketch:
                self.odd.append(name)
                continue
            self.last = sketch
            streams = {stream.hex(): stop for stream, _, stop in sketch.provenance.records()}
            part = Healthy(sketch, [name], streams)
            guard = self._guard(sketch, boards, afresh) if guarded else None
            in_alarm = any(self._members[b].in_alarm for b in boards if b in self._members)
            # An `accept` replaces an alarm. If something else did, the list keeps the fault out.
            accepted = {"replaced"} if sketch.entries else set()
            alarmed = in_alarm or any(endings[board] - accepted for board in boards)
            unknown = not any(map(self.armed_on, boards))  # it may have armed itself
            if guarded and not (guard or afresh) and (alarmed if unknown else in_alarm):
                self.alarmed.append(name)
            elif not guard or all(n <= guard.streams.get(s, 0) for s, n in streams.items()):
                total.add(part)
            elif alarmed:
                self.alarmed.append(name)
                self.guards[guard.blob] = guard
            else:
                unproved.setdefault(guard.blob, (guard, Healthy()))[1].add(part)
        # A log may not have been pulled, so the sums themselves are asked too.
        for guard, part in unproved.values():
            old = guard.centroids
            assert part.sketch and old.baseline
            if editing.fits(old, part.sketch) and rejects(old.baseline, part.sketch):
                self.alarmed += part.names
                self.guards[guard.blob] = guard
            else:
                total.add(part)
        return total

    def _guard(self, sketch: Sketch, boards: Sequence[str], afresh: bool) -> Version | None:
        """The baseline that may have been judging while these windows were counted."""
        for record in filter(None, map(self.armed_on, boards)):
            if not (version := record.last_alarm):
                continue
            old = version.centroids
            if afresh and old.sketcher == sketch.hash:
                raise BitgistError(
                    "these sums hold all that the board has seen, faults included; to start "
                    "afresh, run `bitgist calibrate` while the machine is healthy, and sketch again"
                )
            if not afresh and old.input.sections() == sketch.sketcher.input.sections():
                return version
        return None

    def _boards_of(self, sketch: Sketch) -> list[str]:
        """The known boards that counted into a sketch. A board's id begins its stream's name."""
        starts = {stream[:8].hex() for stream in sketch.provenance.streams}
        return sorted(each for each in starts if each in self._known or each == board_of(sketch))

    def _all_boards(self, files: Files) -> set[str]:
        return {board for sketch in files.values() for board in self._boards_of(sketch)}

    def _latest(self, wanted: Collection[str]) -> Files:
        """Each board's last snapshot; or a sketch of files, if that is the newest."""
        self._session.workspace.latest_sketch()  # says why, if there is none to read
        every = [(str(path), s, self._boards_of(s)) for path, s in self.history.snapshots.items()]
        ours = [e for e in every if not (wanted and e[2]) or set(e[2]).intersection(wanted)]
        if not ours:
            others = filter(None, map(self.armed_on, every[-1][2]))
            if any(each.cable != "virtual" for each in others):
                raise BitgistError(
                    "the sketches here are another machine's; run `bitgist sketch` on this board, "
                    "or give machines that are alike one baseline with --group NAME"
                )
            ours = every[-1:]
        name, newest, boards = ours[-1]
        latest = {
            tuple(s.provenance.streams): (name, s)
            for name, s, b in ours
            if b and s.hash == newest.hash
        }
        return dict(latest.values()) if boards else {name: newest}
