"""Code that only sets things up is half of the firmware. It is in RAM only while it is needed."""

import gc
import sys

from bitgist_device.hints import Any
from bitgist_shared.container import NotInstalled

# Modules of each package whose paths start so are unloaded after use.
_PACKAGES = ("bitgist_device.", "bitgist_shared.")
_SET_UP_CODE = (
    "boot front_ends. installing kernels. loader routing settling stages",
    "alarm_rule decisions encoders front_ends inputs ladders limits models motifs sketchers "
    "spectrum sums vibration",
)
_LINK_CODE = ("commands feeding link outbox streams upload", "frame probes")


def load(name: str) -> "Any":
    try:
        return __import__("bitgist_device." + name, None, None, ("_",))
    except ImportError:
        raise NotInstalled("made for %s, which this board's firmware leaves out" % name)


def release(link: bool = False) -> None:
    for package, names, link_names in zip(_PACKAGES, _SET_UP_CODE, _LINK_CODE):
        for name in names.split() + (link_names.split() if link else []):
            # An ESP32 never frees machine code, so each new import would take more of its RAM.
            forget(package + name, but="viper")
    gc.collect()


def forget(prefix: str, but: str = "") -> None:
    """Unload the modules whose paths start so. One that something still uses lives on in that."""
    for path in sorted(sys.modules, reverse=True):
        package, _, name = path.rpartition(".")
        if path.startswith(prefix) and name != but:
            del sys.modules[path]
            try:
                delattr(sys.modules[package], name)
            except (AttributeError, KeyError):  # its import failed half-way, or its package is gone
                pass
