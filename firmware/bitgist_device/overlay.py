"""Code that only sets things up is half of the firmware. It is in RAM only while it is needed."""

import gc
import sys

from bitgist_shared.container import NotInstalled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Modules whose paths start so are unloaded after use.
_SET_UP_CODE = (
    (
        "bitgist_device.",
        "boot front_ends. installing kernels.choice kernels.packs loader routing settling stages",
    ),
    (
        "bitgist_shared.",
        "alarm_rule decisions encoders front_ends inputs ladders limits models motifs sketchers "
        "spectrum sums vibration",
    ),
)
_KERNELS = "bitgist_device.kernels."
_LINK_CODE = (
    ("bitgist_device.", "commands feeding link outbox streams upload"),
    ("bitgist_shared.", "frame probes"),
)


def load(name: str) -> "Any":
    try:
        return __import__("bitgist_device." + name, None, None, ("_",))
    except ImportError:
        raise NotInstalled("made for %s, which this board's firmware leaves out" % name)


def release(link: bool = False) -> None:
    for package, names in _SET_UP_CODE + (_LINK_CODE if link else ()):
        for name in names.split():
            forget(package + name)
    for path in list(sys.modules):
        if path.startswith(_KERNELS) and hasattr(sys.modules.get(path), "__path__"):  # a pack
            # An ESP32 never frees machine code, so each new import would take more of its RAM.
            forget(path, but=path + ".viper")
    gc.collect()


def forget(prefix: str, but: str = "") -> None:
    """Unload the modules whose paths start so. One that something still uses lives on in that."""
    for path in sorted(sys.modules, reverse=True):
        if path.startswith(prefix) and path != but:
            del sys.modules[path]
            package, _, name = path.rpartition(".")
            try:
                delattr(sys.modules[package], name)
            except (AttributeError, KeyError):  # its import failed half-way, or its package is gone
                pass
