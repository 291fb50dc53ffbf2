"""The firmware as a user's main.py meets it, with no host attached."""

from dataclasses import replace

import numpy as np
import pytest

import bench_board
import made_up

# A clock that moves only when the board sleeps, and a sensor that allocates nothing.
_START = """
import gc, time
from array import array

class Clock:
    now = (1 << 30) - 50_000
    def ticks_us(self): return self.now
    def ticks_ms(self): return self.now // 1000
    def ticks_add(self, ticks, delta): return (ticks - (1 << 29) + delta - (1 << 29)) & 0x3FFFFFFF
    def ticks_diff(self, a, b):
        gap = (a - b) & 0x3FFFFFFF
        return gap if gap < 1 << 29 else gap - 0x3FFFFFFF - 1
    def sleep(self, ms): self.now = self.ticks_add(self.now, 1000 * ms + 100)

import asyncio
sys.modules["time"] = clock = Clock()
import bitgist_board as board
from bitgist_device import Device, sensors
from bitgist_shared import messages
board.port.sleep = clock.sleep

class Player(sensors.Sensor):
    names, units, scales = ("ax", "ay", "az"), ("g",) * 3, (GIVEN.get("scale", 4096),) * 3
    at, broken = 0, False
    def start(self):
        if self.broken:
            raise OSError("unplugged")
    def read(self, block):
        self.start()
        row = GIVEN["rows"][self.at]
        self.at = (self.at + 1) % len(GIVEN["rows"])
        for index in range(3):
            block[2 * index], block[2 * index + 1] = row[index] & 255, row[index] >> 8 & 255
        return 1

installer = Device()
for slot in ITEMS:
    assert board.install(installer, slot, *ITEMS[slot]).code == messages.OK
"""

SIGNAL = np.concatenate([made_up.gesture(label, 2) for label in made_up.GESTURES])
ROWS = made_up.SMALL.quantise(SIGNAL)


def steady(model, rows):
    """The label that two of the last three windows gave; until then, the one before."""
    best = model.judge(model.input.extract(model.input.windows(rows))).labels
    labels = [best[0]]
    for index in range(1, len(best)):
        labels.append(best[index] if best[index] in best[max(0, index - 2) : index] else labels[-1])
    return [model.classes[label] for label in labels]


def run(script, items=None, **given):
    items = items or {"model": made_up.model()}
    return bench_board.run(_START + script, items, {"rows": ROWS.tolist()} | given)


@pytest.mark.parametrize(
    "loop",
    [
        "labels = [device.wait() for _ in range(36)]",
        "while len(labels) < 36:\n    if device.step(): labels.append(device.label)",
        "async def main():\n    for _ in range(36): labels.append(await device.next())\n"
        "async def pass_time(ms): clock.sleep(ms); await asyncio.sleep(0)\n"
        "asyncio.sleep_ms = pass_time\nasyncio.run(main())",
    ],
    ids=["wait", "step", "asyncio"],
)
def test_a_main_py_gets_the_hosts_labels_made_steady(loop):
    script = f"device, labels = Device(Player()), []\n{loop}\nprint(json.dumps(labels))"
    expected = steady(made_up.model(), ROWS)
    assert len(set(expected)) > 1
    assert run(script) == expected


def test_pushed_samples_are_scaled_as_the_training_data_was():
    script = """
device = Device()
print(json.dumps([device.label for row in GIVEN["floats"] if device.push(row)]))
"""
    assert run(script, floats=SIGNAL.tolist()) == steady(made_up.model(), ROWS)


