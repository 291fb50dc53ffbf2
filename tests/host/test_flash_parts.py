"""What `flash` leaves out of the firmware, and what it does to the rest."""

import ast
import json
import shutil
import subprocess
import sys
from binascii import crc32

import pytest

import bitgist
from bitgist._board import catalog
from bitgist._board.flash import build, inlining, parts
from bitgist._board.flash.files import Space
from bitgist._folder.workspace import Workspace
from rig import ROOT, firmware
from rig.installing import board, contents, install

PICO = catalog.kind_named("pico")


def test_a_pico_gets_every_module_but_other_drivers_and_what_only_other_boards_use():
    absent = set(build.build(PICO, firmware.PICO)) - set(firmware.modules("lis3dh"))
    assert "lib/bitgist_device/sensors/mpu6050.mpy" in absent
    assert "lib/bitgist_device/sensors/chip.mpy" not in absent
    assert all(any(w in name for w in ("sensors/", "fleet", "network", "paced")) for name in absent)


def test_no_compiled_module_imports_the_names_of_its_annotations():
    assert b"bitgist_device.hints" in build.sources(PICO)["lib/bitgist_device/pipeline.py"]
    assert not [name for name, code in firmware.modules("lis3dh").items() if b".hints" in code]


@pytest.mark.parametrize("count", range(1, len(parts.OPTIONAL) + 1))
def test_nothing_that_stays_imports_a_part_that_has_gone(count):
    without = list(parts.OPTIONAL)[:count]
    for name, source in build.sources(PICO).items():
        if not parts.is_left_out(name, without):
            for node in ast.parse(source).body:
                if isinstance(node, ast.ImportFrom):
                    paths = [f"/{node.module}.{each.name}".replace(".", "/") for each in node.names]
                    assert not any(parts.is_left_out(path, without) for path in paths), name


@pytest.mark.slow
def test_a_small_flash_gives_up_parts_in_their_order_and_never_its_only_fast_tier():
    pyboard, esp32 = catalog.kind_named("pyboard"), catalog.kind_named("esp32")
    target = build.Target(6, 3, pyboard.architecture)
    assert not parts.select(pyboard, target, Space(32768, 1 << 30, 0), "none").without  # an SD card
    small = parts.select(pyboard, target, Space(512, pyboard.limits.flash_bytes, 0), "mpu6050")
    assert small.without == list(parts.OPTIONAL)[: len(small.without)]
    assert (
        catalog.Installation("pyboard", small.free_bytes, small.without).budget("summary") >= 5120
    )
    tight = parts.select(esp32, build.Target(6, 3, "xtensawin"), Space(4096, 150_000, 0), "none")
    assert tight.without == list(parts.OPTIONAL)[1:]


def test_constants_are_inlined_unless_something_may_change_or_look_them_up():
    sources = {
        "p": "",
        "p.a": "A = 2\nB = -A << 1, 'b'\nSET = 1\nNAME = 'a'\nHALF = 0.5\nN = 0\nN += 1\nKEPT = 3",
        "p.b": "from p import a\nfrom p.a import A\ndef f(t): return a.B[0] ** A, t.NAME, C\nC = 5",
        "p.c": "from p import a\na.SET = a.HALF + a.N",
        "p.native": "from p.a import KEPT",
    }
    lean = inlining.inlined(sources, untouched={"p.native"})
    lines = {
        name: [x for x in text.split("\n") if x not in ("", "pass")] for name, text in lean.items()
    }
    assert lines["p.a"] == ["SET = 1", "NAME = 'a'", "HALF = 0.5", "N = 0", "N += 1", "KEPT = 3"]
    assert lines["p.b"] == ["def f(t):", "    return ((-4, 'b')[0] ** 2, t.NAME, 5)"]
    assert (lean["p.c"], lean["p.native"]) == (sources["p.c"], sources["p.native"])


@pytest.mark.slow
def test_the_lean_firmware_uses_and_imports_no_name_that_it_has_lost(tmp_path):
    trees = {}
    for name, code in build._lean().items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(code)
        trees[name[4:-3].removesuffix("/__init__").replace("/", ".")] = ast.parse(code)
    undefined = [sys.executable, "-m", "ruff", "check", "--isolated", "--select", "F821", tmp_path]
    found = subprocess.run([*undefined, "--output-format", "json"], capture_output=True)
    assert not [
        each for each in json.loads(found.stdout) if each["message"].split("`")[1].isupper()
    ]
    for tree in trees.values():
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module in trees:
                words = ast.unparse(trees[node.module])
                assert all(each.name in words for each in node.names if each.name.isupper())


@pytest.mark.slow
def test_flashing_over_the_first_release_keeps_its_model_and_sums(tmp_path):
    release = ROOT / "tests/fixtures/version-1"
    stored = {f"bitgist/{k}": v for k, v in contents(release / "virtual-board/bitgist").items()}
    old = {
        f"lib/bitgist_device/{name}.mpy": name.encode() for name in ("window", "running", "link")
    }
    receipt = {"format_version": 1, "checksums": [crc32(data) for data in old.values()]}
    files = stored | old | {"bitgist/installed.json": json.dumps(receipt).encode()}
    with board(tmp_path / "flash", files=files) as port:
        assert "?" not in install(tmp_path / "work", port)[1]
    after = contents(tmp_path / "flash")
    assert stored.items() <= after.items() and not old.items() & after.items()

    shutil.copytree(tmp_path / "flash/bitgist", tmp_path / "work/virtual-board/bitgist")
    with bitgist.connect("virtual", folder=tmp_path / "work") as upgraded:
        assert upgraded._client.holds("model", Workspace(release).load("model"))
        assert upgraded._client.status()["sums"]["sketch"] > 0
