"""The flags and output of `train`, `evaluate`, `tune`, `deploy` and `watch`."""

import argparse
import json
import re
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any

from bitgist._cli import console
from bitgist._cli.flags import (
    METHODS,
    READING,
    READING_BUT_LABEL,
    REPLAY,
    SHAPE,
    number,
    path,
    seed,
    whole,
)
from bitgist._cli.machines import scorecard
from bitgist._cli.parser import (
    Arguments,
    Data,
    Failure,
    command,
    defaults,
    flag,
    group,
    instead,
    switch,
    together,
)
from bitgist._words import counted

if TYPE_CHECKING:
    from bitgist._commands.watch import Watch

_LEVELS = {"ok": "", "warning": "ALARM", "danger": "ALARM: DANGER"}
_NOT_FIRED = {
    "weak": "too weak, at {share:.0%} of its threshold",
    "ambiguous": "too like another event",
    "too soon": "too soon after the last fire",
}
_FADE = 0.5  # of a bar, each window
_REPLAY_PAUSE_S = 0.1

_WIDEST_MATRIX = 12  # classes
_TERMINAL = 78  # columns
_FRONT_ENDS = ("summary", "motion", "sound", "vibration")
_WATCHING = together(
    whole("--count", "stop after this many labels or events"),
    switch("--near", "also show what nearly fired, and why"),
    REPLAY,
)


def _size(text: str) -> int:
    if not (found := re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?(?:([km])i?)?b?", text.lower())):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size, such as 8k or 20000")
    return int(float(found[1]) * {None: 1, "k": 1 << 10, "m": 1 << 20}[found[2]])


@command(
    "_commands.train:train",
    "bitgist train",
    "bitgist train --events",
    "bitgist train --budget 8k --board esp32",
    flag("--budget", "bytes of the whole model (default: 32k, or what fits the board)", type=_size),
    flag("--method", "default: softmax, or counts if a class has only a tally", choices=METHODS),
    flag(
        "--events",
        "teach things that happen once (default: if the takes look like that)",
        action=argparse.BooleanOptionalAction,
    ),
    flag(
        "--background",
        "classes that never fire, beside those named none, idle, still, unknown and the like",
        metavar="LABEL",
        nargs="+",
        action="extend",
        default=[],
    ),
    flag("--features", "the front end (default: what validates best)", choices=_FRONT_ENDS),
    flag("--seed", "the same takes and seed give the same model", type=seed, default=0),
    flag("--board", "to train for (default: the one that was flashed, or pico)"),
    number("--rate", "resample the takes to a sensor's rate", "HZ"),
    SHAPE,
    group(
        "with --method paper",
        whole("--bits", "hyperplanes (default: what fits the budget)", "M"),
        whole("--layers", "the longest tuple (default: what fits)", "L"),
        switch("--dither", "move the hyperplanes off the origin"),
    ),
)
def train(summary: Data, args: Arguments) -> str:
    """Train a model, and measure it on held-out takes."""
    from bitgist._board import catalog

    if "events" in summary:
        show_events(summary["events"])
        if set(summary["sensitivities"].values()) != {5}:
            _show_sensitivities(summary["sensitivities"])
        _show_repeats(summary["repeats"])
        console.say(
            f"Taught as events, since {summary['why_events']}; --no-events gives steady labels. "
            f"Background, which never fires: {', '.join(summary['background'])}."
        )
    elif summary["steady"]:
        _show_steady(summary["steady"])
    if summary["accuracy"] is not None and summary["interval"]:
        low, high = summary["interval"]
        console.say(
            f"Held-out accuracy: {summary['accuracy']:.1%} (95% interval {low:.0%} to {high:.0%})"
            + ", optimistic" * summary["optimistic"]
            + ", of windows that lie within one label"
            * bool(summary.get("steady") and not summary["across"])
        )
        _show_confusion(summary["classes"], summary["confusion"])
    if tried := summary.get("tried"):
        trials = ("{features}, {window} samples: {accuracy:.0%}".format(**each) for each in tried)
        console.say(f"Tried quickly, with a stand-in learner: {'; '.join(trials)}.")
    if "events" in summary:
        examples = "clips"
    elif summary["window"] == 1:
        examples = "vectors"
    else:
        examples = f"windows of {summary['window']} samples"
    console.say(
        f"Model: {summary['model_bytes']:,} bytes, from {summary['windows']:,} {examples}, with "
        f"{summary['features']} features; expect about {summary['expected_us'] / 1000:.2g} ms a "
        f"label on a {catalog.kind_named(summary['board']).title}."
    )
    for warning in summary["warnings"]:
        console.warn(warning)
    for advice in summary["advice"]:
        console.say(f"To do better: {advice}.")
    return "bitgist deploy --watch; or bitgist report, for the pictures"


