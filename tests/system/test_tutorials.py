"""The manual's commands and programs, run as they are written, against the virtual board."""

import re
import runpy
import shlex

import pytest

import bench_board
import made_up
from bitgist._commands import demo
from rig import ROOT


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    found = re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert found
    return found


def follow(lines, bitgist_cli, added):
    for line in lines:
        program, name, *arguments = shlex.split(line, comments=True)
        ran = bitgist_cli.run(name, *arguments, *added.get(name, ()))
        assert (program, ran.status) == ("bitgist", 0), (line, ran.err)
    return ran.out


def test_the_gesture_tutorial_ends_with_a_line_for_each_gesture(bitgist_cli, tmp_path, monkeypatch):
    demo.write_gestures(tmp_path)
    added = {
        "flash": ("--port", "virtual"),
        "record": ("--replay", "train"),
        "train": ("--budget", "4k"),
        "deploy": ("--replay", "stream.csv"),
    }
    monkeypatch.chdir(tmp_path)
    lines = "".join(blocks("docs/first-gestures.md", "sh")[:-1]).splitlines()
    fired = re.findall(r"^(\w+)\t", follow(lines, bitgist_cli, added), re.MULTILINE)
    assert fired == [name for name in demo.STREAM if name != "scribble"]


@pytest.mark.parametrize(("page", "first"), [("first-gestures", -1), ("monitoring", 0)])
def test_a_tutorials_commands_work(page, first, bitgist_cli, tmp_path, monkeypatch):
    replay = ["--replay", made_up.write_recordings(tmp_path / "recordings")]
    added = dict.fromkeys(("flash", "cluster", "alarms"), ("--port", "virtual"))
    added |= dict.fromkeys(("calibrate", "record", "deploy", "watch", "sketch", "accept"), replay)
    monkeypatch.chdir(tmp_path)
    follow("".join(blocks(f"docs/{page}.md", "sh")[first:]).splitlines(), bitgist_cli, added)


def test_the_python_api_page_runs():
    exec("\n".join(blocks("docs/python-api.md", "python")), names := {})
    assert (names["on_board"] == names["on_host"]).all()


@pytest.mark.parametrize("source", blocks("docs/your-main.md", "python"))
def test_each_main_py_prints_labels(source):
    script = """
import bitgist_board as board
from bitgist_device import Device, sensors
from bitgist_device.sensors.function import Function
assert not board.install(Device(), "model", *ITEMS["model"]).code
if "push" not in GIVEN["source"]:
    sensors.create = lambda settings, board: Function(lambda: (1, 2, 3), ("x", "y", "z"))
def first(label, *_):
    print(json.dumps(label))
    raise SystemExit
exec(GIVEN["source"], {"print": first})
"""
    input = made_up.Input(3, 16, 8, 100, ("x", "y", "z"))
    label = bench_board.run(script, {"model": made_up.model(input)}, {"source": source})
    assert label in made_up.GESTURES


def test_every_link_in_the_manual_leads_somewhere():
    def leads(page, path, anchor):
        target = page.parent / path if path else page
        if not (anchor and target.exists()):
            return target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
        return anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]

    pages = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]
    links = [
        (page, *link)
        for page in pages
        for link in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text("utf-8"))
    ]
    assert len(links) > 20
    assert [link for link in links if not leads(*link)] == []


def test_the_papers_bound_lies_below_its_simulation_and_the_example_draws(tmp_path):
    example = runpy.run_path(ROOT / "examples/paper_geometry.py")
    for planes, gap in [(4, 0.1), (8, 0.7)]:
        assert 0.3 < example["bound"](planes, gap) < example["simulated"](planes, gap)
    example["main"].__globals__["TRIALS"] = 2
    example["main"](tmp_path / "drawn.png")
    assert (tmp_path / "drawn.png").read_bytes().startswith(b"\x89PNG")
