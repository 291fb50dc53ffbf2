"""The board's arithmetic, in three tiers that give the same bits.

A kernel is a named loop over buffers and integers, and a step is a kernel's name followed by its
arguments. Kernels come in packs. A pack is a folder here with a module for each tier, of which
`portable` defines what they compute, and a `trial` of steps for its self-test. The firmware's
build writes the `thumb` modules, from the machine code in firmware/thumb.
"""

from array import array

from bitgist_device import overlay
from bitgist_device.hints import Any, Callable, Job, Program

TIERS = ("thumb", "viper", "portable")


class Tier:
    """It stays in RAM with the programs that it makes, so all else is in `packs`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.faults: dict[str, str] = {}  # of each pack that has had its self-test, or ""
        self._core: Any = None  # the one pack that stays in RAM

    def load(self, pack: str) -> "Any":
        if pack != "core":
            return overlay.load("kernels.%s.%s" % (pack, self.name))
        self._core = self._core or overlay.load("kernels.core." + self.name)
        return self._core

    def bind(self, steps: "list[Job]", *packs: str) -> "Program":
        """A function that runs steps of the core and these packs in order, without allocating."""
        program: Program = overlay.load("kernels.packs").bind(self, steps, packs)
        return program

    def pusher(self, job: "Job") -> "Callable[[bytearray, int], int]":
        """The kernel that takes each block of samples. The caller keeps the buffers alive."""
        push = self.load("core").push
        arguments = self.words(job) if self.name == "thumb" else job
        return lambda block, count: push(arguments, block, count)

    def words(self, arguments: "Job") -> "array[int]":
        """Numbers as they are, and buffers as addresses: the collector never moves one."""
        return array("i", list(map(self.load("core").address, arguments)))


def in_turn(calls: "list[tuple[Any, Job]]") -> "Program":
    def program() -> None:
        for kernel, job in calls:
            if kernel(job):  # as `admit` does when its counter is full
                break

    return program


def at_once(run: "Any", words: "array[int]", kept: object) -> "Program":
    """A program of the thumb tier. `kept` is what its words point into."""
    return lambda _=kept: run(words)  # type: ignore[misc]
