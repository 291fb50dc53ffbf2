"""The flags and output of `calibrate`, `record`, `import` and `takes`."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import partial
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
    add_reading_options,
    add_replay,
    add_shape,
    count,
    names,
    positive,
    reading_options,
    seed,
)
from bitgist._errors import BitgistError

if TYPE_CHECKING:
    from bitgist._commands.calibrate import Plan
    from bitgist._folder.takes import Take

_SHOWN_FILES = 5


_SHORT_ID = 8
_LISTED = 200


def add_importing(commands: Commands) -> None:
    parser = commands.add(
        "import",
        _import,
        "add takes from your own files or folders",
        "bitgist import data/             # data/wave/1.csv, data/idle/1.csv, ...\n"
        "  bitgist import log.txt --label wave --rate 100 --columns ax,ay,az --units g",
    )
    parser.add_argument("paths", metavar="PATH", nargs="+", type=Path, help="a file or a folder")
    parser.add_argument(
        "--dry-run", action="store_true", help="show how the files would be read, and store nothing"
    )
    add_reading_options(parser)


def _import(args: Arguments) -> Outcome:
    import tempfile
    from dataclasses import replace

    from bitgist._folder.takes import TakeStore
    from bitgist._importers.admitting import admit_parked
    from bitgist._importers.collecting import read_parked
    from bitgist._words import Notes

    options, store = reading_options(args), TakeStore(args.folder)
    shown: dict[object, dict[str, Any]] = {}
    if args.dry_run:
        options = replace(options, show=partial(_show_columns, shown))
    with Notes(console.note) as notify, tempfile.TemporaryFile(buffering=0) as spool:
        found = list(read_parked(args.paths, options, notify, spool))
        found, added = admit_parked(store, found, options, notify, args.dry_run)
        entries = [
            _described(one.take, one.id, one.mean) | {"new": new}
            for one, new in zip(found, added, strict=True)
        ]
    _summarise([one.take for one in found])
    known = added.count(False)
    console.say(f"{sum(added):,} new" + (f", {known:,} already stored." if known else "."))
    if args.dry_run:
        console.say("Nothing was stored.")
        return Outcome({"takes": entries, "files": [*shown.values()]}, "the same without --dry-run")
    several = len({one.take.label for one in found}) > 1 or len(store) > len(found)
    return Outcome(
        {"takes": entries},
        "bitgist train" if several else "import a second label, then: bitgist train",
    )


def _show_columns(shown: dict[object, dict[str, Any]], source: str, columns: list[Any]) -> None:
    """At once, since a refusal may follow; and only for the first file of each form."""
    form = tuple((column["column"], column["role"]) for column in columns)
    if form in shown or len(shown) == _SHOWN_FILES:
        return
    shown[form] = {"source": source, "columns": columns}
    console.say(source)
    rows = [
        (one["column"], one["role"], one["reason"], "  ".join(cell[:26] for cell in one["first"]))
        for one in columns
    ]
    console.table(("column", "role", "because", "first rows"), rows[:40] + rows[40:][-2:])


def describe(take: "Take") -> dict[str, Any]:
    rows = take.samples
    mean = rows.mean(axis=0, dtype=float).tolist() if rows is not None and len(rows) else None
    return _described(take, take.id, mean)


def _described(take: "Take", id: str, mean: list[float] | None) -> dict[str, Any]:
    return {
        "id": id,
        "label": take.label,
        "rows": take.rows,
        "channels": len(take.names),
        "rate_hz": take.rate_hz,
        "mean": mean,
        "names": take.names,
        "units": take.units,
        "vectors": take.vectors,
        "events": take.events,
        "group": take.group,
        "source": take.source,
    }


def _summarise(takes: Sequence["Take"]) -> None:
    by_label: dict[str, list[Take]] = {}
    for take in takes:
        by_label.setdefault(take.label, []).append(take)
    console.table(
        ("label", "takes", "rows", "rate"),
        [
            (label, f"{len(own):,}", f"{sum(take.rows for take in own):,}", _rates(own))
            for label, own in by_label.items()
        ],
    )
    for channels, units in Counter((take.names, take.units) for take in takes):
        shown = [
            f"{name or at + 1} ({unit})" if unit else f"{name or at + 1}"
            for at, (name, unit) in enumerate(zip(channels, units, strict=True))
        ]
        if len(shown) > 16:
            shown[3:-1] = ["..."]
        unknown = "" if any(units) else "; units not stated (--units gives them)"
        console.say(f"Channels ({len(channels)}): {', '.join(shown)}{unknown}")


def _rates(takes: Sequence["Take"]) -> str:
    rates = sorted({take.rate_hz for take in takes if take.rate_hz})
    if not rates:
        return "vectors" if takes[0].vectors else "not stated (--rate gives it)"
    return f"{rates[0]:g} Hz" if len(rates) == 1 else f"{rates[0]:g} to {rates[-1]:g} Hz"


def add_recording(commands: Commands) -> None:
    parser = commands.add(
        "calibrate",
        _calibrate,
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
        help="that the codes are for; paper draws Gaussian hyperplanes",
    )
    parser.add_argument("--seed", type=seed, default=0)
    _add_common(parser)
    add_features(parser)
    add_reading_options(parser)

    parser = commands.add(
        "record",
        _record,
        "record takes from the board, which sends only bits",
        "bitgist record idle wave shake\n  bitgist record --events circle zigzag\n"
        "  bitgist record pump_on --tally --seconds 3600",
    )
    parser.add_argument("labels", metavar="LABEL", nargs="+")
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
        "tally": "count patterns on the board, for as long as you like",
        "raw": "keep the samples, so that training can design the bits",
        "listen": "from any device that prints lines of numbers",
    }.items():
        ways.add_argument(f"--{way}", dest="way", action="store_const", const=way, help=summary)
    add = parser.add_argument_group("with --listen").add_argument
    add("--baud", type=count, default=115200, help="default: 115200")
    add("--rate", type=positive, metavar="HZ", help="samples a second (default: measured)")
    add("--columns", type=names, default=(), metavar="NAMES", help="such as time,x,y,z")
    add("--units", type=names, default=(), help="such as g, or m/s^2,rad/s")
    _add_common(parser)
    parser.set_defaults(way="codes", method="softmax", seed=0)


def _add_common(parser: Parser) -> None:
    add_replay(parser)
    add_shape(parser)
    add_far_list(parser)


def _calibrate(args: Arguments) -> Outcome:
    from bitgist._cli import session
    from bitgist._commands.calibrate import calibrate
    from bitgist._commands.encoders import FOR_MACHINES

    plan = _plan(args, features=args.features, reading=reading_options(args), again=args.again)
    with session.of(args) as work:
        data = calibrate(work, plan)
    if data["front_end"] in FOR_MACHINES:
        return Outcome(
            data, "let the healthy machine run through all its states, then: bitgist sketch"
        )
    record = work.with_port("bitgist record LABEL...")
    return Outcome(data, f"{record}; or, without labels, let it run and then: bitgist sketch")


def _record(args: Arguments) -> Outcome:
    from bitgist._cli import session
    from bitgist._commands.record import listen, record
    from bitgist._importers.table import ReadOptions

    reading = ReadOptions(rate=args.rate, columns=args.columns, units=args.units)
    plan = _plan(args, takes=args.takes, way=args.way, reading=reading)
    with session.of(args) as work:
        if args.way == "listen":
            data = {"takes": list(map(describe, listen(work, plan, args.baud)))}
        else:
            data = record(work, plan)
    labels = {take.label for take in work.workspace.takes.all()}
    labels.update(label for tally in work.workspace.tallies().values() for label in tally.labels)
    if len(labels) < 2 and args.way != "events":
        return Outcome(data, work.with_port("bitgist record ANOTHER_LABEL") + ", such as idle")
    return Outcome(data, "bitgist train" + " --method counts" * (args.way == "tally"))


def _plan(args: Arguments, **more: Any) -> "Plan":
    from bitgist._commands.calibrate import Plan

    common = ("labels", "seconds", "replay", "window", "hop", "far", "method", "seed")
    return Plan(**{name: getattr(args, name) for name in common}, **more)


def add_takes(commands: Commands) -> None:
    parser = commands.add(
        "takes",
        _takes,
        "list, relabel, remove or export the stored takes",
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
    action.add_argument(
        "--export",
        metavar="PATH",
        type=Path,
        help="write their samples to one .csv or .wav file, or to a folder with a file for each "
        "(WAV for sound, else CSV)",
    )


def _takes(args: Arguments) -> Outcome:
    from bitgist._folder.takes import TakeStore
    from bitgist._words import counted

    store = TakeStore(args.folder)
    takes = _chosen(list(store), args.which)
    if (args.remove or args.relabel is not None) and not args.which:
        raise BitgistError("no take is named; give a label or an id from `bitgist takes`")
    data: dict[str, object] = {}
    if args.relabel is not None:
        takes = [store.relabel(take, args.relabel) for take in takes]
        console.say(f"Relabelled {counted(len(takes), 'take')} as {takes[0].label!r}.")
    elif args.remove:
        for take in takes:
            store.remove(take)
        console.say(
            f"Moved {counted(len(takes), 'take')} to {store.removed}. "
            "Moving a file back restores it."
        )
    elif args.export:
        data["files"] = files = _export(takes, args.export, args.folder)
        console.say(f"Wrote {counted(len(files), 'file')} to {args.export}.")
    else:
        _list(takes)
    data["takes"] = [
        describe(take) | {"codes": 0 if take.codes is None else len(take.codes)} for take in takes
    ]
    return Outcome(data, "bitgist train" if len(store) else "bitgist record, or bitgist import")


def _chosen(takes: list["Take"], which: list[str]) -> list["Take"]:
    ids: set[str] = set()
    for word in which:
        label = unicodedata.normalize("NFC", word)
        found = [take for take in takes if take.label == label]
        if not found:
            found = [take for take in takes if len(word) >= 4 and take.id.startswith(word)]
            if (count := len({take.id for take in found})) > 1:
                raise BitgistError(f"{count} ids start with {word}; give more of one")
        if not found:
            raise BitgistError(f"no take has the label or id {word!r}; `bitgist takes` lists them")
        ids.update(take.id for take in found)
    return list({take.id: take for take in takes if take.id in ids or not which}.values())


def _list(takes: list["Take"]) -> None:
    if not takes:
        console.say("There are no takes.")
        return
    rows = [
        (take.id[:_SHORT_ID], take.label, _length(take), take.group, take.source)
        for take in takes[-_LISTED:]
    ]
    console.table(("id", "label", "length", "group", "source"), rows)
    if len(takes) > _LISTED:
        labels = Counter(take.label for take in takes)
        console.say(f"Those are the last {_LISTED} of {len(takes):,}; --json lists them all.")
        console.say(", ".join(f"{label}: {count:,}" for label, count in labels.items()))


def _length(take: "Take") -> str:
    if take.samples is None:
        return f"{0 if take.codes is None else len(take.codes):,} codes"
    if take.rate_hz:
        return f"{take.rows / take.rate_hz:,.1f} s at {take.rate_hz:g} Hz"
    return f"{take.rows:,} {'vectors' if take.vectors else 'rows'}"


def _export(takes: list["Take"], target: Path, folder: Path) -> list[str]:
    from bitgist._folder.workspace import Output, equal_to
    from bitgist._importers.exporting import file_name, to_csv, to_wav

    raw = [take for take in takes if take.rows]
    if not raw:
        raise BitgistError(
            "there are no samples to export; `bitgist import` and `bitgist record --raw` keep them"
        )
    if len(raw) < len(takes):
        console.note(f"{len(takes) - len(raw)} of the takes hold no samples, and are left out")
    if target.suffix.lower() == ".wav" and len(raw) > 1:
        raise BitgistError(f"a WAV file holds one take, not {len(raw):,}; export to a folder")
    if target.suffix.lower() in (".csv", ".wav"):
        files = {target: raw}
    else:
        files = {target / file_name(take): [take] for take in raw}
    for path, own in files.items():
        data = to_wav(own[0]) if path.suffix.lower() == ".wav" else to_csv(own)
        Output(path, folder, "file", equal_to(data)).write(data)
    return list(map(str, files))
