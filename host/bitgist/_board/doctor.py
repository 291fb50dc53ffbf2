"""The checks of `doctor`, each with its remedy, and the acceptance test of `--thorough`."""

import json
import logging
import math
import platform
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from importlib.metadata import version
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, Literal, NamedTuple

from bitgist._board import catalog, sensors
from bitgist._board.client import FIRMWARE_VERSION, Client, malformed
from bitgist._board.link import Link, RefusedError
from bitgist._board.sensors import RANGES_DPS, RANGES_G, Settings
from bitgist._board.virtual import VirtualPort
from bitgist._folder.atomic import write_atomically
from bitgist._folder.workspace import JSON_VERSION
from bitgist._paths import FIRMWARE
from bitgist_shared import frame, messages
from bitgist_shared.fleet import NO_UPDATES
from bitgist_shared.messages import COUNTER_MASK

Status = dict[str, Any]
Found = dict[str, Any]  # a status's sensor

REPORT = "doctor-report.json"  # in the working folder

_MEASURE_MS = 2000  # on the board's clock
_PATIENCE_SECONDS = 20
_RATE_TOLERANCE = 0.05  # a chip's own oscillator may be this far off
_RATE_SLACK_SECONDS = 0.08  # of samples that are still not counted
_MISSED_TOLERANCE = 0.02  # answering this very check costs an ADC a few samples
_CLIPPED_TOLERANCE = 0.001
_WORKING_BYTES = 8192
_FULL_SCALE_RMS = 32768 / math.sqrt(2)
_FULL_SCALE_SPL = 120  # of all three I2S microphones, which give -26 dBFS at 94 dB

_LOG_LINES = 1000
_ECHOES = 50
_MOST_DAMAGED = 2
_CLOCK_SECONDS = 2
_CLOCK_TOLERANCE = 0.05
_LATEST_WAKE_US = 3000
_PYBOARD_FLASH_BYTES = 112 * 1024

_SENSOR_REMEDIES = {
    messages.UNSUPERVISED: "in your main.py, write `with Device() as device:`",
    messages.DEFECTIVE: "replace it; chips that give this id are rejects",
    messages.NO_PROGRAM: "put Bosch's bmi270.c in the working folder, and flash again",
}
_BROKER_REMEDIES = {
    "": "it keeps trying; check that the broker runs, or flash again with --broker",
    messages.NO_RADIO: "the radio may lack RAM; import less in main.py, or use a smaller --budget",
    messages.NO_WIFI: "it keeps trying; the network must offer 2.4 GHz and WPA2. To correct its "
    "name or password, flash again with --broker and --wifi",
}


class Check(NamedTuple):
    name: str
    result: Literal["ok", "warning", "failed"]
    detail: str
    remedy: str = ""

    def __str__(self) -> str:
        advice = f"\n{'':18}{self.remedy}" if self.remedy else ""
        return f"{self.result:8}{self.name:10}{self.detail}{advice}"


def remedy(found: Found, wiring: dict[str, Any], reason: str = "") -> str:
    """What to do about a sensor's error. `wiring` is the board's settings, with its defaults."""
    name = str(wiring.get("sensor", found["name"]))
    if reason in _SENSOR_REMEDIES:
        return _SENSOR_REMEDIES[reason]
    if reason == messages.TWIN:
        return f"flash with --sensor {'lsm6dsox' if name == 'lsm6dso32' else 'lsm6dso32'}"
    if name == "analog_mic" and "adc_pins" in wiring:
        out = _pin(wiring["adc_pins"][0])
        return f"connect VCC to 3V3, GND to GND and OUT to {out}, or flash with other --adc-pins"
    if name == "adc":
        return "flash again with --adc-pins that have an ADC"
    wires = sensors.WIRES.get(name, ("sda", "scl") if "g" in found["units"] else ())
    if not wires or wires[0] not in wiring:
        return "mend the sensor's module or what it reads, and flash again"
    *links, last = (f"{wire.upper()} to {_pin(wiring[wire])}" for wire in wires)
    flags = ", ".join(f"--{wire}" for wire in wires)
    others = f" ({', '.join(sensors.CHIPS)})" if "sda" in wires else ""
    if "miso" in wires:
        others = "; a module that ties SDO to GND works only on I2C"
    return (
        f"connect VCC to 3V3, GND to GND, {', '.join(links)} and {last}, or flash again with "
        f"the right {flags} or --sensor{others}"
    )


