"""The flags and output of the commands that set a board up or serve one, and of `demo`."""

import argparse
import json
import shlex
import webbrowser
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from pathlib import Path
from threading import Thread
from typing import Any

from bitgist._cli import console
from bitgist._cli.flags import PORT, READING, REPLAY, count, number, path, positive, whole
from bitgist._cli.fleet import MEMBERSHIP
from bitgist._cli.parser import (
    Arguments,
    Data,
    Failure,
    Flag,
    command,
    defaults,
    flag,
    group,
    switch,
)

Serving = Generator[Data, None, None]

_WIRES = ("sda", "scl", "sck", "ws", "sd", "mosi", "miso", "cs")
_SPEED = number("--speed", "of --replay, in times real time (default: 1)", default=1)


@command(
    "_commands.demo:demo",
    "bitgist demo",
    "bitgist demo --keep tour   # then look around in tour/",
    path("--keep", "work in this new folder", "DIR"),
)
def demo(data: Data, args: Arguments) -> str:
    """Run the whole workflow on a virtual board, with a real recording."""
    events = data["events"]
    console.say(
        f"\nOn people it was never taught, the board was right {data['accuracy']:.0%} of the time, "
        f"with {data['mismatches']} mismatches against the host.\nThe states from its sketch have "
        f"{data['sse_ratio']:.2f} times the squared error of k-means on every window.\n"
        f"Of {events['expected']} made-up gestures on a stream, {events['hit']} fired once and "
        f"right, with {events['false']} false fires."
    )
    gestures = (args.keep or Path("tour")) / "gestures"
    live = shlex.join(["bitgist", "ui", "-C", str(gestures), "--replay", f"{gestures}/stream.csv"])
    first = "" if args.keep else "bitgist demo --keep tour, then "
    return f"see it on a live page: {first}{live}"


@command("_commands.hardware:boards", "bitgist boards")
def boards(data: Data, args: Arguments) -> str:
    """List the attached and the supported boards."""
    attached, supported = data["attached"], data["supported"]
    console.table(list(supported[0]), [list(row.values()) for row in supported])
    console.say()
    for each in attached:
        state = ", in its bootloader" if each["bootloader"] else ""
        console.say(f"{each['port']}: {' or '.join(each['boards'])}{state}")
    if not attached:
        console.say("No board is attached.")
    return "bitgist flash --sensor mpu6050" if attached else "plug a board in, or try bitgist demo"


class _Setting(argparse.Action):
    """Gathers the settings that are given in one dict, `settings`."""

    def __call__(self, _: object, args: Any, value: Any, flag: object = None) -> None:
        args.settings = {**args.settings, self.dest: value}


def _setting(name: str, help: str, type: Callable[[str], object], **options: Any) -> Flag:
    return flag(name, help, type=type, action=_Setting, default=argparse.SUPPRESS, **options)


def _pin(text: str) -> int | str:
    """A Pico's pins are often written GP4, and an ESP32's GPIO4."""
    digits = text.upper().removeprefix("GPIO").removeprefix("GP")
    return int(digits) if digits.isdecimal() else text


@command(
    "_commands.flash:flash",
    "bitgist flash --sensor mpu6050",
    PORT,
    flag("--board", "see `bitgist boards` (default: ask it); the virtual board takes its limits"),
    path("--image", "MicroPython, in place of the official download", "FILE"),
    switch("--yes", "replace your main.py (keeping a copy) or erase a silent ESP32, unasked"),
    group(
        "settings, which settings.json remembers",
        _setting(
            "--sensor",
            "mpu6050, lis3dh, adxl345, adxl345_spi, lsm6dsox, lsm6dso32, lsm6ds3trc, bmi270, "
            "qmi8658; the microphones inmp441, sph0645, ics43434, analog_mic; adc, none, or your "
            "MODULE.py (default: auto, which looks on the I2C bus)",
            str,
        ),
        _setting("--rate", "default: 100; sound: 16000", positive, dest="rate_hz"),
        _setting("--range", "2, 4, 8 (default) or 16", count, dest="range_g"),
        _setting("--gyro-range", "250, 500, 1000 or 2000 (default)", count, dest="range_dps"),
        *(_setting(f"--{wire}", "a pin (default: see `bitgist boards`)", _pin) for wire in _WIRES),
        _setting("--gain", "of a microphone: 1, 2, 4, 8, 16 or 32", count),
        _setting("--adc-pins", "for --sensor adc", _pin, nargs="+", metavar="PIN"),
    ),
    defaults(settings={}),
    MEMBERSHIP,
    flag("--wifi", "the network's name; its password is in BITGIST_WIFI_PASSWORD, or is asked for"),
)
def flash(data: Data, args: Arguments) -> str:
    """Install MicroPython if it is absent, then the firmware."""
    if not (sensor := data["sensor"]):
        return "bitgist import FOLDER"
    if sensor["error"]:
        return "bitgist doctor, once the sensor is mended"
    taught = "--events lights_on lights_off" if "gain" in sensor else "idle wave shake"
    return f"bitgist record {taught}"


@command(
    "_commands.hardware:doctor",
    "bitgist doctor",
    PORT,
    switch("--thorough", "also every kernel, the link under load, flash and timing, in a report"),
)
def doctor(data: Data, args: Arguments) -> str:
    """Check the port, firmware, kernels, sensor, rate, memory, alarm and broker."""
    if args.thorough:
        console.say(f"For a bug report, attach {data['report']}.")
    if failed := [check["name"] for check in data["checks"] if check["result"] == "failed"]:
        return Failure(f"mend the {failed[0]}, then bitgist doctor")
    return "bitgist watch" if "model" in data["slots"] else "bitgist record LABEL..."


def _served(serving: Serving, key: str, args: Arguments, then: Callable[[Any], object]) -> None:
    """Print a server's address, and let it run until Ctrl-C or a signal."""
    with suppress(KeyboardInterrupt), closing(serving):
        for data in serving:
            print(json.dumps({key: data[key]}) if args.json else data[key], flush=True)
            then(data)


@command(
    "_ui.server:ui",
    "bitgist ui",
    "bitgist ui --replay walk.csv   # on the virtual board",
    REPLAY,
    _SPEED,
    switch("--no-browser", "only print the page's address"),
)
def ui(serving: Serving, args: Arguments) -> str:
    """Open a live page that shows the signal, and teaches, trains and corrects."""

    def browse(data: Data) -> None:
        console.note("Serving until Ctrl-C. Whoever has that address can use the page.")
        if not args.no_browser:  # in a thread, since a browser may return only when it is closed
            Thread(target=webbrowser.open, args=[data["once"]], daemon=True).start()

    _served(serving, "url", args, browse)
    return "bitgist watch"


@command(
    "_commands.hardware:virtual",
    "bitgist virtual --replay walk.csv   # then: bitgist watch --port socket://127.0.0.1:PORT",
    path("--replay", "a file or folder that its sensor loops"),
    _SPEED,
    flag("--board", "give it this board's limits, as `flash --board` does"),
    whole("--tcp-port", "default: any that is free", default=0),
    MEMBERSHIP,
    READING,
    defaults(port="virtual"),
)
def virtual(serving: Serving, args: Arguments) -> str:
    """Serve a virtual board on a loopback port, until stopped."""
    hint = "Serving until Ctrl-C. In another terminal: bitgist doctor --port {port}"
    _served(serving, "port", args, lambda data: console.note(hint.format_map(data)))
    return "bitgist sketch --port virtual, for what it has seen"
