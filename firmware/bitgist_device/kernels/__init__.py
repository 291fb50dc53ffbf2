"""The board's arithmetic, in three tiers that give the same bits.

A kernel is a named loop over buffers and integers; the `portable` modules define them all. A step
is a kernel's name followed by its arguments. A tier is a module with:

    NAME
    bind(steps) -> program   a function that runs the steps in order, without allocating
    pack(arguments) -> job   the caller keeps the buffers alive
    push(job, block, count)  the one kernel that is called for every sample
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Tier = Any  # a module
    Job = tuple[Any, ...]
    Program = Callable[[], object]

pack_tiers: "dict[tuple[str, str], str]" = {}  # where `packs` found that each (pack, tier) runs


def bind_functions(steps: "list[Job]", modules: "tuple[object, ...]") -> "Program":
    """For tiers whose kernels are functions of a tuple. One that returns True ends the program."""
    calls = [
        (getattr(module, step[0]), step[1:])
        for step in steps
        for module in modules
        if hasattr(module, step[0])
    ]

    def program() -> None:
        for kernel, job in calls:
            if kernel(job):
                break

    return program
