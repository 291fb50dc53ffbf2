"""The flags and output of the commands on sketches, states and alarms."""

import shlex
from argparse import ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bitgist._cli import console
from bitgist._cli.flags import (
    Arguments,
    Commands,
    Outcome,
    Parser,
    add_far_list,
    add_features,
    add_output,
    add_port,
    add_replay,
    add_shape,
    calls,
    count,
    names,
    positive,
)
from bitgist._words import alarm_times, counted, duration, span

Data = dict[str, Any]

_AGAIN = "bitgist sketch, at regular times, and then this again"


def add_sketch(commands: Commands) -> None:
    parser = commands.add(
        "sketch",
        calls("_commands.sketch:sketch", _show_sketch),
        "pull the board's running sums, or sketch files of any size",
        "bitgist sketch\n  bitgist sketch logs/ -o logs.bitgist",
    )
    parser.add_argument("paths", metavar="PATH", nargs="*", type=Path, help="a file or a folder")
    add_output(parser, "a copy, beside the one in sketches/")
    add_replay(parser)
    add_shape(parser)
    add_features(parser)
    add_far_list(parser)


def _show_sketch(data: Data, args: Arguments) -> Outcome:
    console.say(f"{data['samples']:,} windows in {data['bytes']:,} bytes: {data['path']}")
    step = "bitgist cluster" if data["samples"] else "let the board run, then: bitgist sketch"
    return Outcome(data, step)


def add_merge(commands: Commands) -> None:
    parser = commands.add(
        "merge",
        calls("_commands.sketch:merge", _show_merge),
        "add up sketches, or tallies",
        "bitgist merge pump-1.bitgist pump-2.bitgist more-pumps/ -o fleet.bitgist",
    )
    parser.add_argument("paths", metavar="FILE", nargs="+", type=Path, help="a file or a folder")
    add_output(parser, "the sum", required=True)


def _show_merge(data: Data, args: Arguments) -> Outcome:
    if data["kind"] == "sketch":
        return Outcome(data, f"bitgist cluster {data['path']}")
    return Outcome(data, "put it in a working folder's tallies/, then: bitgist train")


