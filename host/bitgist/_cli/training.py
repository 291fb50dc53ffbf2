"""`train`."""

import argparse
import re
from typing import TYPE_CHECKING, Any

from bitgist._cli import console
from bitgist._cli.command import Arguments, Commands, Outcome, add_shape, count, positive, seed
from bitgist._cli.events import show_events, show_steady

if TYPE_CHECKING:
    from bitgist._learn.arrays import Array

_WIDEST_MATRIX = 12  # classes
_TERMINAL = 78  # columns


def register(commands: Commands) -> None:
    parser = commands.add(
        "train",
        _train,
        "train a model, and measure it on held-out takes",
        "bitgist train\n  bitgist train --events\n  bitgist train --budget 8k --board esp32",
    )
    add = parser.add_argument
    add(
        "--budget",
        type=_size,
        metavar="BYTES",
        help="for the whole model (default: 32k, or what the board has room for)",
    )
    add(
        "--method",
        choices=("softmax", "counts", "paper"),
        help="default: softmax, or counts if a class has only a tally",
    )
    add(
        "--events",
        action=argparse.BooleanOptionalAction,
        help="teach things that happen once (default: for takes recorded so, and short sounds)",
    )
    add(
        "--background",
        metavar="LABEL",
        nargs="+",
        action="extend",
        default=[],
        help="classes that never fire, beside none, idle, other, silence and noise",
    )
    add(
        "--features",
        choices=("summary", "motion", "sound", "vibration"),
        help="the front end (default: sound for audio, or else what validates best)",
    )
    add("--seed", type=seed, default=0)
    add("--board", help="to train for (default: the one that was flashed, or pico)")
    add("--rate", type=positive, metavar="HZ", help="resample the takes to a sensor's rate")
    add_shape(parser)
    add = parser.add_argument_group("with --method paper").add_argument
    add("--bits", type=count, metavar="M", help="default: what fits the budget")
    add("--layers", type=count, metavar="L", help="default: what fits the budget")
    add("--dither", action="store_true", help="move the hyperplanes off the origin")


def _size(text: str) -> int:
    if not (found := re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?(?:([km])i?)?b?", text.lower())):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size, such as 8k or 20000")
    return int(float(found[1]) * {None: 1, "k": 1 << 10, "m": 1 << 20}[found[2]])


def _train(args: Arguments) -> Outcome:
    from dataclasses import fields

    from bitgist._cli import session
    from bitgist._files.workspace import Workspace
    from bitgist._workflow.training import Options, train_folder

    options = Options(**{field.name: getattr(args, field.name) for field in fields(Options)})
    with session.notes() as notify, console.progress("Training") as update:
        summary = train_folder(Workspace(args.folder), options, notify, update)
    _show(summary)
    return Outcome(summary, "bitgist deploy --watch; or bitgist report, for the pictures")


def _show(summary: dict[str, Any]) -> None:
    import numpy as np

    from bitgist._board import catalog

    if summary["accuracy"] is not None and summary["interval"]:
        low, high = summary["interval"]
        console.say(
            f"Held-out accuracy: {summary['accuracy']:.1%} (95% interval {low:.0%} to {high:.0%})"
            + ", optimistic" * summary["optimistic"]
            + ", of windows that lie within one label" * bool(summary.get("steady"))
        )
        show_confusion(summary["classes"], np.array(summary["confusion"]))
    if summary.get("steady"):
        show_steady(summary["steady"])
    if "events" in summary:
        show_events(summary["events"])
        examples = "clips"
    elif summary["features"] == "vector":
        examples = "vectors"
    else:
        examples = f"windows of {summary['window']} samples"
    console.say(
        f"Model: {summary['model_bytes']:,} bytes, from {summary['windows']:,} {examples}, with "
        f"{summary['features']} features; expect about {summary['expected_us'] / 1000:.2g} ms a "
        f"label on a {catalog.kind(summary['board']).title}."
    )
    for warning in summary["warnings"]:
        console.warn(warning)
    for advice in summary["advice"]:
        console.say(f"To do better: {advice}.")


def show_confusion(classes: tuple[str, ...], confusion: "Array") -> None:
    """The whole matrix if it fits a terminal, or else its commonest mistakes."""
    if len(classes) <= _WIDEST_MATRIX:
        # Where whole names would not fit, the rows are numbered and the columns show the numbers.
        numbered = sum(len(name) + 2 for name in classes) + max(map(len, classes)) > _TERMINAL
        numbers = [str(number + 1) for number in range(len(classes))]
        header = ["was \\ called", *(numbers if numbered else classes)]
        rows = [
            [f"{number} {name}" if numbered else name, *(n or "." for n in row)]
            for number, name, row in zip(numbers, classes, confusion, strict=True)
        ]
        console.table(header, rows)
        return
    cells = [
        (int(windows), classes[true], classes[called])
        for true, row in enumerate(confusion)
        for called, windows in enumerate(row)
        if true != called and windows
    ]
    if cells:
        console.table(("windows", "was", "called"), sorted(cells, reverse=True)[:8])
