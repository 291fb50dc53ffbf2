"""`demo`: the real commands, one after another, on a virtual board."""

import shlex
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any

from bitgist._cli import console
from bitgist._cli.flags import Arguments, Commands, Outcome
from bitgist._errors import BitgistError


def register(commands: Commands) -> None:
    parser = commands.add(
        "demo",
        _demo,
        "run the whole workflow on a virtual board, with a real recording",
        "bitgist demo\n  bitgist demo --keep tour   # then look around in tour/",
    )
    parser.add_argument("--keep", metavar="DIR", type=Path, help="work in this new folder")


def _demo(args: Arguments) -> Outcome:
    if args.keep and args.keep.exists() and any(args.keep.iterdir()):
        raise BitgistError(f"{args.keep} is not empty; give --keep a new folder")
    with tempfile.TemporaryDirectory(prefix="bitgist-demo-") as scratch:
        folder = args.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        with chdir(folder):
            data = _tour()
            gestures = _gestures()
    events = data["events"] = gestures["events"]
    data["mismatches"] += gestures["mismatches"]
    console.say(
        f"\nOn people it was never taught, the board was right {data['accuracy']:.0%} of the time, "
        f"with {data['mismatches']} mismatches against the host.\nThe states from its sketch have "
        f"{data['sse_ratio']:.2f} times the squared error of k-means on every window.\n"
        f"Of {events['expected']} made-up gestures on a stream, {events['hit']} fired once and "
        f"right, with {events['false']} false fires."
    )
    return Outcome(data, "bitgist flash --sensor mpu6050 with a board, or bitgist import FOLDER")


def _tour() -> dict[str, Any]:
    from bitgist._commands import demo

    demo.write_watch(Path("watch"))
    console.say(
        "Ten people did seven shoulder exercises wearing a smartwatch (data: Burns and others,\n"
        "arXiv:1802.01489). A virtual board runs the real firmware, and its sensor replays them."
    )
    _step(
        "Record seven of the people. After a short calibration, the board sends only bits.",
        f"record {' '.join(demo.EXERCISES)} --replay watch/train",
    )
    _step("Train lookup tables from those bits.", "train")
    deployed = _step("Send the tables to the board.", "deploy --port virtual")
    _step(
        "Watch it label someone new, who is rowing.",
        "watch --replay watch/test/row/person8-left.csv --count 5",
    )
    scored = _step(
        "Score it on the three people that it has never seen.", "evaluate watch/test --port virtual"
    )
    _step("All along it has added bits into running sums. Pull them.", "sketch --port virtual")
    _step(
        "Solve for the states that it has seen, from the sums alone, with no labels.",
        f"cluster -k {len(demo.EXERCISES)}",
    )
    return {
        "accuracy": scored["accuracy"],
        "mismatches": scored["mismatches"],
        "sse_ratio": _sse_ratio(),
        "tier": deployed["tier"],
        "windows": scored["windows"],
        "model_bytes": deployed["model_bytes"],
    }


def _gestures() -> dict[str, Any]:
    from bitgist._commands import demo

    demo.write_gestures(Path("gestures"))
    console.say(
        "\nNow for things that happen once. These recordings are made up: a simulated hand draws\n"
        "shapes in the air. They have a working folder of their own, `gestures`."
    )
    with chdir("gestures"):
        _step(
            "Record nine repeats of each shape. Nothing is recorded of what should not fire.",
            f"record --events {' '.join(demo.GESTURES)} --replay train",
        )
        _step("Train. It makes up motions that are no gesture.", "train")
        _step("Send the model to the board.", "deploy --port virtual")
        _step(
            f"Play it a stream: {', '.join(demo.STREAM)}.",
            "watch --replay stream.csv",
        )
        return _step("Score that against its labels.", "evaluate labelled.csv --port virtual")


def _step(why: str, command: str) -> dict[str, Any]:
    from bitgist._cli.main import parse

    console.say(f"\n# {why}\n$ bitgist {command}")
    args = parse(shlex.split(command))
    with console.chatter_hidden():
        outcome: Outcome = args.handler(args)
    return outcome.data or {}


def _sse_ratio() -> float:
    """The check that only a demo can make, since it has the windows that the board has seen."""
    from bitgist._cluster.kmeans import sse_ratio
    from bitgist._folder.windows import cut, features_of
    from bitgist._folder.workspace import Workspace
    from bitgist._importers.collecting import read_takes
    from bitgist._importers.table import ReadOptions

    workspace = Workspace(Path())
    sketcher, centroids = workspace.load("sketcher"), workspace.load("centroids")
    takes = list(read_takes([Path("watch/train")], ReadOptions(), lambda note: None))
    features = features_of(cut(takes, sketcher.input, lambda note: None), sketcher.input)
    return sse_ratio(features, sketcher, centroids.judge(features)[0], len(centroids.names))
