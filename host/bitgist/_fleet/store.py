"""The collected messages in one SQLite file, and each board's snapshots as sketches.

Every message says how things stand, and carries its place in the board's order. So storing one
twice, late or out of turn changes nothing, and a board's count is that of its fullest snapshot.
"""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, Literal, NamedTuple

from bitgist._cluster.alarm_log import Alarm
from bitgist._cluster.baseline import Centroids
from bitgist._core.sketch import Sketch
from bitgist._core.sketcher import Sketcher
from bitgist._errors import BitgistError
from bitgist._fleet.messages import DROPS, FOREIGN, REPLAYED, Claim, DroppedError, Message
from bitgist._folder.atomic import writing
from bitgist._folder.baselines import Baselines, board_key
from bitgist._folder.workspace import Workspace, read_stored
from bitgist_shared.container import FormatError
from bitgist_shared.fleet import HEARTBEAT_S, RUN_BYTES
from bitgist_shared.sums import HASH_BYTES

FILE_NAME = "fleet.sqlite"
MOST_SNAPSHOTS = 32  # of one stream
SILENT_S = 3 * HEARTBEAT_S

_DAY_S = 86_400
_APPLICATION = int.from_bytes(b"BGST")
_VERSION = 2
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {_VERSION};
CREATE TABLE IF NOT EXISTS boards (
    id TEXT PRIMARY KEY, name TEXT, sequence BLOB, online INTEGER, last_seen REAL);
CREATE TABLE IF NOT EXISTS reports (
    board TEXT, kind TEXT, sequence BLOB, fields TEXT, PRIMARY KEY (board, kind));
CREATE TABLE IF NOT EXISTS snapshots (
    board TEXT, stream BLOB, windows INTEGER, sequence BLOB, received REAL, sums BLOB,
    PRIMARY KEY (board, stream, windows));
CREATE TABLE IF NOT EXISTS alarms (
    board TEXT, id TEXT, sequence BLOB, rose REAL, fields TEXT, PRIMARY KEY (board, id));
CREATE TABLE IF NOT EXISTS counters (name TEXT PRIMARY KEY, value);
CREATE TABLE IF NOT EXISTS keys (id TEXT PRIMARY KEY, board TEXT);
CREATE INDEX IF NOT EXISTS keys_by_board ON keys (board);
CREATE TABLE IF NOT EXISTS outdated (key TEXT PRIMARY KEY, board TEXT, name TEXT);
CREATE TABLE IF NOT EXISTS forgotten (board TEXT PRIMARY KEY, run BLOB);
"""
# Version 1 believed anybody. Its sequences now sort before all that are signed.
_FROM_VERSION_1 = "".join(
    f"UPDATE {table} SET sequence = CAST(zeroblob(4) || sequence AS BLOB) "
    "WHERE length(sequence) = 16;"
    for table in ("boards", "reports", "snapshots", "alarms")
)
_FROM_VERSION_1 += "UPDATE alarms SET rose = 0 WHERE rose < 0 OR rose > 1 << 37;"


class Board(NamedTuple):
    id: str
    name: str
    last_seen: float  # when the collector last had news of it, in Unix seconds
    silent: bool
    signed: bool  # false if all that is known of it came from firmware that does not sign
    state: dict[str, Any]
    status: dict[str, Any]
    streams: dict[bytes, int]  # the windows of each unbroken count, the latest last
    alarms: list[dict[str, Any]]  # oldest first; `time` is when one rose, or was first heard of

    @property
    def samples(self) -> int:
        return sum(self.streams.values())

    @property
    def encoder(self) -> str | None:
        """The hash of what it sketches with, which begins the name of its latest stream."""
        return [*self.streams][-1][:HASH_BYTES].hex() if self.streams else None

    @property
    def held(self) -> Any:
        """The checksum of its centroids, or None."""
        return self.status.get("slots", {}).get("centroids")

    @property
    def raised(self) -> dict[str, Any] | None:
        """The alarm that lasts, by its log."""
        return self.alarms[-1] if self.alarms and self.alarms[-1]["end"] is None else None


class Designs:
    """A folder's sketchers and centroids, present and retired: they give sums a meaning."""

    def __init__(self, workspace: Workspace) -> None:
        self.sketchers: dict[str, Sketcher] = {}
        self.present = ""  # the hash of the one that is not retired
        self.centroids: dict[int, Centroids] = {}  # by the checksum that a board reports
        retired = workspace.folder.glob("retired/sketcher-*.bitgist")
        for path in [*retired, workspace.path("sketcher")]:
            with suppress(BitgistError, OSError):  # the commands that need a file say what is wrong
                sketcher = read_stored(path, "sketcher")
                self.sketchers[sketcher.hash] = sketcher
                self.present = sketcher.hash if path.parent == workspace.folder else ""
        with suppress(BitgistError, OSError):
            self.centroids = Baselines(workspace).known()


