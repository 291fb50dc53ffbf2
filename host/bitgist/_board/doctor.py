"""The checks of `doctor`, each with its remedy, and the acceptance test of `--thorough`."""

import json
import math
import platform
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, NamedTuple

from bitgist._board import catalog, sensors
from bitgist._board.client import FIRMWARE_VERSION, Client, any_client, malformed
from bitgist._board.link import RefusedError
from bitgist._board.sensors import RANGES_DPS, RANGES_G, Settings
from bitgist._folder.workspace import Workspace
from bitgist._paths import FIRMWARE
from bitgist._words import listed
from bitgist_shared import frame, messages
from bitgist_shared.fleet import NO_UPDATES
from bitgist_shared.messages import COUNTER_MASK

Status = dict[str, Any]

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

PACKS = sorted(path.parent.name for path in FIRMWARE.glob("bitgist_device/kernels/*/trial.py"))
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


def examine(ask: Callable[[], Status], settings: Settings) -> Iterator[Check]:
    """The usual checks. `ask` gets the board's status, and `settings` name the pins in a remedy."""
    status = ask()
    detail = f"{status['firmware']} on board {status['board']}, id {status['id']}"
    if status["firmware"] == FIRMWARE_VERSION:
        yield Check("firmware", "ok", detail)
    else:
        remedy = f"run `bitgist flash` for {FIRMWARE_VERSION}; the model and the sums stay"
        yield Check("firmware", "failed", detail, remedy)
    yield kernels(status)
    yield sensor(status, settings)
    if status["sensor"] and not status["sensor"]["error"]:
        before, status = _measured(ask)
        yield _rate(before, status)
        yield from hearing(before, status) if "gain" in status["sensor"] else [_clipping(status)]
    yield _memory(status)
    yield from broker(status)
    yield from _alarm(status)
    remedy = "deploy again, or flash the settings that it was made for"
    yield from (Check(slot, "failed", text, remedy) for slot, text in status["problems"].items())


def hearing(first: Status, last: Status) -> Iterator[Check]:
    """A microphone's level and channel, and its clipping between two statuses of its board."""
    before, after = first["sensor"], last["sensor"]
    gain = after["gain"]
    dbfs = 20 * math.log10(max(before["level"], after["level"], 0.1) / _FULL_SCALE_RMS)
    level = f"{dbfs:.0f} dBFS at a gain of {gain}"
    if after["name"] in sensors.I2S_MICROPHONES:
        level += f", or about {_FULL_SCALE_SPL + dbfs - 20 * math.log10(gain):.0f} dB SPL"
    yield Check("level", "ok", level)
    if after.get("channel") == "right":
        detail = "the microphone sends on the right channel, so the board listens there"
        yield Check("channel", "warning", detail, "connect L/R (SEL) to GND for the left one")
    (clipped,), (samples,) = _growth(before, after, "clipped"), _growth(first, last, "samples")
    detail = f"{clipped} of {samples} samples clipped"
    if clipped <= _CLIPPED_TOLERANCE * samples:
        yield Check("clipping", "ok", detail)
    else:
        softer = f", or run `bitgist flash --gain {max(gain // 4, 1)}`" if gain > 1 else ""
        yield Check("clipping", "warning", detail, f"move the microphone further away{softer}")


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
    detail = f"tier {tier}, with the same results as {kind.tier} but slower: "
    remedy = "`bitgist flash` tries each tier afresh; if that fails, upgrade MicroPython"
    return Check("kernels", "warning", detail + "; ".join(status["notes"]), remedy)


def sensor(status: Status, settings: Settings) -> Check:
    found = status["sensor"]
    if not found:
        return Check("sensor", "ok", "none: the host or your main.py supplies the samples")
    if not found["error"]:
        steps = f", in steps of {1000 * found['step_g']:.0f} mg" if "step_g" in found else ""
        channels = f"{found['name']} ({', '.join(found['names'])})"
        return Check("sensor", "ok", f"{channels} at {found['rate_hz']:g} Hz{steps}")
    kind = catalog.kinds().get(status["board"])
    advice = remedy(found, (kind.defaults if kind else {}) | settings, status.get("sensor_reason"))
    return Check("sensor", "failed", found["error"], advice)


def remedy(found: dict[str, Any], wiring: Settings, reason: str | None = None) -> str:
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
    links = listed([f"{wire.upper()} to {_pin(wiring[wire])}" for wire in wires])
    flags = ", ".join(f"--{wire}" for wire in wires)
    others = f" ({', '.join(sensors.CHIPS)})" if "sda" in wires else ""
    if "miso" in wires:
        others = "; a module that ties SDO to GND works only on I2C"
    return f"connect VCC to 3V3, GND to GND, {links}; or correct {flags} or --sensor{others}"


