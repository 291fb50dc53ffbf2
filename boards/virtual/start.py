"""Powers the virtual board on, under MicroPython or CPython. Its input is a JSON plan."""

import gc
import json
import sys
import time

with open(0, "rb") as standard_input:
    plan = json.load(standard_input)
sys.path[:0] = plan["path"]

import clock  # noqa: E402

if sys.implementation.name == "micropython":
    sys.modules["time"] = clock
else:
    for name in ("ticks_us", "ticks_ms", "ticks_add", "ticks_diff", "sleep_us"):
        setattr(time, name, getattr(clock, name))
    gc.mem_free = lambda: plan["heap"]

import board  # noqa: E402
import limits  # noqa: E402
from replay import Replay  # noqa: E402

sys.modules["bitgist_board"] = board
board.DEFAULTS.update(plan["settings"])
board.wire.connect(plan["port"])
limits.impose(plan["limits"], board)

from bitgist_device import Device  # noqa: E402

sensor = Replay(plan["replay"]) if plan["replay"] else None
with Device(sensor) as device:
    if sensor and plan["replay"]["speed"]:
        board.wire.speed = lambda: plan["replay"]["speed"]
    elif sensor:
        # The recording waits for the host, so it can go at full speed and lose nothing.
        def wanted() -> bool:
            outbox = device._pipeline.outbox
            return bool(sensor and not sensor.ended and outbox and outbox.has_room())

        sensor.wanted = wanted
        board.wire.speed = lambda: 0 if wanted() else 1
    device.run()
