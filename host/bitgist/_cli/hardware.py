"""The flags and output of `boards`, `flash`, `doctor` and `virtual`."""

import json
import signal
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bitgist._cli import console, fleet
from bitgist._cli.flags import (
    Arguments,
    Commands,
    Outcome,
    add_port,
    add_reading_options,
    count,
    positive,
    reading_options,
)
from bitgist._errors import BitgistError

if TYPE_CHECKING:
    from collections.abc import Iterator

    from bitgist._board.doctor import Check

_WIRES = ("sck", "ws", "sd", "mosi", "miso", "cs")  # of I2S and SPI
_SETTINGS = ("sensor", "rate_hz", "range_g", "range_dps", "gain", "sda", "scl", "adc_pins", *_WIRES)

_FASTEST = 100


def add_hardware(commands: Commands) -> None:
    commands.add("boards", boards, "list the attached and the supported boards", "bitgist boards")

    parser = commands.add(
        "flash",
        flash,
        "install MicroPython if it is absent, then the firmware",
        "bitgist flash --sensor mpu6050",
    )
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
    option = parser.add_argument_group("settings, which settings.json remembers").add_argument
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
    option("--scl", type=_pin, metavar="PIN")
    for wire in _WIRES:
        option(f"--{wire}", type=_pin, metavar="PIN", help="of an I2S or SPI sensor")
    option("--gain", type=count, metavar="N", help="of a microphone: 1, 2, 4, 8, 16 or 32")
    option("--adc-pins", type=_pin, nargs="+", metavar="PIN", help="for --sensor adc")
    fleet.add_membership(parser, wifi=True)

    summary = "check the port, firmware, kernels, sensor, rate, clipping and memory"
    parser = commands.add("doctor", doctor, summary, "bitgist doctor")
    add_port(parser)
    parser.add_argument(
        "--thorough",
        action="store_true",
        help="also every kernel, the link under load, flash and timing; writes a report",
    )


def boards(args: Arguments) -> Outcome:
    from bitgist._board import catalog, discovery

    attached: list[dict[str, Any]] = [
        {"port": found.port, "bootloader": in_bootloader, "boards": [k.name for k in found.kinds]}
        for in_bootloader, find in ((False, discovery.serial_ports), (True, discovery.bootloaders))
        for found in find()
    ]
    supported = [
        {
            "name": kind.name,
            "title": kind.title,
            "tier": kind.tier,
            **{pin: kind.defaults[pin] for pin in ("sda", "scl")},
            "adc": kind.defaults["adc_pins"][0],
        }
        for kind in catalog.kinds().values()
    ]
    console.table(list(supported[0]), [list(row.values()) for row in supported])
    console.say()
    for each in attached:
        state = ", in its bootloader" if each["bootloader"] else ""
        console.say(f"{each['port']}: {' or '.join(each['boards'])}{state}")
    if not attached:
        console.say("No board is attached.")
    step = "bitgist flash --sensor mpu6050" if attached else "plug a board in, or try bitgist demo"
    return Outcome({"attached": attached, "supported": supported}, step)


def flash(args: Arguments) -> Outcome:
    from bitgist._board import catalog, sensors
    from bitgist._board import doctor as checks
    from bitgist._board.client import open_client
    from bitgist._board.doctor import broker, kernels
    from bitgist._board.flash.installer import Installer, Joining
    from bitgist._board.virtual import flash_like

    given = {key: value for key in _SETTINGS if (value := getattr(args, key)) is not None}
    if looks_for_sensor := args.sensor == "auto":
        del given["sensor"]
    changes = sensors.checked(given)
    kind = catalog.kind_named(args.board) if args.board not in (None, "virtual") else None
    wiring: sensors.Settings
    membership = _membership(args, for_flash=True)
    if "virtual" in (args.port, args.board):
        console.note("The virtual board always runs this firmware; --replay FILE is its sensor.")
        if "sensor" in changes and "rate_hz" in changes:
            sensors.require_rate(changes["sensor"], changes["rate_hz"])
        port, wiring, written = "virtual", {}, 0
        installation = flash_like(kind, args.folder, bool(membership)) if args.board else None
    else:
        port, wiring, written, installation = Installer(
            args.folder,
            kind,
            args.image,
            changes,
            note=console.note,
            ask=console.confirm,
            permit=lambda question: args.yes or console.confirm(question),
            progress=console.progress,
            joining=Joining(membership, leaves=args.broker == "none"),
            looks_for_sensor=looks_for_sensor,
            disarm=args.disarm,
        ).install(args.port)

    with closing(open_client(port, args.folder)) as client:
        status = _welcome(args, client) if membership else client.status()
    console.say(f"Firmware {status['firmware']} runs on {port}; {written} files were written.")
    if installation and installation.lacks:
        console.say(
            f"It has no room for these front ends: {', '.join(installation.lacks)}. "
            f"{installation.flash_bytes:,} bytes of flash are left for models and sums."
        )
    sensor = checks.sensor(status, wiring)
    for check in (kernels(status), sensor, *broker(status)):
        _show(check)
    if sensor.result != "ok":
        step = "bitgist doctor, once the sensor is mended"
    elif wiring.get("sensor") in sensors.MICROPHONES:
        step = "bitgist record --events lights_on lights_off"
    else:
        step = "bitgist record idle wave shake" if status["sensor"] else "bitgist import FOLDER"
    data = {key: status[key] for key in ("tier", "board", "firmware", "sensor")}
    return Outcome({**data, "port": port, "files_written": written}, step)


