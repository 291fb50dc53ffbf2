"""`report`: the page, which is put together from the tiles, sections and items of its parts."""

from collections import defaultdict
from importlib.resources import files
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, tostring

from bitgist._commands.session import Session
from bitgist._core.input import Input
from bitgist._errors import BitgistError
from bitgist._folder.workspace import Output, Workspace, starting_with
from bitgist._report import events
from bitgist._report.charts import own_words, section, tag
from bitgist._report.fleet import fleet
from bitgist._report.machine import machine
from bitgist._report.model import classifier
from bitgist._words import counted

_SIGNATURE = b"<!doctype html><!-- bitgist report"
_VERSION = 1
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
_PARTS = events.stream, fleet, events.sounds, classifier, machine


def report(session: Session, output: Path | None = None) -> dict[str, Any]:
    """Write the page about the working folder, and say what in it is out of date."""
    workspace = session.workspace
    path = output or workspace.folder / "report.html"
    if path.suffix.lower() in (".bitgist", ".json"):  # other commands would take it for theirs
        raise BitgistError(f"{path} is no name for a page; give -o one that ends in .html")
    page = Output(path, workspace.folder, "report", starting_with(_SIGNATURE))
    parts: dict[str, list[Element]] = defaultdict(list)
    for each in (each for part in _PARTS for each in part(workspace)):
        parts["stale" if each.get("class") == "stale" else each.tag].append(each)
    if not parts:
        raise BitgistError(
            f"there is nothing to report in {workspace.where}; run `bitgist train` or "
            "`bitgist cluster` first"
        )
    page.write(_render(workspace, parts))
    for cause, command in parts["stale"]:
        session.reporter.warn(f"{cause.text} Run `{command.text}`.")
    return {"path": str(path), "stale": [cause.text for cause, _ in parts["stale"]]}


def _render(workspace: Workspace, parts: dict[str, list[Element]]) -> bytes:
    title, model = workspace.folder.resolve().name, workspace.find("model")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{title}: bitgist report"),
        tag("style", files(__package__).joinpath("style.css").read_text("utf-8")),
    )
    shape = tag("p.note", _shape(model.input)) if model else None
    body = tag(
        "body",
        tag("header", tag("p.brand", "bitgist report"), tag("h1", own_words(title)), shape),
        _list("stale", "Out of date", parts["stale"]),
        tag("div.headlines", *parts["div"], id="headlines"),
        _list("remarks", "Warnings and advice", parts["li"]),
        tag("main", *parts["section"]),
    )
    page = tostring(tag("html", head, body, lang="en"), "unicode", method="html")
    return _SIGNATURE + f", format {_VERSION} -->\n{page}\n".encode(errors="backslashreplace")


def _list(name: str, title: str, items: list[Element]) -> Element | None:
    return section(name, title, tag("ul", *items)) if items else None


def _shape(input: Input) -> str:
    if input.window == 1:
        return f"Vectors of {counted(input.channels, 'value')}"
    rate = f" at {input.rate_hz:g} Hz" if input.rate_hz else ""
    return f"{counted(input.channels, 'channel')}{rate}, in windows of {input.window:,} samples"
