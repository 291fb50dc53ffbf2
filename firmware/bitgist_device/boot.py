"""What is decided once, at power-on: the settings and the tier."""

import json
import sys

from bitgist_device import VERSION, console, overlay
from bitgist_device.store import FOLDER, MARK, remove
from bitgist_shared.container import NotInstalled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ATTEMPTS = 2  # one unfinished self-test may be a power cut; two mean that the tier hangs


def settings(defaults: "dict[str, Any]") -> "dict[str, Any]":
    merged = dict(defaults)
    merged.update(_read_json(FOLDER + "/settings.json"))
    merged.update(_read_json(FOLDER + "/fleet.json"))  # apart, since it holds secrets
    return merged


def take_mark() -> "dict[str, Any]":
    """Why the board restarted itself, if it did. No later start finds the same mark."""
    mark = _read_json(MARK)
    remove(MARK)
    return {} if _read_json(MARK) else mark


def start_radio() -> None:
    """Let Wi-Fi take its RAM first: an ESP32's heap grows into it, and never gives it back."""
    try:
        network: Any = __import__("network")
        network.WLAN(network.STA_IF).active(True)
    except (ImportError, OSError, RuntimeError):
        pass  # each attempt to reach the broker tries again, and reports why it fails


def choose_tier() -> "tuple[Any, list[str]]":
    """The fastest sound tier, and why faster ones were passed over.

    The choice holds until the firmware or MicroPython changes. A self-test can hang the chip, so
    each is noted in flash before it runs.
    """
    path = "%s/self-tests-%s.json" % (FOLDER, VERSION)
    known = _read_json(path)
    if known.get("python") != sys.version:
        known = {"python": sys.version, "unfinished": {}}
    if "tier" in known:
        try:
            return overlay.load("kernels." + known["tier"]), known["notes"]
        except NotInstalled:
            pass
    unfinished = known["unfinished"]
    running: list[str] = []

    def trying(name: "str | None") -> None:
        console.report_starting()
        if name:
            running.append(name)
            unfinished[name] = unfinished.get(name, 0) + 1
        else:
            del unfinished[running.pop()]
        _write_json(path, known)

    hung = tuple(name for name in unfinished if unfinished[name] >= _ATTEMPTS)
    tier, notes, lasting = overlay.load("kernels.choice").choose(skip=hung, trying=trying)
    if lasting:
        known["tier"], known["notes"] = tier.NAME, notes
        _write_json(path, known)
    return tier, notes


def _read_json(path: str) -> "dict[str, Any]":
    try:
        with open(path) as file:
            found = json.load(file)
    except (OSError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}


def _write_json(path: str, data: "dict[str, Any]") -> None:
    try:
        with open(path, "w") as file:
            json.dump(data, file)
    except OSError:
        pass  # a full flash must not stop the board
