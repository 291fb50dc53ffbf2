"""The tier in plain Python, which defines what every kernel does.

No value here reaches 2**30, where MicroPython would allocate. Stored numbers are put together from
their bytes, because MicroPython cannot cast a memoryview.
"""

from bitgist_device.kernels import (
    bind_functions,
    portable_labels,
    portable_sums,
    portable_window,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bitgist_device.kernels import Job, Program

NAME = "portable"
push = portable_window.push
pack: "type[Job]" = tuple


def bind(steps: "list[Job]") -> "Program":
    return bind_functions(steps, (portable_window, portable_labels, portable_sums))
