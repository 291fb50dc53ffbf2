"""Examines a board, and gives the remedy for whatever is wrong with it."""

import time
from collections.abc import Callable, Iterator
from importlib.metadata import version
from typing import Any, Literal, NamedTuple

from bitgist._board import catalog, sensor_checks
from bitgist._board.flash.settings import RANGES_DPS, RANGES_G, Settings
from bitgist_shared.fleet import NO_UPDATES
from bitgist_shared.messages import COUNTER_MASK

Status = dict[str, Any]

_MEASURE_MS = 2000  # on the board's clock
_PATIENCE_SECONDS = 20
_RATE_TOLERANCE = 0.05  # a chip's own oscillator may be this far off
_RATE_SLACK_SECONDS = 0.08  # of samples that are still not counted
_MISSED_TOLERANCE = 0.02  # answering this very check costs an ADC a few samples
_CLIPPED_TOLERANCE = 0.001
_WORKING_BYTES = 8192


class Check(NamedTuple):
    name: str
    result: Literal["ok", "warning", "failed"]
    detail: str
    remedy: str = ""


def examine(ask: Callable[[], Status], settings: Settings) -> Iterator[Check]:
    """`ask` gets the board's status. `settings` only serve to name the pins in a remedy."""
    status = ask()
    yield _firmware(status)
    yield kernels(status)
    yield sensor(status, settings)
    if status["sensor"] and not status["sensor"]["error"]:
        before = _fresh(ask)
        status = _a_while_later(before, ask)
        yield _rate(before, status)
        if "gain" in status["sensor"]:
            yield from map(Check._make, sensor_checks.hearing(before, status))
        else:
            yield _clipping(status)
    yield _memory(status)
    yield from broker(status)
    yield from _alarm(status)
    for slot, problem in status["problems"].items():
        yield Check(
            slot, "failed", problem, "deploy again, or flash the settings that it was made for"
        )


def _alarm(status: Status) -> Iterator[Check]:
    """Nothing for a board that was never armed, and has room for all that it saves."""
    if (state := status.get("alarm")) == "disarmed":
        remedy = "`bitgist cluster --deploy` arms it again"
        yield Check("alarm", "warning", "the board was armed, and is not", remedy)
    elif state == "raised":
        yield Check("alarm", "warning", "armed, and raised now", "`bitgist alarms` says why")
    elif state == "armed":
        yield Check("alarm", "ok", "armed")
    if unsaved := status.get("unsaved"):
        detail = f"full or failing, so a power cut loses what is new in: {', '.join(unsaved)}"
        remedy = "remove some of your files from the board, or deploy a smaller model"
        yield Check("flash", "failed", detail, remedy)


def broker(status: Status) -> Iterator[Check]:
    """Nothing for a board that has no broker."""
    if (problem := status.get("broker")) == "":
        yield Check("broker", "ok", "connected")
    elif problem == NO_UPDATES:
        remedy = "let the board's account read bitgist/NAME/update/#, and restart the board"
        yield Check("broker", "failed", f"connected, but {problem}", remedy)
    elif problem:
        remedy = "it keeps trying; check that the broker runs, or flash again with --broker"
        if "Wi-Fi radio" in problem:
            remedy = "the radio may lack RAM; import less in main.py, or use a smaller --budget"
        elif "Wi-Fi" in problem:
            remedy = (
                "it keeps trying; the network must offer 2.4 GHz and WPA2. To correct its name or "
                "password, flash again with --broker and --wifi"
            )
        yield Check("broker", "failed", f"not connected: {problem}", remedy)


def kernels(status: Status) -> Check:
    kind, tier = catalog.kinds().get(status["board"]), status["tier"]
    if not kind or tier == kind.tier:
        return Check("kernels", "ok", f"tier {tier}")
    return Check(
        "kernels",
        "warning",
        f"tier {tier}, with the same results as {kind.tier} but slower: "
        + "; ".join(status["notes"]),
        "`bitgist flash` compiles and tries each tier afresh; if that fails, upgrade MicroPython",
    )


