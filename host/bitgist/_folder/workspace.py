"""The working folder's files, and the rule for outputs that a user names.

An output takes the place only of nothing, or of an earlier output of its own kind. It never takes
a name that the working folder uses for something else.
"""

import json
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, TypeVar

from filelock import FileLock, Timeout

from bitgist._cluster.baseline import Centroids
from bitgist._core.encoder import Encoder
from bitgist._core.model import Model
from bitgist._core.sketch import Sketch
from bitgist._core.sketcher import Sketcher
from bitgist._core.tally import Tally
from bitgist._errors import BitgistError
from bitgist._folder.atomic import write_atomically, writing
from bitgist._folder.takes import Take, TakeStore
from bitgist_shared import container

JSON_VERSION = 1

_Parsed = TypeVar("_Parsed")

_PARSERS: dict[str, Callable[[bytes], Any]] = {
    "encoder": Encoder.from_bytes,
    "model": Model.from_bytes,
    "sketcher": Sketcher.from_bytes,
    "centroids": Centroids.from_bytes,
    "sums": lambda blob: container.unpack(blob, "sums"),
    "sketch": Sketch.from_bytes,
    "tally": Tally.from_bytes,
    "take": Take.from_bytes,
}

_PATIENCE_S = 60
_RESTORE = "check the name, or restore the file from a copy"
_MADE_BY = {
    "encoder": "`bitgist calibrate` or `bitgist record`",
    "sketcher": "`bitgist calibrate` or `bitgist record`",
    "model": "`bitgist train`",
    "centroids": "`bitgist cluster`",
}
_JSON_FILES = {"settings", "board", "doctor-report", "recording", "training"}
_JSON_FILES |= {"sketching", "clusters", "baselines", "alarms", "owner", "guessed"}

# Every name that the folder uses, with the one kind of output that a user may send there, if any.
_OWN_NAMES = {
    **dict.fromkeys(f"{name}.bitgist" for name in (*_MADE_BY, "baseline")),
    **dict.fromkeys(f"{name}.json" for name in _JSON_FILES),
    **dict.fromkeys(f"fleet.sqlite{end}" for end in ("", "-wal", "-shm", "-journal")),
    **dict.fromkeys([".lock", "retired", "deployed", "baselines", "board-backups"]),
    **dict.fromkeys(["virtual-board", "virtual-boards"]),
    "report.html": "report",
    "takes": "take",
    "sketches": "sketch",
    "tallies": "tally",
}


def read_header(path: Path) -> tuple[str, int, int]:
    """Kind, format version and length. A large file that is not ours is never read further."""
    if not path.is_file():
        what = "is a folder" if path.is_dir() else "does not exist"
        raise BitgistError(f"{path} {what}; name a file that bitgist wrote")
    return _parsed(path, container.header, container.HEADER_BYTES)[:3]


def read_stored(path: Path, *kinds: str) -> Any:
    """The object in a file, which must be of one of these kinds, if any are named."""
    kind, _, length = read_header(path)
    if kinds and kind not in kinds:
        raise BitgistError(f"{path} is of kind '{kind}'; name a {' or a '.join(kinds)}")
    # One byte more lets a file that is too long be noticed.
    return _parsed(path, _PARSERS[kind], min(length, path.stat().st_size) + 1)


def _parsed(path: Path, parse: Callable[[bytes], _Parsed], size: int) -> _Parsed:
    with path.open("rb") as file:
        try:
            return parse(file.read(size))
        except container.FormatError as error:
            raise BitgistError(f"{path} is {error}; {_RESTORE}") from None


def read_json(path: Path) -> dict[str, Any]:
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        data: dict[str, Any] = json.loads(path.read_bytes(), parse_constant=int)
        if data["format_version"] <= JSON_VERSION:
            return data
    cause = "not a bitgist file, or damaged, or made by a newer bitgist"
    raise BitgistError(f"{path} is {cause}; {_RESTORE}")


def write_json(path: Path, data: dict[str, Any]) -> None:
    text = json.dumps({"kind": path.stem, "format_version": JSON_VERSION, **data}, indent=1)
    write_atomically(path, text.encode() + b"\n")


class Storable(Protocol):
    def to_bytes(self) -> bytes: ...