def _pin(pin: int | str) -> str:
    return f"GPIO {pin}" if isinstance(pin, int) else pin


def _measured(ask: Callable[[], Status]) -> tuple[Status, Status]:
    """Two statuses a while apart on the board's clock, which an emulator runs slowly."""
    deadline, elapsed = time.monotonic() + _PATIENCE_SECONDS, 0
    ask()  # wakes the board, which then counts the samples that were waiting in the sensor's FIFO
    first = last = ask()
    while 0 <= elapsed < _MEASURE_MS and time.monotonic() < deadline:
        time.sleep(max(_MEASURE_MS - elapsed, 500) / 1000)
        ask()
        last = ask()
        elapsed = last["uptime_ms"] - first["uptime_ms"]
    return first, last


def _growth(before: Status, after: Status, *counters: str) -> list[int]:
    return [(after[key] - before[key]) & COUNTER_MASK for key in counters]


def _rate(before: Status, after: Status) -> Check:
    samples, missed, ms = _growth(before, after, "samples", "missed", "uptime_ms")
    rate = after["sensor"]["rate_hz"]
    expected = rate * ms / 1000
    detail = f"{1000 * samples / max(ms, 1):.1f} Hz measured, {rate:g} Hz set, {missed} missed"
    if after["sensor"]["error"]:
        return Check("rate", "failed", after["sensor"]["error"], "look for a loose wire")
    if missed > _MISSED_TOLERANCE * expected:
        remedy = "lower --rate or --budget, or call the device more often in your main.py"
        return Check("rate", "failed", detail, f"the board cannot keep up; {remedy}")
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
    found = status["sensor"]
    ends = {u: found["clip"] / s for u, s in zip(found["units"], found["scales"], strict=True)}
    flags = [
        f"{flag} {wider[0]}"
        for unit, flag, ranges in (("g", "--range", RANGES_G), ("dps", "--gyro-range", RANGES_DPS))
        if unit in ends and (wider := [limit for limit in ranges if limit > 1.1 * ends[unit]])
    ]
    wider_range = f"widen the range with `bitgist flash {' '.join(flags)}`"
    remedy = wider_range if flags else "the range can go no wider; damp or scale down the signal"
    return Check("clipping", "warning", detail, remedy)


def _memory(status: Status) -> Check:
    free, kind = status["free_bytes"], catalog.kinds().get(status["board"])
    needed = _WORKING_BYTES + (kind.budget if kind and "model" not in status["slots"] else 0)
    if free >= needed:
        return Check("memory", "ok", f"{free} bytes free")
    detail = f"{free} bytes free, {needed} wanted"
    remedy = "train with a smaller --budget, or import less in boot.py and main.py"
    return Check("memory", "warning" if free >= _WORKING_BYTES else "failed", detail, remedy)


def examine_thoroughly(client: Client, status: Status) -> Iterator[Check]:
    with closing(any_client("virtual", None)) as reference:
        for pack in PACKS:
            yield _guarded(pack, _kernels, client, reference, pack, status["tier"])
    yield _guarded("link", _link, client)
    yield _guarded("flash", _flash, client, status)
    yield _guarded("timing", _timing, client)


def write_report(workspace: Workspace, checks: list[Check], status: Status, log: list[str]) -> Path:
    """What a bug report needs. It holds no sample, model or password."""
    report = {
        "bitgist": version("bitgist"),
        "python": platform.python_version(),
        "system": platform.platform(),
        "checks": [check._asdict() for check in checks],
        "status": {key: value for key, value in status.items() if key != "broker"},
        "log": log,
    }
    workspace.save_json(Path(REPORT).stem, report)
    return workspace.folder / REPORT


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
    found = _ask(client, "kernels", pack, tier)
    expected = _ask(reference, "kernels", pack, "portable")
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
    samples, missed = _growth(before, client.status(), "samples", "missed")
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
    detail = "{free:,} bytes free; {written:,} written in {us:,} us".format_map(found)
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
    first, began = client.status(), time.monotonic()
    time.sleep(_CLOCK_SECONDS)
    (ms,) = _growth(first, client.status(), "uptime_ms")
    pace = ms / 1000 / (time.monotonic() - began)
    detail = f"its clock runs at {pace:.1%} of this computer's; sleeps end up to {late_us} us late"
    if abs(pace - 1) > _CLOCK_TOLERANCE:
        return Check("timing", "warning", detail, "every rate is off by as much; check the image")
    if late_us > _LATEST_WAKE_US:
        return Check("timing", "warning", detail, "use a sensor with a FIFO, or a lower --rate")
    return Check("timing", "ok", detail)
