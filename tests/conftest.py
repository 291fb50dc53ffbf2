import json
import os
import shutil
import subprocess
import sys
import uuid
from contextlib import contextmanager
from typing import NamedTuple

import pytest

from bitgist._cli.main import main
from rig import micropython


def pytest_itemcollected(item):
    """Every system test starts a board or an emulator."""
    if item.path.parent.name == "system":
        item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def private_data(tmp_path_factory, monkeypatch):
    """Keeps the backups and the key that `flash` makes out of the developer's own folders."""
    private = tmp_path_factory.getbasetemp() / uuid.uuid4().hex
    monkeypatch.setenv("XDG_DATA_HOME", str(private))
    monkeypatch.setenv("BITGIST_KEY_FILE", str(private / "fleet.key"))


class Ran(NamedTuple):
    status: int
    out: str
    err: str


class CommandLine:
    """Runs commands in this process, in one working folder."""

    def __init__(self, folder, capsys):
        self.folder, self._capsys = folder, capsys

    def run(self, *arguments):
        self._capsys.readouterr()
        status = main(["-C", str(self.folder), *map(str, arguments)])
        return Ran(status, *self._capsys.readouterr())

    def __call__(self, *arguments):
        """The JSON of a command that must succeed."""
        ran = self.run(*arguments, "--json")
        assert ran.status == 0, ran.err
        assert ran.err.splitlines()[-1].startswith("Next: ")
        return json.loads(ran.out)

    def lines(self, *arguments):
        ran = self.run(*arguments, "--json")
        assert ran.status == 0, ran.err
        return [json.loads(line) for line in ran.out.splitlines()]

    def refusal(self, *arguments):
        """The one message of a command that must fail."""
        ran = self.run(*arguments)
        (message,) = [line for line in ran.err.splitlines() if line.startswith("error: ")]
        assert ran.status == 1
        return message

    def start(self, *arguments, **options):
        """A command in a process of its own, for tests that signal it."""
        command = [sys.executable, "-m", "bitgist", "-C", self.folder, *map(str, arguments)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)

    @contextmanager
    def served(self, *arguments):
        """The URL of `bitgist virtual`."""
        with self.start("virtual", *arguments, stderr=subprocess.DEVNULL) as server:
            try:
                yield server.stdout.readline().strip()
            finally:
                server.terminate()


@pytest.fixture
def bitgist_cli(tmp_path, capsys):
    return CommandLine(tmp_path / "work", capsys)


@pytest.fixture(params=["micropython", "cpython"])
def virtual_tier(request, monkeypatch):
    """Runs the virtual board under each interpreter, and gives the tier to expect."""
    finders = {"micropython": micropython.find, "old micropython": micropython.find_old}
    found = finders[request.param]() if request.param in finders else None
    monkeypatch.setattr(shutil, "which", lambda name: found)
    return "viper" if found else "portable"


@pytest.fixture
def slow_board(monkeypatch):
    """The emulator runs far slower than a board, and slower still beside other tests."""
    monkeypatch.setitem(os.environ, "BITGIST_PATIENCE", "90")
