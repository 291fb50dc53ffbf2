"""The flags and output of the commands that set a board up or serve one, and of `demo`."""

import argparse
import json
import shlex
import signal
import webbrowser
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from threading import Thread
from typing import Any

from bitgist._cli import console, fleet
from bitgist._cli.flags import (
    Arguments,
    Commands,
    Outcome,
    add_port,
    add_reading_options,
    add_replay,
    calls,
    count,
    positive,
)

Serving = Generator[dict[str, Any], None, None]


def add_boards(commands: Commands) -> None:
    handler = calls("_commands.hardware:boards", _show_boards)
    commands.add("boards", handler, "list the attached and the supported boards", "bitgist boards")


def _show_boards(data: dict[str, Any], args: Arguments) -> Outcome:
    attached, supported = data["attached"], data["supported"]
    console.table(list(supported[0]), [list(row.values()) for row in supported])
    console.say()
    for each in attached:
        state = ", in its bootloader" if each["bootloader"] else ""
        console.say(f"{each['port']}: {' or '.join(each['boards'])}{state}")
    if not attached:
        console.say("No board is attached.")
    step = "bitgist flash --sensor mpu6050" if attached else "plug a board in, or try bitgist demo"
    return Outcome(data, step)


def add_flash(commands: Commands) -> None:
    handler = calls("_commands.hardware:flash", _show_flash)
    summary = "install MicroPython if it is absent, then the firmware"
    parser = commands.add("flash", handler, summary, "bitgist flash --sensor mpu6050")
    add_port(parser)
    parser.add_argument(
        "--board",
        help="see `bitgist boards` (default: ask the board); the virtual board takes its limits",
    )
    parser.add_argument(
        "--image", type=Path, metavar="FILE", help="MicroPython, in place of the official download"
    )
    parser.add_argument(
        "--yes",
        action="store_true",
        help="without asking, replace your main.py (keeping a copy) or erase a silent ESP32",
    )
    group = parser.add_argument_group("settings, which settings.json remembers")
    option = partial(group.add_argument, action=_Setting, default=argparse.SUPPRESS)
    parser.set_defaults(settings={})
    option(
        "--sensor",
        help="mpu6050, lis3dh, adxl345, adxl345_spi, lsm6dsox, lsm6dso32, lsm6ds3trc, bmi270, "
        "qmi8658; the microphones inmp441, sph0645, ics43434, analog_mic; adc, none, or your "
        "MODULE.py (default: auto, which looks on the I2C bus)",
    )
    option("--rate", dest="rate_hz", type=positive, metavar="HZ", help="default: 100; sound: 16000")
    option("--range", dest="range_g", type=count, metavar="G", help="2, 4, 8 (default) or 16")
    option(
        "--gyro-range",
        dest="range_dps",
        type=count,
        metavar="DPS",
        help="250, 500, 1000 or 2000 (default)",
    )
    option("--sda", type=_pin, metavar="PIN", help="default: see `bitgist boards`")
    option("--scl", type=_pin, metavar="PIN", help="default: see `bitgist boards`")
    for wire in ("sck", "ws", "sd", "mosi", "miso", "cs"):
        option(f"--{wire}", type=_pin, metavar="PIN", help="of an I2S or SPI sensor")
    option("--gain", type=count, metavar="N", help="of a microphone: 1, 2, 4, 8, 16 or 32")
    option("--adc-pins", type=_pin, nargs="+", metavar="PIN", help="for --sensor adc")
    fleet.add_membership(parser, wifi=True)


class _Setting(argparse.Action):
    """Gathers the settings that are given in one dict, `settings`."""

    def __call__(self, _: object, args: Arguments, value: Any, flag: object = None) -> None:
        args.settings = {**args.settings, self.dest: value}


def _pin(text: str) -> int | str:
    """A Pico's pins are often written GP4, and an ESP32's GPIO4."""
    number = text.upper().removeprefix("GPIO").removeprefix("GP")
    return int(number) if number.isdecimal() else text


def _show_flash(data: dict[str, Any], args: Arguments) -> Outcome:
    if not (sensor := data["sensor"]):
        return Outcome(data, "bitgist import FOLDER")
    if sensor["error"]:
        return Outcome(data, "bitgist doctor, once the sensor is mended")
    taught = "--events lights_on lights_off" if "gain" in sensor else "idle wave shake"
    return Outcome(data, f"bitgist record {taught}")


