"""`report`: the page, with its sections on the model and the words for each picture."""

from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, tostring

import numpy as np

from bitgist._commands.session import Session
from bitgist._core.input import Input
from bitgist._errors import BitgistError
from bitgist._folder.workspace import Output, starting_with
from bitgist._report import charts, events
from bitgist._report.charts import Child, headline, kilobytes, own_words, percent, row, section, tag
from bitgist._report.findings import Clusters, CodeMap, Findings, TakeScore, Training, gather
from bitgist._report.fleet import fleet
from bitgist._report.machine import machine
from bitgist._words import counted

_SIGNATURE = b"<!doctype html><!-- bitgist report"
_VERSION = 1
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
_WORST_TAKES = 6
_MISTAKES = 6
_SHORT_ID = 8  # as `bitgist takes` lists them
_PHONE_COLUMNS, _CARD_COLUMNS = 7, 12  # of the confusion table that fit
_PARTS = events.stream, fleet, machine, events.sounds  # each gives headlines and sections


def report(session: Session, output: Path | None = None) -> dict[str, Any]:
    """Write the page about the working folder, and say what in it is out of date."""
    workspace = session.workspace
    path = output or workspace.folder / "report.html"
    if path.suffix.lower() in (".bitgist", ".json"):  # other commands would take it for theirs
        raise BitgistError(f"{path} is no name for a page; give -o one that ends in .html")
    page = Output(path, workspace.folder, "report", starting_with(_SIGNATURE))
    found, parts = gather(workspace), [each for part in _PARTS for each in part(workspace)]
    tallied = any(held.tallied for held in found.classes.values())
    if not (found.model or found.training or found.clusters or found.codes or tallied or parts):
        raise BitgistError(
            f"there is nothing to report in {workspace.where}; run `bitgist train` or "
            "`bitgist cluster` first"
        )
    page.write(_render(workspace.folder.resolve().name, found, parts))
    for cause, command in found.stale:
        session.reporter.warn(f"{cause} Run `{command}`.")
    return {"path": str(path), "stale": [cause for cause, _ in found.stale]}


def _render(title: str, found: Findings, parts: list[Element]) -> bytes:
    style = files(__package__).joinpath("style.css").read_text("utf-8")
    headlines = [*(each for each in parts if each.tag != "section"), *_headlines(found)]
    sections = [*(each for each in parts if each.tag == "section"), *_sections(found)]
    if found.clusters and all(each.get("id") != "states" for each in parts):
        sections.append(_clusters(found.clusters))
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{title}: bitgist report"),
        tag("style", style, charts.picking_rules(len(found.classes))),
    )
    header = tag(
        "header",
        tag("p.brand", "bitgist report"),
        tag("h1", own_words(title)),
        tag("p.note", _shape(found.model.input)) if found.model else None,
    )
    body = tag(
        "body",
        header,
        _stale(found),
        tag("div.headlines", *headlines, id="headlines"),
        _remarks(found),
        tag("main", *sections),
    )
    page = tostring(tag("html", head, body, lang="en"), "unicode", method="html")
    return _SIGNATURE + f", format {_VERSION} -->\n{page}\n".encode(errors="backslashreplace")


def _shape(input: Input) -> str:
    if input.window == 1:
        return f"Vectors of {counted(input.channels, 'value')}"
    rate = f" at {input.rate_hz:g} Hz" if input.rate_hz else ""
    return f"{counted(input.channels, 'channel')}{rate}, in windows of {input.window:,} samples"


def _stale(found: Findings) -> Element | None:
    items = [tag("li", cause, " Run ", tag("code", command), ".") for cause, command in found.stale]
    return section("stale", "Out of date", tag("ul", *items)) if items else None


