"""The least heap in which each front end takes a model by restart, on QEMU.

    PYTHONPATH=tests python benchmarks/heaps.py [pico_w pyboard card esp32_c3]

The trial that a restart runs also starts the microphone and the broker's client, loads the code
that answers a host, and asks for some heap to spare. `_board/catalog.py` is set from this table.
"""

import json
import sys

from markdown_table import print_table

import made_up
from bitgist._board.client import proof_of
from bitgist_shared import container
from rig import fitted, qemu

_STEP = 2000
_FRONT_ENDS = "summary", "motion", "gesture", "sound"
_BOARDS = {
    "pico_w": ("pico_w", "cortex-m4", None),
    "pyboard": ("pyboard", "cortex-m4", None),
    "card": ("pyboard", "cortex-m4", fitted.CARD),
    "esp32_c3": ("esp32_c3", "rv32", None),
}
_SCRIPT = """
import json, sys
from bitgist_device import VERSION, Device
with open("bitgist/self-tests-%%s.json" %% VERSION, "w") as file:  # as an earlier start left it
    json.dump({"python": sys.version, %r: ""}, file)
try: Device()
except SystemExit: print(open("bitgist/restart.json").read())
"""


def least_heap(name: str, model, broker: bool, low: int = 60_000, high: int = 252_000) -> int:
    board, processor, space = _BOARDS[name]
    files = fitted.files(board, processor, model.input.front_end.hears, broker, space=space)
    del files["main.py"]
    blob = model.to_bytes()
    trial = ["model", *container.header(blob)[2:], proof_of(model), False]
    mark = {"format_version": 1, "asker": 0, "alarm": None, "trial": trial}
    files |= {"bitgist/model.a": blob, "bitgist/restart.json": json.dumps(mark).encode()}
    script = _SCRIPT % qemu.PROCESSORS[processor].tier
    low, high = low // _STEP, high // _STEP
    while high - low > 1:
        middle = (low + high) // 2
        with qemu.machine(processor, files, middle * _STEP) as chip:
            try:
                reason = json.loads(chip.run(script).splitlines()[-1])["answer"][1]
            except RuntimeError as error:
                reason = str(error)
        assert not reason or "too large" in reason or "MemoryError" in reason, reason
        low, high = (middle, high) if reason else (low, middle)
    return high * _STEP


if __name__ == "__main__":
    rows = []
    for name in sys.argv[1:] or _BOARDS:
        for front_end in _FRONT_ENDS[: 1 if name == "pyboard" else None]:
            for size in 4096, 24576:
                model = made_up.of_size(front_end, size)
                brokers = (False, True) if name in ("pico_w", "esp32_c3") else (False,)
                heaps = [f"{least_heap(name, model, broker):,}" for broker in brokers]
                rows.append([name, front_end, f"{len(model.to_bytes()):,}", *heaps, ""][:5])
    print_table(["board", "front end", "model, bytes", "least heap", "with a broker"], rows)
