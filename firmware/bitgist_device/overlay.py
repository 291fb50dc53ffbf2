"""Code that only sets things up is half of the firmware. It is in RAM only while it is needed."""

import gc
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PASSING = (
    ("bitgist_device.", "boot kernels.choice loader routing stages"),
    ("bitgist_shared.", "encoders features inputs limits models sketchers sums"),
)


def load(name: str) -> "Any":
    return __import__("bitgist_device." + name, None, None, ("_",))


def release() -> None:
    for package, names in _PASSING:
        for name in names.split():
            forget(package + name)
    gc.collect()


def forget(prefix: str) -> None:
    """Unload the modules whose paths start so. One that something still uses lives on in that."""
    for path in sorted(sys.modules, reverse=True):
        if path.startswith(prefix):
            del sys.modules[path]
            package, _, name = path.rpartition(".")
            try:
                delattr(sys.modules[package], name)
            except AttributeError:  # its import failed half-way
                pass
