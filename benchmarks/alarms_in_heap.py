"""The least heap in which a Pico W's firmware monitors a machine and reports to a broker.

It runs on QEMU's Cortex-M4. The network is a stand-in, and so is the sensor, which takes as much
RAM as the ADXL345's ring and driver.
"""

import struct
from binascii import crc32

from fleet_on_pico import NETWORK

from bitgist._board import catalog
from bitgist._board.flash import build, parts
from bitgist._board.flash.files import Space
from bitgist._cluster.baseline import Centroids
from bitgist._core.sketcher import Sketcher
from bitgist_shared import container
from rig import qemu

_STEP = 4000
_SETTINGS = b"""{"broker": "mqtt://stand-in", "key": "%s", "key_id": "0", "name": "pump",
"user": "", "password": "", "joined": 1}""" % (b"11" * 32)
_SCRIPT = """
from bitgist_device import Device
from bitgist_device.sensors import Sensor
class Motor(Sensor):
    names, units, scales, rate_hz = ("ax", "ay", "az"), ("g",) * 3, (4096,) * 3, %d
    fifo, block, ring, driver = True, 192, bytearray(6144), bytearray(6000)
    def read(self, block):
        return self.block
device = Device(Motor())
pipeline, fleet = device._pipeline, device._fleet
for _ in range(4):
    device.wait()
device.save()
sent = fleet._network.sent
for _ in range(400):
    fleet.serve()
assert pipeline.alarm() != "none" and not (pipeline.problems or pipeline.broker)
assert fleet._network.sent > sent + 3000
"""


def board_files(sketcher: Sketcher, centroids: Centroids) -> dict[str, bytes]:
    kind = catalog.kind_named("pico_w")
    target = build.Target(6, 3, qemu.PROCESSORS["cortex-m4"].architecture)
    space = Space(4096, kind.limits.flash_bytes, 0)
    files = qemu.as_its_board(parts.select(kind, target, space, "none", True).files, main=False)
    del files["lib/bitgist_network.mpy"]
    files |= {"lib/bitgist_network.py": NETWORK, "bitgist/fleet.json": _SETTINGS}
    for counter, slot, item in (1, "sketcher", sketcher), (2, "centroids", centroids):
        blob = item.to_bytes()
        check = crc32(struct.pack("<II", counter, container.header(blob)[3]))
        files[f"bitgist/{slot}.a"] = blob + struct.pack("<II", counter, check)
    return files


def least_heap(sketcher: Sketcher, centroids: Centroids) -> int:
    """Returns the heap in which it starts, judges some windows, saves and publishes."""
    files, (low, high) = board_files(sketcher, centroids), (144_000 // _STEP, 208_000 // _STEP)
    while high - low > 1:
        middle = (low + high) // 2
        with qemu.machine("cortex-m4", files, middle * _STEP) as chip:
            try:
                chip.run(_SCRIPT % centroids.input.rate_hz)
                high = middle
            except RuntimeError:
                low = middle
    return high * _STEP