class Workspace:
    def __init__(self, folder: Path) -> None:
        if folder.is_file():
            raise BitgistError(f"{folder} is a file; -C takes a folder")
        self.folder = folder

    @cached_property
    def takes(self) -> TakeStore:
        return TakeStore(self.folder)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold this while reading the folder to decide what to write, and for nothing slow."""
        path = self.folder.resolve() / ".lock"
        lock = FileLock(path, timeout=_PATIENCE_S, is_singleton=True)  # so that it can be nested
        with writing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                held = lock.acquire()
            except Timeout:
                raise BitgistError(
                    f"another bitgist has been writing to {self.where} for over {_PATIENCE_S} s; "
                    "stop it, or wait"
                ) from None
        with held:
            yield

    def path(self, name: str) -> Path:
        return self.folder / f"{name}.bitgist"

    def find(self, name: str) -> Any:
        """The folder's encoder, sketcher, model or centroids; or None."""
        return read_stored(self.path(name), name) if self.path(name).exists() else None

    def load(self, name: str) -> Any:
        if (found := self.find(name)) is None:
            raise BitgistError(f"there is no {name} in {self.where}; run {_MADE_BY[name]} first")
        return found

    def save(self, name: str, item: Storable) -> Path:
        write_atomically(self.path(name), item.to_bytes())
        return self.path(name)

    def replace(self, name: str, item: Storable) -> None:
        """Save an encoder, and keep the one before: its codes mean nothing without it."""
        with self.locked():
            if (old := self.find(name)) is not None and old.to_bytes() != item.to_bytes():
                self.retire(f"{name}-{old.hash}", old)
            self.save(name, item)

    def retire(self, name: str, item: Storable) -> Path:
        return self.save(f"retired/{name}", item)

    def retire_tallies(self) -> None:
        with self.locked():
            for path, tally in self.tallies().items():
                self.retire(f"tally-{path.stem}", tally)
                path.unlink()

    @property
    def where(self) -> str:
        return "this folder" if self.folder == Path() else str(self.folder)

    def sketch_paths(self) -> list[Path]:
        """Oldest first."""
        return sorted(self.folder.glob("sketches/[0-9]*.bitgist"))

    def latest_sketch(self) -> Sketch:
        if not (paths := self.sketch_paths()):
            raise BitgistError(f"there is no sketch in {self.where}; run `bitgist sketch` first")
        sketch: Sketch = read_stored(paths[-1], "sketch")
        return sketch

    def add_sketch(self, sketch: Sketch) -> Path:
        """Keep a snapshot: the history is what `drift` measures a change against.

        A board's is kept a second time, which shows that the board has stopped counting.
        """
        copies = 2 if sketch.taken else 1
        with self.locked():
            if len(last := self.sketch_paths()[-copies:]) == copies:
                with suppress(BitgistError):  # a damaged snapshot must not stop new ones
                    if all(read_stored(path, "sketch").name == sketch.name for path in last):
                        return last[-1]
            return self.add("sketches", sketch)

    def tallies(self) -> dict[Path, Tally]:
        paths = sorted(self.folder.glob("tallies/[!.]*"))
        return {path: read_stored(path, "tally") for path in paths}

    def add_tally(self, tally: Tally) -> Path:
        return self.add("tallies", tally)

    def add(self, subfolder: str, item: Storable) -> Path:
        """Keep one more file. They are numbered, since the clock may be wrong."""
        with self.locked():
            names = (path.name.partition("-")[0] for path in self.folder.glob(f"{subfolder}/*"))
            number = 1 + max((int(name) for name in names if name.isdecimal()), default=0)
            return self.save(f"{subfolder}/{number:06}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}", item)

    def find_json(self, name: str) -> dict[str, Any] | None:
        return read_json(path) if (path := self._json_path(name)).exists() else None

    def parse_json(
        self, name: str, parse: Callable[[dict[str, Any]], _Parsed], remedy: str
    ) -> _Parsed | None:
        """What `parse` makes of a JSON file, if there is one. People edit and merge such files."""
        if (data := self.find_json(name)) is None:
            return None
        try:
            return parse(data)
        except (KeyError, TypeError, ValueError, OverflowError):
            raise BitgistError(f"{name}.json in {self.where} is damaged; {remedy}") from None

    def save_json(self, name: str, data: dict[str, Any]) -> None:
        write_json(self._json_path(name), data)

    def _json_path(self, name: str) -> Path:
        name = name.removesuffix(".json")
        assert name in _JSON_FILES, "a file that is not listed could be overwritten by an output"
        return self.folder / f"{name}.json"


@dataclass(frozen=True)
class Output:
    """A file that the user names. Making one refuses a bad name early; `write` checks again."""

    path: Path
    folder: Path  # the working folder
    kind: str  # as messages call it
    is_earlier: Callable[[Path], bool] | None = None  # of a file; by default, its kind tells

    def __post_init__(self) -> None:
        with writing(self.path):
            if problem := self._problem():
                raise BitgistError(f"{self.path} {problem}; choose another name")

    def write(self, data: bytes) -> None:
        self.__post_init__()
        write_atomically(self.path, data)

    def _replaces(self, path: Path) -> bool:
        with suppress(BitgistError, zipfile.BadZipFile):
            return self.is_earlier(path) if self.is_earlier else read_header(path)[0] == self.kind
        return False

    def _problem(self) -> str | None:
        path, folder = self.path.resolve(), self.folder.resolve()
        if path.is_dir():
            return "is a folder"
        taken = path.exists() and (not path.is_file() or path.stat().st_size > 0)
        if taken and not (path.is_file() and self._replaces(path)):
            return f"exists and is not a {self.kind} that this one can replace"
        if path.is_relative_to(folder) and path != folder:
            top, *below = (part.lower() for part in path.relative_to(folder).parts)
            # An output may be added to one of the folder's own folders, but replaces nothing there.
            if top in _OWN_NAMES and (_OWN_NAMES[top] != self.kind or (taken and below)):
                return "is a name that the working folder keeps for its own files"
        return None


def equal_to(data: bytes) -> Callable[[Path], bool]:
    return lambda path: path.stat().st_size == len(data) and path.read_bytes() == data


def starting_with(signature: bytes) -> Callable[[Path], bool]:
    def matches(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(len(signature)) == signature

    return matches
