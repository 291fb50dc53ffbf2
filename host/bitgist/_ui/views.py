"""The folder, the board and the signal as JSON for the page, with parts of the report."""

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, tostring

import numpy as np

from bitgist._cluster.feature_spaces import feature_space
from bitgist._commands.alarms import stored_alarms
from bitgist._commands.live import Monitor
from bitgist._commands.session import Session
from bitgist._commands.tune import tune
from bitgist._core.input import Input
from bitgist._errors import BitgistError
from bitgist._fleet.store import FILE_NAME
from bitgist._folder.takes import Take
from bitgist._folder.windows import form_of
from bitgist._report import charts, events, machine
from bitgist._report.fleet import fleet
from bitgist._report.model import figures, flawed, from_training, stale_takes
from bitgist_shared.container import header

_COLUMNS_A_SECOND = 40
_BITS = 16  # of a window, to show
_FLEET_S = 15  # between looks at a fleet


def stamp(folder: Path) -> str:
    """Text that changes when any program changes what `folder_of` reads."""
    times = [int(time.time() // _FLEET_S) * (folder / FILE_NAME).exists()]
    for path in [folder / "takes", *folder.glob("*.json"), *folder.glob("*.bitgist")]:
        with suppress(OSError):
            times.append(path.stat().st_mtime_ns)
    return str(hash(tuple(times)))


def folder_of(session: Session) -> dict[str, Any]:
    workspace, tuning = session.workspace, None
    takes, model = {take.id: take for take in workspace.takes.all()}, workspace.find("model")
    wrong = {score["id"] for score in from_training(workspace, flawed)}
    stale = "".join(from_training(workspace, lambda it: [stale_takes(it, takes) or ""]))
    with suppress(BitgistError):  # only events have a sensitivity
        tuning = tune(session)["by_label"]
    centroids, alarms = workspace.find("centroids"), stored_alarms(workspace)
    parts = {
        "trial": events.stream(workspace) or from_training(workspace, figures),
        "spectrum": machine.spectra(centroids.baseline) if centroids and centroids.baseline else [],
        "log": [machine.log(alarms)] if alarms else [],
        "boards": fleet(workspace),
    }
    return {
        "name": workspace.folder.resolve().name,
        "takes": [take_facts(take) | {"wrong": id in wrong} for id, take in takes.items()],
        "model": model and header(model.to_bytes())[3],
        "background": (workspace.find_json("training") or {}).get("background"),
        "remarks": from_training(workspace, lambda it: map(str, it["warnings"] + it["advice"])),
        "stale": "There are takes, and no model yet." if takes and not model else stale or None,
        "tuning": tuning,
        "parts": {name: _markup(elements) for name, elements in parts.items()},
    }


def take_facts(take: Take) -> dict[str, Any]:
    seconds = take.rows / take.rate_hz if take.rate_hz and not take.vectors else None
    facts = {"id": take.id, "label": take.label, "source": take.source}
    return facts | {"sound": take.is_sound and take.rows > 0, "seconds": seconds}


def board(status: dict[str, Any], monitor: Monitor | None) -> dict[str, Any]:
    held, model = status["slots"].get("model", {}), monitor and monitor.model
    sensor = status["sensor"] and "{name} at {rate_hz:g} Hz".format_map(status["sensor"])
    return {
        "name": f"{status['board']}, {sensor or 'no sensor'}",
        "model": held["crc"] if held.get("active") else None,
        "fires": model and model.fires,
        "thresholds": bool(model and model.rule.name == "peak"),
        "learning": "learning" in status["sums"],
        "armed": bool(monitor and monitor.baseline),
    }


def signal(input: Input, reading: dict[str, Any], monitor: Monitor | None) -> dict[str, Any]:
    """One hop: its `lines` or its `columns` of decibels, and what was made of it."""
    shown, rate_hz = dict(reading), input.rate_hz or 1
    values, seconds = shown.pop("values"), input.hop / rate_hz
    if monitor and not monitor.has_samples:
        edges, levels = feature_space(input, None).spectrum(values) or (np.ones(1), values)
        shown |= {"columns": levels[None], "legend": _bands(edges.min(), edges.max())}
    elif rate_hz > charts.FASTEST_LINES_HZ:
        rows, count = values.reshape(-1, input.channels), round(seconds * _COLUMNS_A_SECOND) or 1
        levels, lowest = charts.spectrogram(rows, rate_hz, count)
        shown |= {"columns": levels, "legend": _bands(lowest, rate_hz / 2)}
    else:
        names, units, _ = form_of(input)
        shown["lines"] = values.reshape(-1, input.channels) / np.array(input.scale)
        least = [charts.LEAST_SPANS.get(unit, 1e-3) for unit in units]
        shown |= {"legend": names, "units": units, "least": least}
    if (point := shown.pop("point", None)) is not None and monitor and monitor.baseline:
        shown["spectrum"] = _markup(machine.spectra(monitor.baseline, point))
    if "bits" in shown:
        shown["bits"] = shown["bits"].flat[:: max(1, shown["bits"].size // _BITS)][:_BITS]
    for key, value in shown.items():
        if isinstance(value, np.ndarray):
            shown[key] = value.astype(float).round(4).tolist()
    return shown | {"seconds": seconds}


def _bands(low_hz: float, high_hz: float) -> list[str]:
    return [f"From {low_hz:.3g} Hz at the bottom to {high_hz:,.0f} Hz at the top."]


def _markup(elements: Iterable[Element]) -> str:
    sections = (each for each in elements if each.tag == "section")  # without the report's tiles
    return "".join(tostring(each, "unicode", method="html") for each in sections)
