"""bitgist's firmware. `Device` and `sensors.function.Function` are public; the rest is not."""

import gc

VERSION = "0.3.0"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bitgist_device.device import Device as Device


def __getattr__(name: str) -> "Any":
    # Late, so that a driver or a kernel can be imported without the whole application.
    if name == "Device":
        # Left until the heap is full, garbage strews what lasts all over it, and no model fits.
        if hasattr(gc, "threshold") and gc.threshold() < 0:  # type: ignore[operator,unused-ignore]
            gc.threshold(gc.mem_free() // 16)
        from bitgist_device.console import report_starting

        for part in ("store", "pipeline", "device"):
            report_starting()
            module = __getattr__(part)
        return module.Device
    if name.startswith("_"):
        raise AttributeError(name)
    # MicroPython asks here before it looks for a submodule, and takes a no as final.
    return __import__("bitgist_device." + name, None, None, ("_",))
