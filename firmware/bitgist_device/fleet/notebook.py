"""What must outlast a power cut: the count of power-ups, the updates seen and the hours run."""

import json

from bitgist_device.store import FOLDER
from bitgist_shared.fleet import INSTALLED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bitgist_device.pipeline import Pipeline


class Notebook:
    """Written to two files in turn, so that one of them is always whole."""

    def __init__(self, pipeline: "Pipeline") -> None:
        pages = [page for page in (_read(0), _read(1)) if page]
        page = max(pages, key=lambda each: each["writes"]) if pages else {}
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
        with open(_path(writes), "wb") as file:
            file.write(json.dumps(page).encode())
        self._writes = writes


def _path(writes: int) -> str:
    return "%s/fleet.%s" % (FOLDER, "ab"[writes & 1])


def _read(writes: int) -> "dict[str, Any] | None":
    try:
        with open(_path(writes), "rb") as file:
            page = json.loads(file.read())
    except (OSError, ValueError):
        return None
    return page if isinstance(page, dict) and "writes" in page else None
