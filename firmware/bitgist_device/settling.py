"""The last step of loading. It is apart from `loader`, which may not fit beside a new model."""

import sys

from bitgist_device.hints import Any, Pipeline
from bitgist_shared import messages


def settle(pipeline: "Pipeline") -> None:
    """Hand the alarm to what now runs, and note which of its files the flash has no room for."""
    if "centroids" in pipeline.store.files and "learning" in pipeline.store.files:
        pipeline.store.drop("learning")
    sizes = {each.sums.slot: each.sums.size for each in pipeline.stages.values() if each.sums}
    armed: Any = pipeline.stages.get("centroids")
    if pipeline.alarm() in messages.ARMED:
        armed.take_over()
        sizes["alarms"] = armed.log.size
    elif alarm_log := sys.modules.get("bitgist_device.alarm_log"):
        alarm_log.disarm()
    free = pipeline.store.room(max(sizes.values())) if sizes else 0
    pipeline.store.unsaved = {slot for slot in sizes if sizes[slot] > free}
