"""The flags and output of `ui`, `report` and `inspect`."""

import json
import signal
import threading
from collections.abc import Generator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from bitgist._cli import console, flags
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


def add_ui(commands: Commands) -> None:
    parser = commands.add(
        "ui",
        calls("_ui.server:ui", _serve),
        "open a live page that shows the signal, and teaches, trains and corrects",
        "bitgist ui\n  bitgist ui --replay walk.csv   # on the virtual board",
    )
    flags.add_replay(parser)
    parser.add_argument("--speed", type=flags.positive, default=1, help="of --replay (default: 1)")
    parser.add_argument("--no-browser", action="store_true", help="only print the page's address")


def _serve(serving: Generator[dict[str, Any], None, None], args: Arguments) -> Outcome:
    import webbrowser

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), closing(serving):
        for data in serving:
            print(json.dumps({"url": data["url"]}) if args.json else data["url"], flush=True)
            console.note("Serving until Ctrl-C. Whoever has that address can use the page.")
            if not args.no_browser:
                threading.Thread(target=webbrowser.open, args=[data["once"]], daemon=True).start()
    return Outcome(None, "bitgist watch")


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
    parser.add_argument("file", metavar="FILE", type=Path)


def _show_facts(facts: dict[str, Any], args: Arguments) -> Outcome:
    width = max(map(len, facts))
    for key, value in facts.items():
        text = ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        console.say(f"{key:{width}}  {text if len(text) < 300 else text[:300] + '...'}")
    return Outcome(facts, _NEXT.get(str(facts["kind"]), "bitgist report"))
