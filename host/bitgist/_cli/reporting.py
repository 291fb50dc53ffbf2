"""`report`."""

from pathlib import Path

from bitgist._cli import console
from bitgist._cli.command import Arguments, Commands, Outcome
from bitgist._errors import BitgistError


def register(commands: Commands) -> None:
    parser = commands.add(
        "report",
        _report,
        "write one HTML page of pictures to judge the model and the clusters by",
        "bitgist report\n  bitgist report -o monday.html",
    )
    parser.add_argument(
        "-o",
        dest="output",
        metavar="FILE",
        type=Path,
        help="the page (default: report.html in the working folder)",
    )


def _report(args: Arguments) -> Outcome:
    from bitgist._files.atomic import write_atomically
    from bitgist._files.workspace import Workspace
    from bitgist._report import SIGNATURE, gather, render

    workspace = Workspace(args.folder)
    path = args.output or workspace.folder / "report.html"
    _check_replaceable(path, SIGNATURE)
    found = gather(workspace)
    write_atomically(path, render(found))
    for cause, command in found.stale:
        console.warn(f"{cause} Run `{command}`.")
    console.say(f"Wrote {path}.")
    data = {"path": str(path), "stale": [cause for cause, _ in found.stale]}
    return Outcome(data, f"open {path.resolve().as_uri()} in a browser")


def _check_replaceable(path: Path, signature: bytes) -> None:
    if path.suffix.lower() in (".bitgist", ".json"):  # other commands would take it for theirs
        raise BitgistError(f"{path} is no name for a page; give -o one that ends in .html")
    if path.is_dir():
        raise BitgistError(f"{path} is a folder; give -o the name of a file")
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(signature)) in (signature, b""):
                return
    if path.exists():
        raise BitgistError(f"{path} exists and is not a report; give -o another name")
