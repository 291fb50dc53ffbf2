"""The sampling loop's cycles and the installed firmware's heap, on the emulated Pico.

python benchmarks/sampling.py
"""

import sys
from ast import literal_eval
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from markdown_table import print_table

from bitgist._board import sensors
from bitgist._board.flash.files import SETTINGS
from bitgist._cluster.design import design_sketcher
from bitgist._core.encoder import NibbleTables, TapEncoder
from bitgist._core.input import Input
from bitgist._core.model import Model

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from rig import firmware
from rig.pico import CYCLES_PER_US, Pico, pico

SCRIPT = Path(__file__).parent / "native/sampling_loop.py"
RATE_HZ = 100
TUPLES = 100


@contextmanager
def board_with(shape: Input, chip: str | None = None, **chosen: object) -> Iterator[Pico]:
    random = np.random.default_rng(0)
    features = shape.extract(random.integers(-9000, 9000, (64, 128, shape.channels), np.int16))
    taps = random.integers(shape.n_features, size=(4 * TUPLES, 3))
    encoder = TapEncoder(shape, np.zeros(4 * TUPLES, np.int16), 4, taps)
    tables = NibbleTables(random.integers(-8, 8, (TUPLES, 16, 3), dtype=np.int8))
    files = firmware.modules(str(chosen["sensor"])) | {
        SETTINGS: sensors.dump({"rate_hz": RATE_HZ, **chosen}),
        SCRIPT.name: SCRIPT.read_bytes(),
        "model": Model(encoder, tables, ("a", "b", "c"), confidences=bytes(32)).to_bytes(),
        "sketcher": design_sketcher(shape, features).to_bytes(),
    }
    with pico(files, chip=chip, paced=False) as board:
        board.run("import sampling_loop; sampling_loop.install()")
        yield board


def measure(board: Pico, call: str) -> list[float]:
    board.power_cycle()
    return list(literal_eval(board.run(f"import sampling_loop; print(sampling_loop.{call})")))


def loop_row(title: str, board: Pico, supervised: bool) -> list[str]:
    allocated, awake_us, rate_hz = measure(board, f"loop({supervised})")
    return [title, f"{awake_us * CYCLES_PER_US:,.0f}", f"{rate_hz:.1f}", f"{allocated:,}"]


def main() -> None:
    level = Input(1, 128, 64, RATE_HZ, ("adc26",), ("counts",), (1.0,))
    with board_with(level, sensor="adc") as board:
        rows = [loop_row("ADC, by DMA", board, True), loop_row("ADC, polled", board, False)]
    names, units = ("ax", "ay", "az", "gx", "gy", "gz"), ("g",) * 3 + ("dps",) * 3
    motion = Input(6, 128, 64, RATE_HZ, names, units, (4096.0,) * 3 + (16.4,) * 3)
    with board_with(motion, "Mpu6050", sensor="mpu6050") as board:
        rows.append(loop_row("MPU6050, from its FIFO", board, True))
        heaps = measure(board, "heaps()")
    print_table([f"sensor, at {RATE_HZ} Hz", "cycles a sample", "Hz", "bytes allocated"], rows)
    moments = ("on its own", "while a host speaks", "once the host has been quiet for 10 s")
    rows = [[moment, f"{heap:,}"] for moment, heap in zip(moments, heaps, strict=True)]
    print_table(["heap, with the MPU6050", "bytes"], rows)


if __name__ == "__main__":
    main()
