"""The flags and output of `calibrate`, `record`, `import` and `takes`."""

from collections import Counter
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
    add_reading_options,
    add_replay,
    add_shape,
    calls,
    count,
    positive,
    seed,
)
from bitgist._words import counted

Entry = dict[str, Any]  # one take, as the JSON describes it

_SHORT_ID = 8
_LISTED = 200


def add_calibrate(commands: Commands) -> None:
    parser = commands.add(
        "calibrate",
        calls("_commands.calibrate:calibrate", _show_calibration),
        "design the encoders from a short look at every class, or at a machine at work",
        "bitgist calibrate idle wave shake\n  bitgist calibrate --seconds 600   # no labels",
    )
    parser.add_argument("labels", metavar="LABEL", nargs="*", help="prompts for each in turn")
    parser.add_argument(
        "--seconds", type=positive, help="for each label (default: 5, or 30 without labels)"
    )
    parser.add_argument(
        "--again", action="store_true", help="even if that sets aside takes recorded as codes"
    )
    parser.add_argument(
        "--method",
        choices=("softmax", "counts", "paper"),
        default="softmax",
        help="the way of training that the codes are for; paper draws Gaussian hyperplanes",
    )
    parser.add_argument("--seed", type=seed, default=0, help="another number gives other encoders")
    _add_common(parser)
    add_features(parser)


def _show_calibration(data: dict[str, Any], args: Arguments) -> Outcome:
    from bitgist._core.front_ends import named  # which needs NumPy

    if named(data["front_end"]).for_machine:
        return Outcome(
            data, "let the healthy machine run through all its states, then: bitgist sketch"
        )
    record = args.session.with_port("bitgist record LABEL...")
    return Outcome(data, f"{record}; or, without labels, let it run and then: bitgist sketch")


def add_record(commands: Commands) -> None:
    parser = commands.add(
        "record",
        calls("_commands.record:record", _show_recording),
        "record takes from the board: as bits, or as repeats, samples or counts",
        "bitgist record idle wave shake\n  bitgist record --events circle zigzag\n"
        "  bitgist record pump_on --tally --seconds 3600",
    )
    parser.add_argument("labels", metavar="LABEL", nargs="+", help="records each in turn")
    parser.add_argument(
        "--seconds", type=positive, help="of each take (default: 15, or all that is replayed)"
    )
    parser.add_argument(
        "--takes",
        type=count,
        metavar="N",
        help="of each label (default: 2; 1 with --seconds; 10 repeats with --events)",
    )
    ways = parser.add_mutually_exclusive_group()
    for way, summary in {
        "events": "things that happen once: a cue for each repeat",
        "fires": "what the board's model fires on, to correct it: record --fires none",
        "tally": "count patterns on the board, for as long as you like",
        "raw": "keep the samples, so that training can design the bits",
        "listen": "from any device that prints lines of numbers",
    }.items():
        ways.add_argument(f"--{way}", dest="way", action="store_const", const=way, help=summary)
    parser.add_argument(
        "--baud", type=count, default=115200, help="with --listen (default: 115200)"
    )
    _add_common(parser)
    parser.set_defaults(way="codes")


def _add_common(parser: Parser) -> None:
    add_replay(parser)
    add_shape(parser)
    add_far_list(parser)


def _show_recording(data: dict[str, Any], args: Arguments) -> Outcome:
    workspace = args.session.workspace
    labels = {take.label for take in workspace.takes}
    labels.update(label for tally in workspace.tallies().values() for label in tally.labels)
    if len(labels) < 2 and args.way != "events":
        another = args.session.with_port("bitgist record ANOTHER_LABEL")
        return Outcome(data, f"{another}, such as idle")
    return Outcome(data, "bitgist train" + " --method counts" * (args.way == "tally"))


def add_import(commands: Commands) -> None:
    parser = commands.add(
        "import",
        calls("_commands.takes:import_files", _show_import),
        "add takes from your own files or folders",
        "bitgist import data/             # data/wave/1.csv, data/idle/1.csv, ...\n"
        "  bitgist import log.txt --label wave --rate 100 --columns ax,ay,az --units g",
    )
    parser.add_argument("paths", metavar="PATH", nargs="+", type=Path, help="a file or a folder")
    parser.add_argument(
        "--dry-run", action="store_true", help="show how the files would be read, and store nothing"
    )
    add_reading_options(parser)


