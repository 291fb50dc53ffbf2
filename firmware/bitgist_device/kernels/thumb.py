"""The tier in ARMv6-M machine code, which runs a whole program in one call."""

from array import array

from bitgist_device import overlay
from bitgist_device.kernels import thumb_code

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bitgist_device.kernels import Job, Program

NAME = "thumb"
push = thumb_code.push


def pack(arguments: "Job") -> "array[int]":
    """Numbers as they are, and buffers as addresses: the collector never moves one."""
    return array("i", [thumb_code.address(argument) for argument in arguments])


def load_pack(name: str) -> "Any":
    return overlay.load("kernels.%s.thumb_code" % name)


def bind(steps: "list[Job]", code: "Any" = thumb_code) -> "Program":
    """`code` is this tier's own module or a pack's, whose steps may be mixed with the tier's."""
    locating = pack((code.KERNELS["locate"], 0))
    away = thumb_code.run(locating) - code.run(locating)
    words: Job = ()
    for step in steps + [("stop",)]:
        at = (
            code.KERNELS[step[0]] if step[0] in code.KERNELS else thumb_code.KERNELS[step[0]] + away
        )
        words += (at, 4 * len(step) - 4) + step[1:]
    run, program = code.run, pack(words)

    def call(_: object = steps) -> object:  # the steps keep their buffers alive
        return run(program)

    return call