def hearing(first: Status, last: Status) -> Iterator[Check]:
    """A microphone's level and channel, and its clipping between two statuses of its board."""
    before, after = first["sensor"], last["sensor"]
    samples = (last["samples"] - first["samples"]) & COUNTER_MASK
    gain = after["gain"]
    dbfs = 20 * math.log10(max(before["level"], after["level"], 0.1) / _FULL_SCALE_RMS)
    level = f"{dbfs:.0f} dBFS at a gain of {gain}"
    if after["name"] in sensors.I2S_MICROPHONES:
        level += f", or about {_FULL_SCALE_SPL + dbfs - 20 * math.log10(gain):.0f} dB SPL"
    yield Check("level", "ok", level)
    if after.get("channel") == "right":
        detail = "the microphone sends on the right channel, so the board listens there"
        yield Check("channel", "warning", detail, "connect L/R (SEL) to GND for the left one")
    clipped = (after["clipped"] - before["clipped"]) & COUNTER_MASK
    detail = f"{clipped} of {samples} samples clipped"
    if clipped <= _CLIPPED_TOLERANCE * samples:
        yield Check("clipping", "ok", detail)
        return
    advice = "move the microphone away from the sound"
    if gain > 1:
        advice += f", or run `bitgist flash --gain {max(gain // 4, 1)}`"
    yield Check("clipping", "warning", detail, advice)


def _pin(pin: int | str) -> str:
    return f"GPIO {pin}" if isinstance(pin, int) else pin


def examine(ask: Callable[[], Status], settings: Settings) -> Iterator[Check]:
    """The usual checks. `ask` gets the board's status, and `settings` name the pins in a remedy."""
    status = ask()
    yield _firmware(status)
    yield kernels(status)
    yield sensor(status, settings)
    if status["sensor"] and not status["sensor"]["error"]:
        before = _fresh(ask)
        status = _a_while_later(before, ask)
        yield _rate(before, status)
        if "gain" in status["sensor"]:
            yield from hearing(before, status)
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
    """The checks of the alarm, if the board was ever armed, and of room for what it saves."""
    state = status.get("alarm")
    if "learning" in status.get("sums", ()):
        yield Check("alarm", "ok", "the board is learning its machine, and will then arm itself")
    elif state == "disarmed":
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
    """The check of the broker, if the board has one."""
    if (problem := status.get("broker")) == "":
        yield Check("broker", "ok", "connected")
    elif problem == NO_UPDATES:
        remedy = "let the board's account read bitgist/NAME/update/#, and restart the board"
        yield Check("broker", "failed", f"connected, but {problem}", remedy)
    elif problem:
        remedy = _BROKER_REMEDIES.get(status.get("broker_reason", ""), "")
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
        steps = f", in steps of {1000 * found['step_g']:.0f} mg" if "step_g" in found else ""
        channels = f"{found['name']} ({', '.join(found['names'])})"
        return Check("sensor", "ok", f"{channels} at {found['rate_hz']:g} Hz{steps}")
    kind = catalog.kinds().get(status["board"])
    wiring = {**(kind.defaults if kind else {}), **settings}
    advice = remedy(found, wiring, status.get("sensor_reason", ""))
    return Check("sensor", "failed", found["error"], advice)


def _firmware(status: Status) -> Check:
    detail = f"{status['firmware']} on board {status['board']}, id {status['id']}"
    if status["firmware"] == FIRMWARE_VERSION:
        return Check("firmware", "ok", detail)
    remedy = f"run `bitgist flash` for {FIRMWARE_VERSION}; the model and the sums stay"
    return Check("firmware", "failed", detail, remedy)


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


def packs() -> list[str]:
    trials = (FIRMWARE / "bitgist_device/kernels").glob("*/trial.py")
    return sorted(path.parent.name for path in trials)


def examine_thoroughly(client: Client, status: Status) -> Iterator[Check]:
    with closing(VirtualPort()) as port:
        reference = Client(Link(port, "the virtual board"))
        for pack in packs():
            yield _guarded(pack, _kernels, client, reference, pack, status["tier"])
    yield _guarded("link", _link, client)
    yield _guarded("flash", _flash, client, status)
    yield _guarded("timing", _timing, client)


@contextmanager
def logged() -> Iterator[list[str]]:
    """Gives a list that ends up with the link's troubles: repeats, damage and restarts."""
    logger, lines = logging.getLogger("bitgist"), list[str]()
    handler, level = BufferingHandler(_LOG_LINES), logger.level
    handler.setLevel(logging.INFO)
    logger.setLevel(min(logger.getEffectiveLevel(), logging.INFO))
    logger.addHandler(handler)
    try:
        yield lines
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        lines += [record.getMessage() for record in handler.buffer]