def _show_import(data: dict[str, Any], args: Arguments) -> Outcome:
    takes, by_label = data["takes"], dict[str, list[Entry]]()
    for take in takes:
        by_label.setdefault(take["label"], []).append(take)
    console.table(
        ("label", "takes", "rows", "rate"),
        [
            (label, f"{len(own):,}", f"{sum(take['rows'] for take in own):,}", _rates(own))
            for label, own in by_label.items()
        ],
    )
    for channels, units in dict.fromkeys((take["names"], take["units"]) for take in takes):
        shown = [
            f"{name or at + 1} ({unit})" if unit else f"{name or at + 1}"
            for at, (name, unit) in enumerate(zip(channels, units, strict=True))
        ]
        if len(shown) > 16:
            shown[3:-1] = ["..."]
        unknown = "" if any(units) else "; units not stated (--units gives them)"
        console.say(f"Channels ({len(channels)}): {', '.join(shown)}{unknown}")
    known = sum(not take["new"] for take in takes)
    console.say(f"{len(takes) - known:,} new" + (f", {known:,} already stored." if known else "."))
    if args.dry_run:
        console.say("Nothing was stored.")
        return Outcome(data, "the same without --dry-run")
    several = len(by_label) > 1 or len(args.session.workspace.takes) > len(takes)
    return Outcome(data, "import a second label, then: " * (not several) + "bitgist train")


def _rates(takes: list[Entry]) -> str:
    rates = sorted({take["rate_hz"] for take in takes if take["rate_hz"]})
    if not rates:
        return "vectors" if takes[0]["vectors"] else "not stated (--rate gives it)"
    return f"{rates[0]:g} Hz" if len(rates) == 1 else f"{rates[0]:g} to {rates[-1]:g} Hz"


def add_takes(commands: Commands) -> None:
    parser = commands.add(
        "takes",
        calls("_commands.takes:takes", _show_takes),
        "list, relabel, cut, remove, restore or export the stored takes",
        "bitgist takes\n"
        "  bitgist takes wvae --relabel wave\n"
        "  bitgist takes 3f9a01c2 --remove\n"
        "  bitgist takes --export out/",
    )
    parser.add_argument(
        "which", metavar="TAKE", nargs="*", help="a label, or the start of an id (default: all)"
    )
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--relabel", metavar="LABEL", help="give them this label")
    action.add_argument("--remove", action="store_true", help="move them to takes/removed/")
    action.add_argument("--restore", action="store_true", help="move them back from there")
    cut = "keep only what lies between two times, in seconds; the whole goes to takes/removed/"
    action.add_argument("--cut", dest="span", nargs=2, type=float, metavar="S", help=cut)
    action.add_argument(
        "--export",
        metavar="PATH",
        type=Path,
        help="write their samples to one .csv or .wav file, or to a folder with a file for each "
        "(WAV for sound, else CSV); an Audacity label track goes beside each WAV file",
    )


def _show_takes(data: dict[str, Any], args: Arguments) -> Outcome:
    takes, store = data["takes"], args.session.workspace.takes
    if args.relabel is not None:
        console.say(f"Relabelled {counted(len(takes), 'take')} as {takes[0]['label']!r}.")
    elif args.remove:
        console.say(f"Moved {counted(len(takes), 'take')} to {store.removed}; --restore undoes it.")
    elif args.export:
        console.say(f"Wrote {counted(len(data['files']), 'file')} to {args.export}.")
    elif takes:
        _list(takes)
    else:
        console.say("There are no takes.")
    return Outcome(data, "bitgist train" if len(store) else "bitgist record, or bitgist import")


def _list(takes: list[Entry]) -> None:
    rows = [
        (take["id"][:_SHORT_ID], take["label"], _length(take), take["group"], take["source"])
        for take in takes[-_LISTED:]
    ]
    console.table(("id", "label", "length", "group", "source"), rows)
    if len(takes) > _LISTED:
        labels = Counter(take["label"] for take in takes)
        console.say(f"Those are the last {_LISTED} of {len(takes):,}; --json lists them all.")
        console.say(", ".join(f"{label}: {count:,}" for label, count in labels.items()))


def _length(take: Entry) -> str:
    if take["codes"] and not take["rows"]:
        return f"{take['codes']:,} codes"
    if take["rate_hz"]:
        return f"{take['rows'] / take['rate_hz']:,.1f} s at {take['rate_hz']:g} Hz"
    return f"{take['rows']:,} {'vectors' if take['vectors'] else 'rows'}"
