"""Wording counts and lists, and keeping the notes about many like files short."""

import re
from collections.abc import Callable
from typing import Self

_VARIANTS = 4  # notes that differ only in their figures

Notify = Callable[[str], None]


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
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        for kind, held in self._held.items() if failure is None else ():
            example = next(iter(self._shown[kind]))
            self._notify(f"{counted(len(held), 'more file')} like that: {example}")


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"
