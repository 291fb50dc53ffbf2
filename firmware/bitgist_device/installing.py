"""Switching to an upload: in place, or by a restart where there is no room for that.

A trial by restart has a start of its own, which ends in another restart. Each start removes the
mark before it acts on it, so after a power cut or a hang the board wakes to what was sealed last.
"""

import json
import sys

import bitgist_board as board

from bitgist_device import console, overlay, store
from bitgist_device.hints import Any, Callable, Pipeline
from bitgist_shared import limits, messages

_VERSION = 1  # of the mark, which docs/formats/board.md describes


def install(pipeline: "Pipeline", trial: "Any", working: "Callable[[], None]") -> None:
    """The old container leaves RAM first, so two are never held; on failure it comes back."""
    error = _try_out(pipeline, trial, working)
    if error:
        if isinstance(error, (MemoryError, RuntimeError)):  # out of heap, or of stack
            _restart(pipeline, _mark(pipeline, trial))
        refusal = _give_up(pipeline, trial, error)
        working()
        reload(pipeline, refusal)
        raise refusal
    pipeline.remove("encoder")
    pipeline.remove("tallier")
    overlay.load("settling").settle(pipeline)
    overlay.release()


def reload(pipeline: "Pipeline", refusal: "ValueError | None" = None) -> None:
    """Run what is in flash: in place, or else by a restart that gives the asker `refusal`."""
    try:
        pipeline.set_up("load")
    except MemoryError:
        pipeline.starved = True
    if pipeline.starved:
        pipeline.unload()
        _restart(pipeline, _mark(pipeline, None), refusal)
        pipeline.set_up("load")


def resume(pipeline: "Pipeline", mark: "dict[str, Any]", settings: "dict[str, Any]") -> None:
    """Take up what the board restarted for, before anything is loaded."""
    if mark.get("format_version") != _VERSION:
        return
    trial, mark["trial"] = mark["trial"], None
    if trial:
        error = _try_out(pipeline, trial, console.report_starting, settings)
        _restart(pipeline, mark, _give_up(pipeline, trial, error) if error else None)
    pipeline.asker, pipeline.answer = mark["asker"], mark["answer"]
    if mark["alarm"]:
        overlay.load("alarm_log").of(pipeline.store, pipeline.board_id).go_on(*mark["alarm"])


def _try_out(
    pipeline: "Pipeline", trial: "Any", working: "Callable[[], None]", settings: "Any" = None
) -> "Exception | None":
    """Load an upload, prove it and seal it. Returns what stopped that, if anything."""
    slot, length, crc, proof, keeps_alarm = trial
    file = store.File(pipeline.store.spare(slot), length, crc)
    try:
        pipeline.unload()
        if store.unsealed_bytes(file) != length:
            raise ValueError("truncated, or not what it was said to be")
        file.reserve()
        pipeline.set_up("rebuild", (slot, file))
        overlay.load("upload").check(pipeline, slot, proof, keeps_alarm, working)
        if settings:
            _start_the_rest(pipeline, settings)
        pipeline.store.adopt(slot, file)
    except Exception as error:
        del file  # with what it reserved
        pipeline.unload()
        return error
    return None


def _give_up(pipeline: "Pipeline", trial: "Any", error: Exception) -> ValueError:
    """Remove an upload whose trial has failed, and return the refusal."""
    store.remove(pipeline.store.spare(trial[0]))
    if isinstance(error, MemoryError):
        reason = "too large: its %d bytes and its buffers leave too little RAM" % trial[1]
        error = overlay.load("link").TooLarge(reason)
    return error if isinstance(error, ValueError) else ValueError(str(error))


def _mark(pipeline: "Pipeline", trial: "Any") -> "dict[str, Any]":
    log = getattr(sys.modules.get("bitgist_device.alarm_log"), "current", None)
    alarm = log and log.open and [log.rule, [name for name, _ in log.pins]]
    return {"format_version": _VERSION, "asker": pipeline.asker, "alarm": alarm, "trial": trial}


def _start_the_rest(pipeline: "Pipeline", settings: "dict[str, Any]") -> None:
    """Take the RAM of a running board, or what is on trial could shut out its own replacement."""
    sensor, held = pipeline.sensor, []
    if sensor:
        sensor.supervise()
        try:
            held.append(overlay.load("sampler").Sampler(sensor, pipeline))
        finally:
            sensor.stop()
            sensor.supervised = False
    if settings.get("broker"):
        held.append(overlay.load("fleet").Fleet(pipeline, None, settings))
        held += [bytearray(size) for size in limits.TLS_PIECES if settings.get("authority")]
    overlay.load("commands")
    held += [bytearray(size) for size in limits.SPARE_PIECES]


def _restart(pipeline: "Pipeline", mark: "dict[str, Any]", refusal: "Any" = None) -> None:
    """Returns only if the board cannot restart."""
    mark["answer"] = overlay.load("link").refused(refusal) if refusal else (messages.OK, "")
    try:
        reset = board.soft_reset  # which the virtual board lacks
        with open(store.MARK, "w") as file:
            file.write(json.dumps(mark))
    except (AttributeError, OSError):
        return
    pipeline.restarting = True
    if pipeline.sensor:  # its DMA would outlive the reset, if another task holds the `with`
        pipeline.sensor.stop()
    reset()
