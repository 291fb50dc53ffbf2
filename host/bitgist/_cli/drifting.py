"""`drift`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from bitgist._cli import console
from bitgist._cli.command import Arguments, Commands, Outcome
from bitgist._errors import BitgistError

if TYPE_CHECKING:
    from bitgist._files.workspace import Workspace
    from bitgist._learn.clustering.drift import Drift
    from bitgist._learn.monitoring.baseline import Baseline
    from bitgist._learn.sketch import Sketch


def register(commands: Commands) -> None:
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
    from bitgist._files.stored import read_stored
    from bitgist._files.workspace import Workspace
    from bitgist._learn.clustering.drift import LEAST_HISTORY, detect, interval
    from bitgist._learn.merging import check_alike
    from bitgist._workflow import baselines, history
    from bitgist._workflow.clustering import read_all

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
    from bitgist._files.stored import read_stored
    from bitgist._learn.clustering.drift import interval
    from bitgist._workflow import baselines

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
    from bitgist._learn.monitoring.drift import compare
    from bitgist._learn.monitoring.learning import span

    found, hop_s = compare(baseline, new), baseline.gauge.hop_s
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
    from bitgist._learn.clustering.drift import LEAST_HISTORY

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
