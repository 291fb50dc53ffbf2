"""The flags and output of `report` and `inspect`."""

from pathlib import Path
from typing import Any

from bitgist._cli import console
from bitgist._cli.flags import Arguments, Commands, Outcome, add_output, calls

_NEXT = {
    "encoder": "bitgist record LABEL...",
    "model": "bitgist deploy",
    "sketch": "bitgist cluster FILE",
    "centroids": "bitgist cluster --deploy",
    "take": "bitgist train",
    "tally": "bitgist train --method counts",
    "settings": "bitgist flash",
}


def add_report(commands: Commands) -> None:
    parser = commands.add(
        "report",
        calls("_report.page:report", _show_report),
        "write one HTML page of pictures to judge the model and the clusters by",
        "bitgist report\n  bitgist report -o monday.html",
    )
    add_output(parser, "the page (default: report.html in the working folder)")


def _show_report(data: dict[str, Any], args: Arguments) -> Outcome:
    console.say(f"Wrote {data['path']}.")
    return Outcome(data, f"open {Path(data['path']).resolve().as_uri()} in a browser")


def add_inspect(commands: Commands) -> None:
    handler = calls("_commands.inspect:inspect", _show_facts)
    parser = commands.add(
        "inspect", handler, "describe any bitgist file", "bitgist inspect model.bitgist"
    )
    parser.add_argument("file", metavar="FILE", type=Path, help="a .bitgist or .json file")


def _show_facts(facts: dict[str, Any], args: Arguments) -> Outcome:
    width = max(map(len, facts))
    for key, value in facts.items():
        text = ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        console.say(f"{key:{width}}  {text if len(text) < 300 else text[:300] + '...'}")
    return Outcome(facts, _NEXT.get(str(facts["kind"]), "bitgist report"))
