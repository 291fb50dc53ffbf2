"""Session: the working folder, the board and the reporter that every command is given."""

import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from inspect import signature
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from bitgist._board.client import Client, any_client, open_client
from bitgist._board.stream import Meter, RecordStream
from bitgist._board.virtual import Replay
from bitgist._core.arrays import Array
from bitgist._core.input import Input
from bitgist._errors import BitgistError
from bitgist._folder.takes import Take
from bitgist._folder.windows import integers
from bitgist._folder.workspace import Workspace
from bitgist._importers.collecting import read_takes
from bitgist._importers.table import ReadOptions, Role
from bitgist._words import Notes

ROLE_FLAGS: dict[str, Role] = {
    "time_column": "time",
    "label_column": "label",
    "group_column": "group",
    "take_column": "take",
    "device_column": "device",
    "channel_columns": "channel",
    "ignore_columns": "ignored",
}

_log = logging.getLogger("bitgist")
_METER = 10  # characters


class Reporter:
    """A program: it gets log records and Python's warnings. The command line prints instead."""

    def say(self, text: str) -> None:
        """A result."""
        _log.info("%s", text)

    def note(self, text: str) -> None:
        _log.info("%s", text)

    def warn(self, text: str) -> None:
        warnings.warn(text, stacklevel=2)

    def columns(self, source: str, columns: list[Any]) -> None:
        """How the columns of a file are read, in a dry run."""

    def candidates(self, found: list[Any]) -> None:
        """Where the labels of files could come from, in a dry run."""

    def agrees(self, question: str) -> bool:
        """A last chance to say no, if there is someone to ask."""
        return True

    def confirms(self, question: str) -> bool:
        """Whether someone says yes. With nobody to ask, the answer is no."""
        return False

    def secret(self, question: str) -> str | None:
        """A password, if there is someone to ask."""
        return None

    def cue(self, text: str) -> None:
        """What the person who holds the board is to do now."""
        self.note(text)

    def count_down(self, text: str) -> None:
        """A cue, and time to get ready."""
        self.cue(text)

    def samples(self, input: Input, samples: Array) -> None:
        """The latest that are being recorded."""

    def progress(self, title: str) -> AbstractContextManager[Callable[..., None]]:
        """Gives `update(fraction, detail="")`."""
        return nullcontext(lambda fraction, detail="": None)


class Session:
    """The board is opened when it is first needed, and stays open until `close`."""

    def __init__(
        self, folder: Path, port: str | None, reporter: Reporter, disarm: bool = False
    ) -> None:
        self.workspace, self.port, self.reporter = Workspace(folder), port, reporter
        self.disarm = disarm  # whether the user allows an alarm to be stopped
        self._open: Client | None = None

    def run(self, function: str, values: Mapping[str, Any]) -> Any:
        """Call a command's function, such as "_commands.train:train", with the values it names.

        A parameter `flags` is a dataclass of values, and `options` holds those for reading files.
        The function is imported only now, which keeps every other command quick.
        """
        command = resolve_name(f"bitgist.{function}")
        wanted, given = signature(command).parameters, _named(command, values)
        if "flags" in wanted:
            kind = wanted["flags"].annotation
            given["flags"] = kind(**_named(kind, values))
        if "options" in wanted:
            given["options"] = _reading_options(values)
        with self.notes():
            return command(self, **given)

    def close(self) -> None:
        if self._open:
            client, self._open = self._open, None
            client.close()

    def any_client(self) -> AbstractContextManager[Client]:
        """The board for the length of a block, whatever its firmware."""
        folder = self.workspace.folder
        return nullcontext(self._open) if self._open else closing(any_client(self.port, folder))

    @property
    def client(self) -> Client:
        self._open = self._open or open_client(self.port, self.workspace.folder)
        self._open.disarm = self.disarm
        return self._open

    @contextmanager
    def playing(self, replay: Replay | None) -> Iterator[Client]:
        """The virtual board, started afresh with this as its sensor; with None, the usual board."""
        if replay is None:
            yield self.client
            return
        self.close()
        self._open = open_client("virtual", self.workspace.folder, replay)
        with closing(self):
            yield self.client

    def notes(self) -> Notes:
        return Notes(self.reporter.note)

    def read(self, paths: Sequence[Path], options: ReadOptions | None = None) -> list[Take]:
        with self.notes():
            return list(read_takes(paths, options or ReadOptions()))

    def replayed(self, path: Path | None, options: ReadOptions | None = None) -> list[Take]:
        """The takes to replay, if any. Only the virtual board plays, so it is implied."""
        if not path:
            return []
        if self.port not in (None, "virtual"):
            raise BitgistError("only the virtual board can replay a recording; use --port virtual")
        self.port = "virtual"
        return self.read([path], options)

    def replay_of(self, takes: Sequence[Take], input: Input, speed: float = 0) -> Replay | None:
        if not takes:
            return None
        return Replay(input, [integers(take, input) for take in takes], speed)

    @contextmanager
    def meter(self, title: str) -> Iterator[Meter]:
        """Progress, with the level of the sensor's signal beside it."""
        with self.reporter.progress(title) as update:

            def show(fraction: float, stream: RecordStream) -> None:
                lit = round(_METER * stream.level**0.5)  # a root, so that small signals show too
                level = f"level [{'#' * lit:{_METER}}] {stream.level:4.0%}"
                update(fraction, stream.sensor_error or level + " clipping!" * (stream.level >= 1))

            yield show

    @contextmanager
    def listening(self, stream: RecordStream) -> Iterator[None]:
        """Open a stream, and on leaving warn of what it lost."""
        try:
            with stream:
                yield
        finally:
            for trouble in stream.troubles():
                self.reporter.warn(trouble)

    def with_port(self, command: str) -> str:
        """A command to suggest, for the same board."""
        return f"{command} --port {self.port}" if self.port else command


def _reading_options(values: Mapping[str, Any]) -> ReadOptions:
    roles = [(name, role) for flag, role in ROLE_FLAGS.items() for name in values.get(flag) or ()]
    options = ReadOptions(**_named(ReadOptions, values), roles=tuple(roles))
    if options.rate and not 1e-6 <= options.rate <= 1e7:
        raise BitgistError(f"--rate {options.rate:g} is no sensor's; give 0.000001 to 10000000")
    try:
        "".encode(options.encoding or "ascii")
    except (LookupError, ValueError):
        raise BitgistError(f"--encoding {options.encoding!r} is unknown; try cp1252") from None
    return options


def _named(function: Callable[..., object], values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the values that are named as the function's parameters are."""
    return {name: values[name] for name in signature(function).parameters if name in values}
