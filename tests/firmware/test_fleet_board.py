"""The board's side of a fleet under MicroPython, with a scripted broker and a clock to match."""

import json
import re
import struct
from dataclasses import replace
from functools import cache
from itertools import pairwise

import jinja2
import numpy as np
import pytest
from test_power_cuts import _FLASH

import bench_board
import machines
import made_up
from bitgist._board import doctor
from bitgist._board.client import proof_of
from bitgist._cluster.alarm_log import read_log
from bitgist._cluster.decode import solve
from bitgist._core.model import USUAL_VOTE, Timing, event_rule
from bitgist._core.sketch import Sketch
from bitgist._fleet import deploying, keys, messages
from bitgist_shared import alarm_log, container
from bitgist_shared.verdicts import LEVELS
from kernel_cases.gestures import stored_rule
from rig import ROOT, micropython

ROWS = made_up.SMALL.quantise(np.concatenate([made_up.gesture(g, 2) for g in made_up.GESTURES]))
UPDATE = "bitgist/pump/update/model"
OWNER = bytes(32)
KEY = keys.derive(OWNER, "0" * 16)[1]

_JOIN = """
import bitgist_board as board
from bitgist_network import SETTINGS, broker
board.DEFAULTS.update(SETTINGS)
"""
# Time moves only when the board sleeps, so a turn that waited for the network would never end.
_START = f"""
import gc

class Clock:
    ms = (1 << 30) - 5000
    us = 0
    def ticks_us(self): return self.us
    def ticks_ms(self): return self.ms
    def ticks_add(self, ticks, delta): return (ticks - (1 << 29) + delta - (1 << 29)) & 0x3FFFFFFF
    def ticks_diff(self, a, b):
        gap = (a - b) & 0x3FFFFFFF
        return gap if gap < 1 << 29 else gap - 0x3FFFFFFF - 1
    def sleep(self, ms):
        self.ms = self.ticks_add(self.ms, ms or 1)
        self.us = self.ticks_add(self.us, 1000 * (ms or 1))

sys.modules["time"] = clock = Clock()
{_JOIN}
from bitgist_device import Device, sensors
from bitgist_shared import messages
board.port.sleep = clock.sleep

class Player(sensors.Sensor):
    names, units, scales, at = ("ax", "ay", "az"), ("g",) * 3, (4096,) * 3, 0
    def start(self): pass
    def read(self, block):
        row = GIVEN["rows"][self.at]
        self.at = (self.at + 1) % len(GIVEN["rows"])
        for index in range(3):
            block[2 * index], block[2 * index + 1] = row[index] & 255, row[index] >> 8 & 255
        return 1

def run(seconds):
    start = clock.ms
    while clock.ticks_diff(clock.ms, start) < 1000 * seconds:
        device.wait()

def finish(**found):
    found["heard"] = [binascii.hexlify(each).decode() for each in broker.heard]
    print(json.dumps(found))

broker.mood = "closed"
installer = Device()
for slot in ITEMS:
    assert board.install(installer, slot, *ITEMS[slot]).code == messages.OK
broker.mood, broker.dialed = "well", []
device = Device(Player())
"""


def run(script, items=None, rows=ROWS, **given):
    items = items or {"model": made_up.model(), "sketcher": made_up.sketcher()}
    return bench_board.run(_START + script, items, {"rows": rows.tolist()} | given)


def published(heard):
    """(topic, payload, retained) of each whole PUBLISH among one connection's bytes."""
    data = bytes.fromhex(heard)
    while data:
        size = next(index for index in range(1, 5) if data[index] < 128)
        length = sum((byte & 127) << 7 * index for index, byte in enumerate(data[1 : 1 + size]))
        kind, body, data = data[0], data[1 + size :][:length], data[1 + size + length :]
        if kind >> 4 == 3 and len(body) == length:
            end = 2 + int.from_bytes(body[:2])
            yield body[2:end].decode(), body[end:], bool(kind & 1)


def of_kind(heard, kind):
    topic = f"bitgist/pump/{kind}"
    return [messages.parse(topic, each[1], OWNER) for each in published(heard) if each[0] == topic]


def update(model, serial):
    payload = messages.signed_update(UPDATE, KEY, serial, model.to_bytes(), proof_of(model))
    return passed_on(UPDATE, payload)


def passed_on(topic, payload):
    """As the broker sends it, in hex."""
    body = len(topic).to_bytes(2) + topic.encode() + payload
    return (bytes([0x30, len(body) & 127 | 128, len(body) >> 7]) + body).hex()


def crc(item):
    return container.header(item.to_bytes())[3]


@cache
def armed():
    features = made_up.SMALL.extract(made_up.windows())
    return solve(Sketch.of(made_up.sketcher(), [features]), 3).centroids


