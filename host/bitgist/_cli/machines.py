"""The flags and output of the commands on sketches, states and alarms."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bitgist._cli import console
from bitgist._cli.flags import (
    Arguments,
    Commands,
    Outcome,
    Parser,
    add_far_list,
    add_features,
    add_port,
    add_reading_options,
    add_replay,
    add_shape,
    count,
    names,
    positive,
    reading_options,
)
from bitgist._errors import BitgistError

if TYPE_CHECKING:
    from bitgist._cluster.baseline import Baseline
    from bitgist._cluster.drift import Drift
    from bitgist._core.sketch import Sketch
    from bitgist._folder.workspace import Workspace


def add_sketching(commands: Commands) -> None:
    parser = commands.add(
        "sketch",
        _sketch,
        "pull the board's running sums, or sketch files of any size",
        "bitgist sketch\n  bitgist sketch logs/ -o logs.bitgist",
    )
    parser.add_argument("paths", metavar="PATH", nargs="*", type=Path, help="a file or a folder")
    parser.add_argument(
        "-o", dest="output", metavar="FILE", type=Path, help="a copy, beside the one in sketches/"
    )
    add_replay(parser)
    add_shape(parser)
    add_features(parser)
    add_far_list(parser)
    add_reading_options(parser)


def _sketch(args: Arguments) -> Outcome:
    from bitgist._cli import session
    from bitgist._commands.sketch import Sketching, write_copy
    from bitgist._folder.windows import Shape
    from bitgist._folder.workspace import Output, of_kind

    if args.paths and (args.port or args.replay):
        raise BitgistError("sketch either files or a board; leave out the paths, or the port")
    output = args.output and Output(args.output, args.folder, "sketch", of_kind("sketch"))
    with session.of(args) as work:
        workspace, asked = work.workspace, Shape(args.window, args.hop, args.features)
        sketching = Sketching(work, reading_options(args), asked, args.far)
        sketch = sketching.of_files(args.paths) if args.paths else sketching.of_board(args.replay)
    blob, path = sketch.to_bytes(), workspace.add_sketch(sketch)
    if output:
        write_copy(workspace, output, sketch, console.note)
        path = output.path
    console.say(f"{sketch.windows:,} windows in {len(blob):,} bytes: {path}")
    if far := len(sketch.sums.far):
        console.note(f"It holds {far} actual samples, the most unusual; see --no-far-list.")
    data = {
        "samples": sketch.windows,
        "bytes": len(blob),
        "path": str(path),
        "encoder": sketch.hash,
        "features": sketch.sketcher.input.front_end.title,
    }
    step = "bitgist cluster" if sketch.windows else "let the board run, then: bitgist sketch"
    return Outcome(data, step)


def add_clustering(commands: Commands) -> None:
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

    add_drifting(commands)
    add_alarms(commands)


def _merge(args: Arguments) -> Outcome:
    import numpy as np

    from bitgist._commands import cluster as clustering
    from bitgist._commands.cluster import odd_among, read_all
    from bitgist._core.sketch import Sketch
    from bitgist._folder.workspace import Output

    found = read_all(args.paths, "sketch", "tally")
    merged = clustering.merged(found, console.note)
    kind, blob = "sketch" if isinstance(merged, Sketch) else "tally", merged.to_bytes()
    Output(args.output, args.folder, kind, lambda path: _is_part(path, merged)).write(blob)
    if odd := odd_among(found):
        console.warn(odd)
    windows = int(np.sum(merged.windows, dtype=object))
    console.say(f"Wrote {args.output}: a {kind} of {windows:,} windows, from {len(found):,} files.")
    data = {"samples": windows, "bytes": len(blob), "kind": kind, "path": str(args.output)}
    if kind == "sketch":
        return Outcome(data, f"bitgist cluster {args.output}")
    return Outcome(data, "put it in a working folder's tallies/, then: bitgist train")


def _is_part(path: Path, merged: Any) -> bool:
    """Sums cannot be made again, so only ones that the new file holds are written over."""
    from bitgist._core.merging import merge
    from bitgist._folder.workspace import read_stored

    try:
        both = merge([merged, read_stored(path, "sketch", "tally")])[0]
    except BitgistError:
        return False
    return bool(both.to_bytes() == merged.to_bytes())


def _cluster(args: Arguments) -> Outcome:
    from bitgist._cli import session
    from bitgist._commands.cluster import cluster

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
    from bitgist._words import counted

    console.say(f"From a sketch of {counted(data['samples'], 'window')}:")
    weights, hours = data["weights"], data["hours"] or [None] * data["k"]
    shares = [f"{weight:.1%}" if weight >= 0.001 else f"{weight:.2g}" for weight in weights]
    times = map(spent, [weight * data["samples"] for weight in weights], hours)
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


def add_drifting(commands: Commands) -> None:
    parser = commands.add(
        "drift",
        _drift,
        "say whether a machine has moved from its baseline, or a stream has changed, and where",
        "bitgist drift    # the latest interval, against the baseline\n"
        "  bitgist drift monday.bitgist tuesday.bitgist",
    )
    add = parser.add_argument
    add("old", metavar="OLD", type=Path, nargs="?", help="a sketch, or a folder of them")
    add("new", metavar="NEW", type=Path, nargs="?", help="a later snapshot, or another sketch")
    add("--no-baseline", action="store_true", help="compare with OLD, though the folder has one")


def _drift(args: Arguments) -> Outcome:
    from bitgist._cluster.drift import LEAST_HISTORY, detect, interval
    from bitgist._commands import baseline as baselines
    from bitgist._commands import history
    from bitgist._commands.cluster import read_all
    from bitgist._core.merging import check_alike
    from bitgist._folder.workspace import Workspace, read_stored

    workspace = Workspace(args.folder)
    archive = list(history.snapshots(workspace, console.note).values())
    if not args.new:
        return _since_last(args, workspace, archive)
    named, new = read_all([args.old], "sketch"), read_stored(args.new, "sketch")
    old = [sketch for _, sketch in named]
    check_alike([new, *old], [str(args.new), *(name for name, _ in named)])
    drift = detect(old, new, archive)
    data = {
        "drifted": drift.drifted,
        "p_value": drift.p_value,
        "distance": drift.distance,
        "features": [move._asdict() for move in drift.moves],
        "spread_ratio": drift.spread_ratio,
        "history": drift.history,
        "history_needed": LEAST_HISTORY,
        "old_samples": drift.old_windows,
        "new_samples": drift.new_windows,
    }
    frozen = None if args.no_baseline else baselines.judging(baselines.for_sketch(workspace, new))
    ours = frozen.baseline if frozen and frozen.sketcher == new.hash else None
    if baseline := ours or history.stand_in(old):
        console.note(f"The baseline is {'this folder' if ours else args.old}'s.")
        return _against(baseline, interval(old, new)[1], data)
    _show_drift(drift)
    if drift.drifted:
        return Outcome(data, f"bitgist cluster {args.new}, to see the states that it has now")
    return Outcome(data, "bitgist sketch, at regular times, and then this again")


def _since_last(args: Arguments, workspace: "Workspace", archive: "list[Sketch]") -> Outcome:
    """One sketch, or else the folder's latest, less the snapshot before it."""
    from bitgist._cluster.drift import interval
    from bitgist._commands import baseline as baselines
    from bitgist._folder.workspace import read_stored

    if args.no_baseline:
        raise BitgistError("without the baseline, name two sketches: `bitgist drift OLD NEW`")
    new = read_stored(args.old, "sketch") if args.old else workspace.latest_sketch()
    centroids = baselines.judging(baselines.for_sketch(workspace, new))
    if not centroids or not (baseline := centroids.baseline):
        raise BitgistError(
            f"there is no baseline for this sketch in {workspace.where}; "
            "run `bitgist cluster --deploy` first"
        )
    if new.hash != centroids.sketcher:
        raise BitgistError(
            f"the sketch was made with encoder {new.hash} and the baseline with "
            f"{centroids.sketcher}; run `bitgist sketch`, or `bitgist cluster --deploy`"
        )
    if not new.windows:
        raise BitgistError("the sketch holds no windows; let the board run, and sketch again")
    if sum(each.name == new.name for each in archive) > 1 and new.taken and not args.old:
        raise BitgistError(
            "the board has counted no window since the snapshot before; check that its sensor "
            "works with `bitgist doctor`, let it run, and sketch again"
        )
    new = interval(list(filter(new.follows, archive)), new)[1]
    return _against(baseline, new, {"new_samples": new.windows})


