"""An armed board under MicroPython: its pin, its log, and power cuts."""

from dataclasses import replace

import numpy as np
import pytest
from test_power_cuts import _FLASH

import bench_board
from bitgist._cluster.alarm_log import read_log
from bitgist_shared.alarm_log import ENTRIES
from bitgist_shared.decisions.alarm import DANGER
from kernel_cases.alarms import MOTOR, motor_story, small_motor

_ARM = """
from array import array
import bitgist_board as board
from bitgist_device import Device
from bitgist_shared import messages

def play(device, name, clock=0):
    samples = array("h", binascii.unhexlify(GIVEN[name]))
    device._pipeline.feed(samples, clock)
    return clock + len(samples) // 3

def log_of(device):
    file = device._pipeline.store.files.get("alarms")
    return binascii.hexlify(file.load()).decode() if file else None

def arm(device):
    assert board.install(device, "centroids", *ITEMS["centroids"]).code == messages.OK
    return device
"""

_CUT = """
arm(device)
flash.cuts = []
play(device, "story")
whole, found = log_of(device), []
for image in flash.cuts:
    device = power_on(image)[1]
    found.append(log_of(device))
play(device, "story")
print(json.dumps([whole, found, log_of(device)]))
"""


_PINS = """
class Pins:
    levels = []
    def output(name):
        return Pins.levels.append
sys.modules["bitgist_outputs"] = Pins
"""


def run(script, pin="", **recordings):
    centroids = small_motor()[1]
    centroids = replace(centroids, baseline=replace(centroids.baseline, pin=pin))
    given = {name: centroids.input.quantise(x).tobytes().hex() for name, x in recordings.items()}
    given["fat"] = script.endswith("# FAT")
    items = {"centroids": centroids, "plain": replace(centroids, baseline=None)}
    return bench_board.run(_ARM + script, items, given, heap="64m")


def alarms(blob):
    return read_log(bytes.fromhex(blob), [small_motor()[1]]) if blob else []


@pytest.mark.slow
@pytest.mark.parametrize("volume", ["littlefs", "FAT"])
def test_a_cut_at_any_write_loses_only_what_was_being_written(volume):
    whole, found, later = run(f"{_FLASH}{_CUT}# {volume}", story=motor_story())
    assert [alarm.kind for alarm in alarms(whole)] == ["machine", "stuck", "loose"]
    # Each rise and each clearing adds one time to those that are in the log.
    every = [time for alarm in alarms(whole) for time in (alarm.start, alarm.end) if time]
    kept = [[t for alarm in alarms(blob) for t in (alarm.start, alarm.end) if t] for blob in found]
    counts = list(map(len, kept))
    assert all(times == every[: len(times)] for times in kept)
    assert counts == sorted(counts)
    assert set(counts) == set(range(len(every) + 1))
    assert len(found) > 5 * len(every)
    assert [alarm.run for alarm in alarms(later)] == [1, 1, 1, 2, 2, 2]
    assert len({alarm.id for alarm in alarms(later)}) == 6


def test_the_log_keeps_the_latest_alarms_in_a_fixed_size():
    script = """
device, clock, logs = arm(Device()), 0, []
for _ in range(40):
    clock = play(device, "cycle", clock)
    logs.append(log_of(device))
print(json.dumps([logs[0], logs[-1]]))
"""
    first, last = run(script, cycle=np.concatenate([MOTOR.run(20), np.zeros((400, 3))]))
    assert len(first) == len(last)
    assert [int(alarm.id.split("-")[1]) for alarm in alarms(last)] == list(range(41 - ENTRIES, 41))


def test_the_pin_follows_the_alarm_and_a_lost_sensor_raises_it():
    script = """
from bitgist_device.sensors import Sensor
class Gone(Sensor):
    names, units, scales, rate_hz = ("ax", "ay", "az"), ("g",) * 3, (4096,) * 3, 50
    def read(self, block):
        raise OSError("no answer")
device = arm(Device(Gone()))
play(device, "story")
def refuse():
    raise OSError("no answer")
device._sampler.sensor.start = refuse
for _ in range(2):
    device._sampler._due = __import__("time").ticks_us()
    device.step()
print(json.dumps([Pins.levels, log_of(device), device.alarm]))
"""
    levels, log, alarm = run(_PINS + script, pin="15", story=motor_story()[: 44 * 50])
    assert levels[levels.index(1) :] == [1, 0, 1]
    assert [(each.kind, each.end is None) for each in alarms(log)] == [
        ("machine", False),
        ("silent", True),
    ]
    assert "unplugged" in alarms(log)[1].cause
    assert alarm


def test_centroids_without_an_alarm_end_the_one_that_is_raised():
    script = """
play(device := arm(Device()), "story")
raised = Pins.levels[-1]
assert board.install(device, "centroids", *ITEMS["plain"]).code == messages.DISARMS
assert Pins.levels[-1] == raised
assert board.install(device, "centroids", *ITEMS["plain"], messages.DISARM).code == messages.OK
print(json.dumps([raised, Pins.levels[-1], log_of(device)]))
"""
    *levels, log = run(_PINS + script, pin="15", story=MOTOR.scaled(1, 3).run(20))
    assert levels == [1, 0]
    assert [alarm.ending for alarm in alarms(log)] == ["replaced"]


def test_an_armed_loop_allocates_nothing_between_changes():
    script = """
from micropython import heap_lock, heap_unlock
pipeline = arm(Device())._pipeline
samples = array("h", binascii.unhexlify(GIVEN["story"]))
buffer, at, kinds = pipeline.buffers[0], 0, []
while at + 3 * buffer.wanted() <= len(samples):
    size = 3 * buffer.wanted()
    buffer.append(samples[at : at + size])
    at += size
    if not 20 * 150 < at < 40 * 150:
        heap_lock()
    pipeline.drain(at // 3)
    if not 20 * 150 < at < 40 * 150:
        heap_unlock()
    kinds.append(pipeline.verdict[9])
print(json.dumps([kinds[0], kinds[-1]]))
"""
    story = np.concatenate([MOTOR.run(20), MOTOR.scaled(1, 3).run(300)])
    assert run(script, story=story) == [0, DANGER]
