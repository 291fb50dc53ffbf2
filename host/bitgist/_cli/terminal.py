"""The session that a command works in, which reports to the terminal."""

import sys
import time
from getpass import getpass
from typing import Any

from bitgist._cli import console
from bitgist._cli.parser import Arguments
from bitgist._commands.session import Reporter, Session


class _Terminal(Reporter):
    say = staticmethod(console.say)
    note = staticmethod(console.note)
    warn = staticmethod(console.warn)
    progress = staticmethod(console.progress)

    def columns(self, source: str, columns: list[Any]) -> None:
        console.say(source)
        rows = [
            (one["column"], one["role"], one["reason"], "  ".join(x[:26] for x in one["first"]))
            for one in columns
        ]
        console.table(("column", "role", "because", "first rows"), rows[:40] + rows[40:][-2:])

    def candidates(self, found: list[Any]) -> None:
        keys = ("from", "use", "makes", "count", "examples")
        rows = [[str(one[key]) for key in keys] for one in found]
        console.table(("--label-from", "used as", "makes", "values", "such as"), rows)

    def agrees(self, question: str) -> bool:
        return not console.interactive() or console.confirm(question)

    def confirms(self, question: str) -> bool:
        return console.confirm(question)

    def secret(self, question: str) -> str | None:
        asked = console.plain(f"{question}: ")
        return getpass(asked, sys.stderr) if console.interactive() else None

    def count_down(self, text: str) -> None:
        console.note(text)
        if console.interactive():
            with console.progress("Get ready") as update:
                for left in (3, 2, 1):
                    update(1 - left / 3, str(left))
                    time.sleep(1)


def session_of(args: Arguments) -> Session:
    return Session(args.folder, args.port, _Terminal(), args.disarm)
