"""Opening the board that a command names, with the recording that a virtual one is to play."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from bitgist._board.connection import Board, open_board
from bitgist._board.virtual import Replay
from bitgist._cli import console
from bitgist._cli.command import Arguments
from bitgist._errors import BitgistError
from bitgist._files.importers import ReadOptions, read_takes
from bitgist._files.importers.notes import Notes
from bitgist._files.takes import Take
from bitgist._learn.input import Input
from bitgist._workflow.windowing import Notify, integers


@contextmanager
def notes() -> Iterator[Notify]:
    with Notes(console.note) as notify:
        yield notify


def replayed(args: Arguments, options: ReadOptions | None = None) -> list[Take]:
    """The takes that --replay names, if any. Only the virtual board plays, so it is implied."""
    if not args.replay:
        return []
    if args.port not in (None, "virtual"):
        raise BitgistError("only the virtual board can replay a recording; use --port virtual")
    args.port = "virtual"
    with notes() as notify:
        return list(read_takes([args.replay], options or ReadOptions(), notify))


def replay_of(takes: Sequence[Take], input: Input, speed: float = 0) -> Replay | None:
    if not takes:
        return None
    with notes() as notify:
        return Replay(input, [integers(take, input, notify) for take in takes], speed)


def board_of(args: Arguments, replay: Replay | None = None) -> Board:
    return open_board(args.port, args.folder, replay)


def with_port(args: Arguments, command: str) -> str:
    """A command to suggest, for the same board."""
    return f"{command} --port {args.port}" if args.port else command
