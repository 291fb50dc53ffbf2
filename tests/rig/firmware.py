"""The firmware as `bitgist flash` installs it on a Pico, to preload the emulator with."""

from bitgist._board import catalog, sensors
from bitgist._board.flash import build, parts
from bitgist._board.flash.files import MAIN, SETTINGS, Space
from bitgist._paths import FIRMWARE

PICO = build.Target(6, 3, "armv6m")


def modules(driver: str) -> dict[str, bytes]:
    """Only those that a Pico with this sensor gets."""
    pico = catalog.kind_named("pico")
    blank = Space(pico.limits.block_bytes, pico.limits.flash_bytes, stored=0)
    return parts.select(pico, PICO, blank, driver).files


def files(main: bool = False, target: build.Target = PICO, **chosen: object) -> dict[str, bytes]:
    """The files by path. With `main` the firmware starts at boot; `chosen` are its settings."""
    found = build.build(catalog.kind_named("pico"), target)
    found[SETTINGS] = sensors.dump({"sensor": "none", **chosen})
    if main:
        found[MAIN] = (FIRMWARE / "main.py").read_bytes()
    return found
