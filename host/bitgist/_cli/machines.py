"""The flags and output of the commands on sketches, states and alarms."""

import shlex
from argparse import ArgumentTypeError

from bitgist._cli import console
from bitgist._cli.flags import (
    FAR_LIST,
    FEATURES,
    PORT,
    REPLAY,
    SHAPE,
    names,
    number,
    output,
    path,
    positive,
    whole,
)
from bitgist._cli.parser import (
    Arguments,
    Data,
    Flag,
    command,
    flag,
    group,
    instead,
    switch,
    together,
)
from bitgist._words import alarm_times, counted, duration, span

_AGAIN = "bitgist sketch, at regular times, and then this again"
_DECODERS = ("mixture", "clompr", "clompr-gaussian")
_OWNER = flag("--baseline", "use that of this group or fleet's board, with no cable", dest="owner")
_PINS = together(
    flag("--pin", "goes high during an alarm: a number, a name such as LED, or none"),
    flag("--danger-pin", "goes high only in danger", metavar="PIN"),
)


def _limit(text: str) -> float:
    return 0 if text == "none" else positive(text)


def _renaming(text: str) -> list[str]:
    if "=" not in text:
        raise ArgumentTypeError("name a state as OLD=NEW, such as 1=high")
    return text.split("=", 1)


@command(
    "_commands.sketch:sketch",
    "bitgist sketch",
    "bitgist sketch logs/ -o logs.bitgist",
    path("paths", "a file or a folder", nargs="*"),
    output("a copy, beside the one in sketches/"),
    REPLAY,
    SHAPE,
    FEATURES,
    FAR_LIST,
)
def sketch(data: Data, args: Arguments) -> str:
    """Pull the board's running sums, or sketch files of any size."""
    console.say(f"{data['samples']:,} windows in {data['bytes']:,} bytes: {data['path']}")
    return "bitgist cluster" if data["samples"] else "let the board run, then: bitgist sketch"


@command(
    "_commands.sketch:merge",
    "bitgist merge pump-1.bitgist pump-2.bitgist more-pumps/ -o fleet.bitgist",
    path("paths", "a file or a folder", "FILE", nargs="+"),
    output("the sum", required=True),
)
def merge(data: Data, args: Arguments) -> str:
    """Add up sketches, or tallies."""
    if data["kind"] == "sketch":
        return f"bitgist cluster {data['path']}"
    return "put it in a working folder's tallies/, then: bitgist train"


@command(
    "_commands.cluster:cluster",
    "bitgist cluster -k 4 --deploy",
    path("paths", "sketches to add (default: the latest)", "FILE", nargs="*"),
    whole("-k", "how many states (default: suggested, with the evidence)", "K"),
    flag(
        "--method", "the decoder; clompr is the published one", choices=_DECODERS, default="mixture"
    ),
    flag("--seed", "another number gives another search", type=int, default=0),
    path("--mixture", "save the Gaussian mixture as NumPy's .npz", "FILE"),
    switch("--keep-odd", "learn from a fleet's odd machines too"),
    flag("--group", "give these boards one baseline (default: each its own)", metavar="NAME"),
    switch("--afresh", "after `calibrate`, keep no state of the old baseline"),
    switch("--deploy", "have the board report these states, and arm it"),
    flag("--names", "of the states, in the order that they are shown", type=names),
    group(
        "the alarm",
        _PINS,
        flag("--limit-mm-s", "a velocity that is danger; or none", type=_limit, metavar="MM_S"),
        number("--persist", "seconds that a change must last (default: 5; slow data: 16 samples)"),
        flag("--no-alarm", "only report the states", dest="alarm", action="store_false"),
    ),
    PORT,
)
def cluster(data: Data, args: Arguments) -> str:
    """Find the states in a sketch."""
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
        return "bitgist fleet deploy --broker URL"
    if not args.deploy:
        files = "".join(f" {path}" for path in args.paths[:3]) + " ..." * (len(args.paths) > 3)
        chosen = f" -k {data['k']}" * bool(args.k or data["evidence"])
        chosen += f" --group {shlex.quote(data['group'])}" if data["group"] else ""
        chosen += " --afresh" * args.afresh
        return args.session.with_port(f"bitgist cluster{files}{chosen} --deploy")
    armed = " Its alarm is armed." * data["alarm"]
    console.say(f"The board now reports the nearest state, and an anomaly score.{armed}")
    return args.session.with_port("bitgist watch")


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


