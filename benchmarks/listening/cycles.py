"""What a second of sound costs on the emulated Pico."""

import ast
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bitgist._core.model import Model

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from rig import firmware
from rig.pico import CYCLES_PER_US, pico


class Second(NamedTuple):
    """Cycles, and the heap in bytes."""

    frames: float
    motifs: float  # with the decision
    whole: float  # with the sampling loop and the sketch too
    heap: int


def a_second(model: Model, samples: np.ndarray, tier: str, sketcher: bytes) -> Second:
    slots = {"model": model.to_bytes(), "sketcher": sketcher}
    script = Path(__file__).with_name("on_pico.py").read_bytes()
    files = {**firmware.files(), **slots, "on_pico.py": script, "samples": samples[:4000].tobytes()}
    rate = round(model.input.rate_hz or 0)
    with pico(files, paced=False) as board:
        board.run(f"import on_pico; on_pico.install({tuple(slots)})", timeout=900)
        board.power_cycle()
        printed = board.run(f"import on_pico; print(on_pico.measure{tier, rate})", 1800)
    (frames, features, motifs, decision), whole, heap = ast.literal_eval(printed)
    scale = CYCLES_PER_US * rate / model.input.hop
    return Second(scale * (frames + features), scale * (motifs + decision), scale * whole, heap)
