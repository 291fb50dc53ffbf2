"""What is decided once, at power-on: the settings and the tier."""

import json
import sys

from bitgist_device import VERSION, console, overlay
from bitgist_device.hints import Any
from bitgist_device.kernels import TIERS, Tier
from bitgist_device.store import FOLDER, MARK, remove

_SELF_TESTS = "%s/self-tests-%s.json" % (FOLDER, VERSION)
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


def choose_tier() -> "tuple[Tier, list[str]]":
    """The fastest sound tier, and why faster ones were passed over."""
    known = _read_json(_SELF_TESTS)
    if known.get("python") != sys.version:
        known = {"python": sys.version}
    notes: list[str] = []
    for name in TIERS[:-1]:
        tier = Tier(name)
        try:
            tier.load("core")
            fault = _self_test(tier, known)
        except MemoryError:
            fault = "not enough memory"
        except Exception:  # left out, or no such emitter, or compiled for another chip
            fault = "not available on this board"
        if not fault:
            return tier, notes
        notes.append("%s: %s" % (name, fault))
        overlay.forget("bitgist_device.kernels.core." + name)
    return Tier(TIERS[-1]), notes


def _self_test(tier: Tier, known: "dict[str, Any]") -> str:
    """The tier's fault, which is kept until the firmware or MicroPython changes.

    A self-test can hang the chip, so until there is a result the flash holds a count of attempts.
    """
    found: str | int = known.get(tier.name, 0)
    if isinstance(found, int) and found < _ATTEMPTS:
        console.report_starting()
        known[tier.name] = found + 1
        _remember(known)
        try:
            found = overlay.load("kernels.packs").fault(tier, "core")
        finally:  # a lack of memory is neither a result nor a hang
            known[tier.name] = found
            _remember(known)
    return found if isinstance(found, str) else "its self-test hangs"


def _read_json(path: str) -> "dict[str, Any]":
    try:
        with open(path) as file:
            found = json.load(file)
    except (OSError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}


def _remember(known: "dict[str, Any]") -> None:
    try:
        with open(_SELF_TESTS, "w") as file:
            json.dump(known, file)
    except OSError:
        pass  # a full flash must not stop the board
