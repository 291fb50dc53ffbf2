"""The collected messages in one SQLite file, and each board's snapshots as sketches.

Every message says how things stand, and carries its place in the board's order. So storing one
twice, late or out of turn changes nothing, and a board's count is that of its fullest snapshot.
"""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

from bitgist._cluster.alarm_log import Alarm
from bitgist._cluster.baseline import Baseline, Centroids
from bitgist._core.sketch import Sketch
from bitgist._core.sketcher import Sketcher
from bitgist._errors import BitgistError
from bitgist._fleet.messages import DROPS, FOREIGN, REPLAYED, Claim, DroppedError, Message
from bitgist._folder.atomic import writing
from bitgist._folder.baselines import Baselines
from bitgist._folder.workspace import Workspace, read_stored
from bitgist_shared.container import FormatError, header
from bitgist_shared.fleet import RUN_BYTES
from bitgist_shared.sums import HASH_BYTES

FILE_NAME = "fleet.sqlite"
MOST_SNAPSHOTS = 32  # of one stream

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

_DAY_S = 86_400


class Board(NamedTuple):
    id: str
    name: str
    online: bool
    last_seen: float  # when the collector last had news of it, in Unix seconds
    samples: int
    state: dict[str, Any]
    status: dict[str, Any]
    signed: bool  # false if all that is known of it came from firmware that does not sign


class Snapshot(NamedTuple):
    stream: bytes  # the encoder's hash, then what names one unbroken count
    windows: int
    received: float


