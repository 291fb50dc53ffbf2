"""The kinds of value that flags take, and the flags that several commands share."""

from argparse import ArgumentTypeError
from contextlib import suppress
from pathlib import Path
from typing import Any

from bitgist._cli.parser import Flag, flag, group, switch, together
from bitgist._errors import LEAST, MOST


def count(text: str) -> int:
    if not text.isdecimal() or not 1 <= float(text) <= MOST:
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0, up to {MOST:g}")
    return int(text)


def positive(text: str) -> float:
    with suppress(ValueError):
        if LEAST <= float(text) <= MOST:
            return float(text)
    raise ArgumentTypeError(f"{text!r} is not a number above 0, up to {MOST:g}")


def seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 1 << 32:
        raise ArgumentTypeError(f"{text!r} is not a whole number from 0 to 2^32 - 1")
    return int(text)


def names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(","))


def number(name: str, help: str, metavar: str = "N", **options: Any) -> Flag:
    return flag(name, help, type=positive, metavar=metavar, **options)


def whole(name: str, help: str, metavar: str = "N", **options: Any) -> Flag:
    return flag(name, help, type=count, metavar=metavar, **options)


def path(name: str, help: str, metavar: str = "PATH", **options: Any) -> Flag:
    return flag(name, help, type=Path, metavar=metavar, **options)


def listing(name: str, help: str, metavar: str = "NAMES") -> Flag:
    return flag(name, help, type=names, default=(), metavar=metavar)


def output(help: str, required: bool = False) -> Flag:
    return path("-o", help, "FILE", dest="output", required=required)


METHODS = ("softmax", "counts", "paper")
DISARM = switch("--disarm", "go on even if that stops an armed board's alarm")
PORT = together(
    flag("--port", "a serial device, a pyserial URL or 'virtual' (default: the attached board)"),
    DISARM,
)
SHAPE = together(
    whole("--window", "samples in a window (default: from the rate)"),
    whole("--hop", "samples between windows (usually half a window)"),
)
FEATURES = flag(
    "--features",
    "the front end; give vibration for a machine (default: by what the samples are like)",
    choices=("summary", "motion", "sound", "vibration", "process"),
)
FAR_LIST = flag(
    "--no-far-list",
    "keep no actual samples in sketches, which then see rare states less well",
    dest="far",
    action="store_false",
)
READING_BUT_LABEL = together(
    flag("--label-from", "folder, name, a table, or what `import --dry-run` lists", default=""),
    flag("--group-from", "the same for the people or sessions to hold out, or none", default=""),
    number("--rate", "samples a second (default: from the file)", "HZ"),
    listing(
        "--columns",
        "a name for each column, such as time,label,x,y,z ('skip' leaves one out, '...' "
        "stands for the rest), or the headings of the channels to keep",
    ),
    listing("--units", "of all channels, each sensor or each: g, mg, m/s^2, dps, rad/s, counts"),
    switch("--vectors", "each row is an example of its own"),
    listing("--windows", "each row is a whole window of these channels, such as x,y,z"),
    flag("--decimal", "settles whether 1,234 is about 1 or 1000", choices=("point", "comma")),
    flag("--encoding", "of text files, such as cp1251 (default: detected)"),
    listing("--time-column", "the clock, by heading or number; 'ticks (us)' gives its unit too"),
    listing("--label-column", "the column of labels"),
    listing("--group-column", "the column that says who or what was recorded"),
    listing("--take-column", "a column whose every change ends a take"),
    listing("--device-column", "the column that tells apart devices whose rows take turns"),
    listing("--channel-columns", "columns that are channels, whatever they seem to be"),
    listing("--ignore-columns", "columns to leave out"),
)
READING = group(
    "reading files",
    flag("--label", "the label of all that is read (default: a column, folder or name)"),
    READING_BUT_LABEL,
)
REPLAY = together(
    PORT, path("--replay", "a file or folder for the virtual board's sensor"), READING
)
