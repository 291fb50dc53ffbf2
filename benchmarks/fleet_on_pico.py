"""What a broker costs a board, on the emulated Pico. It has no radio, so the network is a stand-in.

The figures are for the firmware's own code and its reading of flash. Wi-Fi and TLS add to them.
"""

import json

from markdown_table import print_table

from bitgist._core.sketcher import Sketcher
from rig import firmware
from rig.pico import CYCLES_PER_US, pico

NETWORK = b"""
from time import ticks_diff, ticks_ms
class Network:
    reason = ""

    def __init__(self, settings): self.answer = [0, 0, 2, 0x20]; self.sent = 0
    def dial(self): return self
    def failed(self, problem): raise SystemExit(problem)
    def write(self, data, start, most):
        if len(data) == 2: self.answer.extend((0, 0xD0))
        count = min(most, len(data) - start)
        self.sent += count
        return count
    def readinto(self, buffer, most):
        if self.answer:
            buffer[0] = self.answer.pop()
            return 1
"""
_FIRST_START = """
from bitgist_device import Device
Device()._pipeline.store.save("sketcher", bytearray(open("sketcher", "rb").read()))
"""
_SCRIPT = """
import gc, json, time
from bitgist_device import Device
device = Device()
pipeline = device._pipeline
for _ in range(4):  # a board publishes no sums of fewer
    pipeline.stages["sketcher"].run()
pipeline.save()
gc.collect()
alone = gc.mem_alloc()
from bitgist_device.fleet import Fleet
settings = {"key": "11" * 32, "key_id": "0" * 24, "name": "pump", "user": "", "password": ""}
fleet = Fleet(pipeline, None, dict(settings, joined=1, checkpoint_minutes=10))
fleet._save_ms = 0
def turns():
    took = []
    while not took or fleet._rest_ms < 100:
        start = time.ticks_us()
        fleet.serve()
        took.append(time.ticks_diff(time.ticks_us(), start))
    return took
first = turns()
pipeline.stages["sketcher"].run()
pipeline.save()
before = fleet._network.sent
sketch = turns()
sent = fleet._network.sent - before
fleet._reports.repeat_state()
state = turns()
idle = min(turns()[0] for _ in range(5))
start = time.ticks_us()
fleet.ready(0)
middle = time.ticks_us()
fleet._console_ready(0)
ready = time.ticks_diff(middle, start) - time.ticks_diff(time.ticks_us(), middle)
gc.collect()
print(json.dumps([gc.mem_alloc() - alone, first, sketch, sent, state, idle, ready]))
"""


def measure(sketcher: Sketcher) -> None:
    files = {k: v for k, v in firmware.files().items() if "bitgist_network" not in k}
    files |= {"lib/bitgist_network.py": NETWORK, "sketcher": sketcher.to_bytes()}
    with pico(files, paced=False) as board:
        board.run(_FIRST_START, timeout=900)
        board.power_cycle()
        heap, first, sketch, sent, state, idle, ready = json.loads(board.run(_SCRIPT, timeout=900))
    rows = [
        [title, f"{sum(turns) * CYCLES_PER_US:,.0f}", f"{max(turns) / 1000:.1f}"]
        for title, turns in (
            ("asking whether a turn is due, at each sleep", [ready]),
            ("a turn with nothing to do, ten times a second", [idle]),
            ("publishing the state", state),
            (f"publishing the sketch and the status, {sent:,} bytes", sketch),
            ("connecting, and publishing everything", first),
        )
    ]
    print_table(["on the emulated Pico", "cycles", "longest turn, ms"], rows)
    print(f"\nHeap: {heap:,} bytes more than without a broker.")
