"""`inspect`: the facts of any file that bitgist wrote."""

from pathlib import Path
from typing import Any

from bitgist._commands.history import board_of, time_of
from bitgist._commands.session import Session
from bitgist._commands.takes import describe
from bitgist._core.encoder import Encoder
from bitgist._core.input import Input
from bitgist._core.sketcher import Sketcher
from bitgist._folder.workspace import read_header, read_json, read_stored

Facts = dict[str, Any]


def inspect(session: Session, file: Path) -> Facts:
    if file.suffix == ".json":
        return {"kind": file.stem} | read_json(file)
    kind, version, length = read_header(file)
    facts = {"kind": kind, "format_version": version, "bytes": length}
    return facts | _describe(kind, read_stored(file), file)


def _describe(kind: str, item: Any, path: Path) -> Facts:
    match kind:
        case "encoder":
            return _encoder(item)
        case "model":
            return {"classes": item.classes} | _encoder(item.encoder)
        case "sketcher":
            return _sketcher(item)
        case "sketch":
            held = {"samples": item.windows, "far_samples": len(item.sums.far)}
            origin = {"board": board_of(item) or None, "time": time_of(path, item)}
            return held | _sketcher(item.sketcher) | origin
        case "centroids":
            alarm: Facts = {"alarm": bool(item.baseline)}
            if baseline := item.baseline:
                alarm |= {"rise_windows": baseline.rise, "pin": baseline.pin or None}
            return {"states": item.names, "encoder": item.sketcher} | alarm | _input(item.input)
        case "tally":
            counted = {"classes": item.labels, "samples": int(item.windows.sum())}
            return counted | _encoder(item.encoder)
        case "take":
            coded = 0 if item.codes is None else len(item.codes)
            return describe(item) | {"codes": coded, "encoder": item.encoder or None}
    if b"ALOG" in item:
        return {"holds": "a board's log of alarms"}
    return {"samples": int.from_bytes(item[b"SUMS"][:4], "little")}  # a board's own sums


def _encoder(encoder: Encoder) -> Facts:
    shape = {"encoder": encoder.hash, "bits": encoder.n_bits, "bits_a_group": encoder.width}
    return shape | _input(encoder.input)


def _sketcher(sketcher: Sketcher) -> Facts:
    shape = {"sums": 2 * len(sketcher.rows), "dimensions": sketcher.dimensions}
    return {"encoder": sketcher.hash} | shape | _input(sketcher.input)


def _input(input: Input) -> Facts:
    fields = ("channels", "names", "units", "scale", "rate_hz", "window", "hop")
    return {field: getattr(input, field) for field in fields} | {
        "features": input.n_features,
        "front_end": input.front_end.title,
    }
