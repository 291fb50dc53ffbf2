"""`merge` and `cluster`: what is learnt from sketches alone."""

import shlex
from pathlib import Path
from typing import Any

from bitgist._cli import alarms, console, drifting
from bitgist._cli.command import Arguments, Commands, Outcome, add_port, count, names, positive
from bitgist._errors import BitgistError


def register(commands: Commands) -> None:
    parser = commands.add(
        "merge",
        _merge,
        "add up sketches, or tallies",
        "bitgist merge pump-1.bitgist pump-2.bitgist more-pumps/ -o fleet.bitgist",
    )
    parser.add_argument("paths", metavar="FILE", nargs="+", type=Path, help="a file or a folder")
    parser.add_argument(
        "-o", dest="output", metavar="FILE", type=Path, required=True, help="the sum"
    )

    parser = commands.add(
        "cluster", _cluster, "find the states in a sketch", "bitgist cluster -k 4 --deploy"
    )
    add = parser.add_argument
    add("paths", metavar="FILE", nargs="*", type=Path, help="sketches to add (default: the latest)")
    add("-k", type=count, help="how many states (default: suggested, with the evidence)")
    add(
        "--method",
        choices=("mixture", "clompr", "clompr-gaussian"),
        default="mixture",
        help="the decoder: the default, or the published one with point or Gaussian atoms",
    )
    add("--seed", type=int, default=0, help="another number gives another search")
    add("--mixture", metavar="FILE", type=Path, help="save the Gaussian mixture as NumPy's .npz")
    add("--keep-odd", action="store_true", help="learn from a fleet's odd machines too")
    add("--group", metavar="NAME", help="give these boards one baseline (default: each its own)")
    add(
        "--afresh", action="store_true", help="after `calibrate`, keep no state of the old baseline"
    )
    add("--deploy", action="store_true", help="have the board report these states, and arm it")
    add("--names", type=names, help="of the states, in the order that they are shown")
    alarm = parser.add_argument_group("the alarm").add_argument
    alarm("--pin", help="goes high during an alarm: a number, a name such as LED, or none")
    alarm(
        "--persist",
        type=positive,
        metavar="SECONDS",
        help="before it rises (default: 5; 16 samples of slow data)",
    )
    alarm("--no-alarm", action="store_true", help="only report the states")
    add_port(parser)

    drifting.register(commands)
    alarms.register(commands)


def _merge(args: Arguments) -> Outcome:
    import numpy as np

    from bitgist._files.outputs import Output
    from bitgist._learn.sketch import Sketch
    from bitgist._workflow import clustering

    found = clustering.read_all(args.paths, "sketch", "tally")
    merged = clustering.merged(found, console.note)
    kind, blob = "sketch" if isinstance(merged, Sketch) else "tally", merged.to_bytes()
    Output(args.output, args.folder, kind, lambda path: _is_part(path, merged)).write(blob)
    if odd := clustering.odd_among(found):
        console.warn(odd)
    windows = int(np.sum(merged.windows, dtype=object))
    console.say(f"Wrote {args.output}: a {kind} of {windows:,} windows, from {len(found):,} files.")
    data = {"samples": windows, "bytes": len(blob), "kind": kind, "path": str(args.output)}
    if kind == "sketch":
        return Outcome(data, f"bitgist cluster {args.output}")
    return Outcome(data, "put it in a working folder's tallies/, then: bitgist train")


def _is_part(path: Path, merged: Any) -> bool:
    """Sums cannot be made again, so only ones that the new file holds are written over."""
    from bitgist._files.stored import read_stored
    from bitgist._learn.merging import merge

    try:
        both = merge([merged, read_stored(path, "sketch", "tally")])[0]
    except BitgistError:
        return False
    return bool(both.to_bytes() == merged.to_bytes())


def _cluster(args: Arguments) -> Outcome:
    from bitgist._cli import session
    from bitgist._workflow.clustering import cluster

    given = (
        "k",
        "method",
        "seed",
        "deploy",
        "names",
        "pin",
        "persist",
        "keep_odd",
        "mixture",
        "group",
        "afresh",
    )
    options = {name: getattr(args, name) for name in given}
    with session.of(args) as work:
        data = cluster(work, args.paths, alarm=not args.no_alarm, **options)
    if data["evidence"]:
        _show_evidence(data["k"], data["evidence"])
    show_clusters(data)
    if data["fleet"] and not args.deploy:
        return Outcome(data, "bitgist fleet deploy --broker URL")
    if not args.deploy:
        files = "".join(f" {path}" for path in args.paths[:3]) + " ..." * (len(args.paths) > 3)
        chosen = f" -k {data['k']}" * bool(args.k or data["evidence"])
        chosen += f" --group {shlex.quote(data['group'])}" if data["group"] else ""
        chosen += " --afresh" * args.afresh
        return Outcome(data, work.with_port(f"bitgist cluster{files}{chosen} --deploy"))
    armed = " Its alarm is armed." * data["alarm"]
    console.say(f"The board now reports the nearest state, and an anomaly score.{armed}")
    return Outcome(data, work.with_port("bitgist watch"))


def show_clusters(data: dict[str, Any]) -> None:
    from bitgist._files.importers.notes import counted

    console.say(f"From a sketch of {counted(data['samples'], 'window')}:")
    weights, hours = data["weights"], data["hours"] or [None] * data["k"]
    shares = [f"{weight:.1%}" if weight >= 0.001 else f"{weight:.2g}" for weight in weights]
    times = map(alarms.spent, [weight * data["samples"] for weight in weights], hours)
    rows = zip(data["names"], shares, times, data["descriptions"], strict=True)
    console.table(("", "share", "time", "what sets it apart"), list(rows))
    if kept := data["far_samples"]:
        console.note(
            f"The sketch's far list holds {kept} actual samples, the most unusual ones. To keep "
            "none, use --no-far-list with `bitgist calibrate` or `bitgist sketch`."
        )
    for text in data["warnings"]:
        console.warn(text)


def _show_evidence(k: int, evidence: list[dict[str, float]]) -> None:
    if k == 1:
        console.say("The sketch shows no clear structure: no number of states stands out. With -k")
        console.say("it is divided all the same. The evidence:")
    else:
        console.say(f"The sketch suggests -k {k}. Weigh that against what you know:")
    keys = list(evidence[0])
    rows = [
        [row["k"], *(f"{row[key]:.2f}" for key in keys[1:]), "<" * (row["k"] == k)]
        for row in evidence
    ]
    console.table([*(key.replace("_", " ") for key in keys), ""], rows)
    console.say()
