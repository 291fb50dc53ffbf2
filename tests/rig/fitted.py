"""A board's firmware as `flash` installs it, on QEMU, with stand-ins for its microphone and Wi-Fi.

The microphone's drivers and buffers are the real ones. Only the hardware under them is missing.
"""

import json
import struct
from binascii import crc32

from bitgist._board import catalog
from bitgist._board.flash import build, parts
from bitgist._board.flash.files import Space
from bitgist._fleet import keys, messages
from bitgist_shared import container
from rig import qemu

OWNER = bytes(32)
KEY_ID, KEY = keys.derive(OWNER, "0" * 16)
CARD = Space(32768, 1 << 30, 0)

_MICROPHONE = b"""
import os, sys
from bitgist_device.sensors.inmp441 import I2sMicrophone
DEFAULTS.update(sensor="inmp441", rate_hz=16000, sck=1, ws=2, sd=3)

class Hardware:
    def __getattr__(self, _): return self
    def __call__(self, *_, **__): return self

def claim(self, most):
    self.buffer[2] = self.buffer[2] + 77 & 255  # or it would be taken for dead
    self.part[1] = min(most, 512)
    return self.part[1]

def open(self):
    sys.modules["rp2"] = sys.modules["machine"] = Hardware()
    if IS_RP2:
        from bitgist_device.sensors.rp2_i2s import I2sRing
        source = I2sRing(self.settings, self.depth)
    else:
        from bitgist_device.sensors.i2s_stream import I2sStream
        source = I2sStream(self.settings, self.depth, self.block)
        source.ibuf = bytearray(8 * (self.depth + 512))
    for at in range(0, 4096, 64):
        source.buffer[at : at + 64] = os.urandom(64)
    type(source).claim, source.start, source.stop = claim, int, int
    return source

I2sMicrophone.open, I2sMicrophone.waking, I2sMicrophone.stride = open, 0, 4 if IS_RP2 else 8
"""

# It lets a board with a sensor connect only once that labels, and prints what the board sends.
# Once the board has told its state and a status with N updates, it is sent
# the file `update-N+1`, up to the second.
_NETWORK = b"""
from binascii import hexlify
from time import ticks_diff, ticks_ms

class Network:
    reason = ""
    def __init__(self, settings):
        self.answer, self.file, self.taken, self.labels = [0, 0, 2, 0x20], None, None, False
    def dial(self):
        pipeline = __import__("__main__").device._pipeline
        if pipeline.sensor and pipeline.windows < 2:
            return "it has not labelled yet"
        self.tls = [bytearray(size) for size in TLS]
        print("\\nconnected")
        return self
    def failed(self, problem): print("\\nhung up:", problem)
    def close(self): pass
    def write(self, data, start, most):
        piece = data[start : start + 48]
        print("sent", str(hexlify(piece), "ascii"))
        if len(data) == 2 and not self.file: self.answer.extend((0, 0xD0))
        if b'"updates"' in data: self.taken = 1 + (b'[1,"' in data) + 2 * (b'[2,"' in data)
        self.labels |= b"/state" in data
        return len(piece)
    def readinto(self, buffer, most):
        if self.answer:
            buffer[0] = self.answer.pop()
            return 1
        if self.taken and self.labels and not self.file:
            self.file, self.taken = self.taken < 3 and open("update-%d" % self.taken, "rb"), None
        if self.file:
            count = self.file.readinto(memoryview(buffer)[:most])
            self.file = count and self.file
            return count or None
"""


def files(board, processor, microphone=False, broker=False, tls=(), space=None):
    """`tls` is the sizes of the ballast that a connection takes."""
    kind = catalog.kind_named(board)
    target = build.Target(6, 3, qemu.PROCESSORS[processor].architecture)
    space = space or Space(kind.limits.block_bytes, kind.limits.flash_bytes, 0)
    driver = "inmp441" if microphone else "mpu6050"
    found = qemu.as_its_board(parts.select(kind, target, space, driver, broker).files, main=True)
    module = found.pop("lib/bitgist_board.py") + b"IS_RP2 = %r\n" % kind.chip.startswith("RP2")
    module += _MICROPHONE if microphone else b"import bitgist_device.sensors.mpu6050"
    found |= build.module("lib/bitgist_board.py", module, target)
    if broker:
        found |= build.module("lib/bitgist_network.py", b"TLS = %r" % (tls,) + _NETWORK, target)
        settings = {"broker": "mqtt://stand-in", "key": KEY.hex(), "key_id": KEY_ID, "joined": 1}
        settings |= {"name": "pump", "user": "", "password": "", "authority": "x" * bool(tls)}
        found["bitgist/fleet.json"] = json.dumps(settings).encode()
        found["update-1"] = b""
    return found


def holding(**items):
    """The files of a flash that holds these, by slot."""
    found = {}
    for counter, (slot, item) in enumerate(items.items(), 1):
        blob = item.to_bytes()
        check = crc32(struct.pack("<II", counter, container.header(blob)[3]))
        found[f"bitgist/{slot}.a"] = blob + struct.pack("<II", counter, check)
    return found


def published(data):
    """The fields of the latest message of each kind, among the bytes that a board has sent."""
    found = {}
    while size := next((at for at in range(1, min(5, len(data))) if data[at] < 128), 0):
        length = sum((byte & 127) << 7 * at for at, byte in enumerate(data[1 : 1 + size]))
        kind, body, data = data[0], data[1 + size :][:length], data[1 + size + length :]
        end = 2 + int.from_bytes(body[:2])
        if kind >> 4 == 3 and len(body) == length and body[2:].startswith(b"bitgist/"):
            message = messages.parse(body[2:end].decode(), body[end:], OWNER)
            found[body[2:end].decode().rpartition("/")[2]] = message.fields
    return found
