"""The fleet that `fleet collect` has stored: every board, the most worrying first."""

from collections.abc import Sequence
from heapq import nlargest
from xml.etree.ElementTree import Element

from bitgist._cluster.baseline import duration
from bitgist._fleet.ranking import Standing, rank, timestamp
from bitgist._fleet.store import FILE_NAME, Designs, open_store
from bitgist._folder.workspace import Workspace
from bitgist._report.charts import Part, headline, own_words, tag

_MOST_ROWS = 2000
_MOST_ALARMS = 100
_CONCERNS = {
    "alarm": ("In alarm", "raised by the board itself"),
    "disarmed": ("Disarmed", "was armed, and is not"),
    "silent": ("Silent", "gone, or not heard for 3 minutes"),
    "drifting": ("Drifting", "its last day is unlike its baseline"),
    "odd": ("Unlike their peers", "whatever their hours in each state"),
}
_STYLE = """
#fleet .scroll + h2 { margin-top: 1.5rem; }
#fleet table { width: 100%; border-collapse: collapse; }
#fleet :is(th, td) { padding: .4rem .5rem; text-align: left; vertical-align: baseline; }
#fleet th { font-size: .8rem; color: var(--soft); white-space: nowrap; }
#fleet tbody tr { border-top: 1px solid var(--line); }
#fleet td:first-child { min-width: 7rem; font-weight: 600; }
#fleet td:last-child { min-width: 16rem; }
#fleet .count { text-align: right; white-space: nowrap; }
#fleet .flag { margin-right: .4em; white-space: nowrap; }
#fleet .flag.alarm { color: var(--card); background: var(--wrong); }
"""


def build(workspace: Workspace) -> Part | None:
    if not (path := workspace.folder / FILE_NAME).exists():
        return None
    with open_store(path) as store:
        ranking = rank(store, Designs(workspace))
    boards = ranking.standings
    headlines = [headline("Boards", f"{len(boards):,}", f"{ranking.samples:,} windows in all")]
    for concern, (title, note) in _CONCERNS.items():
        count = sum(concern in each.concerns for each in boards)
        headlines.append(headline(title, f"{count:,}", note))

    notes = ["Drift and oddness are measured so that 1 is the limit of what is ordinary."]
    if ranking.listened:
        notes.insert(0, f"As collected until {timestamp(ranking.listened)}.")
    if dropped := [f"{count:,} {kind}" for kind, count in ranking.dropped.items() if count]:
        notes.append(f"Messages dropped: {', '.join(dropped)}.")
    if ranking.outdated:
        notes.append(f"Boards that need `bitgist flash` to be heard: {len(ranking.outdated):,}.")
    if ranking.undecoded:
        more = f"{ranking.undecoded:,} more may have drifted"
        notes.append(f"{more}; `bitgist fleet status --thorough` finds out.")
    if len(boards) > _MOST_ROWS:
        notes.append(f"These are the first {_MOST_ROWS:,}; `bitgist fleet status` lists all.")
    numbers = [tag("th.count", title) for title in ("windows", "alarms", "drift", "oddness")]
    head = tag("tr", tag("th", "board"), tag("th", "now"), *numbers, tag("th", "concerns"))
    table = tag("table", tag("thead", head), tag("tbody", *map(_row, boards[:_MOST_ROWS])))
    children = tag("h2", "The fleet"), tag("p.note", " ".join(notes)), tag("div.scroll", table)
    section = tag("section.wide", *children, *_latest_alarms(boards), id="fleet")
    return Part([section], headlines, _STYLE)


def _latest_alarms(boards: Sequence[Standing]) -> list[Element]:
    alarms = ((each.board.name, alarm) for each in boards for alarm in each.alarms)
    rows = []
    for name, alarm in nlargest(_MOST_ALARMS, alarms, key=lambda each: each[1]["time"]):
        lasted = "goes on" if alarm["end"] is None else duration(alarm["end"] - alarm["start"])
        cells = own_words(name), timestamp(alarm["time"]), lasted, own_words(alarm["cause"])
        rows.append(tag("tr", *(tag("td", cell) for cell in cells)))
    head = tag("tr", *(tag("th", title) for title in ("board", "rose", "lasted", "cause")))
    table = tag("table", tag("thead", head), tag("tbody", *rows))
    return [tag("h2", "The latest alarms"), tag("div.scroll", table)] if rows else []


def _row(standing: Standing) -> Element:
    board = standing.board
    scores = ("" if each is None else f"{each:.1f}" for each in (standing.drift, standing.oddness))
    numbers = f"{board.samples:,}", f"{len(standing.alarms):,}", *scores
    flags = [tag(f"span.flag.{concern}", concern) for concern in standing.concerns]
    return tag(
        "tr",
        tag("td", own_words(board.name)),
        tag("td", own_words(board.state.get("state") or board.state.get("label") or "")),
        *(tag("td.count", text) for text in numbers),
        tag("td", *flags, own_words("; ".join(standing.reasons))),
    )