class Store:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._run, self.commit = database.execute, database.commit

    def is_news(self, message: Message) -> bool:
        """Whether a message is newer than those stored. A replay or a fake raises DroppedError."""
        board = message.board
        if self._one("board FROM keys WHERE id = ?", message.fields["key_id"]) not in (None, board):
            raise DroppedError(FOREIGN)  # a key speaks for one board
        if message.run <= (self._one("run FROM forgotten WHERE board = ?", board) or b""):
            return False
        newest = self._one(
            "sequence FROM reports WHERE board = ? AND kind = ?", board, message.kind
        )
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
        self._run(
            "INSERT OR REPLACE INTO reports VALUES (?, ?, ?, ?)",
            (board, message.kind, message.sequence, json.dumps(message.fields)),
        )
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
        self._run(
            "INSERT OR IGNORE INTO snapshots VALUES (?, ?, ?, ?, ?, ?)",
            (*key, windows, message.sequence, now, message.file),
        )
        kept = [row[0] for row in self._run(f"SELECT windows {chosen} ORDER BY windows", key)]
        if len(kept) > MOST_SNAPSHOTS:
            self._run(f"DELETE {chosen} AND windows = ?", (*key, _least_missed(kept)))

    def add_alarms(self, message: Message, alarms: Iterable[Alarm], now: float) -> None:
        """Store a log's alarms, which stay here after the board has let them go."""
        for alarm in alarms:
            fields = alarm._asdict()
            # A board has no calendar. A log may have waited at the broker, so the earliest counts.
            rose = now - (fields.pop("age") or 0)
            key = message.board, alarm.id
            self._run(  # a flash that was put back uses an earlier alarm's number again
                "UPDATE alarms SET id = id || '-' || rowid WHERE board = ? AND id = ? AND "
                "(json_extract(fields, '$.run'), json_extract(fields, '$.start')) != (?, ?)",
                (*key, alarm.run, alarm.start),
            )
            self._run(
                "UPDATE alarms SET rose = min(rose, ?) WHERE board = ? AND id = ?", (rose, *key)
            )
            self._run(
                "INSERT INTO alarms VALUES (?, ?, ?, ?, ?) ON CONFLICT (board, id) DO UPDATE SET "
                "sequence = excluded.sequence, fields = excluded.fields "
                "WHERE json_extract(fields, '$.end') IS NULL",
                (*key, message.sequence, rose, json.dumps(fields)),
            )

    def add_outdated(self, claim: Claim) -> None:
        """Note a board that cannot sign. Only the owner can make a key's id, so these are few."""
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

    def count_drop(self, reason: str) -> None:
        self._run(
            "INSERT INTO counters VALUES (?, 1) ON CONFLICT (name) DO UPDATE SET value = value + 1",
            (reason,),
        )

    def note_listening(self, now: float) -> None:
        self._run("INSERT OR REPLACE INTO counters VALUES ('listened', ?)", (now,))

    def note_broker(self, url: str) -> None:
        self._run("INSERT OR REPLACE INTO counters VALUES ('broker', ?)", (url,))

    def broker(self) -> str | None:
        """The URL that was last collected from. It holds no password."""
        return dict(self._run("SELECT * FROM counters")).get("broker")

    def listened(self) -> float | None:
        """When a collector was last connected. A board cannot be blamed for silence since."""
        return dict(self._run("SELECT * FROM counters")).get("listened")

    def dropped(self) -> dict[str, int]:
        counters = dict(self._run("SELECT * FROM counters"))
        return {reason: counters.get(reason, 0) for reason in DROPS}

    def boards(self) -> Iterator[Board]:
        for board, name, online, last_seen, samples, signed, *reports in self._run(
            "SELECT id, name, online, last_seen, "
            "(SELECT sum(most) FROM (SELECT max(windows) AS most FROM snapshots "
            "    WHERE board = id GROUP BY stream)), "
            "EXISTS (SELECT 1 FROM keys WHERE board = boards.id), "
            "(SELECT fields FROM reports WHERE board = id AND kind = 'state'), "
            "(SELECT fields FROM reports WHERE board = id AND kind = 'status') "
            "FROM boards ORDER BY name, id"
        ):
            state, status = (json.loads(text or "{}") for text in reports)
            yield Board(board, name, bool(online), last_seen, samples or 0, state, status, signed)

    def snapshots(self, board: str) -> list[Snapshot]:
        """A board's snapshots, in the order in which it made them."""
        rows = self._run(
            "SELECT stream, windows, received FROM snapshots WHERE board = ? ORDER BY sequence",
            (board,),
        )
        return [Snapshot(*row) for row in rows]

    def sums(self, board: str, snapshot: Snapshot) -> bytes:
        (blob,) = self._run(
            "SELECT sums FROM snapshots WHERE board = ? AND stream = ? AND windows = ?",
            (board, snapshot.stream, snapshot.windows),
        ).fetchone()
        return bytes(blob)

    def alarms(self, board: str) -> list[dict[str, Any]]:
        """A board's alarms, oldest first. `time` is when one rose, or was first heard of."""
        rows = self._run(
            "SELECT fields, rose FROM alarms WHERE board = ? ORDER BY sequence, rowid", (board,)
        )
        return [json.loads(fields) | {"time": rose} for fields, rose in rows]

    def _one(self, query: str, *values: object) -> Any:
        row = self._run(f"SELECT {query}", values).fetchone()
        return row and row[0]


@contextmanager
def open_store(path: Path, collecting: bool = False, writes: bool = False) -> Iterator[Store]:
    """The store; by default, a view that stays as it is while a collector writes on."""
    if collecting:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
    elif not path.is_file():
        raise BitgistError(f"there is no {path}; run `bitgist fleet collect --broker URL` first")
    try:
        with closing(sqlite3.connect(path, timeout=60)) as database:
            marks = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id"
            application, tables = database.execute(marks).fetchone()
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if tables and (application != _APPLICATION or version > _VERSION):
                raise BitgistError(
                    f"{path} is not a fleet's store, or is from a newer bitgist; "
                    "move it away, or upgrade bitgist"
                )
            if collecting:
                database.execute("PRAGMA journal_mode = WAL")
            if version < _VERSION:
                database.executescript(f"BEGIN IMMEDIATE; {_SCHEMA} {_FROM_VERSION_1} COMMIT;")
            if not collecting:
                database.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            yield Store(database)
            database.commit()
    except sqlite3.DatabaseError as error:
        raise BitgistError(
            f"cannot use {path} ({error}); if the disk is not full, move the file away and collect "
            "again, since boards keep their own counts"
        ) from None


def store_if_any(workspace: Workspace) -> AbstractContextManager[Store | None]:
    return open_store(path) if (path := workspace.folder / FILE_NAME).exists() else nullcontext()


