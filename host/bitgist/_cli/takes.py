"""The flags and output of `calibrate`, `record`, `import` and `takes`."""

from collections import Counter

from bitgist._cli import console
from bitgist._cli.flags import (
    FAR_LIST,
    FEATURES,
    METHODS,
    READING,
    REPLAY,
    SHAPE,
    number,
    path,
    seed,
    whole,
)
from bitgist._cli.parser import Arguments, Data, Flag, command, flag, one_of, switch
from bitgist._words import counted

_SHORT_ID = 8
_LISTED = 200


def _way(name: str, help: str) -> Flag:
    return flag(f"--{name}", help, dest="way", action="store_const", const=name, default="codes")


@command(
    "_commands.calibrate:calibrate",
    "bitgist calibrate idle wave shake",
    "bitgist calibrate --seconds 600   # no labels",
    flag("labels", "prompts for each in turn", metavar="LABEL", nargs="*"),
    number("--seconds", "for each label (default: 5, or 30 without labels)"),
    switch("--again", "even if that sets aside takes recorded as codes"),
    flag(
        "--method", "the way of training that the codes are for", choices=METHODS, default="softmax"
    ),
    flag("--seed", "another number gives other encoders", type=seed, default=0),
    REPLAY,
    SHAPE,
    FAR_LIST,
    FEATURES,
)
def calibrate(data: Data, args: Arguments) -> str:
    """Design the encoders from a short look at every class, or at a machine at work."""
    from bitgist._core.front_ends import named  # which needs NumPy

    if named(data["front_end"]).for_machine:
        return "let the healthy machine run through all its states, then: bitgist sketch"
    record = args.session.with_port("bitgist record LABEL...")
    return f"{record}; or, without labels, let it run and then: bitgist sketch"


@command(
    "_commands.record:record",
    "bitgist record idle wave shake",
    "bitgist record --events circle zigzag",
    "bitgist record pump_on --tally --seconds 3600",
    flag("labels", "records each in turn", metavar="LABEL", nargs="+"),
    number("--seconds", "of each take (default: 15, or all that is replayed)"),
    whole("--takes", "of each label (default: 2; 1 with --seconds; 10 repeats with --events)"),
    one_of(
        _way("events", "things that happen once: a cue for each repeat"),
        _way("fires", "what the board's model fires on, to correct it: record --fires none"),
        _way("tally", "count patterns on the board, for as long as you like"),
        _way("raw", "keep the samples, so that training can design the bits"),
        _way("listen", "from any device that prints lines of numbers"),
    ),
    whole("--baud", "with --listen (default: 115200)", default=115200),
    REPLAY,
    SHAPE,
    FAR_LIST,
)
def record(data: Data, args: Arguments) -> str:
    """Record takes from the board: as bits, or as repeats, samples or counts."""
    workspace = args.session.workspace
    labels = {take.label for take in workspace.takes}
    labels.update(label for tally in workspace.tallies().values() for label in tally.labels)
    if len(labels) < 2 and args.way != "events":
        another = args.session.with_port("bitgist record ANOTHER_LABEL")
        return f"{another}, such as idle"
    return "bitgist train --method counts" if args.way == "tally" else "bitgist train"


@command(
    "_commands.takes:import_files",
    "bitgist import data/             # data/wave/1.csv, data/idle/1.csv, ...",
    "bitgist import log.txt --label wave --rate 100 --columns ax,ay,az --units g",
    path("paths", "a file or a folder", nargs="+"),
    switch("--dry-run", "show how the files would be read, and store nothing"),
    READING,
)
def import_(data: Data, args: Arguments) -> str:
    """Add takes from your own files or folders."""
    takes, by_label = data["takes"], dict[str, list[Data]]()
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
        return "the same without --dry-run"
    several = len(by_label) > 1 or len(args.session.workspace.takes) > len(takes)
    return "import a second label, then: " * (not several) + "bitgist train"


def _rates(takes: list[Data]) -> str:
    rates = sorted({take["rate_hz"] for take in takes if take["rate_hz"]})
    if not rates:
        return "vectors" if takes[0]["vectors"] else "not stated (--rate gives it)"
    return f"{rates[0]:g} Hz" if len(rates) == 1 else f"{rates[0]:g} to {rates[-1]:g} Hz"


@command(
    "_commands.takes:takes",
    "bitgist takes",
    "bitgist takes wvae --relabel wave",
    "bitgist takes 3f9a01c2 --remove",
    "bitgist takes --export out/",
    flag("which", "a label, or the start of an id (default: all)", metavar="TAKE", nargs="*"),
    one_of(
        flag("--relabel", "give them this label", metavar="LABEL"),
        switch("--remove", "move them to takes/removed/"),
        switch("--restore", "move them back from there"),
        flag(
            "--cut",
            "keep the part between two times",
            dest="span",
            nargs=2,
            type=float,
            metavar="S",
        ),
        path(
            "--export",
            "write their samples to one .csv or .wav file, or to a folder with a file for each "
            "(WAV for sound, else CSV); an Audacity label track goes beside each WAV file",
        ),
    ),
)
def takes(data: Data, args: Arguments) -> str:
    """List, relabel, cut, remove, restore or export the stored takes."""
    found, store = data["takes"], args.session.workspace.takes
    if args.relabel is not None:
        console.say(f"Relabelled {counted(len(found), 'take')} as {found[0]['label']!r}.")
    elif args.remove:
        console.say(f"Moved {counted(len(found), 'take')} to {store.removed}; --restore undoes it.")
    elif args.export:
        console.say(f"Wrote {counted(len(data['files']), 'file')} to {args.export}.")
    elif found:
        _list(found)
    else:
        console.say("There are no takes.")
    return "bitgist train" if len(store) else "bitgist record, or bitgist import"


def _list(takes: list[Data]) -> None:
    rows = [
        (take["id"][:_SHORT_ID], take["label"], _length(take), take["group"], take["source"])
        for take in takes[-_LISTED:]
    ]
    console.table(("id", "label", "length", "group", "source"), rows)
    if len(takes) > _LISTED:
        labels = Counter(take["label"] for take in takes)
        console.say(f"Those are the last {_LISTED} of {len(takes):,}; --json lists them all.")
        console.say(", ".join(f"{label}: {count:,}" for label, count in labels.items()))


def _length(take: Data) -> str:
    if take["codes"] and not take["rows"]:
        return f"{take['codes']:,} codes"
    if take["rate_hz"]:
        return f"{take['rows'] / take['rate_hz']:,.1f} s at {take['rate_hz']:g} Hz"
    return f"{take['rows']:,} {'vectors' if take['vectors'] else 'rows'}"
