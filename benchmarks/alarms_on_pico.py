"""What monitoring costs the emulated Pico: its whole loop, sketching and armed.

The sensor is a FIFO of 32 samples that plays a second of a made-up motor. Its bus is not counted.
"""

import json
from array import array
from dataclasses import replace

import numpy as np
from alarms_in_heap import least_heap
from markdown_table import print_table

import machines
from bitgist._cluster.baseline import Centroids
from bitgist._core.sketch import Sketch
from bitgist._core.sketcher import Sketcher
from bitgist._core.state_list import bands_of
from bitgist_shared import container
from bitgist_shared.state_list import StateList, table_bytes
from bitgist_shared.sums import sketch_fields
from rig import firmware
from rig.pico import CYCLES_PER_US, pico

_SECONDS = 3
_SCRIPT = """
import json
from time import sleep_us, ticks_diff, ticks_us
from bitgist_device import Device, sensors
from bitgist_device.store import Store

store = Store(())
for slot in ("sketch", "sketcher", "centroids"):
    store.save(slot, bytearray(open(slot, "rb").read()))
second = memoryview(open("second", "rb").read())

class Motor(sensors.Sensor):
    names, units, scales = ("ax", "ay", "az"), ("g",) * 3, (4096,) * 3
    rate_hz, fifo, count, at = len(second) // 6, True, 0, 0
    def read(self, block):
        return self.count

sensor = Motor()
device = Device(sensor)
sampler, pipeline, poll = device._sampler, device._pipeline, device._ready
awake = woke = longest = 0

def ready(wait_ms):
    global awake, woke, longest
    poll(0)
    took = ticks_diff(ticks_us(), woke)
    awake, longest = awake + took, max(longest, took)
    sensor.count = min(sampler._batch, pipeline.intake.wanted(), sensor.rate_hz - sensor.at)
    sampler._block[: 6 * sensor.count] = second[6 * sensor.at :][: 6 * sensor.count]
    sensor.at = (sensor.at + sensor.count) %% sensor.rate_hz
    sampler._due = woke = ticks_us()

device._ready = ready
for _ in range(%d):
    device.wait()
awake, longest, before, woke = 0, 0, sampler.samples, ticks_us()
for _ in range(%d):
    device.wait()
seconds = (sampler.samples - before) / sensor.rate_hz
print(json.dumps([awake / seconds, longest, pipeline.problems, pipeline.departed]))
"""


def learnt(motor: machines.Motor, speeds: int) -> tuple[Sketcher, Centroids, bytes]:
    """Returns an encoder, a baseline, and a board's sums whose list holds all these speeds."""
    runs = [motor.run(12, speed) for speed in np.linspace(0, 1, speeds)]
    sketcher = machines.sketched(runs[-1:], motor.rate_hz).sketcher
    input, bands = sketcher.input, bands_of(sketcher)
    scans = [input.scan(input.quantise(rows)).observed.features for rows in runs]
    features = np.concatenate([np.resize(each, (40, each.shape[1])) for each in scans])
    seen = StateList(table := array("h", bytes(table_bytes(bands))), bands)
    for row in features.tolist():
        seen.learn(row)
    fields = sketch_fields(sketcher.dimensions, len(sketcher.rows), sketcher.far)
    sums = {b"FROM": bytes.fromhex(sketcher.hash) + bytes(16), b"NAME": b""}
    sums |= {b"SUMS": container.fields(*map(bytes, fields)), b"SEEN": table.tobytes()}
    centroids = machines.solve(Sketch.of(sketcher, [features]), None).centroids
    return sketcher, centroids, container.pack("sums", sums)


def measure() -> None:
    rows, heaps, fast = [], [], machines.Motor(3200, 190, ring_hz=1100)
    worn = replace(fast, rumble=0.2)
    for motor, speeds, played in (
        (machines.Motor(), 4, machines.Motor()),
        (fast, 4, fast),
        (fast, 60, fast),
        (fast, 60, worn),
    ):
        sketcher, centroids, sums = learnt(motor, speeds)
        files = firmware.modules("none") | {
            firmware.SETTINGS: firmware.files()[firmware.SETTINGS],
            "sketcher": sketcher.to_bytes(),
            "centroids": centroids.to_bytes(),
            "sketch": sums,
            "second": (4096 * played.run(1)).astype("<i2").tobytes(),
        }
        with pico(files, paced=False) as board:
            printed = board.run(_SCRIPT % (6 if played is worn else 1, _SECONDS), timeout=1800)
        awake_us, longest_us, problems, departed = json.loads(printed)
        assert (problems, departed) == ({}, played is worn)
        cycles = f"{awake_us * CYCLES_PER_US:,.0f}"
        title = f"{motor.rate_hz:,} Hz, {len(centroids.baseline.modes)} modes"
        rows.append([title + ", a fault" * departed, cycles, f"{awake_us / 1e4:.1f}"])
        rows[-1].append(f"{longest_us / 1000:.1f}")
        if not departed:
            heaps.append([title, f"{least_heap(sketcher, centroids):,}"])
    print_table(["three axes on the Pico", "cycles a second", "%", "longest turn, ms"], rows)
    print_table(["a Pico W's firmware with a broker", "least heap, bytes"], heaps)
