"""The thumb tier's modules, written from the machine code that scripts/assemble_thumb.py leaves."""

import json
import struct
from pathlib import Path

from bitgist._paths import FIRMWARE

_FOLDER = FIRMWARE / "thumb"


def modules() -> dict[str, str]:
    """The source of each `thumb_code.py`, by its path under `bitgist_device/kernels`."""
    found = {}
    for run in sorted(_FOLDER.rglob("run.bin")):
        entry_points = json.loads(run.with_suffix(".json").read_bytes())
        text = f"import micropython\nKERNELS = {entry_points}\n" + _function("run(r0)", _data(run))
        if run.parent == _FOLDER:
            text += _function("address(r0)", ["nop()"])
            text += _function("push(r0, r1, r2)", _data(_FOLDER / "push.bin"))
        found[run.relative_to(_FOLDER).with_name("thumb_code.py").as_posix()] = text
    return found


def _function(signature: str, body: list[str]) -> str:
    return "\n    ".join([f"@micropython.asm_thumb\ndef {signature}:", *body]) + "\n"


def _data(code: Path) -> list[str]:
    return [f"data(2, {halfword})" for (halfword,) in struct.iter_unpack("<H", code.read_bytes())]
