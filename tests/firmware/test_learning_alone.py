"""The list of states on a board under MicroPython: beside a sketch, and with no host."""

from dataclasses import replace

import numpy as np
import pytest
from test_power_cuts import _FLASH

import bench_board
import machines
from bitgist._cluster.alarm_log import read_log
from bitgist._cluster.baseline import Centroids
from bitgist._core.sketch import Sketch
from bitgist._folder.workspace import read_stored
from bitgist_shared import container
from bitgist_shared.verdicts import LEVELS
from kernel_cases.alarms import MOTOR, small_motor
from rig import ROOT

_PLAY = """
from array import array
import bitgist_board as board
from bitgist_device import Device, sensors
from bitgist_shared import messages

class Motor(sensors.Sensor):
    names, units, scales, rate_hz = ("ax", "ay", "az"), ("g",) * 3, (4096,) * 3, 50
    def read(self, block):
        return 0

class Pins:
    levels = {}
    def output(name):
        return lambda level: Pins.levels.update({name: level})
sys.modules["bitgist_outputs"] = Pins

def play(device, name):
    samples, said = array("h", binascii.unhexlify(GIVEN[name])), []
    for at in range(0, len(samples), 48):
        if not device._pipeline.fronts:
            break
        if device._pipeline.feed(samples[at : at + 48], at // 3) and device._publish():
            said.append([device.state, device.anomaly, device.level])
    return said

def stored(device, slot):
    file = device._pipeline.store.files.get(slot)
    return file and binascii.hexlify(file.load()).decode()

def install(device, slot):
    assert board.install(device, slot, *ITEMS[slot]).code == messages.OK
"""

HEALTHY = np.concatenate([MOTOR.run(60, 0), MOTOR.run(4, (0, 1)), MOTOR.run(60)])
FAULTY = MOTOR.scaled(2, 2.2)
WRECKED = replace(MOTOR, harmonics=(0.5, 0.2, 0.1), rumble=0.2)


def run(script, items=None, fat=False, **recordings):
    input = items["sketcher"].input if items else None
    counts = {n: input.quantise(x) if input else np.rint(4096 * x) for n, x in recordings.items()}
    given = {name: x.astype("<i2").tobytes().hex() for name, x in counts.items()}
    return bench_board.run(_PLAY + script, items, given | {"fat": fat}, heap="64m")


def test_a_board_learns_alone_arms_itself_and_accepts_and_the_host_agrees_at_every_window():
    script = """
device = Device(Motor())
assert not device.learn(120, pin=15, danger_pin=14, wait=False) and device.learning
play(device, "healthy")
assert device.armed and not device.learning and not device.accept()
device = Device(Motor())
assert device.learn(120) and not device.learning  # as at every later power-up
learnt, said, pins = stored(device, "centroids"), play(device, "story"), dict(Pins.levels)
device.save()
log, device = stored(device, "alarms"), Device(Motor())
play(device, "faulty")
assert device.level == "warning" and device.accept() and not device.alarm
after = [play(device, "faulty"), dict(Pins.levels), stored(device, "centroids")]
print(json.dumps([learnt, said, pins, log] + after))
"""
    story = np.concatenate([MOTOR.run(30, seed=1), FAULTY.run(25), WRECKED.run(25)])
    learnt, said, pins, log, later, low, wider = run(
        script, healthy=HEALTHY, story=story, faulty=FAULTY.run(70, seed=2)
    )
    centroids, wider = (Centroids.from_bytes(bytes.fromhex(blob)) for blob in (learnt, wider))
    assert centroids.to_bytes().hex() == learnt
    assert (centroids.names, len(wider.names)) == (("state 1", "state 2"), 3)
    assert centroids.input.front_end == small_motor()[0].input.front_end
    verdicts = centroids.follow(centroids.input.quantise(story))
    assert said == [[centroids.names[v.state], v.anomaly, LEVELS[v.alarm]] for v in verdicts]
    assert machines.levels(centroids, story) == ["ok", "warning", "danger"]
    assert (pins, low) == ({"15": 1, "14": 1}, {"15": 0, "14": 0})
    warning, danger = read_log(bytes.fromhex(log), [centroids])
    assert (warning.level, warning.ending, danger.level) == ("warning", "replaced", "danger")
    assert "above" in danger.cause
    assert {(state, level) for state, _, level in later} == {("state 3", "ok")}


