"""The flags and output of `report` and `inspect`."""

from pathlib import Path

from bitgist._cli import console
from bitgist._cli.flags import output, path
from bitgist._cli.parser import Arguments, Data, command

_NEXT = {
    "encoder": "bitgist record LABEL...",
    "model": "bitgist deploy",
    "sketch": "bitgist cluster FILE",
    "centroids": "bitgist cluster --deploy",
    "take": "bitgist train",
    "tally": "bitgist train --method counts",
    "settings": "bitgist flash",
}


@command(
    "_report.page:report",
    "bitgist report",
    "bitgist report -o monday.html",
    output("the page (default: report.html in the working folder)"),
)
def report(data: Data, args: Arguments) -> str:
    """Write one HTML page of pictures to judge the model and the clusters by."""
    console.say(f"Wrote {data['path']}.")
    return f"open {Path(data['path']).resolve().as_uri()} in a browser"


@command(
    "_commands.inspect:inspect",
    "bitgist inspect model.bitgist",
    path("file", "a .bitgist or .json file", "FILE"),
)
def inspect(facts: Data, args: Arguments) -> str:
    """Describe any bitgist file."""
    width = max(map(len, facts))
    for key, value in facts.items():
        text = ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        console.say(f"{key:{width}}  {text if len(text) < 300 else text[:300] + '...'}")
    return _NEXT.get(str(facts["kind"]), "bitgist report")
