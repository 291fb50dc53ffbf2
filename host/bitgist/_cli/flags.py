"""The parser, and the flags that several commands share."""

import argparse
from collections.abc import Callable, Iterable
from inspect import signature
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from bitgist._errors import LEAST, MOST, BitgistError

if TYPE_CHECKING:
    from bitgist._importers.table import ReadOptions, Role

Arguments = argparse.Namespace


_ROLE_FLAGS: "dict[str, tuple[Role, str]]" = {
    "time-column": ("time", "the clock, by heading or number; 'ticks (us)' gives its unit too"),
    "label-column": ("label", "the column of labels"),
    "group-column": ("group", "the column that says who or what was recorded"),
    "take-column": ("take", "a column whose every change ends a take"),
    "device-column": ("device", "the column that tells apart devices whose rows take turns"),
    "channel-columns": ("channel", "columns that are channels, whatever they seem to be"),
    "ignore-columns": ("ignored", "columns to leave out"),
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
    """A handler that runs a command's function, such as "_commands.train:train", and shows it.

    The function gets a session, and the flags that it names. A parameter `flags` is a dataclass
    of them, and `options` holds those for reading files. The function is imported only when it
    runs, which keeps `--help` and every other command quick.
    """

    def handler(args: Arguments) -> Outcome:
        from bitgist._cli import session

        run = resolve_name(f"bitgist.{function}")
        wanted = signature(run).parameters
        given = _named(args, wanted)
        if "flags" in wanted:
            kind = wanted["flags"].annotation
            given["flags"] = kind(**_named(args, signature(kind).parameters))
        if "options" in wanted:
            given["options"] = reading_options(args, part)
        with session.of(args) as work:
            args.session = work  # for the next step that `show` suggests
            return show(run(work, **given), args)

    return handler


def _named(args: Arguments, names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if name in args}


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
        help="the front end: vibration for a machine (default: process up to 10 Hz, else summary)",
    )


def add_reading_options(parser: Parser) -> None:
    add = parser.add_argument_group("reading files").add_argument
    add("--label", help="the label of all that is read (default: a column, folder or file name)")
    add("--rate", type=_rate, metavar="HZ", help="samples a second (default: from the file)")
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
    add("--encoding", type=_encoding, help="of text files, such as cp1251 (default: detected)")
    for flag, (_, meaning) in _ROLE_FLAGS.items():
        add(f"--{flag}", type=names, default=(), metavar="COLUMN", help=meaning)


def reading_options(args: Arguments, part: str = "train") -> "ReadOptions":
    """`part` is the one to read of a data set that comes split into "train" and "test"."""
    from bitgist._importers.table import ReadOptions

    return ReadOptions(
        label=args.label,
        rate=args.rate,
        columns=args.columns,
        vectors=args.vectors,
        windows=args.windows,
        units=args.units,
        decimal=args.decimal,
        encoding=args.encoding,
        part=part,
        roles=tuple(
            (column, role)
            for flag, (role, _) in _ROLE_FLAGS.items()
            for column in getattr(args, flag.replace("-", "_"), ())
        ),
    )


def _rate(text: str) -> float:
    if not 1e-6 <= (rate := positive(text)) <= 1e7:
        raise argparse.ArgumentTypeError(f"{text} is no sensor's rate; give 0.000001 to 10000000")
    return rate


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise argparse.ArgumentTypeError(f"{name!r} is not an encoding, as cp1252 is") from None
    return name