def test_a_sensor_with_another_range_is_rescaled_to_the_model():
    script = "device = Device(Player())\nprint(json.dumps([device.wait() for _ in range(36)]))"
    found = run(script, rows=(ROWS // 4).tolist(), scale=1024)
    assert found == steady(made_up.model(), ROWS // 4 * 4)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"rate_hz": 50}, "made for 50 Hz and the sensor runs at 100 Hz"),
        ({"units": ("", "", "")}, "has no unit"),
        ({"units": ("g", "g", "dps")}, "needs a channel 'az' in dps"),
    ],
)
def test_a_model_that_does_not_suit_the_sensor_is_refused_with_the_reason(change, reason):
    script = """
reply = board.install(Device(Player()), "model", *ITEMS["model"])
print(json.dumps(reply.payload.decode()))
"""
    assert reason in run(script, {"model": made_up.model(replace(made_up.SMALL, **change))})


@pytest.mark.parametrize("tier", ["viper", "portable"])
def test_the_sampling_loop_allocates_nothing(tier):
    script = """
import os
os.remove("bitgist/self-tests-%s.json" % sys.modules["bitgist_device"].VERSION)
from bitgist_device import kernels
kernels.TIERS = kernels.TIERS[kernels.TIERS.index(GIVEN["tier"]):]
device = Device(Player())
assert board.ask(device, messages.LISTEN, bytes([messages.CODES])).code == messages.OK
assert board.ask(device, messages.TALLY, b"\\xff\\xff\\0\\0wave").code == messages.OK
device._saved = clock.ticks_ms()
clock.ticks_ms = lambda: device._saved  # a checkpoint does allocate
device.wait()
def measure():
    gc.collect()
    before = gc.mem_alloc()
    for _ in range(100):
        device.wait()
    return gc.mem_alloc() - before
used = measure()
pipeline = device._pipeline
print(json.dumps([pipeline.tier.name, used, pipeline.stages["tally"].sums.windows()]))
"""
    items = {"model": made_up.model(), "sketcher": made_up.sketcher(), "encoder": made_up.encoder()}
    items["tallier"] = made_up.encoder(bits=60, width=6)
    assert run(script, items, tier=tier) == [tier, 0, 101]


def test_late_turns_and_a_lost_sensor_are_counted_and_recovered_from():
    script = """
sensor = Player()
device = Device(sensor)
def status():
    found = json.loads(board.ask(device, messages.STATUS).payload)
    return found["missed"], found["sensor"]["error"]
device.wait()
seen = [status()]
clock.sleep(205)
device.wait()
seen.append(status())
sensor.broken = True
for _ in range(200):
    device.step()
seen.append(status()[1])
sensor.broken = False
device.wait()
print(json.dumps(seen + [status()[1]]))
"""
    assert run(script) == [[0, None], [19, None], "unplugged", None]


def test_a_tier_that_hangs_the_chip_is_passed_over_after_two_boots():
    script = """
import os
from bitgist_device import boot
os.remove("bitgist/self-tests-%s.json" % boot.VERSION)
remember = boot._remember
def hang(tier, pack):
    boot._remember = bool  # a chip that hangs writes nothing more
    raise SystemExit
from bitgist_device.kernels import packs
packs.fault = hang
boots = []
for _ in range(3):
    boot._remember = remember
    try:
        boots.append(boot.choose_tier()[0].name)
    except SystemExit:
        boots.append("hung")
print(json.dumps(boots))
"""
    assert run(script) == ["hung", "hung", "portable"]


def test_a_pack_that_fails_its_self_test_runs_on_the_next_tier_and_the_status_says_so():
    script = """
from bitgist_device.kernels.motifs import viper
viper.count_motifs = bool
device = Device()
assert board.install(device, "model", *ITEMS["model"]).code == messages.OK  # with its proof
status = json.loads(board.ask(device, messages.STATUS).payload)
print(json.dumps([status["tier"], status["notes"][-1]]))
"""
    found = run(script, {"model": made_up.of_size("gesture", 2048)})
    assert found == ["viper", "motifs kernels: failed its self-test (count_motifs)"]


def test_set_up_code_leaves_the_heap_and_a_link_that_cannot_load_stops_no_label():
    script = """
from bitgist_device import overlay
device = Device(Player())
loaded = sorted(name.split(".")[-1] for name in sys.modules if name.startswith("bitgist_"))
load = overlay.load
def no_room(name):
    raise MemoryError
overlay.load = no_room
board.port.incoming.append(b"#")
label = device.wait()
overlay.load = load
print(json.dumps([loaded, label, board.ask(device, messages.STATUS).code == messages.OK]))
"""
    loaded, label, answers_later = run(script)
    assert "pipeline" in loaded and not {"loader", "stages", "models", "boot"} & set(loaded)
    assert label in made_up.GESTURES and answers_later
