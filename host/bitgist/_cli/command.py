"""What every command has in common."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from bitgist._errors import LEAST, MOST, BitgistError

Arguments = argparse.Namespace


class Outcome(NamedTuple):
    data: dict[str, Any] | None  # what --json prints; None when the command has streamed its lines
    next_step: str
    ok: bool = True


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviated flag would stop working once a later flag shares its start.
        super().__init__(
            allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **options
        )
        # Suppressed defaults let these flags stand before or after the command's name.
        self.add_argument(
            "-C",
            dest="folder",
            metavar="DIR",
            type=Path,
            default=argparse.SUPPRESS,
            help="the working folder (default: the current one)",
        )
        self.add_argument(
            "--json",
            action="store_true",
            default=argparse.SUPPRESS,
            help="print the result as JSON",
        )
        self.add_argument(
            "-v",
            "--verbose",
            action="store_true",
            default=argparse.SUPPRESS,
            help="log the traffic with the board on standard error",
        )

    def error(self, message: str) -> NoReturn:
        raise BitgistError(f"{message}; see `{self.prog} --help`")


class Commands:
    def __init__(self, parser: Parser) -> None:
        self._parsers = parser.add_subparsers(title="commands", metavar="COMMAND")

    def add(
        self, name: str, handler: Callable[[Arguments], Outcome], summary: str, example: str
    ) -> Parser:
        parser = self._parsers.add_parser(
            name, help=summary, description=summary, epilog=f"example:\n  {example}"
        )
        parser.set_defaults(handler=handler)
        return parser


def add_port(parser: Parser) -> None:
    parser.add_argument(
        "--port", help="a serial device, a pyserial URL or 'virtual' (default: the attached board)"
    )
    add_disarm(parser)


def add_disarm(parser: Parser) -> None:
    parser.add_argument(
        "--disarm", action="store_true", help="go on even if that stops an armed board's alarm"
    )


def count(text: str) -> int:
    if not text.isdecimal() or not 1 <= float(text) <= MOST:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0, up to {MOST:g}")
    return int(text)


def positive(text: str) -> float:
    try:
        if LEAST <= float(text) <= MOST:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0, up to {MOST:g}")


def seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 1 << 32:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to 2^32 - 1")
    return int(text)


def add_replay(parser: Parser) -> None:
    add_port(parser)
    parser.add_argument(
        "--replay",
        type=Path,
        metavar="PATH",
        help="a file or folder for the virtual board's sensor",
    )


def add_shape(parser: Parser) -> None:
    parser.add_argument(
        "--window", type=count, metavar="N", help="samples in a window (default: from the rate)"
    )
    parser.add_argument(
        "--hop", type=count, metavar="N", help="samples between windows (default: half a window)"
    )


def add_far_list(parser: Parser) -> None:
    parser.add_argument(
        "--no-far-list",
        dest="far",
        action="store_false",
        help="keep no actual samples in sketches, which then see rare states less well",
    )


def names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(","))
