"""What every command has in common."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from bitgist._errors import BitgistError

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
        # Suppressed defaults let both flags stand before or after the command's name.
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


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def positive(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
