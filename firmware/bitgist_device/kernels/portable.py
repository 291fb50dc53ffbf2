"""The tier in plain Python, which defines what every kernel does.

No value here reaches 2**30, where MicroPython would allocate. Stored numbers are put together from
their bytes, because MicroPython cannot cast a memoryview.
"""

from bitgist_device.kernels import portable_labels, portable_sums, portable_window

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from bitgist_device.kernels import Job

    Program = list[tuple[Callable[[Job], object], Job]]

NAME = "portable"
push = portable_window.push
pack = tuple


def bind(steps: "list[Job]") -> "Program":
    return [
        (getattr(module, step[0]), step[1:])
        for step in steps
        for module in (portable_window, portable_labels, portable_sums)
        if hasattr(module, step[0])
    ]


def run(program: "Program") -> None:
    for kernel, job in program:
        if kernel(job):
            break