def _headlines(found: Findings) -> Iterator[Element]:
    if training := found.training:
        if training.accuracy is None or training.unknown is None:
            yield headline("Held-out accuracy", "Not measured", "nothing could be held out")
        else:
            low, high = training.interval
            yield headline(
                "Held-out accuracy",
                percent(training.accuracy, 1),
                f"95% interval: {percent(low)} to {percent(high)}",
                charts.interval_bar(training.accuracy, low, high),
                tag("p.flag", "optimistic") if training.optimistic else None,
            )
            note = f"of {counted(training.confusion.sum(), 'held-out window')}"
            yield headline("Called unknown", percent(training.unknown, 1), note)
        note = f"{len(training.classes)} classes, method {training.method}"
        yield headline("Model", kilobytes(training.model_bytes), note)
        time = f"{float(f'{training.expected_us / 1000:.2g}'):g} ms"
        yield headline("Time a label", time, f"estimated for {training.board}")
    elif model := found.model:
        yield headline("Model", kilobytes(len(model.to_bytes())), f"{len(model.classes)} classes")
    elif found.classes:
        yield headline("Model", "Not trained", "bitgist train makes one")
    if (clusters := found.clusters) and not training:
        note = f"in {counted(clusters.windows, 'window')}"
        yield headline("States", str(len(clusters.states)), note)


def _remarks(found: Findings) -> Element | None:
    kinds = ("warning", found.warnings), ("advice", found.training.advice if found.training else [])
    items = [
        tag("li", tag(f"span.flag.{kind}", kind), tag("span", text))
        for kind, texts in kinds
        for text in texts
    ]
    return section("remarks", "Warnings and advice", tag("ul", *items)) if items else None


def _sections(found: Findings) -> Iterator[Element]:
    training = found.training
    if training and training.confusion.any():
        yield confusion_of(training)
    if found.codes:
        yield _codes(found.codes, list(found.classes))
    if training and training.sizes:
        yield _sizes(training)
    if found.classes:
        yield _holdings(found)
    if training and training.takes:
        yield _worst_takes(training, found)


def confusion_of(training: Training) -> Element:
    classes, confusion = training.classes, training.confusion
    tabled = len(classes) <= charts.WIDEST_TABLE
    mistakes = confusion - np.diag(np.diag(confusion))
    commonest = np.argsort(-mistakes, axis=None, kind="stable")[: _MISTAKES * (1 if tabled else 2)]
    rows = [
        row(
            tag("span", own_words(classes[true]), tag("i", " called "), own_words(classes[called])),
            f"{mistakes[true, called]:,} of {confusion[true].sum():,}",
        )
        for true, called in zip(*np.divmod(commonest, len(classes)), strict=True)
        if mistakes[true, called]
    ]
    overview = None
    if tabled and len(classes) > _PHONE_COLUMNS:
        hint = tag("p.note", "The counts follow. Scroll sideways for any that do not fit.")
        overview = tag("div.phone", charts.confusion_image(confusion), hint)
    note = "Windows called right are blue; mistakes are orange."
    note += " Of a class's only take, the end was held out." * training.optimistic
    return section(
        "confusion",
        "Confusion on held-out takes",
        note,
        overview,
        charts.confusion_table(classes, confusion) if tabled else charts.confusion_image(confusion),
        *((tag("h3", "Commonest mistakes"), tag("ul.rows", *rows)) if rows else ()),
        wide=tabled and len(classes) > _CARD_COLUMNS,
    )


def _codes(codes: CodeMap, classes: Sequence[str]) -> Element:
    def button(name: str, *children: Child, **state: str) -> Element:
        return tag("label", tag("input", type="radio", name="class", id=name, **state), *children)

    dots = {i: codes.dots[label] for i, label in enumerate(classes) if label in codes.dots}
    buttons = [
        button(f"pick{i}", charts.marker(i), tag("b", str(i + 1)), own_words(classes[i]))
        for i in dots
    ]
    bits = (
        f"{codes.bits:,} of the model's own bits. It was trained on these takes, so new ones may "
        "lie less tidily"
        if codes.from_model
        else f"{codes.bits:,} recorded bits, found without the labels"
    )
    return section(
        "codes",
        "Map of the codes",
        "A mark is a window. Choose a class below to pick it out.",
        charts.scatter(dots, codes.explained),
        tag("div.legend", button("all", "all", checked=""), *buttons),
        tag(
            "p.note",
            f"{sum(map(len, dots.values())):,} of {codes.windows:,} windows. The axes are the "
            f"first two principal components of {bits}. Classes that overlap here "
            "may still differ in other directions.",
        ),
    )