def add_cluster(commands: Commands) -> None:
    handler = calls("_commands.cluster:cluster", _show_cluster)
    parser = commands.add(
        "cluster", handler, "find the states in a sketch", "bitgist cluster -k 4 --deploy"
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
    _add_pins(alarm)
    alarm("--limit-mm-s", type=_limit, metavar="MM_S", help="a velocity that is danger; or none")
    alarm(
        "--persist",
        type=positive,
        metavar="SECONDS",
        help="how long a change must last to raise it (default: 5; 16 samples of slow data)",
    )
    alarm("--no-alarm", dest="alarm", action="store_false", help="only report the states")
    add_port(parser)


def _show_cluster(data: Data, args: Arguments) -> Outcome:
    if data["evidence"]:
        _show_evidence(data["k"], data["evidence"])
    console.say(f"From a sketch of {counted(data['samples'], 'window')}:")
    weights, hours = data["weights"], data["hours"] or [None] * data["k"]
    shares = [f"{weight:.1%}" if weight >= 0.001 else f"{weight:.2g}" for weight in weights]
    times = map(_spent, [weight * data["samples"] for weight in weights], hours)
    rows = zip(data["names"], shares, times, data["descriptions"], strict=True)
    console.table(("", "share", "time", "what sets it apart"), list(rows))
    if data["alarm"] and (share := data["false_alarm_share"]) is not None:
        console.say(f"Expect false alarms for about {share:.1%} of a time like the one sketched.")
    if kept := data["far_samples"]:
        console.note(
            f"The sketch's far list holds {kept} actual samples, the most unusual ones. To keep "
            "none, use --no-far-list with `bitgist calibrate` or `bitgist sketch`."
        )
    for text in data["warnings"]:
        console.warn(text)
    if data["fleet"] and not args.deploy:
        return Outcome(data, "bitgist fleet deploy --broker URL")
    if not args.deploy:
        files = "".join(f" {path}" for path in args.paths[:3]) + " ..." * (len(args.paths) > 3)
        chosen = f" -k {data['k']}" * bool(args.k or data["evidence"])
        chosen += f" --group {shlex.quote(data['group'])}" if data["group"] else ""
        chosen += " --afresh" * args.afresh
        return Outcome(data, args.session.with_port(f"bitgist cluster{files}{chosen} --deploy"))
    armed = " Its alarm is armed." * data["alarm"]
    console.say(f"The board now reports the nearest state, and an anomaly score.{armed}")
    return Outcome(data, args.session.with_port("bitgist watch"))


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


def _add_pins(add: Callable[..., object]) -> None:
    add("--pin", help="goes high during an alarm: a number, a name such as LED, or none")
    add("--danger-pin", metavar="PIN", help="goes high only in danger")


def _limit(text: str) -> float:
    return 0 if text == "none" else positive(text)


def add_learn(commands: Commands) -> None:
    parser = commands.add(
        "learn",
        calls("_commands.alarms:learn", _show_learn),
        "have the board learn its machine by itself, and then arm its alarm",
        "bitgist learn --minutes 30 --pin 15",
    )
    note = "long enough for two minutes or more of every healthy state"
    parser.add_argument("--minutes", type=positive, required=True, metavar="N", help=note)
    _add_pins(parser.add_argument)
    add_replay(parser)


def _show_learn(data: Data, args: Arguments) -> Outcome:
    _show_times(data["baseline"], "learnt from")
    console.say("The board's alarm is armed.")
    return Outcome(data, args.session.with_port("bitgist watch"))


def add_drift(commands: Commands) -> None:
    parser = commands.add(
        "drift",
        calls("_commands.drift:drift", _show_drift),
        "say whether a machine has moved from its baseline, or a stream has changed, and where",
        "bitgist drift    # the latest interval, against the baseline\n"
        "  bitgist drift monday.bitgist tuesday.bitgist",
    )
    add = parser.add_argument
    add("old", metavar="OLD", type=Path, nargs="?", help="a sketch, or a folder of them")
    add("new", metavar="NEW", type=Path, nargs="?", help="a later snapshot, or another sketch")
    note = "compare with OLD, and not with the folder's baseline"
    add("--no-baseline", dest="baseline", action="store_false", help=note)


def _show_drift(data: Data, args: Arguments) -> Outcome:
    if "states" not in data:
        _show_distance(data)
        step = f"bitgist cluster {args.new}, to see the states that it has now"
        return Outcome(data, step if data["drifted"] else _AGAIN)
    rows = [
        (
            state["name"],
            f"{state['baseline_share']:.0%}",
            f"{state['share']:.0%}",
            _spent(state["share"] * data["new_samples"], state["hours"]),
            state["change"] or ("" if state["severity"] is None else "as it was"),
        )
        for state in data["states"]
    ]
    console.table(("", "baseline", "now", "time", ""), rows)
    console.say(data["summary"])
    step = "look at the machine; if it is healthy: bitgist accept"
    return Outcome(data, step if data["drifted"] else _AGAIN)


def _show_distance(data: Data) -> None:
    console.say(
        f"{data['new_samples']:,} new windows lie at a distance of {data['distance']:.3f} from "
        f"{data['old_samples']:,} old ones (0 is alike; about 1 is nothing in common)."
    )
    if (p_value := data["p_value"]) is None:
        console.say(
            f"No verdict: telling a change from ordinary variation takes {data['history_needed']} "
            f"earlier intervals, and there are {data['history']}. Give a folder of that many "
            "snapshots as OLD, or keep them in the working folder's sketches/."
        )
    else:
        verdict = "The stream has changed" if data["drifted"] else "No change beyond the ordinary"
        console.say(f"{verdict}: p = {p_value:.3f} among {data['history']} earlier intervals.")
    if moves := data["features"]:
        rows = [(m["feature"], f"{m['before']:.5g}", f"{m['after']:.5g}", m["unit"]) for m in moves]
        console.table(("moved most", "before", "after", ""), rows)
    console.say(f"The windows are spread {data['spread_ratio']:.2f} times as widely as before.")


def add_scorecard(parser: Parser, function: str) -> None:
    """Give `evaluate` or `tune` the flag that turns it from the model to the alarm."""
    handler = calls(f"_commands.scorecard:{function}", _show_scorecard, part="test")
    note = "play the files against the baseline, and not the model"
    parser.add_argument(
        "--alarm",
        dest="handler",
        action="store_const",
        const=handler,
        default=parser.get_default("handler"),
        help=note,
    )
    _add_owner(parser)


def _show_scorecard(data: Data, args: Arguments) -> Outcome:
    def cells(row: Data, **forms: str) -> list[str]:
        return ["-" if row[key] is None else form.format(row[key]) for key, form in forms.items()]

    if "files" in data:
        forms = {
            "in_alarm": "{:.1%}",
            "alarms": "{}",
            "first_s": "{:,.0f} s",
            "danger_s": "{:,.0f} s",
        }
        rows = [cells(row, source="{}", **forms) for row in data["files"]]
        console.table(("file", "in alarm", "alarms", "first at", "danger at"), rows)
    elif args.paths:
        forms = {"hit": "{}", "expected": "{}", "false_per_hour": "{:.1f}", "false_share": "{:.1%}"}
        rows = [cells(row, sensitivity="{}", **forms) for row in data["levels"]]
        console.table(("sensitivity", "caught", "faults", "false an hour", "of healthy time"), rows)
        healthy, faults = (", ".join(data[key]) or "none" for key in ("healthy", "faults"))
        console.say(f"Healthy labels: {healthy}. Faults: {faults}. --healthy names more.")
    console.say(f"The alarm's sensitivity is {data['sensitivity']}.")
    return Outcome(data, "bitgist tune --alarm PATH..., with --sensitivity N to set it")


def add_alarms(commands: Commands) -> None:
    handler = calls("_commands.alarms:alarms", _show_alarms)
    summary = "pull the board's log of alarms, and say what changed in each"
    add_port(commands.add("alarms", handler, summary, "bitgist alarms"))


def _show_alarms(data: Data, args: Arguments) -> Outcome:
    if not (alarms := data["alarms"]):
        console.say("The board has logged no alarm.")
        return Outcome(data, args.session.with_port("bitgist sketch"))
    rows = [(*alarm_times(a), a.get("level", "warning"), a["state"], a["cause"]) for a in alarms]
    console.table(("rose", "lasted", "level", "from", "cause"), rows)
    if alarms[-1]["ending"] == "cleared":
        return Outcome(data, "look at the machine; the alarm has cleared")
    step = "look at the machine; if it is healthy as it runs now: bitgist accept"
    return Outcome(data, args.session.with_port(step))


def add_accept(commands: Commands) -> None:
    parser = commands.add(
        "accept",
        calls("_commands.alarms:accept", _show_accept),
        "take what raised the board's alarm, or a recording, as healthy too",
        "bitgist accept --name remounted\n  bitgist accept --undo",
    )
    parser.add_argument("--name", help="for the new state")
    parser.add_argument("--undo", action="store_true", help="take back the last `accept`")
    _add_owner(parser)
    add_replay(parser)


def _show_accept(data: Data, args: Arguments) -> Outcome:
    _show_times(data["baseline"], "learnt from")
    return Outcome(data, args.session.with_port("bitgist watch"))


def add_states(commands: Commands) -> None:
    parser = commands.add(
        "states",
        calls("_commands.alarms:states", _show_states),
        "show the hours in each state, or name the states",
        "bitgist states\n  bitgist states 1=high 2=low 3=off",
    )
    note = "OLD is a name or a number"
    parser.add_argument("names", metavar="OLD=NEW", nargs="*", type=_renaming, help=note)
    _add_owner(parser)
    add_port(parser)


def _show_states(data: Data, args: Arguments) -> Outcome:
    _show_times(data["states"], "time")
    return Outcome(data, "bitgist sketch, for the hours since; or bitgist report")


def _add_owner(parser: Parser) -> None:
    note = "use the baseline of this group, or of this board of a fleet, with no cable"
    parser.add_argument("--baseline", dest="owner", metavar="NAME", help=note)


def _renaming(text: str) -> list[str]:
    if "=" not in text:
        raise ArgumentTypeError("name a state as OLD=NEW, such as 1=high")
    return text.split("=", 1)


def _show_times(states: list[Data], heading: str) -> None:
    rows = [(s["name"], _spent(s["samples"], s["hours"]), s["description"]) for s in states]
    console.table(("", heading, ""), rows)


def _spent(windows: float, hours: float | None) -> str:
    return span(windows, None) if hours is None else duration(3600 * hours)
