"""Which sketches `cluster` learns from, and which it leaves out because they hold an alarm."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from bitgist._cluster.learning import rejects
from bitgist._commands.alarms import pull_alarms, stored_alarms
from bitgist._commands.baseline import attach
from bitgist._commands.history import History, board_of
from bitgist._commands.session import Session
from bitgist._commands.sketch import merged, odd_ones, read_all
from bitgist._core.merging import merge
from bitgist._core.sketch import Sketch
from bitgist._errors import BitgistError
from bitgist._fleet.store import open_store
from bitgist._folder.baselines import EVERY_BOARD, Baselines, Record, Version, board_key
from bitgist._words import listed, note

Sketches = dict[str, Sketch]  # by the path of the file, or the key of a fleet's board

_MOST_NAMED = 10
_ODD = "as unlike the other machines: {}. Look at them; if they are healthy, add --keep-odd."
_ALARMED = "as they have been in alarm: {}."
_ABSENT = "with no sketch by this folder's encoder: {}. `bitgist flash --broker` gives them that."


class Sources:
    """The sketches in `paths`, or else the boards' latest. With `deploy`, a board is attached."""

    def __init__(self, session: Session, paths: Sequence[Path], deploy: bool) -> None:
        self._session, self._files = session, read_all(paths, "sketch")
        if self._files:
            merged(self._files)  # refuses what cannot be added, and notes what repeats
        self.store, self.history = Baselines(session.workspace), History(session.workspace)
        self._members, self._pulled = self.history.members, defaultdict(list)
        for key, member in self._members.items():
            self.store.recognise(key, member.held)
        self.board = attach(session, self.store) if deploy else None
        if self.board in self.store.armed and "alarms" in session.client.status()["slots"]:
            pull_alarms(session.workspace, session.client)
        for alarm in stored_alarms(session.workspace):
            self._pulled[board_key(alarm.get("board", ""))].append(alarm)
        pulled = map(board_of, [*self.history.snapshots.values(), *self._files.values()])
        self._known = {self.board, *pulled, *self._members, *self.store.armed}
        # What `healthy` finds:
        self.fleet = False
        self.boards: list[str] = []  # that were considered
        self.left_out: list[str] = []
        self.guards: list[Version] = []  # the baselines whose alarms left some out
        self.last: Sketch

    def last_alarm(self, board: str) -> Version | None:
        record = self.store.armed_on(board, seen=board == self.board or board in self._members)
        return record.last_alarm if record else None

    def owner(self) -> str:
        """Whose baseline is learnt, when no group is named."""
        store = self.store
        if self.board:
            boards = {self.board}
        elif self._members and not self._files:
            boards = set(self._members)
        else:
            sketches = (self._files or self._latest(set())).values()
            boards = {board for each in sketches for board in self._boards_of(each)}
        usual = EVERY_BOARD if self._members else None
        meant = {store.joining.get(b) or store.armed.get(b) or usual or b for b in boards}
        owners = boards if self._files else meant
        return owners.pop() if len(owners) == 1 else EVERY_BOARD

    def healthy(self, record: Record, keep_odd: bool, afresh: bool, alarm: bool) -> Sketch | None:
        """The sum of the sketches that a record may learn from. What is left out is said."""
        wanted = self._wanted(record)
        asked = set() if self._files else set(self._members).intersection(wanted or self._members)
        collected, odd = self.history.collected(sorted(asked))
        self.fleet, absent = bool(collected), asked - set(collected) if collected else set()
        sketches = self._files or collected or self._latest(wanted)
        boards = {key: [key] if self.fleet else self._boards_of(sketches[key]) for key in sketches}
        self.boards = sorted({board for each in boards.values() for board in each})
        odd = set() if keep_odd else odd | odd_ones(sketches)
        usual = {name: sketch for name, sketch in sketches.items() if name not in odd}
        self.last = [*sketches.values()][-1]
        alarmed = self._alarmed(usual, boards, afresh) if alarm else set()
        kept = [sketch for name, sketch in usual.items() if name not in alarmed]
        if self.fleet and kept:
            note(f"Learning from the fleet that was collected; boards: {len(kept):,}.")
        for keys, reason in (odd, _ODD), (alarmed, _ALARMED), (absent, _ABSENT):
            names = sorted(self._members[key].name if self.fleet else key for key in keys)
            self.left_out += names
            if names and (kept or reason != _ALARMED):
                self._session.reporter.say("Left out, " + reason.format(listed(names, _MOST_NAMED)))
        return merge(kept)[0] if kept else None

    def _wanted(self, record: Record) -> set[str]:
        """The boards that a record learns from. If there are none, it learns from all."""
        if not record.is_group:
            return {record.owner}
        tables = (self.store.armed, self.store.joining) if record.owner != EVERY_BOARD else ()
        boards = {board for table in tables for board in table if table[board] == record.owner}
        return boards | {self.board} if boards and self.board else boards

    def _alarmed(self, sketches: Sketches, boards: dict[str, list[str]], afresh: bool) -> set[str]:
        """Those that hold an alarm. One from which it can be subtracted is replaced instead."""
        alarmed, unproved = set(), dict[tuple[str, bool], tuple[Version, Sketches]]()
        for name, sketch in sketches.items():
            own = boards[name]
            members = [self._members[board] for board in own if board in self._members]
            raised = any(member.state.get("alarm") for member in members)
            logs = [*(member.alarms for member in members), *(self._pulled[board] for board in own)]
            # An `accept` replaces an alarm. If something else did, the list keeps the fault out.
            replaced = [a.get("accepted") or a.get("ending") == "replaced" for a in chain(*logs)]
            ever = raised or not all(sketch.entries and each for each in replaced)
            armed = list(filter(None, map(self.last_alarm, own)))
            if not (guard := _guard(armed, sketch, afresh)):
                if not afresh and (raised if armed else ever):  # it may have armed itself
                    alarmed.add(name)
            elif any(n > guard.streams.get(s, 0) for s, n in streams_of(sketch).items()):
                self.guards += [guard] * ever
                if not raised and (calm := self._calm(sketch, own[0], guard) if ever else sketch):
                    sketches[name] = calm
                    unproved.setdefault((guard.blob, ever), (guard, {}))[1][name] = calm
                else:
                    alarmed.add(name)
        # A log may not have been pulled, so the sums themselves are asked too.
        for guard, part in unproved.values():
            old, total = guard.centroids, merge([*part.values()])[0]
            if old.baseline and old.fits(total.sketcher) and rejects(old.baseline, total):
                alarmed.update(part)
                self.guards.append(guard)
        return alarmed

    def _calm(self, sketch: Sketch, board: str, guard: Version) -> Sketch | None:
        """What the guard was learnt from, and what the board counted after its last alarm."""
        ends, pulled = [a.get("snapshot") for a in self._pulled[board]], self.history.snapshots
        ended = bool(ends) and None not in ends and not self.fleet
        past = [(each, ended and path.name > max(map(str, ends))) for path, each in pulled.items()]
        if self.fleet and not self._members[board].raised:
            with open_store(self._session.workspace) as store:
                past += store.past(self._members[board])
        stream, *others = streams_of(sketch)
        ours = [(s, after) for s, after in past if s.windows and sketch.continues(s)]
        learnt = [each for each, _ in ours if each.windows <= guard.streams.get(stream, 0)]
        since = [each for each, after in ours if after]
        if others or not (learnt and since and (baseline := guard.centroids.baseline)):
            return None
        first = max(learnt, key=lambda each: each.windows)
        calm = merge([first, sketch - (since[0] if since[0].follows(first) else first)])[0]
        for at, *_ in baseline.checks:  # ranges cannot be subtracted, and hold a sensor's faults
            calm.sums.low[at], calm.sums.high[at] = first.sums.low[at], first.sums.high[at]
        return replace(calm, entries=sketch.entries)

    def _boards_of(self, sketch: Sketch) -> list[str]:
        """The known boards that counted into a sketch. A board's id begins its stream's name."""
        return sorted({stream[:8].hex() for stream in sketch.provenance.streams} & self._known)

    def _latest(self, wanted: set[str]) -> Sketches:
        """Each wanted board's last snapshot; or a sketch of files, if that is the newest."""
        self._session.workspace.latest_sketch()  # says why, if there is none to read
        every = {str(path): sketch for path, sketch in self.history.snapshots.items()}
        boards = {name: set(self._boards_of(sketch)) for name, sketch in every.items()}
        ours = [name for name in every if boards[name] & wanted or not (wanted and boards[name])]
        *_, newest = ours or every
        real = [board for board in boards[newest] if self.store.cables.get(board) != "virtual"]
        if not ours and any(map(self.last_alarm, real)):
            raise BitgistError(
                "the sketches here are another machine's; run `bitgist sketch` on this board, "
                "or give machines that are alike one baseline with --group NAME"
            )
        if not (ours and boards[newest]):
            return {newest: every[newest]}
        alike = [name for name in ours if boards[name] and every[name].hash == every[newest].hash]
        last = {tuple(every[name].provenance.streams): name for name in alike}
        return {name: every[name] for name in last.values()}


def streams_of(sketch: Sketch) -> dict[str, int]:
    """How far a sketch reaches in each of its streams, by the stream's name in hex."""
    return {stream.hex(): stop for stream, _, stop in sketch.provenance.records()}


def _guard(armed: Sequence[Version], sketch: Sketch, afresh: bool) -> Version | None:
    """The one of these baselines that may have been judging while the windows were counted."""
    if afresh and any(each.centroids.sketcher == sketch.hash for each in armed):
        raise BitgistError(
            "these sums hold all that the board has seen, faults included; to start "
            "afresh, run `bitgist calibrate` while the machine is healthy, and sketch again"
        )
    sections = sketch.sketcher.input.sections()
    alike = (each for each in armed if each.centroids.input.sections() == sections)
    return None if afresh else next(alike, None)
