"""What a board starts, in which order, and what it leaves running when that fails."""

import json

import pytest

import bench_board
import made_up
from rig import micropython

RADIO = """
import bitgist_board as board
from bitgist_network import SETTINGS
from bitgist_device import Device, overlay
board.DEFAULTS.update(SETTINGS)

class Radio:
    STA_IF, loaded = 0, None
    def WLAN(self, interface):
        self.loaded = [name for name in sys.modules if "kernels." in name]
        raise OSError("WiFi Out of Memory")

sys.modules["network"] = radio = Radio()
"""

# `pack_ctrl` as MicroPython 1.25 has it on an RP2350: its default puts the channel at bit 11.
RP2350 = """
import json, sys
FIELDS = {"enable": (0, 1), "size": (2, 2), "inc_read": (4, 1), "inc_write": (6, 1),
          "ring_size": (8, 4), "ring_sel": (12, 1), "chain_to": (13, 4), "treq_sel": (17, 6)}
made = []

class DMA:
    write, registers = 0, [0] * 16
    def __init__(self):
        self.channel = int(sys.argv[1]) + len(made)
        made.append(self)
    def pack_ctrl(self, **given):
        word = 1 | self.channel << 11
        for name, value in given.items():
            at, bits = FIELDS[name]
            word = word & ~((1 << bits) - 1 << at) | value << at
        return word
    def config(self, read, write, count, ctrl): self.ctrl = ctrl
    def active(self, on): pass
    def close(self): pass

sys.modules["rp2"] = type("rp2", (), {"DMA": DMA})
from bitgist_device.sensors.dma_ring import DmaRing
ring = DmaRing(0, 48, 2, 2, 64, 1000)
for step in (ring.start, ring.stop):
    step()
    print(json.dumps([{"ring": c.ctrl >> 8 & 31, "next": c.ctrl >> 13 & 15} for c in made]))
"""


def test_the_radio_gets_its_ram_first_and_its_failure_stops_nothing():
    script = "device = Device()\nprint(json.dumps([radio.loaded, bool(device._fleet)]))"
    assert bench_board.run(RADIO + script, {}) == [[], True]


def test_a_board_with_no_ram_for_its_fleet_still_takes_a_model():
    script = """
def load(name, usual=overlay.load):
    if name == "fleet":
        raise MemoryError
    return usual(name)
overlay.load = load
device = Device()
board.install(device, "model", *ITEMS["model"])
print(json.dumps([device._pipeline.broker, "model" in device._pipeline.stages]))
"""
    assert bench_board.run(RADIO + script, {"model": made_up.model()}) == ["out of memory", True]


def test_ctrl_c_while_a_sensor_starts_stops_its_dma():
    script = """
from bitgist_device import Device, sensors

class Dma(sensors.Sensor):
    names, units, scales, running = ("a",), ("counts",), (1,), False
    def start(self):
        if not self.supervised:
            raise OSError("not yet")
        self.running = True
        raise KeyboardInterrupt
    def stop(self): self.running = False

sensor = Dma()
try:
    with Device(sensor):
        pass
except KeyboardInterrupt:
    print(json.dumps(sensor.running))
"""
    assert bench_board.run(script, {}) is False


@pytest.mark.parametrize("first", [0, 2, 3])
def test_a_ring_on_an_rp2350_chains_only_to_its_own_channels_and_never_wraps(first):
    running, stopped = map(json.loads, micropython.run(RP2350, first).splitlines())
    assert running == [{"ring": 0, "next": first + 1}] * 2
    assert stopped == [{"ring": 0, "next": first}, {"ring": 0, "next": first + 1}]