def add_doctor(commands: Commands) -> None:
    handler = calls("_commands.hardware:doctor", _show_doctor)
    summary = "check the port, firmware, kernels, sensor, rate, memory, alarm and broker"
    parser = commands.add("doctor", handler, summary, "bitgist doctor")
    add_port(parser)
    parser.add_argument(
        "--thorough",
        action="store_true",
        help="also every kernel, the link under load, flash and timing; writes a report",
    )


def _show_doctor(data: dict[str, Any], args: Arguments) -> Outcome:
    if args.thorough:
        console.say(f"For a bug report, attach {data['report']}.")
    if failed := [check["name"] for check in data["checks"] if check["result"] == "failed"]:
        return Outcome(data, f"mend the {failed[0]}, then bitgist doctor", ok=False)
    return Outcome(data, "bitgist watch" if "model" in data["slots"] else "bitgist record LABEL...")


def add_virtual(commands: Commands) -> None:
    parser = commands.add(
        "virtual",
        calls("_commands.hardware:virtual", _serve),
        "serve a virtual board on a loopback port, until stopped",
        "bitgist virtual --replay walk.csv   # then: bitgist watch --port socket://127.0.0.1:PORT",
    )
    add = parser.add_argument
    add("--replay", type=Path, metavar="PATH", help="a file or folder that its sensor loops")
    add("--speed", type=positive, default=1, help="times real time (default: 1)")
    add("--board", metavar="NAME", help="give it this board's limits, as `flash --board` does")
    add("--tcp-port", type=count, default=0, metavar="N", help="default: any that is free")
    fleet.add_membership(parser, wifi=False)
    add_reading_options(parser)
    parser.set_defaults(port="virtual")


def _served(serving: Serving, key: str, args: Arguments, then: Callable[[Any], object]) -> None:
    """Print a server's address, and let it run until Ctrl-C or a signal."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), closing(serving):
        for data in serving:
            print(json.dumps({key: data[key]}) if args.json else data[key], flush=True)
            then(data)


def _serve(serving: Serving, args: Arguments) -> Outcome:
    hint = "Serving until Ctrl-C. In another terminal: bitgist doctor --port {port}"
    _served(serving, "port", args, lambda data: console.note(hint.format_map(data)))
    return Outcome(None, "bitgist sketch --port virtual, for what it has seen")


def add_ui(commands: Commands) -> None:
    parser = commands.add(
        "ui",
        calls("_ui.server:ui", _open),
        "open a live page that shows the signal, and teaches, trains and corrects",
        "bitgist ui\n  bitgist ui --replay walk.csv   # on the virtual board",
    )
    add_replay(parser)
    parser.add_argument("--speed", type=positive, default=1, help="of --replay (default: 1)")
    parser.add_argument("--no-browser", action="store_true", help="only print the page's address")


def _open(serving: Serving, args: Arguments) -> Outcome:
    def browse(data: dict[str, Any]) -> None:
        console.note("Serving until Ctrl-C. Whoever has that address can use the page.")
        if not args.no_browser:  # in a thread, since a browser may return only when it is closed
            Thread(target=webbrowser.open, args=[data["once"]], daemon=True).start()

    _served(serving, "url", args, browse)
    return Outcome(None, "bitgist watch")


def add_demo(commands: Commands) -> None:
    parser = commands.add(
        "demo",
        calls("_commands.demo:demo", _show_demo),
        "run the whole workflow on a virtual board, with a real recording",
        "bitgist demo\n  bitgist demo --keep tour   # then look around in tour/",
    )
    parser.add_argument("--keep", metavar="DIR", type=Path, help="work in this new folder")
    parser.set_defaults(step=_step)


def _show_demo(data: dict[str, Any], args: Arguments) -> Outcome:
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
    return Outcome(data, f"see it on a live page: {first}{live}")


def _step(why: str, command: str) -> dict[str, Any]:
    """Run one command as a user would, and return its JSON."""
    from bitgist._cli.main import parse  # which imports this module

    console.say(f"\n# {why}\n$ bitgist {command}")
    args = parse(shlex.split(command))
    with console.chatter_hidden():
        outcome: Outcome = args.handler(args)
    return outcome.data or {}