def _least_missed(windows: list[int]) -> int:
    """The snapshot to give up. History stays dense near its start and near its end."""
    first, last = windows[0], windows[-1]

    def gap(index: int) -> float:
        here = windows[index]
        return (windows[index + 1] - windows[index - 1]) / min(here - first + 1, last - here + 1)

    return windows[min(range(1, len(windows) - 1), key=gap)]


class Designs:
    """The folder's sketchers and centroids, present and retired: they give sums a meaning."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._folder = workspace, workspace.folder
        self._read: set[tuple[Path, int]] = set()
        self._sketchers: dict[str, Sketcher] = {}
        self.present = ""  # the hash of the sketcher that is not retired
        self.centroids: dict[int, Centroids] = {}  # by the checksum that a board reports
        self.refresh()

    def refresh(self) -> None:
        """Take up what other commands have written meanwhile."""
        with suppress(BitgistError, OSError):  # the commands that need a file say what is wrong
            if list(self._unread("baselines.json", "baseline.bitgist", "centroids.bitgist")):
                known = Baselines.load(self._workspace).known()
                self.centroids |= {header(each.to_bytes())[3]: each for each in known}
        for path in self._unread("retired/sketcher-*.bitgist", "sketcher.bitgist"):
            with suppress(BitgistError, OSError):
                sketcher = read_stored(path, "sketcher")
                self._sketchers[sketcher.hash] = sketcher
                if path.parent == self._folder:
                    self.present = sketcher.hash

    def sketcher(self, stream: bytes) -> Sketcher | None:
        return self._sketchers.get(stream[:HASH_BYTES].hex())

    def baseline(self, board: Board, sketcher: Sketcher) -> Baseline | None:
        """What a board is armed with, if this folder has it and can compare its sketch with it."""
        held = self.centroids.get(board.status.get("slots", {}).get("centroids"))
        return held.baseline if held and held.sketcher == sketcher.hash else None

    def _unread(self, *patterns: str) -> Iterator[Path]:
        for path in (path for each in patterns for path in sorted(self._folder.glob(each))):
            if (version := (path, path.stat().st_mtime_ns)) not in self._read:
                self._read.add(version)
                yield path


class Ends(NamedTuple):
    """A board's first and last day, or its halves if it is younger than two days."""

    first: Sketch | None  # None while there is but one snapshot
    last: Sketch


class Collected:
    """The snapshots that were collected from one board, as sketches."""

    def __init__(self, store: Store, designs: Designs, board: str) -> None:
        self._store, self._board = store, board
        self._snapshots = store.snapshots(board)
        self.counted = bool(self._snapshots)
        # Of its latest snapshot; None if this folder does not have it.
        self.sketcher = designs.sketcher(self._snapshots[-1].stream) if self.counted else None

    def whole(self) -> Sketch | None:
        """All that it has counted with its present sketcher."""
        if not self.sketcher:
            return None
        in_order = sorted(self._snapshots, key=lambda snapshot: snapshot.windows)
        fullest = {snapshot.stream: snapshot for snapshot in in_order}
        parts = [sketch for each in fullest.values() if (sketch := self._sketch(each))]
        return Sketch.merged(parts, [self._board] * len(parts))[0] if parts else None

    def ends(self) -> Ends | None:
        if not self.sketcher:
            return None
        stream = self._snapshots[-1].stream
        *earlier, newest = sorted(each for each in self._snapshots if each.stream == stream)
        if not (whole := self._sketch(newest)):
            return None
        input = self.sketcher.input
        day = _DAY_S * input.rate_hz / input.hop if input.rate_hz else newest.windows
        length = min(day, newest.windows / 2)

        def nearest(windows: float) -> Sketch | None:
            return self._sketch(min(earlier, key=lambda each: abs(each.windows - windows)))

        if earlier and (before := nearest(newest.windows - length)) and whole.continues(before):
            return Ends(nearest(length), whole - before)
        return Ends(None, whole)

    def _sketch(self, snapshot: Snapshot) -> Sketch | None:
        assert self.sketcher
        try:
            return Sketch.from_board(self.sketcher, self._store.sums(self._board, snapshot))
        except (FormatError, BitgistError):  # of another sketcher, or stored without being checked
            return None