@command(
    "_commands.evaluate:evaluate",
    "bitgist evaluate test/ --port virtual",
    path("paths", "a file or a folder", nargs="+"),
    flag("--port", "run on this board, and compare it with the host"),
    whole("--limit", "windows, or takes of events; spread over the files"),
    scorecard("_commands.scorecard:evaluate"),
    READING,
    defaults(part="test"),
)
def evaluate(data: Data, args: Arguments) -> str:
    """Score the model on labelled files; with --port, on the board too."""
    if data["windows"]:
        rest = "clips." if "events" in data else "windows; {unknown:.1%} would be shown as unknown."
        if data.get("steady") and data["steady"]["true_changes"]:
            rest = rest.replace("windows", "windows that lie within one label")
        console.say(
            f"Accuracy: {data['accuracy']:.1%} of {data['windows']:,} {rest.format(**data)}"
        )
        _show_confusion(data["classes"], data["confusion"])
    if steady := data.get("steady"):
        _show_steady(steady)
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
    if data["mismatches"] is None:
        return "bitgist deploy --watch"
    took = f"; {data['board_us']:.0f} us a label" if data["board_us"] is not None else ""
    console.say(f"Board against host: {data['mismatches']} mismatches{took}.")
    if data["mismatches"]:
        return Failure(f"bitgist doctor --port {args.port}")
    return f"bitgist watch --port {args.port}"


def _show_confusion(classes: tuple[str, ...], confusion: list[list[int]]) -> None:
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
        (windows, classes[true], classes[called])
        for true, row in enumerate(confusion)
        for called, windows in enumerate(row)
        if true != called and windows
    ]
    if cells:
        console.table(("windows", "was", "called"), sorted(cells, reverse=True)[:8])


def show_events(events: Data) -> None:
    from bitgist._classify.scoring import from_the_end

    if events["expected"]:
        delay = events["delay_s"]
        console.say(
            f"On a stream: {events['hit']} of {events['expected']} events fired once and right; "
            f"{events['wrong']} wrong, {events['missed']} missed, {events['repeated']} repeated."
            + ("" if delay is None else f" A fire comes {from_the_end(delay)}.")
        )
    if len(by_label := events["by_label"]) > 1:
        keys = "expected", "hit", "wrong", "missed", "repeated", "false"
        rows = [[name, *(own[key] for key in keys)] for name, own in by_label.items()]
        console.table(["event", *keys], rows)
    if events["minutes"]:
        console.say(
            f"False fires: {events['false']} in {events['minutes']:.1f} minutes when nothing "
            f"should fire, which is {events['false_per_hour']:.1f} an hour "
            f"(95% bound: {events['false_per_hour_at_most']:.0f})."
        )


def _show_repeats(takes: list[Data]) -> None:
    counts: dict[str, Counter[int]] = defaultdict(Counter)
    for take in takes:
        counts[take["label"]][take["repeats"]] += 1
    for label, own in counts.items():
        found = (
            f"{repeats} in {'each of ' * (count > 1)}{counted(count, 'take')}"
            for repeats, count in own.most_common()
        )
        console.say(f"Repeats found of {label}: {', '.join(found)}.")


def _show_steady(steady: Data) -> None:
    console.say(
        f"Played unbroken, the label that the board shows is right {steady['accuracy']:.1%} of the "
        f"time, and unknown {steady['unknown']:.1%}."
    )
    if changes := steady["true_changes"]:
        delay = steady["delay_s"]
        console.say(
            f"It follows {changes - steady['missed']:,} of {changes:,} changes of label"
            + ("." if delay is None else f", typically {delay:.2f} s late.")
        )


