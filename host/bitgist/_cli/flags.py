"""The parser, and the flags that several commands share."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from bitgist._errors import LEAST, MOST, BitgistError

Arguments = argparse.Namespace


_ROLE_FLAGS = {
    "time-column": "the clock, by heading or number; 'ticks (us)' gives its unit too",
    "label-column": "the column of labels",
    "group-column": "the column that says who or what was recorded",
    "take-column": "a column whose every change ends a take",
    "device-column": "the column that tells apart devices whose rows take turns",
    "channel-columns": "columns that are channels, whatever they seem to be",
    "ignore-columns": "columns to leave out",
}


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


def calls(
    function: str, show: Callable[[Any, Arguments], Outcome], part: str = "train"
) -> Callable[[Arguments], Outcome]:
    """A handler that runs a command's function with the flags, as `Session.run` does, and shows it.

    `part` is the one to read of a data set that comes split into "train" and "test".
    """

    def handler(args: Arguments) -> Outcome:
        from bitgist._cli import session  # which is heavy

        with session.of(args) as work:
            result = work.run(function, vars(args) | {"part": part})
            args.session = work  # for the next step that `show` suggests
            return show(result, args)

    return handler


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
    add_reading_options(parser)


def add_shape(parser: Parser) -> None:
    parser.add_argument(
        "--window", type=count, metavar="N", help="samples in a window (default: from the rate)"
    )
    parser.add_argument(
        "--hop", type=count, metavar="N", help="samples between windows (usually half a window)"
    )


def add_output(parser: Parser, note: str, required: bool = False) -> None:
    parser.add_argument(
        "-o", dest="output", metavar="FILE", type=Path, required=required, help=note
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


def add_features(parser: Parser) -> None:
    parser.add_argument(
        "--features",
        choices=("summary", "motion", "sound", "vibration", "process"),
        help="the front end; give vibration for a machine (default: by what the samples are like)",
    )


def add_reading_options(parser: Parser, label: bool = True) -> None:
    add = parser.add_argument_group("reading files").add_argument
    if label:
        add("--label", help="the label of all that is read (default: a column, folder or name)")
    for flag, meaning in {
        "label-from": "folder, name, another candidate that `import --dry-run` lists, or a table",
        "group-from": "the same for the people or sessions that are held out together, or none",
    }.items():
        add(f"--{flag}", default="", metavar="WHERE", help=meaning)
    add("--rate", type=positive, metavar="HZ", help="samples a second (default: from the file)")
    add(
        "--columns",
        type=names,
        default=(),
        metavar="NAMES",
        help="a name for each column, such as time,label,x,y,z ('skip' leaves one out, '...' "
        "stands for the rest), or the headings of the channels to keep",
    )
    add(
        "--units",
        type=names,
        default=(),
        help="one for all channels, each sensor or each channel: g, mg, m/s^2, dps, rad/s, counts",
    )
    add("--vectors", action="store_true", help="each row is an example of its own")
    add(
        "--windows",
        type=names,
        default=(),
        metavar="NAMES",
        help="each row is a whole window of these channels, such as x,y,z",
    )
    add("--decimal", choices=("point", "comma"), help="settles whether 1,234 is about 1 or 1000")
    add("--encoding", help="of text files, such as cp1251 (default: detected)")
    for flag, meaning in _ROLE_FLAGS.items():
        add(f"--{flag}", type=names, default=(), metavar="COLUMN", help=meaning)