def _worst_takes(training: Training, found: Findings) -> Element:
    flawed = [score for score in training.takes if score.accuracy < 1]
    if not flawed:
        note = f"None: every window of {counted(len(training.takes), 'held-out take')} was right."
        return section("takes", "Worst takes", note)
    vectors = any(take.vectors for take in found.takes.values())
    note = (
        f"Mistakes fell in {len(flawed):,} of {counted(len(training.takes), 'held-out take')}. "
        + "A take of vectors is all of a file's rows with one label. " * vectors
        + "Mend one that was recorded or labelled wrongly; removing one that is merely hard "
        "only flatters the accuracy."
    )
    rows = (_take(score, found) for score in flawed[:_WORST_TAKES])
    return section("takes", "Worst takes", note, tag("ul.rows", *rows))


def _take(score: TakeScore, found: Findings) -> Element:
    # A command holds a stored take's id and none of the user's text, so it is safe in any shell.
    if (take := found.takes.get(score.id)) is None:
        remedy = tag("p.note", "Removed since.")
    elif take.label != score.label:
        remedy = tag("p.note", "Relabelled since, as ", own_words(take.label), ".")
    else:
        actions = "--remove", "--relabel LABEL"
        commands = (
            tag("code", f"bitgist takes {take.id[:_SHORT_ID]} {action}") for action in actions
        )
        remedy = tag(
            "details", tag("summary", "Remove or relabel, in the working folder"), *commands
        )
    group = (", ", own_words(take.group)) if take and take.group else ()
    return row(
        tag("span", tag("strong", own_words(score.label)), " ", tag("i", score.id[:_SHORT_ID])),
        f"{percent(score.accuracy)} right",
        charts.bar(score.accuracy),
        charts.signal(take) if take and take.rows and not take.vectors else None,
        tag("p.note", own_words(score.source), *group),
        remedy,
    )


def _sizes(training: Training) -> Element:
    values = [percent(accuracy, 1) for _, accuracy in training.sizes]
    ticks = [(at, kilobytes(size)) for at, (size, _) in enumerate(training.sizes)]
    points = np.array([(at, 100 * accuracy) for at, (_, accuracy) in enumerate(training.sizes)])
    spoken = ", ".join(f"{value} at {size}" for value, (_, size) in zip(values, ticks, strict=True))
    band = [100 * share for share in training.interval]
    return section(
        "sizes",
        "Accuracy against bytes",
        "Held-out accuracy of smaller models, and last of this one. The band is the 95% interval.",
        charts.chart(spoken, {0: points}, ticks, "%", dots=True, band=band, values=values),
        tag(
            "p.note",
            "They are the other recipes that were tried, or this model cut short. If the line is "
            "level, try a smaller ",
            tag("code", "--budget"),
            " and compare.",
        ),
    )


def _holdings(found: Findings) -> Element:
    totals = [held.windows + held.tallied for held in found.classes.values()]
    rows = []
    for index, (label, held) in enumerate(found.classes.items()):
        amounts = {
            counted(held.takes, "take"): held.takes,
            counted(held.windows, "window"): held.windows,
            f"{held.tallied:,} tallied": held.tallied,
        }
        name = tag("span", tag("b", str(index + 1)), own_words(label))
        bar = charts.bar(totals[index] / max(totals), "plain") if any(totals) else None
        rows.append(row(name, ", ".join(t for t, n in amounts.items() if n) or "no takes", bar))
    note = "What the folder holds of each."
    if any(held.tallied for held in found.classes.values()):
        note += " A tally keeps no single windows, so it cannot be held out or mapped."
    return section("classes", "Classes", note, tag("ul.rows.long", *rows))


def _clusters(clusters: Clusters) -> Element:
    largest = max((state.share for state in clusters.states), default=0) or 1
    rows = (
        row(name, percent(share, 1), charts.bar(share / largest), description)
        for name, share, description in clusters.states
    )
    note = (
        f"Each state's share of {counted(clusters.windows, 'window')}, and what sets it apart from "
        f"their average. Solved from a sketch, without labels, by the method {clusters.method}."
    )
    note += " The sketch suggested the number of states." * clusters.suggested
    return section("clusters", "Clusters", note, tag("ul.rows", *rows))
