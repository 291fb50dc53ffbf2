"""The tier that MicroPython's viper compiler turns into machine code, on 32 and 64 bits.

Viper reads memory unsigned, so an int16 is often worked on as `value ^ 32768`, which keeps its
order. A constant of 2**30 or more is an object, so it is made in two steps. A function's first
three variables get registers. A call costs as much as 50 lines, and a comparison as much as a line,
hence the shifts and subtractions in conditions.
"""

from bitgist_device.kernels import (
    bind_functions,
    viper_labels,
    viper_products,
    viper_sums,
    viper_window,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bitgist_device.kernels import Job, Program

NAME = "viper"
push = viper_window.push
pack = tuple


def bind(steps: "list[Job]") -> "Program":
    return bind_functions(steps, (viper_window, viper_labels, viper_products, viper_sums))
