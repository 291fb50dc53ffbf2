"""What is decided once, at power-on: the settings and the tier."""

import json

from bitgist_device import VERSION, kernels
from bitgist_device.store import FOLDER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ATTEMPTS = 2  # one unfinished self-test may be a power cut; two mean that the tier hangs


def settings(defaults: "dict[str, Any]") -> "dict[str, Any]":
    merged = dict(defaults)
    merged.update(_read_json(FOLDER + "/settings.json"))
    return merged


def choose_tier() -> "tuple[Any, list[str]]":
    """The fastest sound tier, and why faster ones were passed over.

    A self-test can hang the chip, so it is noted in flash first, until it has once come back.
    """
    path = "%s/self-tests-%s.json" % (FOLDER, VERSION)
    started = _read_json(path)  # tier: unfinished self-tests, or -1 once one has finished
    current = ""

    def trying(name: "str | None") -> None:
        nonlocal current
        current = name or current
        if started.get(current, 0) >= 0:
            started[current] = started.get(current, 0) + 1 if name else -1
            try:
                with open(path, "w") as file:
                    json.dump(started, file)
            except OSError:
                pass  # a full flash must not stop the board

    hung = tuple(name for name in started if started[name] >= _ATTEMPTS)
    tier, notes = kernels.choose(skip=hung, trying=trying)
    return tier, notes


def _read_json(path: str) -> "dict[str, Any]":
    try:
        with open(path) as file:
            found = json.load(file)
    except (OSError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}