def _against(baseline: "Baseline", new: "Sketch", data: dict[str, Any]) -> Outcome:
    from bitgist._cluster.baseline import span
    from bitgist._cluster.drift import compare

    found, hop_s = compare(baseline, new), baseline.space.hop_s
    usual = baseline.windows() / baseline.windows().sum()
    states, rows = [], list[tuple[str, ...]]()
    for index, name in enumerate(baseline.names):
        worst = next((shift for shift in found.shifts if shift.state == index), None)
        share, moved = float(found.shares[index]), worst and worst.severity >= 1
        words = (worst.words if moved else "as it was") if worst else ""
        rows.append((name, f"{usual[index]:.0%}", f"{share:.0%}", span(share * new.windows, hop_s)))
        rows[-1] += (words,)
        states.append(
            {
                "name": name,
                "share": share,
                "baseline_share": float(usual[index]),
                "hours": hop_s and share * new.windows * hop_s / 3600,
                "severity": worst and worst.severity,
                "change": words if moved else None,
            }
        )
    console.table(("", "baseline", "now", "time", ""), rows)
    console.say(found.summary)
    verdict = {
        "drifted": found.drifted,
        "p_value": found.p_value,
        "severity": found.severity,
        "duty_changed": found.duty_changed,
        "summary": found.summary,
        "states": states,
    }
    if found.drifted:
        return Outcome(data | verdict, "look at the machine; if it is healthy: bitgist accept")
    return Outcome(data | verdict, "bitgist sketch, at regular times, and then this again")