class Store:
    def __init__(self, database: sqlite3.Connection, workspace: Workspace) -> None:
        self._run, self.commit, self._workspace = database.execute, database.commit, workspace
        self._designs: dict[int, Designs] = {}

    @property
    def designs(self) -> Designs:
        """They are read again whenever another command has changed the folder."""
        if (changed := self._workspace.folder.stat().st_mtime_ns) not in self._designs:
            self._designs = {changed: Designs(self._workspace)}
        return self._designs[changed]

    def is_news(self, message: Message) -> bool:
        """Whether a message is newer than those stored. A replay or a fake raises DroppedError."""
        board = message.board
        if self._one("board FROM keys WHERE id = ?", message.fields["key_id"]) not in (None, board):
            raise DroppedError(FOREIGN)  # a key speaks for one board
        if message.run <= (self._one("run FROM forgotten WHERE board = ?", board) or b""):
            return False
        newest = self._report("sequence", board, message.kind)
        if newest and message.sequence < newest:
            raise DroppedError(REPLAYED)
        return bool(message.sequence != newest)

    def newest_run(self, board: str) -> bytes:
        """Returns the run that a board must have reached to be believed, or nothing."""
        if sequence := self._one("sequence FROM boards WHERE id = ?", board):
            return bytes(sequence[:RUN_BYTES])
        run = self._one("run FROM forgotten WHERE board = ?", board)
        return (int.from_bytes(run) + 1).to_bytes(RUN_BYTES) if run else b""

    def add_report(self, message: Message, now: float) -> None:
        board, alive = message.board, message.kind != "online" or message.fields["online"]
        self._run("INSERT OR IGNORE INTO keys VALUES (?, ?)", (message.fields["key_id"], board))
        row = board, message.kind, message.sequence, json.dumps(message.fields)
        self._run("REPLACE INTO reports VALUES (?, ?, ?, ?)", row)
        self._run(
            "INSERT INTO boards VALUES (?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET "
            "name = excluded.name, sequence = excluded.sequence, online = excluded.online, "
            "last_seen = iif(excluded.online, excluded.last_seen, last_seen) "
            "WHERE excluded.sequence > sequence",
            (board, message.name, message.sequence, alive, now),
        )

    def add_snapshot(self, message: Message, stream: bytes, windows: int, now: float) -> None:
        key, chosen = (message.board, stream), "FROM snapshots WHERE board = ? AND stream = ?"
        # A count falls only when flash is put back, and what follows does not continue these.
        self._run(f"DELETE {chosen} AND windows > ?", (*key, windows))
        row = *key, windows, message.sequence, now, message.file
        self._run("INSERT OR IGNORE INTO snapshots VALUES (?, ?, ?, ?, ?, ?)", row)
        kept = [row[0] for row in self._run(f"SELECT windows {chosen} ORDER BY windows", key)]
        if len(kept) > MOST_SNAPSHOTS:
            self._run(f"DELETE {chosen} AND windows = ?", (*key, _least_missed(kept)))

    def add_alarm(self, message: Message, alarm: Alarm, now: float) -> None:
        """Store one of a log's alarms, which stays here after the board has let it go."""
        key, fields = (message.board, alarm.id), alarm._asdict()
        # A board has no calendar. A log may have waited at the broker, so the earliest counts.
        rose = now - (fields.pop("age") or 0)
        self._run(  # a flash that was put back uses an earlier alarm's number again
            "UPDATE alarms SET id = id || '-' || rowid WHERE board = ? AND id = ? AND "
            "(json_extract(fields, '$.run'), json_extract(fields, '$.start')) != (?, ?)",
            (*key, alarm.run, alarm.start),
        )
        self._run("UPDATE alarms SET rose = min(rose, ?) WHERE board = ? AND id = ?", (rose, *key))
        self._run(
            "INSERT INTO alarms VALUES (?, ?, ?, ?, ?) ON CONFLICT (board, id) DO UPDATE SET "
            "sequence = excluded.sequence, fields = excluded.fields "
            "WHERE json_extract(fields, '$.end') IS NULL",
            (*key, message.sequence, rose, json.dumps(fields)),
        )

    def count_drop(self, reason: str, claim: Claim | None = None) -> None:
        """Also note a board that cannot sign. Only the owner makes key ids, so these are few."""
        self.keep(reason, (self.kept(reason) or 0) + 1)
        if claim and claim.ours:
            row = claim.key_id, claim.board, claim.name
            self._run("INSERT OR IGNORE INTO outdated VALUES (?, ?, ?)", row)

    def outdated(self) -> list[str]:
        """Returns the names of boards that have published, but never with a signature."""
        rows = self._run(
            "SELECT DISTINCT name FROM outdated WHERE name IS NOT NULL AND key NOT IN "
            "(SELECT id FROM keys) AND board NOT IN (SELECT board FROM keys) ORDER BY name"
        )
        return [name for (name,) in rows]

    def forget(self, name: str, boards: Iterable[str]) -> None:
        """Drop these boards, all but their last runs: the broker still holds those messages."""
        self._run("UPDATE outdated SET name = NULL WHERE name = ?", (name,))
        for board in boards:
            self._run("REPLACE INTO forgotten VALUES (?, ?)", (board, self.newest_run(board)))
            self._run("DELETE FROM boards WHERE id = ?", (board,))
            for table in ("reports", "snapshots", "alarms"):
                self._run(f"DELETE FROM {table} WHERE board = ?", (board,))

    def keep(self, name: str, value: float | str) -> None:
        """Set a count of drops, the URL of the `broker`, or when a collector last `listened`."""
        self._run("REPLACE INTO counters VALUES (?, ?)", (name, value))

    def kept(self, name: str) -> Any:
        return self._one("value FROM counters WHERE name = ?", name)

    def dropped(self) -> dict[str, int]:
        return {reason: self.kept(reason) or 0 for reason in DROPS}

    def boards(self) -> Iterator[Board]:
        listened = self.kept("listened") or 0  # a board cannot be blamed for silence since
        for board, name, _, online, seen in self._run("SELECT * FROM boards ORDER BY name, id"):
            streams = self._run(
                "SELECT stream, max(windows) FROM snapshots WHERE board = ? GROUP BY stream "
                "ORDER BY max(sequence)",
                (board,),
            )
            logged = "SELECT fields, rose FROM alarms WHERE board = ? ORDER BY sequence, rowid"
            alarms = [json.loads(f) | {"time": rose} for f, rose in self._run(logged, (board,))]
            state, status = (self._report("fields", board, k) or "{}" for k in ("state", "status"))
            silent = not online or listened - seen > SILENT_S
            signed = bool(self._one("id FROM keys WHERE board = ?", board))
            reports = json.loads(state), json.loads(status)
            yield Board(board, name, seen, silent, signed, *reports, dict(streams), alarms)

    def whole(self, board: Board) -> Sketch | None:
        """All that a board has counted with its present sketcher."""
        fullest = (self._nearest(board, *each) for each in board.streams.items())
        parts = [sketch for sketch in fullest if sketch and sketch.hash == board.encoder]
        return Sketch.merged(parts, [board.id] * len(parts))[0] if parts else None

    def day(self, board: Board, first: bool = False) -> Sketch | None:
        """A board's last day or its first; or its halves, if it is younger than two days."""
        stream, windows = [*board.streams.items()][-1]
        if not (whole := self._nearest(board, stream, windows)):
            return None
        input, length = whole.sketcher.input, windows / 2
        if input.rate_hz:
            length = min(length, _DAY_S * input.rate_hz / input.hop)
        earlier = self._nearest(board, stream, length if first else windows - length, windows)
        if first:
            return earlier
        return whole - earlier if earlier and whole.continues(earlier) else whole

    def past(self, board: Board) -> list[tuple[Sketch, bool]]:
        """A board's snapshots, oldest first, and whether each was saved after its alarms ended."""
        ended = self._one("max(sequence) FROM alarms WHERE board = ?", board.id)
        # One that is sent after the log may have been saved before it, but the next was not.
        query = "SELECT stream, windows, lag(sequence) OVER (ORDER BY sequence) > ? FROM snapshots"
        rows = self._run(f"{query} WHERE board = ? ORDER BY sequence", (ended, board.id))
        return [(it, bool(after)) for *which, after in rows if (it := self._nearest(board, *which))]

    def _nearest(self, board: Board, stream: bytes, to: float, but: int = -1) -> Sketch | None:
        """The snapshot with the nearest count of windows, if this folder has its sketcher."""
        query = "sums FROM snapshots WHERE board = ? AND stream = ? AND windows != ? ORDER BY "
        blob = self._one(query + "abs(windows - ?), windows LIMIT 1", board.id, stream, but, to)
        if blob and (sketcher := self.designs.sketchers.get(stream[:HASH_BYTES].hex())):
            with suppress(FormatError):  # it was stored before its sums could be checked
                return Sketch.from_board(sketcher, blob)
        return None

    def _report(self, column: str, board: str, kind: str) -> Any:
        return self._one(f"{column} FROM reports WHERE board = ? AND kind = ?", board, kind)

    def _one(self, query: str, *values: object) -> Any:
        row = self._run(f"SELECT {query}", values).fetchone()
        return row and row[0]


