"""The sections on clusters, and on a monitored machine's states, spectra, trend and alarms."""

from collections.abc import Iterator, Sequence
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from bitgist._cluster.baseline import Baseline
from bitgist._commands.alarms import stored_alarms
from bitgist._commands.drift import Point, Trend, trend
from bitgist._core.arrays import Array
from bitgist._folder.baselines import Baselines
from bitgist._folder.workspace import Workspace
from bitgist._report import charts
from bitgist._report.charts import headline, own_words, percent, row, section, tag
from bitgist._words import alarm_times, counted, span

_MOST_ALARMS = 100
_HERTZ = [first * 10**power for power in range(-1, 5) for first in (1, 2, 5)]
_DATES = 4
_NOW = -1  # the last hue, which is the ink's


def machine(workspace: Workspace) -> Iterator[Element]:
    found = trend(workspace)
    yield from _clusters(workspace, listed=not found)
    if found:
        yield _states(found)
        yield from spectra(found.baseline)
        if len(found.points) > 1:
            last = found.points[-1]
            verdict = "Drifted" if last.comparison.drifted else "No drift"
            yield headline("Latest interval", verdict, f"up to {_date(last)}")
            yield _trend(found)
    if alarms := stored_alarms(workspace):
        lasting = sum(alarm.get("end") is None for alarm in alarms)
        note = f"{lasting} still on when last pulled" if lasting else "all have ended"
        yield headline("Alarms", f"{len(alarms):,}", note)
        yield log(alarms)


def _clusters(workspace: Workspace, listed: bool) -> list[Element]:
    """What the last `cluster` found. Its states are `listed` unless a baseline shows them."""
    centroids, sketcher = workspace.find("centroids"), workspace.find("sketcher")
    settled = any(each.history for each in Baselines(workspace).records.values())  # as learnt
    latest = None if settled or not workspace.sketch_paths() else workspace.latest_sketch().windows

    def cause(names: tuple[str, ...], encoder: str, windows: int) -> str | None:
        if centroids and (centroids.sketcher, centroids.names) != (encoder, names):
            return "clusters.json describes other centroids than centroids.bitgist."
        if sketcher and sketcher.hash != encoder:
            return "clusters.json comes from a sketch with another encoder than this folder's."
        if latest not in (None, windows):
            return (
                f"clusters.json comes from a sketch of {windows:,} windows, and this folder's "
                f"latest has {latest:,}."
            )
        return None

    def parts(data: dict[str, Any]) -> Iterator[Element]:
        names, shares, windows = tuple(map(str, data["names"])), data["weights"], data["samples"]
        yield from charts.stale(cause(names, data["encoder"], windows), "cluster")
        yield from charts.remarks("warning", data["warnings"])
        yield headline("States", str(len(names)), f"in {counted(windows, 'window')}")
        rows = (
            row(name, percent(share, 1), charts.bar(share / (max(shares) or 1)), str(text))
            for name, share, text in zip(names, shares, data["descriptions"], strict=True)
        )
        note = (
            f"Each state's share of {counted(windows, 'window')}, and what sets it apart from "
            f"their average. Solved from a sketch, without labels, by the method {data['method']}."
        )
        if data["evidence"]:
            note += " The sketch suggested the number of states."
        if listed:
            yield section("clusters", "Clusters", note, tag("ul.rows", *rows))

    remedy = "run `bitgist cluster` again, or remove it"
    return workspace.parse_json("clusters", lambda data: list(parts(data)), remedy) or []


def _states(found: Trend) -> Element:
    baseline, windows = found.baseline, found.windows
    rows = (
        row(
            tag("strong", charts.marker(index), own_words(baseline.names[index])),
            f"{span(count, baseline.space.hop_s)}, {percent(count / windows.sum())}",
            charts.bar(count / windows.max()),
            found.descriptions[index],
        )
        for index, count in enumerate(windows)
    )
    note = "The time in each state, or nearest to it, over all the snapshots."
    if not found.frozen:
        note += " No baseline has been deployed, so the states are those of the first snapshots."
    return section("states", "States", note, tag("ul.rows", *rows))


def spectra(baseline: Baseline, now: Array | None = None) -> Iterator[Element]:
    """The healthy states' spectra, and over them that of the point `now`."""
    series, points = {}, dict(enumerate(baseline.states().means))
    for index, mean in (points if now is None else points | {_NOW: now}).items():
        if (spectrum := baseline.space.spectrum(mean)) is None:
            return
        edges, levels = spectrum
        series[index] = np.column_stack([np.log10(edges).ravel(), np.repeat(levels, 2)])
    ticks = [(np.log10(hz), _hertz(hz)) for hz in _HERTZ if edges.min() <= hz <= edges.max()]
    chart = charts.chart("Each state's spectrum", series, ticks[:: 1 + len(ticks) // 8], " dB")
    names = dict(enumerate(baseline.names)) | {_NOW: "now"}
    keys = (tag("label", charts.marker(at), own_words(names[at])) for at in series)
    note = f"The level in each band while healthy. {baseline.space.reference}"
    yield section("spectra", "Spectra", note, chart, tag("div.legend", *keys))


def _hertz(value: float) -> str:
    return f"{value / 1000:g} kHz" if value >= 1000 else f"{value:g} Hz"


def _trend(found: Trend) -> Element:
    points, boards = found.points, list(dict.fromkeys(point.board for point in found.points))
    series = {
        hue: np.array([(at, p.comparison.severity) for at, p in enumerate(points) if p.board == b])
        for hue, b in enumerate(boards)
    }
    labelled = np.unique(np.linspace(0, len(points) - 1, _DATES).round()).astype(int)
    times = [point.time or "" for point in points]
    shown = slice(11, 16) if len({time[:10] for time in times}) == 1 else slice(5, 10)
    ticks = [(float(at), times[at][shown]) for at in labelled]
    about = "Distance from the baseline in each interval"
    chart = charts.chart(about, series, ticks, dots=True, limit=1)
    keys = [tag("label", charts.marker(at), board or "files") for at, board in enumerate(boards)]
    rows = [
        row(
            _date(point) + f", board {point.board}" * (len(boards) > 1),
            span(point.windows, found.baseline.space.hop_s),
            point.comparison.summary,
        )
        for point in reversed(points)
    ]
    note = (
        "How far each interval between snapshots lies from the baseline, in the state that moved "
        "most. Above the dashed line it has drifted. A change of duty does not count."
    )
    legend = tag("div.legend", *keys) if len(boards) > 1 else None
    return section("trend", "Trend", note, chart, legend, tag("ul.rows.long", *rows))


def _date(point: Point) -> str:
    return point.time[:16].replace("T", " ") + " UTC" if point.time else "an unknown time"


def log(alarms: Sequence[dict[str, Any]]) -> Element:
    rows = (
        row(
            *alarm_times(alarm),
            tag(
                "p.note",
                "Danger, from " if alarm.get("level") == "danger" else "From ",
                own_words(alarm["state"]),
                ": ",
                own_words(alarm["cause"]),
            ),
        )
        for alarm in alarms[: -_MOST_ALARMS - 1 : -1]
    )
    which = f"The latest {_MOST_ALARMS}" if len(alarms) > _MOST_ALARMS else "All"
    note = tag("p.note", f"{which} that ", tag("code", "bitgist alarms"), " has pulled.")
    return section("alarms", "Alarms", note, tag("ul.rows.long", *rows))