def write_report(folder: Path, checks: list[Check], status: Status, log: list[str]) -> Path:
    """What a bug report needs. It holds no sample, model or password."""
    report = {
        "kind": "doctor-report",
        "format_version": JSON_VERSION,
        "bitgist": version("bitgist"),
        "python": platform.python_version(),
        "system": platform.platform(),
        "checks": [check._asdict() for check in checks],
        "status": {key: value for key, value in status.items() if key != "broker"},
        "log": log,
    }
    write_atomically(folder / REPORT, json.dumps(report, indent=2).encode() + b"\n")
    return folder / REPORT


def _guarded(name: str, check: Callable[..., Check], *arguments: object) -> Check:
    try:
        return check(*arguments)
    except RefusedError as error:
        if error.code == messages.LEFT_OUT:
            return Check(name, "ok", "not on this board, whose flash is small")
        return Check(name, "failed", str(error), "reset the board, and try again")
    except (ValueError, TypeError, KeyError):
        raise malformed("test result") from None


def _ask(client: Client, *words: str) -> Any:
    return json.loads(client.link.request(messages.EXAMINE, " ".join(words).encode()))


def _kernels(client: Client, reference: Client, pack: str, tier: str) -> Check:
    found, expected = (
        _ask(client, "kernels", pack, tier),
        _ask(reference, "kernels", pack, "portable"),
    )
    wrong = {ours[0] for theirs, ours in zip(found, expected, strict=True) if theirs != ours}
    if wrong:
        detail = f"{tier} differs from this computer in {', '.join(sorted(wrong))}"
        return Check(pack, "failed", detail, f"please report this, with {REPORT}")
    count = len({kernel for kernel, _ in expected})
    return Check(pack, "ok", f"{count} {tier} kernels compute what this computer does")


def _link(client: Client) -> Check:
    """The longest requests, one after another, while the sensor is being sampled."""
    before, damaged, start = client.status(), client.link.damaged, time.monotonic()
    texts = [secrets.token_hex((frame.REQUEST_BYTES - len("echo ")) // 2) for _ in range(_ECHOES)]
    wrong = sum(_ask(client, "echo", text) != text for text in texts)
    seconds, damaged = time.monotonic() - start, client.link.damaged - damaged
    after = client.status()
    samples, missed = ((after[key] - before[key]) & COUNTER_MASK for key in ("samples", "missed"))
    detail = (
        f"{sum(map(len, texts)) / seconds:,.0f} bytes a second each way; {damaged + wrong} of "
        f"{_ECHOES} exchanges damaged; {missed} samples missed meanwhile"
    )
    if wrong or damaged > _MOST_DAMAGED:
        remedy = "try another cable or USB port, and print less in your main.py"
        return Check("link", "failed" if wrong else "warning", detail, remedy)
    if missed > _MISSED_TOLERANCE * (samples + missed):
        return Check("link", "warning", detail, "flash with a lower --rate before you record")
    return Check("link", "ok", detail)


def _flash(client: Client, status: Status) -> Check:
    found = _ask(client, "flash")
    detail = (
        f"{found['free']:,} bytes free; {found['written']:,} written in {found['us'] // 1000} ms"
    )
    if found["wrong"]:
        return Check("flash", "failed", f"{detail}, and read back wrong", "replace the board")
    if not found["written"]:
        return Check("flash", "failed", detail, "remove some of your files from the board")
    if status["board"] == "pyboard" and found["free"] < _PYBOARD_FLASH_BYTES:
        detail += "; a power cut while the red LED is on can erase every file"
        return Check("flash", "warning", detail, "insert a microSD card, and flash again")
    return Check("flash", "ok", detail)


def _timing(client: Client) -> Check:
    late_us = min(_ask(client, "sleep") for _ in range(3))
    first, began = _clocks(client)
    time.sleep(_CLOCK_SECONDS)
    last, ended = _clocks(client)
    pace = ((last - first) & COUNTER_MASK) / 1000 / (ended - began)
    detail = (
        f"its clock runs at {pace:.1%} of this computer's; sleeps end {late_us} us late at most"
    )
    if abs(pace - 1) > _CLOCK_TOLERANCE:
        return Check("timing", "warning", detail, "every rate is off by as much; check the image")
    if late_us > _LATEST_WAKE_US:
        return Check("timing", "warning", detail, "use a sensor with a FIFO, or a lower --rate")
    return Check("timing", "ok", detail)


def _clocks(client: Client) -> tuple[int, float]:
    return client.status()["uptime_ms"], time.monotonic()
