"""`evaluate`."""

from pathlib import Path
from typing import Any

from bitgist._cli import console
from bitgist._cli.command import Arguments, Commands, Outcome, count
from bitgist._cli.events import show_events, show_steady
from bitgist._cli.importing import add_reading_options, reading_options
from bitgist._cli.training import show_confusion


def register(commands: Commands) -> None:
    parser = commands.add(
        "evaluate",
        _evaluate,
        "score the model on labelled files; with --port, on the board too",
        "bitgist evaluate test/ --port virtual",
    )
    parser.add_argument("paths", metavar="PATH", nargs="+", type=Path, help="a file or a folder")
    parser.add_argument("--port", help="run on this board, and compare it with the host")
    parser.add_argument(
        "--limit",
        type=count,
        metavar="N",
        help="windows, or takes of events; spread over the files",
    )
    add_reading_options(parser)


def _evaluate(args: Arguments) -> Outcome:
    from bitgist._cli import session
    from bitgist._workflow.evaluating import evaluate_files

    options = reading_options(args, part="test")
    with session.of(args) as work:
        model = work.workspace.load("model")
        data = evaluate_files(work, model, args.paths, options, args.limit, bool(args.port))
    _show(data)
    if data["mismatches"] is None:
        return Outcome(data, "bitgist deploy --watch")
    took = f"; {data['board_us']:.0f} us a label" if data["board_us"] is not None else ""
    console.say(f"Board against host: {data['mismatches']} mismatches{took}.")
    step = "doctor" if data["mismatches"] else "watch"
    return Outcome(data, f"bitgist {step} --port {args.port}", ok=not data["mismatches"])


def _show(data: dict[str, Any]) -> None:
    import numpy as np

    if data["windows"]:
        rest = "clips." if "events" in data else "windows; {unknown:.1%} would be shown as unknown."
        if data.get("steady") and data["steady"]["true_changes"]:
            rest = rest.replace("windows", "windows that lie within one label")
        console.say(
            f"Accuracy: {data['accuracy']:.1%} of {data['windows']:,} {rest.format(**data)}"
        )
        show_confusion(data["classes"], np.array(data["confusion"]))
    if steady := data.get("steady"):
        show_steady(steady)
    if "events" in data:
        show_events(data["events"])
    if untaught := data["untaught"]:
        names = ", ".join(untaught["labels"])
        if "events" in data:
            console.say(f"Not taught, so any fire was counted as false: {names}.")
        elif untaught["windows"]:
            console.say(
                f"Not taught: {names}. Shown as unknown {untaught['unknown']:.1%} of the time."
            )
        if not data["windows"]:
            console.note(
                f"the files are labelled {names}, and the model knows "
                f"{', '.join(data['classes'])}; if they are one of those, name it with --label"
            )
