"""A board for scripts under MicroPython, whose serial port is a list."""

import struct

from bitgist_shared import container, frame, messages

NAME = "bench"
DEFAULTS = {"sensor": "none", "checkpoint_minutes": 10}


class Port:
    def __init__(self):
        self.incoming, self.sent = [], []
        self.sleep = None

    def ready(self, wait_ms):
        if self.sleep and not self.incoming:
            self.sleep(wait_ms)
        return bool(self.incoming)

    def read(self):
        return self.incoming.pop(0)

    def write(self, data):
        self.sent.append(data)


port = Port()
_sequence = 0


def console():
    return port


def unique_id():
    return b"bench"


def led():
    return None


def ask(device, command, payload=b""):
    """The reply to one request, as a frame."""
    global _sequence
    _sequence = _sequence % 0xFFFF + 1
    port.incoming.append(frame.encode(False, command, _sequence, payload))
    device.step()
    reply = frame.decode(port.sent[-1][1:])
    port.sent.clear()
    return reply


def install(device, slot, blob, proof, leave=b""):
    """The reply to the last request that an upload gets to."""
    crc = container.header(blob)[3]
    opening = struct.pack(messages.UPLOAD, messages.SLOTS.index(slot), len(blob), crc)
    reply = ask(device, messages.BEGIN, opening)
    if reply.code != messages.OK:
        return reply
    for at in range(struct.unpack(messages.OFFSET, reply.payload)[0], len(blob), 160):
        ask(device, messages.WRITE, struct.pack(messages.OFFSET, at) + blob[at : at + 160])
    return ask(device, messages.COMMIT, struct.pack(messages.PROOF, proof) + leave)
