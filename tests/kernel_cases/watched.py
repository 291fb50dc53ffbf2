"""The thumb tier under CPython, on an emulated core whose every memory access is checked.

The emulated Pico lets unaligned and stray accesses pass. Here each buffer is an island, at an
address with the alignment that it has on a board, and anything else is a `Fault`.
"""

import functools
import struct
import sys
from types import ModuleType, SimpleNamespace
from unittest import mock

import numpy as np
from rp2040py._cortex_m0_core import CortexM0Core

from bitgist._board.flash import build
from bitgist_device.kernels import Tier

_ISLAND_BITS = 18
_STACK_BYTES = 256
_KEPT = {8: 0x88, 9: 0x99, 10: 0xAA, 11: 0xBB}  # registers that MicroPython does not save
_MOST_INSTRUCTIONS = 2_000_000
_FAULTS = {}  # so that each pack has its self-test only once


class Fault(Exception):
    pass


class Bus:
    def __init__(self):
        self._islands = [(0, b"")]
        self.logger = SimpleNamespace(warning=self._unknown_instruction)

    def place(self, buffer):
        memory = memoryview(buffer).cast("B")
        start = (len(self._islands) << _ISLAND_BITS) + np.asarray(memory).ctypes.data % 4
        self._islands.append((start, memory))
        return start

    def _at(self, address, size):
        island = address >> _ISLAND_BITS
        start, memory = self._islands[island if island < len(self._islands) else 0]
        if address % size:
            raise Fault(f"unaligned access of {size} bytes at {address:#x}")
        if not start <= address <= start + len(memory) - size:
            raise Fault(f"access outside every buffer at {address:#x}")
        return memory[address - start : address - start + size]

    def _unknown_instruction(self, _, message):
        raise Fault(message)


for _size in (1, 2, 4):

    def _read(self, address, size=_size):
        return int.from_bytes(self._at(address % 2**32, size), "little")

    def _write(self, address, value, size=_size):
        self._at(address % 2**32, size)[:] = (value % 256**size).to_bytes(size, "little")

    setattr(Bus, f"read_uint{8 * _size}", _read)
    setattr(Bus, f"write_uint{8 * _size}", _write)


class Chip:
    """Stands in for the `micropython` module."""

    def __init__(self):
        self.bus = Bus()
        self.core = CortexM0Core(self.bus)
        self._stack_top = self.bus.place(bytearray(_STACK_BYTES)) + _STACK_BYTES

    def asm_thumb(self, function):
        code = []
        function.__globals__.update(
            data=lambda size, *halfwords: code.extend(halfwords), nop=lambda: code.append(0xBF00)
        )
        function(*[0] * function.__code__.co_argcount)
        # After a prologue of one halfword, as MicroPython has it.
        start = self.bus.place(memoryview(struct.pack(f"<2x{len(code)}H", *code))[2:])
        return lambda *arguments: self._call(start, start + 2 * len(code), arguments)

    def _call(self, start, end, arguments):
        core, registers = self.core, self.core.registers
        for number, argument in enumerate(arguments):
            registers[number] = argument if isinstance(argument, int) else self.bus.place(argument)
        for number, value in _KEPT.items():
            registers[number] = value
        core.sp, core.pc = self._stack_top, start
        for _ in range(_MOST_INSTRUCTIONS):
            core.execute_instruction()
            if registers[9] != _KEPT[9]:
                raise Fault("r9 was changed")
            if registers[15] == end:
                break
        else:
            raise Fault("it never returned")
        if core.sp != self._stack_top or any(registers[n] != v for n, v in _KEPT.items()):
            raise Fault("a register was not restored")
        return registers[0]


def watched_tier(chip):
    """A fresh thumb tier whose code, and that of any kernel pack, runs on this chip."""

    @functools.cache
    def load(pack):
        module = ModuleType(pack)
        with mock.patch.dict(sys.modules, micropython=chip):
            exec(_compiled(f"{pack}/thumb.py"), vars(module))
        return module

    tier = Tier("thumb")
    tier.load, tier.faults = load, _FAULTS
    return tier


@functools.cache
def _compiled(path):
    return compile(build.thumb_modules()[path], path, "exec")