@command(
    "_commands.alarms:learn",
    "bitgist learn --minutes 30 --pin 15",
    number("--minutes", "enough for two minutes or more of every healthy state", required=True),
    _PINS,
    REPLAY,
)
def learn(data: Data, args: Arguments) -> str:
    """Have the board learn its machine by itself, and then arm its alarm."""
    _show_times(data["baseline"], "learnt from")
    console.say("The board's alarm is armed.")
    return args.session.with_port("bitgist watch")


@command(
    "_commands.drift:drift",
    "bitgist drift    # the latest interval, against the baseline",
    "bitgist drift monday.bitgist tuesday.bitgist",
    path("old", "a sketch, or a folder of them", "OLD", nargs="?"),
    path("new", "a later snapshot, or another sketch", "NEW", nargs="?"),
    flag("--no-baseline", "compare with OLD instead", dest="baseline", action="store_false"),
)
def drift(data: Data, args: Arguments) -> str:
    """Say whether a machine has moved from its baseline, or a stream has changed, and where."""
    if "states" not in data:
        _show_distance(data)
        step = f"bitgist cluster {args.new}, to see the states that it has now"
        return step if data["drifted"] else _AGAIN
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
    return step if data["drifted"] else _AGAIN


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


def scorecard(function: str) -> Flag:
    """The flags that turn `evaluate` or `tune` from the model to the alarm."""
    help = "play the files against the baseline, and not the model"
    return together(instead("--alarm", help, function, _show_scorecard), _OWNER)


def _show_scorecard(data: Data, args: Arguments) -> str:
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
    return "bitgist tune --alarm PATH..., with --sensitivity N to set it"


@command("_commands.alarms:alarms", "bitgist alarms", PORT)
def alarms(data: Data, args: Arguments) -> str:
    """Pull the board's log of alarms, and say what changed in each."""
    if not (log := data["alarms"]):
        console.say("The board has logged no alarm.")
        return args.session.with_port("bitgist sketch")
    rows = [(*alarm_times(a), a.get("level", "warning"), a["state"], a["cause"]) for a in log]
    console.table(("rose", "lasted", "level", "from", "cause"), rows)
    if log[-1]["ending"] == "cleared":
        return "look at the machine; the alarm has cleared"
    step = "look at the machine; if it is healthy as it runs now: bitgist accept"
    return args.session.with_port(step)


@command(
    "_commands.alarms:accept",
    "bitgist accept --name remounted",
    "bitgist accept --undo",
    flag("--name", "for the new state"),
    switch("--undo", "take back the last `accept`"),
    _OWNER,
    REPLAY,
)
def accept(data: Data, args: Arguments) -> str:
    """Take what raised the board's alarm, or a recording, as healthy too."""
    _show_times(data["baseline"], "learnt from")
    return args.session.with_port("bitgist watch")


@command(
    "_commands.alarms:states",
    "bitgist states",
    "bitgist states 1=high 2=low 3=off",
    flag("names", "OLD is a name or a number", metavar="OLD=NEW", nargs="*", type=_renaming),
    _OWNER,
    PORT,
)
def states(data: Data, args: Arguments) -> str:
    """Show the hours in each state, or name the states."""
    _show_times(data["states"], "time")
    return "bitgist sketch, for the hours since; or bitgist report"


def _show_times(states: list[Data], heading: str) -> None:
    rows = [(s["name"], _spent(s["samples"], s["hours"]), s["description"]) for s in states]
    console.table(("", heading, ""), rows)


def _spent(windows: float, hours: float | None) -> str:
    return span(windows, None) if hours is None else duration(3600 * hours)
