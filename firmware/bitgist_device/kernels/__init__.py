"""The board's arithmetic, in three tiers that give the same bits.

A kernel is a named loop over buffers and integers; the `portable` modules define them all. A step
is a kernel's name followed by its arguments. A tier is a module with:

    NAME
    bind(steps) -> program   a function that runs the steps in order, without allocating
    pack(arguments) -> job   the caller keeps the buffers alive
    push(job, block, count)  the one kernel that is called for every sample
"""

import gc
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Container
    from typing import Any

    Tier = Any  # a module
    Job = tuple[Any, ...]
    Program = Callable[[], object]

_FAST_TIERS = ("thumb", "viper")


def choose(
    skip: "Container[str]" = (),
    trying: "Callable[[str | None], object] | None" = None,
) -> "tuple[Tier, list[str]]":
    """The fastest tier that passes its self-test, and why the faster ones were passed over.

    `trying` hears a tier's name before its code first runs, and None once it has come back.
    """
    notes = []
    for name in _FAST_TIERS:
        problem = "skipped" if name in skip else _problem(name, trying)
        if not problem:
            _forget("portable")
            return _load(name), notes
        notes.append("%s: %s" % (name, problem))
        _forget(name)
    return _load("portable"), notes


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


def _problem(name: str, trying: "Callable[[str | None], object] | None") -> "str | None":
    try:
        tier = _load(name)
    except MemoryError:
        return "not enough memory"
    except Exception:  # left out, or no such emitter, or compiled for another chip
        return "not available on this board"
    if trying:
        trying(name)
    try:
        kernel = _load("selftest").first_difference(tier, _load("portable"))
        return "failed its self-test (%s)" % kernel if kernel else None
    except Exception as error:
        return "failed its self-test (%r)" % error
    finally:
        _forget("selftest")
        if trying:
            trying(None)


def _load(name: str) -> "Tier":
    path = __name__ + "." + name
    __import__(path)
    return sys.modules[path]


def _forget(prefix: str) -> None:
    for path in list(sys.modules):
        if path.startswith(__name__ + "." + prefix):
            del sys.modules[path]
            globals().pop(path[len(__name__) + 1 :], None)
    gc.collect()
