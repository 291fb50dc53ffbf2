"""What must outlast a power cut: the count of power-ups, the updates seen and the hours run."""

import json

from bitgist_device.hints import Any, Pipeline
from bitgist_device.store import FOLDER
from bitgist_shared.fleet import INSTALLED


class Notebook:
    """Written to two files in turn, so that one of them is always whole."""

    def __init__(self, pipeline: "Pipeline") -> None:
        page = max(_read("a"), _read("b"), key=lambda each: each.get("writes", 0))
        self._writes: int = page.get("writes", 0)
        self.boots: int = page.get("boots", 0)
        self.run_ms: int = page.get("run_ms", 0)  # of the machine
        # For each slot, the newest update's serial, and its result or None while it has none.
        self.updates: dict[str, list[Any]] = page.get("updates", {})
        if pipeline.answer and pipeline.asker in self.updates:  # the board restarted for that one
            self.updates[pipeline.asker][1] = pipeline.answer[1] or INSTALLED
        self.count_past(self.boots)

    def count_past(self, boots: int) -> None:
        self.boots = boots + 1
        try:
            self.save()
        except OSError:
            pass  # with a full flash the count repeats, and the collector puts it right

    def save(self) -> None:
        writes = self._writes + 1
        page = {"format_version": 1, "writes": writes, "boots": self.boots, "updates": self.updates}
        page["run_ms"] = self.run_ms
        with open(FOLDER + "/fleet." + "ab"[writes & 1], "wb") as file:
            file.write(json.dumps(page).encode())
        self._writes = writes


def _read(ending: str) -> "dict[str, Any]":
    try:
        with open(FOLDER + "/fleet." + ending, "rb") as file:
            page = json.loads(file.read())
    except (OSError, ValueError):
        return {}
    return page if isinstance(page, dict) else {}
