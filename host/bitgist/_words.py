"""The wording of counts, lists and times, and of the notes about many like files."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any, Self

from bitgist._errors import BitgistError

_VARIANTS = 4  # notes that differ only in their figures
_ENDINGS = {None: ", and goes on", "power-off": ", until power-off"}

Notify = Callable[[str], None]

_NOTES: ContextVar[Notify | None] = ContextVar("notes", default=None)


def note(text: str) -> None:
    """Tell the user something, through the innermost `Notes`. Every command runs in one."""
    if notes := _NOTES.get():
        notes(text)


@contextmanager
def about(name: str) -> Iterator[None]:
    """A block whose notes and errors say what a file is or has. Never yield inside it."""
    outer = _NOTES.get()
    token = _NOTES.set(outer and (lambda text: outer(f"{name}: {text}")))
    try:
        yield
    except BitgistError as error:
        raise BitgistError(f"{name} {error}") from None
    finally:
        _NOTES.reset(token)


def quietly() -> "Notes":
    """A block whose notes are dropped, such as a second reading. Never yield inside it."""
    return Notes(lambda text: None)


class Notes:
    """Passes on notes of the form "file: text", and on leaving sums up those it held back."""

    def __init__(self, notify: Notify) -> None:
        self._notify = notify
        self._shown: dict[str, dict[str, str]] = {}
        self._held: dict[str, set[str]] = {}

    def __call__(self, note: str) -> None:
        text = note.partition(": ")[2] or note
        kind = re.sub(r"\d[\d.,]*|'.*'", "#", text)
        shown = self._shown.setdefault(kind, {})
        if text not in shown and len(shown) < _VARIANTS:
            shown[text] = note
            self._notify(note)
        elif shown.get(text) != note:
            self._held.setdefault(kind, set()).add(note)

    def __enter__(self) -> Self:
        self._outer = _NOTES.set(self)
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        _NOTES.reset(self._outer)
        for kind, held in self._held.items() if failure is None else ():
            example = next(iter(self._shown[kind]))
            self._notify(f"{counted(len(held), 'more file')} like that: {example}")


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def listed(parts: Sequence[str], most: int | None = None) -> str:
    """The parts as "a, b and c". Of more than `most`, the last are only counted."""
    if most and len(parts) > most:
        parts = [*parts[: most - 1], f"{len(parts) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def quoted(labels: Sequence[str]) -> str:
    """A few of these labels, as "'a', 'b' and 'c'"."""
    return listed([*map(repr, labels)], 5)


def duration(seconds: float) -> str:
    for size, unit in (86400, "days"), (3600, "h"), (60, "min"):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f}".removesuffix(".0") + f" {unit}"
    return f"{seconds:.0f} s"


def span(windows: float, hop_s: float | None) -> str:
    """The time that these windows take, or their number if the rate is unknown."""
    return counted(round(windows), "window") if hop_s is None else duration(windows * hop_s)


def timestamp(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def alarm_times(alarm: Mapping[str, Any]) -> tuple[str, str]:
    """When an alarm of `bitgist alarms` rose, and how long it lasted."""
    rose = str(alarm.get("time") or "").replace("T", " ").replace("Z", " UTC")
    lasted = duration(alarm.get("seconds") or 0) + _ENDINGS.get(alarm.get("ending"), "")
    return rose or f"{duration(alarm['start'])} into power-up {alarm['run']}", lasted