def test_a_board_that_learns_again_keeps_the_alarms_settings():
    script = """
device = Device(Motor())
install(device, "centroids")
device.learn(50, disarm=True, wait=False)
play(device, "healthy")
print(json.dumps(stored(device, "centroids")))
"""
    sketcher, centroids = small_motor()
    centroids = centroids.configured(limit_mm_s=15, persist=20, sensitivity=7)
    blob = run(script, {"sketcher": sketcher, "centroids": centroids}, healthy=MOTOR.run(55))
    old, new = centroids.baseline, Centroids.from_bytes(bytes.fromhex(blob)).baseline
    assert (new.limit, new.rise, new.sensitivity) == (old.limit, old.rise, 7)
    assert (
        new.windows().sum() < 50
        and Centroids.from_bytes(bytes.fromhex(blob)).to_bytes().hex() == blob
    )


def test_a_board_in_which_nothing_lasted_is_not_armed():
    script = """
device = Device(Motor())
try:
    device.learn(20)
except ValueError as error:
    device.learn(45, wait=False)
    play(device, "sweep")
    print(json.dumps([str(error), device.armed, device.learning, Device(Motor()).learning]))
"""
    error, *flags = run(script, sweep=MOTOR.run(45, (0.1, 2)))
    assert "at least 38 seconds" in error and not any(flags)


def test_a_boards_list_is_the_hosts_and_takes_in_nothing_that_raised_an_alarm():
    script = """
device = Device()
install(device, "sketcher")
play(device, "healthy")
device.save()
before = stored(device, "sketch")
install(device, "centroids")
play(device, "faulty")
device.save()
print(json.dumps([before, stored(device, "sketch"), stored(device, "alarms")]))
"""
    sketcher, centroids = small_motor()
    centroids = centroids.configured(limit_mm_s=15)
    growing = [MOTOR.scaled(2, size).run(20) for size in (3, 3, 40)]
    items = {"sketcher": sketcher, "centroids": centroids}
    *blobs, log = run(script, items, healthy=HEALTHY, faulty=np.concatenate(growing))
    before, after = (Sketch.from_board(sketcher, bytes.fromhex(blob)) for blob in blobs)
    expected = machines.sketched([HEALTHY], 50, sketcher=sketcher).entries.to_section()
    assert before.entries.to_section() == after.entries.to_section() == expected
    assert after.windows > before.windows + 50
    assert "mm/s is over the limit, and" in read_log(bytes.fromhex(log), [centroids])[-1].cause


def test_a_full_list_is_the_hosts_and_allocates_nothing():
    script = """
from micropython import heap_lock, heap_unlock
device = Device()
install(device, "sketcher")
stage, values = device._pipeline.stages["sketcher"], array("h", binascii.unhexlify(GIVEN["x"]))
features, run = stage.front.features, stage.run
for at in range(0, len(values), len(features) - 1):
    features[:-1] = values[at : at + len(features) - 1]
    heap_lock()
    run()
    heap_unlock()
device.save()
print(json.dumps(stored(device, "sketch")))
"""
    sketcher, random = small_motor()[0], np.random.default_rng(0)
    centres = random.integers(-32000, 32000, (150, sketcher.dimensions))
    features = centres.repeat(random.choice([1, 8, 40], 150, p=[0.2, 0.2, 0.6]), axis=0)
    features = (features + random.integers(-40, 40, features.shape)).astype("<i2")
    given = {"x": features.tobytes().hex()}
    blob = bench_board.run(_PLAY + script, {"sketcher": sketcher}, given, heap="64m")
    found = Sketch.from_board(sketcher, bytes.fromhex(blob)).entries
    assert found.to_section() == Sketch.of(sketcher, [features]).entries.to_section()
    assert found.forgotten and found.counts.max() >= 80
    assert len(container.unpack(bytes.fromhex(blob), "sums")[b"SEEN"]) <= 8000