@contextmanager
def open_store(
    workspace: Workspace, mode: Literal["view", "optional", "edit", "collect"] = "view"
) -> Iterator[Store]:
    """The store. A view stays as it is while a collector writes; an optional one may be empty."""
    path = workspace.folder / FILE_NAME
    if mode == "collect":
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
    elif mode != "optional" and not path.is_file():
        raise BitgistError(f"there is no {path}; run `bitgist fleet collect --broker URL` first")
    place = path if mode == "collect" or path.exists() else ":memory:"
    try:
        with closing(sqlite3.connect(place, timeout=60)) as database:
            marks = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id"
            application, tables = database.execute(marks).fetchone()
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if tables and (application != _APPLICATION or version > _VERSION):
                raise BitgistError(
                    f"{path} is not a fleet's store, or is from a newer bitgist; "
                    "move it away, or upgrade bitgist"
                )
            if mode == "collect":
                database.execute("PRAGMA journal_mode = WAL")
            if version < _VERSION:
                database.executescript(f"BEGIN IMMEDIATE; {_SCHEMA} {_FROM_VERSION_1} COMMIT;")
            if mode != "collect":
                database.execute("BEGIN IMMEDIATE" if mode == "edit" else "BEGIN")
            yield Store(database, workspace)
            database.commit()
    except sqlite3.DatabaseError as error:
        raise BitgistError(
            f"cannot use {path} ({error}); if the disk is not full, move the file away and collect "
            "again, since boards keep their own counts"
        ) from None


def members(workspace: Workspace) -> dict[str, Board]:
    """The boards that have been collected, by their keys."""
    with open_store(workspace, "optional") as store:
        return {board_key(board.id): board for board in store.boards()}


def _least_missed(windows: list[int]) -> int:
    """The snapshot to give up. History stays dense near its start and near its end."""
    first, last = windows[0], windows[-1]

    def gap(index: int) -> float:
        here = windows[index]
        return (windows[index + 1] - windows[index - 1]) / min(here - first + 1, last - here + 1)

    return windows[min(range(1, len(windows) - 1), key=gap)]