def _show_drift(drift: "Drift") -> None:
    from bitgist._cluster.drift import LEAST_HISTORY

    console.say(
        f"{drift.new_windows:,} new windows lie at a distance of {drift.distance:.3f} from "
        f"{drift.old_windows:,} old ones (0 is alike; about 1 is nothing in common)."
    )
    if drift.p_value is None:
        console.say(
            f"No verdict: telling a change from ordinary variation takes {LEAST_HISTORY} earlier "
            f"intervals, and there are {drift.history}. Give a folder of that many snapshots as "
            "OLD, or keep them in the working folder's sketches/."
        )
    else:
        verdict = "The stream has changed" if drift.drifted else "No change beyond the ordinary"
        console.say(f"{verdict}: p = {drift.p_value:.3f} among {drift.history} earlier intervals.")
    if drift.moves:
        rows = [(m.feature, f"{m.before:.5g}", f"{m.after:.5g}", m.unit) for m in drift.moves]
        console.table(("moved most", "before", "after", ""), rows)
    console.say(f"The windows are spread {drift.spread_ratio:.2f} times as widely as before.")


def add_alarms(commands: Commands) -> None:
    summary = "pull the board's log of alarms, and say what changed in each"
    add_port(commands.add("alarms", _alarms, summary, "bitgist alarms"))

    parser = commands.add(
        "accept",
        _accept,
        "take what the board has seen lately as healthy too",
        "bitgist accept --name remounted\n  bitgist accept --undo",
    )
    parser.add_argument("--name", help="for the new state")
    parser.add_argument("--undo", action="store_true", help="take back the last `accept`")
    _add_owner(parser)
    add_replay(parser)
    add_reading_options(parser)

    parser = commands.add(
        "states",
        _states,
        "show the hours in each state, or name the states",
        "bitgist states\n  bitgist states 1=high 2=low 3=off",
    )
    parser.add_argument("names", metavar="OLD=NEW", nargs="*", help="OLD is a name or a number")
    _add_owner(parser)
    add_port(parser)


def _add_owner(parser: Parser) -> None:
    parser.add_argument(
        "--baseline", metavar="NAME", help="of this group, or of this board of a fleet; no cable"
    )


def _alarms(args: Arguments) -> Outcome:
    from bitgist._cli import session
    from bitgist._commands.alarms import alarms
    from bitgist._report.machine import how_long, when

    with session.of(args) as work:
        data = alarms(work)
    if not data["alarms"]:
        console.say("The board has logged no alarm.")
        return Outcome(data, work.with_port("bitgist sketch"))
    rows = [(when(each), how_long(each), each["state"], each["cause"]) for each in data["alarms"]]
    console.table(("rose", "lasted", "from", "cause"), rows)
    if data["alarms"][-1]["ending"] == "cleared":
        return Outcome(data, "look at the machine; the alarm has cleared")
    step = "look at the machine; if it is healthy as it runs now: "
    return Outcome(data, step + work.with_port("bitgist accept"))


def _accept(args: Arguments) -> Outcome:
    from bitgist._cli import session
    from bitgist._commands.alarms import accept, undo_accept

    if args.undo and (args.replay or args.name):
        raise BitgistError("--undo takes neither --replay nor --name")
    with session.of(args) as work:
        if args.undo:
            data = undo_accept(work, args.baseline)
        else:
            data = accept(
                work,
                name=args.name,
                replay=args.replay,
                options=reading_options(args),
                owner=args.baseline,
            )
    _show(data["baseline"], "learnt from")
    return Outcome(data, work.with_port("bitgist watch"))


def _states(args: Arguments) -> Outcome:
    from bitgist._cli import session
    from bitgist._commands.alarms import states

    if not all("=" in text for text in args.names):
        raise BitgistError("name a state as OLD=NEW, such as 1=high")
    with session.of(args) as work:
        data = states(work, dict(text.split("=", 1) for text in args.names), args.baseline)
    _show(data["states"], "time")
    return Outcome(data, "bitgist sketch, for the hours since; or bitgist report")


def _show(states: list[dict[str, Any]], heading: str) -> None:
    rows = [(s["name"], spent(s["samples"], s["hours"]), s["description"]) for s in states]
    console.table(("", heading, ""), rows)


def spent(windows: float, hours: float | None) -> str:
    from bitgist._cluster.baseline import duration, span

    return span(windows, None) if hours is None else duration(3600 * hours)