_CUT = """
device = Device(Motor())
flash.cuts = []
device.learn(120, wait=False)
play(device, "first")
device.save()
play(device, "second")
whole, found = stored(device, "centroids"), []
for image in flash.cuts:
    device = power_on(image)[1]
    lesson = device._pipeline.stages.get("learning")
    assert not device._pipeline.problems and not (lesson and device.armed)
    assert stored(device, "centroids") in (None, whole)
    kept = lesson and len(list(filter(lesson.seen.lasts, lesson.seen.rows())))
    found.append(3 if device.armed else kept if lesson else -1)
print(json.dumps(found))
"""


@pytest.mark.slow
@pytest.mark.parametrize("fat", [False, True])
def test_a_cut_at_any_write_of_a_lesson_loses_no_state_that_was_saved(fat):
    found = run(_FLASH + _CUT, fat=fat, first=HEALTHY[:3000], second=HEALTHY[3000:])
    # Nothing; a lesson with no state, one and two; armed.
    assert found == sorted(found) and set(found) == {-1, 0, 1, 2, 3}


def test_a_published_sketch_holds_no_single_window_and_loses_no_state():
    script = """
from bitgist_device.fleet.reports import Reports, _private_in_sums
device = Device()
install(device, "sketcher")
play(device, "healthy")
device.save()
files = device._pipeline.store.files
class Unsigned:
    _pipeline, update, end = device._pipeline, len, lambda _: b""
Unsigned._key = Unsigned
private = _private_in_sums(files["sketch"], files["sketcher"])
sent = b"".join(Reports._pieces(Unsigned, "sketch", files["sketch"], private, Unsigned))
print(json.dumps([stored(device, "sketch"), binascii.hexlify(sent).decode()]))
"""
    sketcher, input = small_motor()[0], small_motor()[0].input
    rows = np.concatenate([HEALTHY, WRECKED.run(1.5)])
    kept, sent = map(bytearray.fromhex, run(script, {"sketcher": sketcher}, healthy=rows))
    container.seal(sent)
    features = input.scan(input.quantise(rows)).observed.features
    windows = [row[:-2].tobytes() for row in features]
    assert any(row in kept for row in windows) and not any(row in sent for row in windows)
    whole, shown = (Sketch.from_board(sketcher, bytes(blob)) for blob in (kept, sent))
    assert (whole.sums.high == features).sum(axis=1).max() >= 4
    for exact, rounded in (whole.sums.low, shown.sums.low), (whole.sums.high, shown.sums.high):
        moved, reach = rounded - 1.0 * exact, exact - whole.sums.mean
        assert (moved * reach >= 0).all() and (abs(moved) <= abs(reach) / 4).all()
        assert np.mean(moved[:-2] != 0) > 0.8
    assert whole.to_bytes() == replace(shown, sums=whole.sums).to_bytes()


def test_a_stored_lesson_goes_on_and_a_stored_list_and_its_baseline_open():
    script = """
Device(Motor())._pipeline.store.save("learning", bytearray(binascii.unhexlify(GIVEN["lesson"])))
play(device := Device(Motor()), "rest")
print(json.dumps(list(device._pipeline.stages["centroids"].names)))
"""
    folder = ROOT / "tests/fixtures/version-2"
    given = {"lesson": (folder / "lesson.bitgist").read_bytes().hex()}
    given["rest"] = np.rint(4096 * MOTOR.run(90)).astype("<i2").tobytes().hex()
    assert bench_board.run(_PLAY + script, None, given, heap="64m") == ["state 1", "state 2"]
    assert read_stored(folder / "listed.bitgist", "sketch").entries.lasting.sum() == 2
    centroids = read_stored(folder / "graded.bitgist", "centroids")
    assert machines.levels(centroids, np.vstack([MOTOR.run(20), WRECKED.run(20)])) == [
        "ok",
        "danger",
    ]
