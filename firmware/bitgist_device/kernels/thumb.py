"""The tier in ARMv6-M machine code, which runs a whole program in one call."""

from array import array

from bitgist_device.kernels import thumb_code

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bitgist_device.kernels import Job

NAME = "thumb"
push = thumb_code.push
run = thumb_code.run


def pack(arguments: "Job") -> "array[int]":
    """Numbers as they are, and buffers as addresses: the collector never moves one."""
    return array("i", [thumb_code.address(argument) for argument in arguments])


def bind(steps: "list[Job]") -> "array[int]":
    words: Job = ()
    for step in steps + [("stop",)]:
        words += (thumb_code.KERNELS[step[0]], 4 * len(step) - 4) + step[1:]
    return pack(words)