def sensor(status: Status, settings: Settings) -> Check:
    found = status["sensor"]
    if not found:
        return Check("sensor", "ok", "none: the host or your main.py supplies the samples")
    if not found["error"]:
        return Check("sensor", "ok", sensor_checks.described(found))
    kind = catalog.kinds().get(status["board"])
    wiring = {**(kind.defaults if kind else {}), **settings}
    return Check("sensor", "failed", found["error"], sensor_checks.remedy(found, wiring))


def _firmware(status: Status) -> Check:
    detail = f"{status['firmware']} on board {status['board']}, id {status['id']}"
    if status["firmware"] == version("bitgist"):
        return Check("firmware", "ok", detail)
    remedy = f"run `bitgist flash` for {version('bitgist')}; the model and the sums stay"
    return Check("firmware", "warning", detail, remedy)


def _fresh(ask: Callable[[], Status]) -> Status:
    ask()  # wakes the board, which then counts the samples that were waiting in the sensor's FIFO
    return ask()


def _a_while_later(first: Status, ask: Callable[[], Status]) -> Status:
    deadline, elapsed = time.monotonic() + _PATIENCE_SECONDS, 0
    while True:
        time.sleep(max(_MEASURE_MS - elapsed, 500) / 1000)
        status = _fresh(ask)
        elapsed = status["uptime_ms"] - first["uptime_ms"]
        if not 0 <= elapsed < _MEASURE_MS or time.monotonic() > deadline:
            return status


def _rate(before: Status, after: Status) -> Check:
    samples, missed, ms = (
        (after[key] - before[key]) & COUNTER_MASK for key in ("samples", "missed", "uptime_ms")
    )
    rate = after["sensor"]["rate_hz"]
    expected = rate * ms / 1000
    detail = f"{1000 * samples / max(ms, 1):.1f} Hz measured, {rate:g} Hz set, {missed} missed"
    if after["sensor"]["error"]:
        return Check("rate", "failed", after["sensor"]["error"], "look for a loose wire")
    if missed > _MISSED_TOLERANCE * expected:
        remedy = (
            "the board cannot keep up; flash with a lower --rate, train with a smaller --budget, "
            "or call the device more often in your main.py"
        )
        return Check("rate", "failed", detail, remedy)
    if abs(samples - expected) > _RATE_TOLERANCE * expected + _RATE_SLACK_SECONDS * rate + 1:
        remedy = "the sensor's own clock is off; record on this very sensor, or replace it"
        return Check("rate", "warning" if samples else "failed", detail, remedy)
    if after["missed"]:
        detail += f" ({after['missed']} since power-on)"
    return Check("rate", "ok", detail)


def _clipping(status: Status) -> Check:
    if not status["slots"] and not status["clipped"]:
        return Check("clipping", "ok", "counted from the first recording or model on")
    detail = f"{status['clipped']} of {status['samples']} samples clipped since power-on"
    if status["clipped"] <= _CLIPPED_TOLERANCE * status["samples"]:
        return Check("clipping", "ok", detail)
    return Check("clipping", "warning", detail, wider_range(status["sensor"]))


def wider_range(found: dict[str, Any]) -> str:
    """What to do about a sensor that clips."""
    ends = {u: found["clip"] / s for u, s in zip(found["units"], found["scales"], strict=True)}
    flags = [
        f"{flag} {wider[0]}"
        for unit, flag, ranges in (("g", "--range", RANGES_G), ("dps", "--gyro-range", RANGES_DPS))
        if unit in ends and (wider := [limit for limit in ranges if limit > 1.1 * ends[unit]])
    ]
    if flags:
        return f"widen the range with `bitgist flash {' '.join(flags)}`"
    return "the range can go no wider; damp or scale down the signal"


def _memory(status: Status) -> Check:
    free, kind = status["free_bytes"], catalog.kinds().get(status["board"])
    needed = _WORKING_BYTES + (kind.budget if kind and "model" not in status["slots"] else 0)
    if free >= needed:
        return Check("memory", "ok", f"{free} bytes free")
    return Check(
        "memory",
        "warning" if free >= _WORKING_BYTES else "failed",
        f"{free} bytes free, {needed} wanted",
        "train with a smaller --budget, or import less in boot.py and main.py",
    )