def doctor(args: Arguments) -> Outcome:
    from bitgist._board.doctor import logged, write_report

    found: dict[str, Any] = {}
    checks = []
    with logged() as log:
        for check in _examine(args, found):
            _show(check)
            checks.append(check)
    failed = [check for check in checks if check.result == "failed"]
    data = {"ok": not failed, "tier": found.get("tier"), "checks": [c._asdict() for c in checks]}
    if args.thorough:
        data["report"] = str(write_report(args.folder, checks, found, log))
        console.say(f"For a bug report, attach {data['report']}.")
    if failed:
        return Outcome(data, f"mend the {failed[0].name}, then bitgist doctor", ok=False)
    return Outcome(
        data, "bitgist watch" if "model" in found["slots"] else "bitgist record LABEL..."
    )


def _examine(args: Arguments, status: dict[str, Any]) -> "Iterator[Check]":
    """Yield each check as it is made, and keep the board's latest status in `status`."""
    from bitgist._board import discovery, sensors
    from bitgist._board.client import FIRMWARE_VERSION, open_client
    from bitgist._board.doctor import Check, examine, examine_thoroughly

    wiring = sensors.load_settings(args.folder / sensors.SETTINGS_FILE) or {}
    stage = "port"
    try:
        port = args.port or discovery.find_port()
        if port != "virtual" and "://" not in port:
            discovery.open_port(port).close()
        yield Check("port", "ok", port)
        stage = "firmware"
        with closing(open_client(port, args.folder, any_firmware=True)) as client:

            def ask() -> dict[str, Any]:
                latest = client.status()
                status.update(latest)
                return latest

            yield from examine(ask, wiring)
            if args.thorough and status["firmware"] == FIRMWARE_VERSION:
                yield from examine_thoroughly(client, status)
    except BitgistError as error:
        cause, _, remedy = str(error).partition("; ")
        yield Check(stage, "failed", cause, remedy or "run `bitgist flash`")


def _show(check: "Check") -> None:
    console.say(f"{check.result:8}{check.name:10}{check.detail}")
    if check.remedy:
        console.say(f"{'':18}{check.remedy}")


def _pin(text: str) -> int | str:
    """A Pico's pins are often written GP4, and an ESP32's GPIO4."""
    number = text.upper().removeprefix("GPIO").removeprefix("GP")
    return int(number) if number.isdecimal() else text


def add_serving(commands: Commands) -> None:
    parser = commands.add(
        "virtual",
        _serve,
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


def _serve(args: Arguments) -> Outcome:
    from bitgist._board import catalog
    from bitgist._board.virtual import VirtualPort, flash_like, serve
    from bitgist._cli import session
    from bitgist._commands.evaluate import as_played
    from bitgist._commands.playing import timed
    from bitgist._folder.windows import Shape, fit_input

    if args.speed > _FASTEST or args.tcp_port > 65535:
        raise BitgistError(f"--speed goes up to {_FASTEST}, and --tcp-port to 65535")
    membership = _membership(args, for_flash=False)
    if args.board:
        kind = None if args.board == "virtual" else catalog.kind_named(args.board)
        flash_like(kind, args.folder, bool(membership))
    with session.of(args) as work:
        find, replay = work.workspace.find, None
        if takes := work.replayed(args.replay, reading_options(args)):
            known = find("encoder") or find("model") or find("sketcher")
            input = known.input if known else fit_input(takes, Shape(), console.note)
            replay, model = work.replay_of(takes, timed(input, takes), args.speed), find("model")
            if replay and model and model.input.runs_beside(input):
                replay = replay._replace(takes=as_played(model, takes, replay.takes))

    def announce(url: str) -> None:
        print(json.dumps({"port": url}) if args.json else url, flush=True)
        console.note(f"Serving until Ctrl-C. In another terminal: bitgist doctor --port {url}")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        closing(VirtualPort(args.folder, replay, membership=membership)) as board,
    ):
        if membership:
            _equip(args, board)
        serve(board, args.tcp_port, announce)
    return Outcome(None, "bitgist sketch --port virtual, for what it has seen")


def _membership(args: Arguments, for_flash: bool) -> Any:
    from bitgist._cli import session
    from bitgist._commands.fleet import membership

    flags = args.broker, args.name, args.ca, args.allow_plain_password, args.new_key
    with session.of(args) as work:
        work.port = "virtual" if args.board == "virtual" else work.port
        return membership(work, *flags, getattr(args, "wifi", None), for_flash)


def _welcome(args: Arguments, client: Any) -> dict[str, Any]:
    from bitgist._cli import session
    from bitgist._commands.fleet import welcome

    with session.of(args) as work:
        return welcome(work, client)


def _equip(args: Arguments, port: Any) -> None:
    from bitgist._board.client import client_on
    from bitgist._commands.fleet import equip
    from bitgist._folder.workspace import Workspace

    equip(client_on(port, "the virtual port"), Workspace(args.folder), console.note)
