"""What `doctor` says about a sensor, from the part of a board's status that describes it."""

import math
from typing import Any, Literal

from bitgist._board import sensors
from bitgist_shared.messages import COUNTER_MASK

Found = dict[str, Any]
Verdict = tuple[str, Literal["ok", "warning", "failed"], str, str]  # as `doctor.Check`

_FULL_SCALE_RMS = 32768 / math.sqrt(2)
_FULL_SCALE_SPL = 120  # of all three I2S microphones, which give -26 dBFS at 94 dB
_CLIPPED_TOLERANCE = 0.001


def described(found: Found) -> str:
    steps = f", in steps of {1000 * found['step_g']:.0f} mg" if "step_g" in found else ""
    return f"{found['name']} ({', '.join(found['names'])}) at {found['rate_hz']:g} Hz{steps}"


def remedy(found: Found, wiring: dict[str, Any]) -> str:
    """For a sensor that reports an error. `wiring` is the board's settings, with its defaults."""
    name, error = str(wiring.get("sensor", found["name"])), found["error"]
    if "with Device()" in error:
        return "in your main.py, write `with Device() as device:`"
    if "gravity reads" in error:
        return f"flash with --sensor {'lsm6dsox' if name == 'lsm6dso32' else 'lsm6dso32'}"
    if "is defective" in error:
        return "replace it; chips that give this id are rejects"
    if "configuration file" in error:
        return "put Bosch's bmi270.c in the working folder, and flash again"
    if name == "analog_mic" and "adc_pins" in wiring:
        out = _pin(wiring["adc_pins"][0])
        return f"connect VCC to 3V3, GND to GND and OUT to {out}, or flash with other --adc-pins"
    if name == "adc":
        return "flash again with --adc-pins that have an ADC"
    wires = sensors.wires(name) or (sensors.wires("mpu6050") if "g" in found["units"] else ())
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


def hearing(first: dict[str, Any], last: dict[str, Any]) -> list[Verdict]:
    """A microphone's level and channel, and its clipping between two statuses of its board."""
    before, after = first["sensor"], last["sensor"]
    samples = (last["samples"] - first["samples"]) & COUNTER_MASK
    gain = after["gain"]
    dbfs = 20 * math.log10(max(before["level"], after["level"], 0.1) / _FULL_SCALE_RMS)
    level = f"{dbfs:.0f} dBFS at a gain of {gain}"
    if after["name"] in sensors.I2S_MICROPHONES:
        level += f", or about {_FULL_SCALE_SPL + dbfs - 20 * math.log10(gain):.0f} dB SPL"
    verdicts: list[Verdict] = [("level", "ok", level, "")]
    if after.get("channel") == "right":
        detail = "the microphone sends on the right channel, so the board listens there"
        verdicts.append(("channel", "warning", detail, "connect L/R (SEL) to GND for the left one"))
    clipped = (after["clipped"] - before["clipped"]) & COUNTER_MASK
    detail = f"{clipped} of {samples} samples clipped"
    if clipped <= _CLIPPED_TOLERANCE * samples:
        return [*verdicts, ("clipping", "ok", detail, "")]
    advice = "move the microphone away from the sound"
    if gain > 1:
        advice += f", or run `bitgist flash --gain {max(gain // 4, 1)}`"
    return [*verdicts, ("clipping", "warning", detail, advice)]


def _pin(pin: int | str) -> str:
    return f"GPIO {pin}" if isinstance(pin, int) else pin
