"""The tier that MicroPython's viper compiler turns into machine code, on 32 and 64 bits.

Viper reads memory unsigned, so an int16 is often worked on as `value ^ 32768`, which keeps its
order. A constant of 2**30 or more is an object, so it is made in two steps. For speed:

- only a function's first two variables get registers, so the hottest loops take pointers first;
- the compound side of an operator goes on the left, or the other side is put on the stack;
- a shift or a subtraction is a cheaper condition than a comparison.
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
pack: "type[Job]" = tuple


def bind(steps: "list[Job]") -> "Program":
    return bind_functions(steps, (viper_window, viper_labels, viper_products, viper_sums))