def events_model():
    rule = stored_rule([False] * 3, 2, made_up.RATE_HZ // 2, rearm=True)
    return replace(made_up.model(), rule=rule, classes=('a "b"', "{{ 1/0 }}", "winken ü"))


@pytest.mark.parametrize("mood", ["well", "closed"])
def test_turns_without_traffic_allocate_nothing(mood):
    script = """
broker.mood = GIVEN["mood"]
device._fleet._save_ms = 0
run(5)
attempts = len(broker.dialed)
while GIVEN["mood"] == "closed" and len(broker.dialed) < attempts + 5:
    device.wait()
def measure():
    gc.collect()
    before = gc.mem_alloc()
    run(25)
    return gc.mem_alloc() - before
pings = broker.pings
finish(used=measure(), pings=broker.pings - pings)
"""
    found = run(script, rows=ROWS[:16], mood=mood)
    assert (found["used"], found["pings"]) == (0, mood == "well")


@pytest.mark.parametrize("mood", ["closed", "mute", "clogged"])
def test_no_sample_is_missed_while_it_backs_off_and_nothing_is_lost_after(mood):
    script = """
run(16)
broker.mood = "clogged" if GIVEN["mood"] == "clogged" else "mute"
run(35)
broker.mood = GIVEN["mood"]
run(300)
problem, broker.mood = device._pipeline.broker, "well"
run(80)
device.__exit__()
gaps = [clock.ticks_diff(b, a) / 1000 for a, b in zip(broker.dialed[1:], broker.dialed[2:])]
finish(missed=device._sampler.missed, windows=device._pipeline.windows, gaps=gaps, problem=problem)
"""
    found = run(script, mood=mood)
    assert found["missed"] == 0 and found["problem"]
    pauses = np.array(found["gaps"]) - 15 * (mood != "closed")
    assert 5 < len(pauses) < 16 and pauses[-1] >= 29 and pauses.max() <= 61
    last = Sketch.from_board(made_up.sketcher(), of_kind(found["heard"][-1], "sketch")[-1].file)
    assert last.windows == found["windows"] > 2600
    states = [state for heard in found["heard"] for state in of_kind(heard, "state")]
    assert len(states) > 1
    assert all(first.sequence < second.sequence for first, second in pairwise(states))


def test_a_link_that_passes_three_bytes_at_a_time_carries_the_same():
    script = """
broker.most = 3
run(1)
broker.say(binascii.unhexlify(GIVEN["update"]))
run(16)
finish()
"""
    model = made_up.model(seed=5)
    (heard,) = run(script, update=update(model, 7))["heard"]
    status = of_kind(heard, "status")[-1].fields
    assert (status["updates"], status["slots"]["model"]) == (
        {"model": [7, "installed"]},
        crc(model),
    )
    assert Sketch.from_board(made_up.sketcher(), of_kind(heard, "sketch")[-1].file).windows > 50


@pytest.mark.parametrize(("code", "result"), [(0, "waiting"), (0x80, "refused")])
def test_a_refused_subscription_is_reported_and_the_board_goes_on_publishing(code, result):
    script = """
run(1)
broker.say(bytes([0x90, 3, 0, 1, GIVEN["code"]]))
run(1)
finish(problem=device._pipeline.broker)
"""
    found = run(script, code=code)
    (heard,) = found["heard"]
    assert deploying.outcome_of(of_kind(heard, "status")[-1], ["model"], 1)[0] == result
    (check,) = doctor.broker({"broker": found["problem"]})
    assert ("update/#" in check.remedy) == (result == "refused")


def test_each_event_is_published_once_but_not_long_afterwards():
    script = """
def fired(seconds):
    found, start = [], clock.ms
    while clock.ticks_diff(clock.ms, start) < 1000 * seconds:
        device.wait()
        found += [device.event] if device.event else []
    return found
online = fired(12)
device.step()
broker.mood = "closed"
device._fleet._hang_up("cut")
fired(30)
GIVEN["rows"][:] = GIVEN["rows"][:1] * len(GIVEN["rows"])
run(15)
broker.mood = "well"
late = fired(65)
finish(online=online, late=late)
"""
    found = run(script, {"model": events_model()})
    first, second = found["heard"]
    events = [event.fields for event in of_kind(first, "event")]
    assert [event["event_type"] for event in events] == found["online"] and len(events) > 3
    assert max(event["age_ms"] for event in events) < 20
    assert not any(retained for topic, _, retained in published(first) if topic.endswith("/event"))
    assert not found["late"] and not of_kind(second, "event")


@pytest.mark.slow
def test_an_unplugged_sensor_is_published_as_an_alarm():
    script = """
run(3)
def unplugged(*_):
    raise OSError("gone")
device._sampler._read = device._sampler.sensor.start = unplugged
for _ in range(200):
    device.step()
    clock.sleep(50)
finish()
"""
    (heard,) = run(script, {"centroids": armed()})["heard"]
    assert of_kind(heard, "state")[-1].fields["alarm_kind"] == "silent"
    assert of_kind(heard, "status")[-1].fields["problems"] == ["its sensor: gone"]
    alarm = read_log(of_kind(heard, "alarms")[-1].file, [])[-1]
    assert (alarm.kind, alarm.end) == ("silent", None)


def in_home_assistant(heard):
    """What each entity shows."""
    latest = {topic: payload for topic, payload, _ in published(heard)}
    shown = {}
    for topic, payload, retained in published(heard):
        if topic.startswith("homeassistant/") and payload:
            component, unique = re.fullmatch(r"\w+/(\w+)/([a-zA-Z0-9_-]+)/config", topic).groups()
            config = json.loads(payload)
            assert retained and config["unique_id"] == unique and config["device"]["identifiers"]

            def value(topic, template):
                text = jinja2.Template(config[template], undefined=jinja2.StrictUndefined)  # noqa: B023
                return text.render(value_json=json.loads(latest[config[topic]]))  # noqa: B023

            assert value("availability_topic", "availability_template") == "online"
            if component == "event":
                fired = json.loads(latest[config["state_topic"]])["event_type"]
                assert fired in config["event_types"]
                shown[config["name"]] = config["event_types"]
            else:
                shown[config["name"]] = value("state_topic", "value_template")
    return shown


def test_every_rule_of_events_says_that_it_fires_so_that_home_assistant_lists_them():
    trained = event_rule(Timing(1, 0, 0), [True, False], 1, 50)
    assert trained.start(2).fires and stored_rule([True, False]).start(2).fires
    assert not USUAL_VOTE.start(2).fires


@pytest.mark.slow
@pytest.mark.parametrize("events", [False, True])
def test_home_assistant_can_make_entities_of_it(events):
    model, centroids = events_model() if events else made_up.model(), armed()
    (heard,) = run("run(6)\nfinish()", {"model": model, "centroids": centroids})["heard"]
    shown = in_home_assistant(heard)
    assert shown.pop("State") in centroids.names and shown.pop("Anomaly").isdecimal()
    assert shown.pop("Alarm") in ("ON", "OFF")
    assert shown.pop("Level") in LEVELS and shown.pop("Cause") and shown.pop("Hours run")
    assert shown == {"Event": list(model.classes)} if events else shown["Label"] in model.classes


@pytest.mark.slow
def test_home_assistant_gets_the_level_cause_velocity_and_hours_that_outlast_a_power_cut():
    motor = machines.Motor(100, 12, ring_hz=30)
    centroids = machines.armed([np.concatenate([motor.run(130, 0), motor.run(130)])], 100)
    centroids = centroids.named(["off", "on"])
    rows = np.concatenate([motor.run(60, 0), motor.run(45), motor.scaled(1, 30).run(50)])
    script = """
run(150)
device.save()
device._fleet.close()
device = Device(Player())
run(2)
finish()
"""
    heard = run(script, {"centroids": centroids}, np.rint(4096 * rows).astype(int))["heard"]
    shown, after = in_home_assistant(heard[0]), in_home_assistant(heard[-1])
    assert (shown["Level"], after["Level"], after["Cause"]) == ("danger", "ok", "no alarm")
    edges, space = centroids.input.front_end.edges(centroids.input), centroids.baseline.space
    low, high, decibels = map(int, re.findall(r"\d+", shown["Cause"]))
    assert "at least" in shown["Cause"]
    assert low <= 12 <= high and {low, high} <= set(np.rint(edges)) and decibels == 24
    features = centroids.input.scan(centroids.input.quantise(rows)).observed.features
    assert float(shown["Velocity"]) == pytest.approx(space.velocity(features[-15]), rel=0.05)
    assert after["Velocity"] == "None"  # fewer than eight windows would give one's own away
    assert shown["Hours run"] == after["Hours run"] == "0.02"  # 90 s, without the 60 s at rest
    assert of_kind(heard[0], "centroids")[-1].file == centroids.to_bytes()


def logged(blob):
    """Each alarm's fields up to its peak, its peak, and its gaps."""
    entries = container.unpack(blob, "sums")[b"ALOG"][struct.calcsize(alarm_log.HEAD) :]
    every = struct.iter_unpack(alarm_log.ENTRY, entries)
    return [(each[:7], each[7], np.array(each[10::2])) for each in every if each[5]]


@pytest.mark.slow
def test_no_published_score_or_gap_gives_a_windows_features_away():
    motor = machines.Motor(100, 12, ring_hz=30)
    centroids = machines.armed([motor.run(130)], 100).named(["on"])
    faults = [motor.scaled(1, times).run(20) for times in (2, 2.3, 3, 5, 9, 0.2, 30)]
    rows = np.concatenate([part for fault in faults for part in (fault, motor.run(25))])
    script = """
run(315)
device._fleet.close()
log = device._pipeline.store.files["alarms"]
finish(log=binascii.hexlify(log.read(0, log.length)).decode())
"""
    found = run(script, {"centroids": centroids}, np.rint(4096 * rows).astype(int))
    kept, sent = bytes.fromhex(found["log"]), of_kind(found["heard"][0], "alarms")[-1].file
    scores = {0, *(25 << n for n in range(12))}
    assert len(logged(kept)) >= 7  # so an entry lies across two pieces of the message
    for (head, peak, exact), (same, score, gaps) in zip(logged(kept), logged(sent), strict=True):
        assert head == same and score in scores and score <= peak < 2 * score
        shown = gaps != 0
        assert shown[0] and set(abs(gaps[shown])) <= {1 << n for n in range(6, 15)}
        assert set(exact[shown] // gaps[shown]) == {1}
    anomalies = {each.fields["anomaly"] for each in of_kind(found["heard"][0], "state")} - {None}
    assert anomalies <= scores and max(anomalies) > 100
    cause = read_log(sent, [centroids], published=True)[0].cause
    low, high, decibels = re.match(r"(\S+) to (\S+) Hz is at least (\S+) dB above", cause).groups()
    assert float(low) <= 12 <= float(high) and 3 <= float(decibels) <= 6


@pytest.mark.slow
def test_a_power_cut_leaves_a_whole_model_and_lets_no_older_update_in():
    script = """
def deliver(device, name):
    device._fleet.serve()
    broker.say(binascii.unhexlify(GIVEN[name]))
    while not broker.quiet():
        device._fleet.serve()

deliver(device, "first")
before, flash.cuts = held(device), []
deliver(device, "second")
after, images, flash.cuts = held(device), flash.cuts, None
seen = []
for image in images:
    _, device = power_on(image)
    woke = held(device)
    deliver(device, "first")
    assert held(device) == woke
    deliver(device, "second")
    assert held(device) == after != before
    seen.append([before, after].index(woke))
print(json.dumps(seen))
"""
    given = {"first": update(made_up.model(), 1), "second": update(made_up.model(seed=1), 2)}
    seen = bench_board.run(_JOIN + _FLASH + script, {}, given | {"fat": False}, heap="64m")
    assert seen == sorted(seen) and set(seen) == {0, 1} and len(seen) > 20


def test_wifi_is_joined_without_waiting_and_the_clock_is_set_for_certificates():
    script = """
import json, sys, time
calls = []

class Radio:
    STA_IF, STAT_NO_AP_FOUND, STAT_WRONG_PASSWORD, up, code, ram = 0, -2, -3, False, 1, False
    def WLAN(self, interface):
        if not self.ram:
            raise OSError("WiFi Out of Memory")
        return self
    def status(self): return self.code
    def active(self, on): calls.append("active")
    def isconnected(self): return self.up
    def disconnect(self): calls.append("disconnect")
    def connect(self, name, password): calls.append(name + password)

class Rest:
    now = 0
    def ticks_ms(self): return self.now
    def ticks_diff(self, a, b): return a - b
    def gmtime(self, seconds): return time.gmtime(seconds + 946684800)  # as on an ESP32
    def time(self): return 5
    def RTC(self): return self
    def datetime(self, value): calls.append(value)
    def settime(self): calls.append("settime")
    def Dialer(self, *broker): return self
    def dial(self): return "stream"

radio, rest = Radio(), Rest()
sys.modules["network"] = radio
for name in ("time", "machine", "ntptime", "bitgist_device.fleet", "bitgist_device.fleet.dialing"):
    sys.modules[name] = rest
from bitgist_network import Network

settings = {"wifi": "a", "wifi_password": "b", "host": "", "port": 1, "authority": "pem"}
network = Network(dict(settings, joined=1800000000))
try:
    network.dial()
except OSError as error:
    calls.append(str(error))
radio.ram = True
for rest.now, radio.code in ((0, 1), (9000, -2), (31000, -3), (32000, 1), (33000, 3)):
    radio.up = radio.code == 3
    calls.append(network.dial())
for problem in ("the broker does not answer", "The certificate validity starts in the future"):
    network.failed(problem)
    calls.append(network.dial())
print(json.dumps(calls))
"""
    joining, wrong = ["disconnect", "ab"], "the Wi-Fi network refused the password"
    assert json.loads(micropython.run(script, path=[ROOT / "boards"])) == [
        *([2027, 1, 15, 4, 8, 0, 0, 0], "the Wi-Fi radio did not start: WiFi Out of Memory"),
        *("active", *joining, "it has not joined the Wi-Fi network"),
        *("the Wi-Fi network was not found", *joining, wrong, wrong, "stream"),
        *("stream", "settime", "stream"),
    ]