@command(
    "_commands.tune:tune",
    "bitgist tune test/",
    "bitgist tune --sensitivity 7 --label circle",
    "bitgist tune --alarm healthy/ worn/",
    path("paths", "labelled files to measure on too", nargs="*"),
    flag("--sensitivity", "1 to 9; 9 fires most readily, 5 is usual", type=int, metavar="N"),
    flag("--label", "the one event to show or set (default: all)", metavar="NAME"),
    scorecard("_commands.scorecard:tune"),
    flag("--healthy", "for --alarm: is no fault", metavar="LABEL", action="append", default=[]),
    flag("--port", "with --alarm: the board whose baseline it is"),
    group("reading files", READING_BUT_LABEL),
    defaults(part="test"),
)
def tune(data: Data, args: Arguments) -> str:
    """Show hits against false fires at each sensitivity, or set one without training."""
    header = ["sensitivity"]
    rows: list[list[Any]] = [[level["sensitivity"]] for level in data["levels"]]
    for key, title in ("held_out", "held out"), ("files", "your files"):
        if data[key]:
            header += f"{title}: hits", "wrong", "false an hour"
            for row, level in zip(rows, data[key]["levels"], strict=True):
                hits = f"{level['hit']} of {level['expected']}"
                row += hits, level["wrong"], f"{level['false_per_hour']:.1f}"
    if len(header) > 1:
        console.table(header, rows)
    _show_sensitivities({name: own["sensitivity"] for name, own in data["by_label"].items()})
    return "bitgist deploy --watch --near" if args.sensitivity else "bitgist tune --sensitivity N"


def _show_sensitivities(levels: dict[str, int]) -> None:
    console.say(f"Sensitivity: {', '.join(f'{name} {level}' for name, level in levels.items())}.")


def _show_readings(live: "Watch", args: Arguments) -> str:
    if live.fires:
        console.note("Waiting for events. Ctrl-C stops; the board goes on.")
    with suppress(KeyboardInterrupt), closing(live.readings) as readings:
        if sys.stdout.isatty() and not console.json_mode and not live.fires:
            _bars(readings, live.labels, _REPLAY_PAUSE_S if args.replay else 0)
        else:
            for reading in readings:
                if args.json:
                    print(json.dumps(reading), flush=True)
                else:
                    console.fields(_fields(reading, live.fires))
    return args.session.with_port("bitgist sketch") + ", now or any time later"


@command(
    "_commands.deploy:deploy",
    "bitgist deploy --watch",
    instead("--watch", "then watch", "_commands.watch:watch", _show_readings),
    switch("--undo", "go back to the model before"),
    _WATCHING,
    defaults(deploy_first=True),
)
def deploy(data: Data, args: Arguments) -> str:
    """Send the model; the board switches once it has proved that it agrees with the host."""
    sensing = args.replay or args.session.client.status()["sensor"]
    step = "bitgist watch" if sensing else "bitgist evaluate PATH"
    return args.session.with_port(step)


@command("_commands.watch:watch", "bitgist watch --count 20 --json", _WATCHING)
def watch(live: "Watch", args: Arguments) -> str:
    """Show live labels, events and alarms."""
    return _show_readings(live, args)


def _fields(reading: Data, fires: bool) -> list[str]:
    parts = []
    if "label" in reading and (reading["event"] is not None or not fires):
        parts += [reading["label"], f"{reading['confidence']:.2f}"]
    if near := reading.get("near"):
        parts += [f"({near['label']})", _NOT_FIRED[near["why"]].format(**near)]
        parts += [f"sensitivity {near['sensitivity']} would fire"] * bool(near["sensitivity"])
    if "state" in reading:
        parts += [reading["state"] or "-", f"anomaly {reading['anomaly']}"]
    return (
        parts
        + [_LEVELS[reading["level"]]] * reading["alarm"]
        + [f"at {reading['time']:.2f} s"] * fires
    )


def _bars(readings: Iterator[Data], labels: tuple[str, ...], pause_s: float) -> None:
    """Draw a bar for each label: the confidence that it has had over the last few windows."""
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    levels = dict.fromkeys(labels, 0.0)
    with Live(Text("Waiting for the first window...")) as live:
        for reading in readings:
            table = Table.grid(padding=(0, 1))
            for name in levels:
                shown = name == reading["label"]
                now = reading["best_confidence"] * (name == reading["best"])
                levels[name] += (1 - _FADE) * (
                    (shown if reading["unknown"] else now) - levels[name]
                )
                table.add_row(
                    ">" if shown else " ",
                    Text(console.plain(name), "bold" if shown else ""),
                    ProgressBar(1, levels[name], width=30),
                    f"{levels[name]:4.0%}",
                )
            if "state" in reading:
                state = f"{console.plain(reading['state'] or '-')}; anomaly {reading['anomaly']}"
                table.add_row(" ", "state", Text(state + " (unusual)" * (reading["anomaly"] > 100)))
            if reading["alarm"]:
                table.add_row(
                    "!", Text(_LEVELS[reading["level"]], "bold red"), "`bitgist alarms` says why"
                )
            table.add_row(" ", "", Text("Ctrl-C stops; the board goes on.", "dim"))
            live.update(table, refresh=True)
            time.sleep(pause_s)
