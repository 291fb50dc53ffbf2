import re
from pathlib import Path

import pytest

from bitgist._errors import BitgistError
from bitgist._folder.workspace import Output, Workspace


def documented_names():
    page = (Path(__file__).parents[2] / "docs/commands.md").read_text()
    section = page.partition("## The working folder")[2].partition("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    return re.findall(r"`(.+?)`", " ".join(cells))


def test_no_output_takes_a_name_that_the_folder_uses(tmp_path):
    names = documented_names()
    assert "board.json" in names
    for name in [*names, ".lock", "report.html", "Board.JSON"]:
        path = tmp_path / (name + "x" * name.endswith("/"))
        with pytest.raises(BitgistError, match="keeps for its own files"):
            Output(path, tmp_path, "mixture")
    Output(tmp_path / "mine.json", tmp_path, "sketch").write(b"x")


def test_running_out_of_memory_is_one_message_and_json(bitgist_cli, monkeypatch):
    monkeypatch.setattr(Workspace, "__init__", lambda *_: bytearray(1 << 62))
    ran = bitgist_cli.run("train", "--json")
    assert ran.status == 1 and ran.out.startswith('{"error": "out of memory')
