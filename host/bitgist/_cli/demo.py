"""The flags and output of `demo`."""

import shlex
from pathlib import Path
from typing import Any

from bitgist._cli import console
from bitgist._cli.flags import Arguments, Commands, Outcome, calls


def add_demo(commands: Commands) -> None:
    parser = commands.add(
        "demo",
        calls("_commands.demo:demo", _show_demo),
        "run the whole workflow on a virtual board, with a real recording",
        "bitgist demo\n  bitgist demo --keep tour   # then look around in tour/",
    )
    parser.add_argument("--keep", metavar="DIR", type=Path, help="work in this new folder")
    parser.set_defaults(step=_step)


def _show_demo(data: dict[str, Any], args: Arguments) -> Outcome:
    events = data["events"]
    console.say(
        f"\nOn people it was never taught, the board was right {data['accuracy']:.0%} of the time, "
        f"with {data['mismatches']} mismatches against the host.\nThe states from its sketch have "
        f"{data['sse_ratio']:.2f} times the squared error of k-means on every window.\n"
        f"Of {events['expected']} made-up gestures on a stream, {events['hit']} fired once and "
        f"right, with {events['false']} false fires."
    )
    gestures = (args.keep or Path("tour")) / "gestures"
    live = shlex.join(["bitgist", "ui", "-C", str(gestures), "--replay", f"{gestures}/stream.csv"])
    first = "" if args.keep else "bitgist demo --keep tour, then "
    return Outcome(data, f"see it on a live page: {first}{live}")


def _step(why: str, command: str) -> dict[str, Any]:
    """Run one command as a user would, and return its JSON."""
    from bitgist._cli.main import parse  # which imports this module

    console.say(f"\n# {why}\n$ bitgist {command}")
    args = parse(shlex.split(command))
    with console.chatter_hidden():
        outcome: Outcome = args.handler(args)
    return outcome.data or {}
