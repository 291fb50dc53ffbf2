"""A board under MicroPython that never has room in place, so that each install restarts it."""

from dataclasses import replace

import pytest
from test_alarm_log import _ARM, _PINS, alarms
from test_fleet_board import _JOIN, update
from test_power_cuts import _FLASH

import bench_board
import made_up
from bitgist._folder.workspace import read_stored
from bitgist_shared import messages
from kernel_cases.alarms import MOTOR, small_motor
from rig import ROOT

_CRAMPED = """
from bitgist_device import store
board.soft_reset, reserve, Started, restarts = sys.exit, store.File.reserve, Device, []

def no_room(file):
    raise MemoryError

def Device():
    store.File.reserve = reserve
    while True:
        sys.modules.pop("bitgist_device.alarm_log", None)
        try:
            device = Started()
        except SystemExit:
            restarts.append("tried")
        else:
            store.File.reserve = no_room
            return device

def install(device, slot, blob, proof, leave=b""):
    try:
        return device, board.install(device, slot, blob, proof, leave)
    except SystemExit:
        restarts.append("asked")
    device = Device()
    board._sequence -= 1  # the host repeats its request
    return device, board.ask(device, messages.COMMIT, struct.pack("<I", proof) + leave)

def deliver(device, name):
    device._fleet.serve()
    broker.say(binascii.unhexlify(GIVEN[name]))
    try:
        while not broker.quiet():
            device._fleet.serve()
    except SystemExit:
        device = Device()
    return device

device = Device()
"""
_BY_CABLE = """
def send(device, name):
    for _ in range(2):  # as the host does: a resumed upload that turns out torn is sent once more
        device, reply = install(device, "model", *ITEMS[name])
        if reply.code == messages.OK:
            return device
"""
_CUTS = """
device = send(device, "old")
before, flash.cuts = held(device), []
device = send(device, "new")
after, images, flash.cuts = held(device), flash.cuts, None
assert restarts.count("tried") == 2 and before != after
seen = []
for image in images:
    device = power_on(image)[1]
    assert "model" in device._pipeline.stages and "restart.json" not in os.listdir("bitgist")
    seen.append([before, after].index(held(device)))
    assert held(send(device, "new")) == after
print(json.dumps(seen))
"""
OLD, NEW = made_up.model(), made_up.model(seed=1)


def run(script, items, fat=False, start="", **given):
    script = start + _FLASH + _CRAMPED + script
    return bench_board.run(script, items, {"fat": fat} | given, heap="64m")


@pytest.mark.slow
@pytest.mark.parametrize("way", ["littlefs", "fat", "broker"])
def test_a_cut_at_any_write_leaves_the_old_model_or_the_new(way):
    if way == "broker":
        seen = run(
            "send = deliver" + _CUTS, {}, start=_JOIN, old=update(OLD, 1), new=update(NEW, 2)
        )
    else:
        seen = run(_BY_CABLE + _CUTS, {"old": OLD, "new": NEW}, fat=way == "fat")
    assert set(seen) == {0, 1} and len(seen) > 8


def test_a_trial_that_fails_or_hangs_leaves_the_old_model_and_the_sums():
    script = """
device = install(device, "sketcher", *ITEMS["sketcher"])[0]
device = install(device, "model", *ITEMS["old"])[0]
old = held(device)
sketch_more(device, 7)
device, reply = install(device, "model", ITEMS["new"][0], 0)
found = [reply.code, reply.payload.decode(), held(device) == old]

def hang(file):
    raise KeyboardInterrupt
usual, reserve = reserve, hang
try:
    install(device, "model", *ITEMS["new"])
except KeyboardInterrupt:
    reserve = usual
    device = Device()
    found.append(held(device) == old)
print(json.dumps(found + [device._pipeline.stages["sketcher"].sums.windows()]))
"""
    found = run(script, {"old": OLD, "new": NEW, "sketcher": made_up.sketcher()})
    assert found == [
        messages.REFUSED,
        "computed differently by the board and the host",
        True,
        True,
        7,
    ]


def test_a_raised_alarm_keeps_its_pin_and_its_entry_and_is_not_displaced():
    script = """
device = install(device, "centroids", *ITEMS["centroids"])[0]
play(device, "story")
assert device._pipeline.alarm() == "raised"
device.save()
before, Pins.levels[:] = log_of(device), []
device, kept = install(device, "centroids", *ITEMS["centroids"])
device, refused = install(device, "model", *ITEMS["model"])
found = [kept.code, refused.code, device._pipeline.alarm(), set(Pins.levels) == {1}]
after = log_of(device)
device = install(device, "centroids", *ITEMS["plain"], messages.DISARM)[0]
print(json.dumps([found + [Pins.levels[-1], len(restarts)], before, after]))
"""
    centroids = small_motor()[1]
    centroids = replace(centroids, baseline=replace(centroids.baseline, pin="5"))
    items = {"centroids": centroids, "plain": replace(centroids, baseline=None), "model": OLD}
    story = centroids.input.quantise(MOTOR.scaled(1, 3).run(20)).tobytes().hex()
    found, before, after = run(script, items, start=_ARM + _PINS, story=story)
    assert found == [messages.OK, messages.DISARMS, "raised", True, 0, 8]
    assert alarms(after) == alarms(before) and len(alarms(after)) == 1


def test_a_stored_mark_is_taken_up():
    script = """
with open("bitgist/model.a", "wb") as file:
    file.write(ITEMS["model"][0])
with open("bitgist/restart.json", "w") as file:
    file.write(GIVEN["mark"])
pipeline = Device()._pipeline
print(json.dumps([pipeline.asker, pipeline.answer, list(pipeline.stages)]))
"""
    folder = ROOT / "tests/fixtures/version-2"
    model = read_stored(folder / "motifs.bitgist", "model")
    found = run(script, {"model": model}, mark=(folder / "restart.json").read_text())
    assert found == [7, [messages.OK, ""], ["model"]]


def test_a_model_makes_way_for_a_recording_and_returns_however_that_ends():
    script = """
from bitgist_device import overlay, sensors
class Still(sensors.Sensor):
    names, units, scales = ("ax", "ay", "az"), ("g",) * 3, (4096,) * 3
    def read(self, block):
        return 1

def record(self, stream):
    if "model" in self._pipeline.stages or stream == messages.SAMPLES:
        raise MemoryError

install(device, "model", *ITEMS["model"])
device, overlay.load("streams").Streams._record, found = Started(Still()), record, []
for stream in messages.FEATURES, messages.NOTHING, messages.SAMPLES:
    code = board.ask(device, messages.LISTEN, bytes([stream])).code
    found.append([code, list(device._pipeline.stages), list(device._pipeline.problems)])
print(json.dumps(found))
"""
    assert run(script, {"model": OLD}) == [
        [messages.OK, [], ["model"]],
        [messages.OK, ["model"], []],
        [messages.REFUSED, ["model"], []],
    ]
