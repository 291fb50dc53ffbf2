"""The fleet that `fleet collect` has stored: every board, the most worrying first."""

from collections.abc import Iterable, Sequence
from heapq import nlargest
from typing import Any
from xml.etree.ElementTree import Element

from bitgist._fleet.ranking import rank
from bitgist._fleet.store import FILE_NAME, open_store
from bitgist._folder.workspace import Workspace
from bitgist._report.charts import headline, own_words, section, tag
from bitgist._words import duration

_MOST_ROWS = 2000
_MOST_ALARMS = 100
_CONCERNS = {
    "danger": ("In danger", "far louder than when healthy, or over its limit"),
    "alarm": ("In alarm", "raised by the board itself"),
    "disarmed": ("Disarmed", "was armed, and is not"),
    "silent": ("Silent", "gone, or not heard for 3 minutes"),
    "drifting": ("Drifting", "its last day is unlike its baseline"),
    "odd": ("Unlike their peers", "whatever their hours in each state"),
}


def fleet(workspace: Workspace) -> list[Element]:
    if not (workspace.folder / FILE_NAME).exists():
        return []
    with open_store(workspace) as store:
        status = rank(store)
    boards = status["boards"]
    headlines = [headline("Boards", f"{len(boards):,}", f"{status['samples']:,} windows in all")]
    for concern, (title, note) in _CONCERNS.items():
        headlines.append(headline(title, f"{sum(board[concern] for board in boards):,}", note))

    notes = ["Drift and oddness are measured so that 1 is the limit of what is ordinary."]
    if until := status["collected_until"]:
        notes.insert(0, f"As collected until {until}.")
    if dropped := [f"{count:,} {kind}" for kind, count in status["dropped"].items() if count]:
        notes.append(f"Messages dropped: {', '.join(dropped)}.")
    if lost := status["lost"]:
        notes.append(f"Alarms that left a board's log before they were collected: {lost:,}.")
    if outdated := status["needs_flash"]:
        notes.append(f"Boards that need `bitgist flash` to be heard: {len(outdated):,}.")
    if more := status["undecoded"]:
        notes.append(
            f"{more:,} more may have drifted; `bitgist fleet status --thorough` finds out."
        )
    if len(boards) > _MOST_ROWS:
        notes.append(f"These are the first {_MOST_ROWS:,}; `bitgist fleet status` lists all.")
    numbers = [tag("th.count", title) for title in ("windows", "alarms", "drift", "oddness")]
    head = tag("th", "board"), tag("th", "now"), *numbers, tag("th", "concerns")
    tables = _table(head, map(_row, boards[:_MOST_ROWS])), *_latest_alarms(boards)
    return [*headlines, section("fleet", "The fleet", " ".join(notes), *tables, wide=True)]


def _table(head: Iterable[Element], rows: Iterable[Element]) -> Element:
    return tag("div.scroll", tag("table", tag("thead", tag("tr", *head)), tag("tbody", *rows)))


def _row(board: dict[str, Any]) -> Element:
    scores = ("" if board[key] is None else f"{board[key]:.1f}" for key in ("drift", "oddness"))
    numbers = f"{board['samples']:,}", f"{len(board['alarms']):,}", *scores
    flags = [tag(f"span.flag.{concern}", concern) for concern in board["concerns"]]
    return tag(
        "tr",
        tag("td", own_words(board["name"])),
        tag("td", own_words(board["state"] or board["label"] or "")),
        *(tag("td.count", text) for text in numbers),
        tag("td", *flags, own_words("; ".join(board["reasons"]))),
    )


def _latest_alarms(boards: Sequence[dict[str, Any]]) -> list[Element]:
    alarms = ((board["name"], alarm) for board in boards for alarm in board["alarms"])
    rows = []
    for name, alarm in nlargest(_MOST_ALARMS, alarms, key=lambda each: each[1]["time"]):
        lasted = "goes on" if alarm["end"] is None else duration(alarm["end"] - alarm["start"])
        cells = own_words(name), alarm["time"], lasted, alarm.get("level", "warning")
        rows.append(tag("tr", *(tag("td", cell) for cell in (*cells, own_words(alarm["cause"])))))
    head = (tag("th", title) for title in ("board", "rose", "lasted", "level", "cause"))
    return [tag("h2", "The latest alarms"), _table(head, rows)] if rows else []
