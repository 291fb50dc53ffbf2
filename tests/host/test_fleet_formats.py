"""What a virtual board published, was sent and kept when these formats were new."""

import json
import shutil

import pytest

import bench_board
from bitgist._fleet import keys
from bitgist._fleet.broker import Broker
from bitgist._fleet.keys import Membership
from rig import ROOT

KEPT = ROOT / "tests/fixtures/version-2/fleet"


def test_the_first_store_opens_whole(bitgist_cli):
    shutil.copytree(KEPT, bitgist_cli.folder)
    (board,) = bitgist_cli("fleet", "status")["boards"]
    assert (board["name"], board["samples"], board["state"]) == ("pump", 892, "state 1")
    assert board["silent"]
    assert [(each["end"], each["cause"]) for each in board["alarms"]] == [
        (end, "27 to 34 Hz is 29 dB above `state 1`") for end in [*range(428, 849, 60), None]
    ]


def test_the_key_file_still_gives_the_boards_key(monkeypatch, tmp_path):
    monkeypatch.setenv(keys.KEY_VARIABLE, str(shutil.copy(KEPT / "example.key", tmp_path)))
    shutil.copy(KEPT / "virtual-board.json", tmp_path / "fleet.json")
    member = Membership(Broker.parse("mqtt://127.0.0.1"), "pump")
    key = json.loads((KEPT / "fleet.json").read_bytes())["key"]
    assert member.virtual_settings(tmp_path)["key"] == key


@pytest.mark.parametrize("remembers", [False, True])
def test_a_board_takes_the_update_unless_its_notebook_has_it(remembers):
    script = """
import os
os.mkdir("bitgist")
for name, text in GIVEN["files"].items():
    with open("bitgist/" + name, "w") as file:
        file.write(text)
from bitgist_device import Device
device = Device()
fleet, payload = device._fleet, binascii.unhexlify(GIVEN["update"])
update = fleet._accept(b"bitgist/pump/update/centroids", len(payload))
update.write(memoryview(payload))
update.finish()
print(json.dumps([fleet._notebook.boots, fleet._notebook.updates, list(device._pipeline.stages)]))
"""
    names = ["fleet.json"] + ["fleet.b"] * remembers
    given = {"files": {name: (KEPT / name).read_text() for name in names}}
    given["update"] = (KEPT / "update.message").read_bytes().hex()
    assert bench_board.run(script, {}, given) == [
        1 + remembers,
        {"centroids": [1798523304218, "installed"]},
        [] if remembers else ["centroids"],
    ]
