"""The flags and output of `report` and `inspect`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from bitgist._cli import console
from bitgist._cli.flags import Arguments, Commands, Outcome
from bitgist._errors import BitgistError

if TYPE_CHECKING:
    from bitgist._core.encoder import Encoder
    from bitgist._core.input import Input
    from bitgist._core.sketcher import Sketcher


Facts = dict[str, Any]

_NEXT = {
    "encoder": "bitgist record LABEL...",
    "model": "bitgist deploy",
    "sketch": "bitgist cluster FILE",
    "centroids": "bitgist cluster --deploy",
    "take": "bitgist train",
    "tally": "bitgist train --method counts",
    "settings": "bitgist flash",
}


def add_reporting(commands: Commands) -> None:
    parser = commands.add(
        "report",
        _report,
        "write one HTML page of pictures to judge the model and the clusters by",
        "bitgist report\n  bitgist report -o monday.html",
    )
    parser.add_argument(
        "-o",
        dest="output",
        metavar="FILE",
        type=Path,
        help="the page (default: report.html in the working folder)",
    )


def _report(args: Arguments) -> Outcome:
    from bitgist._folder.workspace import Output, Workspace, starting_with
    from bitgist._report.findings import gather
    from bitgist._report.page import SIGNATURE, render

    workspace = Workspace(args.folder)
    path = args.output or workspace.folder / "report.html"
    if path.suffix.lower() in (".bitgist", ".json"):  # other commands would take it for theirs
        raise BitgistError(f"{path} is no name for a page; give -o one that ends in .html")
    output = Output(path, args.folder, "report", starting_with(SIGNATURE))
    found = gather(workspace)
    output.write(render(found))
    for cause, command in found.stale:
        console.warn(f"{cause} Run `{command}`.")
    console.say(f"Wrote {path}.")
    data = {"path": str(path), "stale": [cause for cause, _ in found.stale]}
    return Outcome(data, f"open {path.resolve().as_uri()} in a browser")


def add_inspecting(commands: Commands) -> None:
    parser = commands.add(
        "inspect", _inspect, "describe any bitgist file", "bitgist inspect model.bitgist"
    )
    parser.add_argument("file", metavar="FILE", type=Path)


def _inspect(args: Arguments) -> Outcome:
    from bitgist._folder.workspace import read_header, read_json, read_stored

    if args.file.suffix == ".json":
        facts = {"kind": args.file.stem} | read_json(args.file)
    else:
        kind, version, length = read_header(args.file)
        facts = {"kind": kind, "format_version": version, "bytes": length}
        facts |= _describe(kind, item := read_stored(args.file))
        if kind == "sketch":
            from bitgist._commands.history import time_of

            board = item.taken and item.taken.board.hex()
            facts |= {"board": board, "time": time_of(args.file, item)}
    width = max(map(len, facts))
    for key, value in facts.items():
        text = ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        console.say(f"{key:{width}}  {text if len(text) < 300 else text[:300] + '...'}")
    return Outcome(facts, _NEXT.get(str(facts["kind"]), "bitgist report"))


def _describe(kind: str, item: Any) -> Facts:
    match kind:
        case "encoder":
            return _encoder(item)
        case "model":
            return {"classes": item.classes} | _encoder(item.encoder)
        case "sketcher":
            return _sketcher(item)
        case "sketch":
            held = {"samples": item.windows, "far_samples": len(item.sums.far)}
            return held | _sketcher(item.sketcher)
        case "centroids":
            alarm: Facts = {"alarm": bool(item.baseline)}
            if baseline := item.baseline:
                alarm |= {"rise_windows": baseline.rise, "pin": baseline.pin or None}
            return {"states": item.names, "encoder": item.sketcher} | alarm | _input(item.input)
        case "tally":
            counted = {"classes": item.labels, "samples": int(item.windows.sum())}
            return counted | _encoder(item.encoder)
        case "take":
            from bitgist._commands.takes import describe

            coded = 0 if item.codes is None else len(item.codes)
            return describe(item) | {"codes": coded, "encoder": item.encoder or None}
    if b"ALOG" in item:
        return {"holds": "a board's log of alarms"}
    return {"samples": int.from_bytes(item[b"SUMS"][:4], "little")}  # a board's own sums


def _encoder(encoder: "Encoder") -> Facts:
    shape = {"encoder": encoder.hash, "bits": encoder.n_bits, "bits_a_group": encoder.width}
    return shape | _input(encoder.input)


def _sketcher(sketcher: "Sketcher") -> Facts:
    shape = {"sums": 2 * len(sketcher.rows), "dimensions": sketcher.dimensions}
    return {"encoder": sketcher.hash} | shape | _input(sketcher.input)


def _input(input: "Input") -> Facts:
    fields = ("channels", "names", "units", "scale", "rate_hz", "window", "hop")
    return {field: getattr(input, field) for field in fields} | {
        "features": input.n_features,
        "front_end": input.front_end.title,
    }
