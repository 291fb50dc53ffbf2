"""All printing: results on standard output, notes and progress on standard error."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

json_mode = False  # standard output then holds JSON alone
_notes_shown = True

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def plain(text: str) -> str:
    """Labels and file names must not steer the terminal."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)


def say(text: str = "") -> None:
    fields([text])


def fields(texts: Sequence[str]) -> None:
    """One line that another program can split at its tabs."""
    print(*map(plain, texts), sep="\t", file=sys.stderr if json_mode else sys.stdout, flush=True)


def note(text: str) -> None:
    if _notes_shown:
        print(plain(text), file=sys.stderr, flush=True)


def warn(text: str) -> None:
    print(plain(f"warning: {text}"), file=sys.stderr, flush=True)


@contextmanager
def chatter_hidden() -> Iterator[None]:
    """Show results and warnings, but no notes."""
    global _notes_shown
    _notes_shown = False
    try:
        yield
    finally:
        _notes_shown = True


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    cells = [[plain(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  ".join(map(str.ljust, row, widths)).rstrip())


def interactive() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def confirm(question: str) -> bool:
    """Ask the user. Without a terminal the answer is no."""
    if not interactive():
        return False
    print(plain(f"{question} [y/N] "), end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


@contextmanager
def progress(title: str) -> Iterator[Callable[..., None]]:
    """Yield `update(fraction, detail="")`, which draws a bar if there is a terminal."""
    if not sys.stderr.isatty():
        yield lambda fraction, detail="": None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=24),
        TaskProgressColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(plain(title), total=1, detail="")
        yield lambda fraction, detail="": bar.update(task, completed=fraction, detail=plain(detail))
