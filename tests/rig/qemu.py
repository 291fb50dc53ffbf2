"""Real MicroPython on QEMU's Cortex-M and RISC-V processors, behind a serial port.

    with machine("cortex-m7", files) as board:
        assert board.run("print(6 * 7)") == "42"

It runs in real time, many times faster than the emulated Pico, but counts no cycles and has no
pins. Like the chips, the Cortex-M3, M4 and M7 allow most unaligned accesses.
"""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import serial

from bitgist._board import catalog
from bitgist._board.flash import build
from bitgist._paths import FIRMWARE
from rig import CACHE, missing
from rig.pico import littlefs_image, run_in_repl

_RIG_BYTES = 3500  # of heap, for the file system
BOARD_MODULE = b"""
from sys import exit as soft_reset
NAME = "qemu"
DEFAULTS = {"sensor": "none", "checkpoint_minutes": 10}
def unique_id(): return b"qemu"
"""


class Processor(NamedTuple):
    architecture: str  # as mpy-cross spells it
    tier: str
    command: str
    flash_at: int  # as in qemu_port/board.c


PROCESSORS = {
    "cortex-m3": Processor("armv7m", "thumb", "qemu-system-arm -M mps2-an385", 0x200000),
    "cortex-m4": Processor("armv7emsp", "thumb", "qemu-system-arm -M mps2-an386", 0x200000),
    "cortex-m7": Processor("armv7emsp", "thumb", "qemu-system-arm -M mps2-an500", 0x200000),
    "rv32": Processor("rv32imc", "viper", "qemu-system-riscv32 -M virt -bios none", 0x81000000),
}


class Machine(NamedTuple):
    port: str

    def run(self, code: str, timeout: float = 120) -> str:
        """As `Pico.run`."""
        with serial.serial_for_url(self.port, timeout=timeout) as port:
            return run_in_repl(port, code)


def firmware(processor: str, main: bool = False) -> dict[str, bytes]:
    """All of the firmware. With `main` it starts at boot, and is as lean as `flash` makes it."""
    files = build.build(
        catalog.kind_named("pico"),
        build.Target(6, 3, PROCESSORS[processor].architecture),
        lean=main,
    )
    return as_its_board(files, main)


def as_its_board(files: dict[str, bytes], main: bool) -> dict[str, bytes]:
    """Another board's files, without the module that wants that board's pins."""
    files = dict(files)
    del files["lib/bitgist_board.mpy"]
    files["lib/bitgist_board.py"] = BOARD_MODULE
    return {**files, "main.py": (FIRMWARE / "main.py").read_bytes()} if main else files


@contextmanager
def machine(processor: str, files: Mapping[str, bytes], heap: int = 220_000) -> Iterator[Machine]:
    """`heap` is what is free at the start, as in a board's limits."""
    architecture, _, command, flash_at = PROCESSORS[processor]
    image, program = CACHE / "qemu" / f"{architecture}.elf", command.split()[0]
    if not image.is_file() or not shutil.which(program) or os.name != "posix":
        missing(f"{image} or {program} does not exist; run tests/rig/build-qemu-images.sh")
    with tempfile.NamedTemporaryFile() as flash, socket.create_server(("127.0.0.1", 0)) as server:
        Path(flash.name).write_bytes(
            (heap + heap // 42 + _RIG_BYTES).to_bytes(4, "little") + littlefs_image(files)
        )
        options = [
            *("-monitor", "none", "-display", "none", "-semihosting", "-kernel", image),
            *("-device", f"loader,file={flash.name},addr={flash_at - 4},force-raw=on"),
            *("-chardev", f"socket,id=port,fd={server.fileno()},server=on,wait=off,nodelay=on"),
            *("-serial", "chardev:port"),
        ]
        with subprocess.Popen(
            [*command.split(), *options], stdin=subprocess.DEVNULL, pass_fds=[server.fileno()]
        ) as emulator:
            try:
                yield Machine(f"socket://127.0.0.1:{server.getsockname()[1]}")
            finally:
                emulator.kill()
