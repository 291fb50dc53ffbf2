"""Puts MicroPython itself on a board."""

import importlib.util
import os
import struct
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path

from bitgist._board import discovery
from bitgist._board.catalog import Kind
from bitgist._errors import BitgistError
from bitgist._folder.atomic import write_atomically
from bitgist._words import note

Ask = Callable[[str], bool]

_RESTART_SECONDS = 20.0
_LARGEST_IMAGE = 32 << 20
_UF2_HEADER = struct.Struct("<8s12xIII480x")  # magic, block number, block count, family
_UF2_MAGIC = b"UF2\nWQ]\x9e"
_ESP_MAGIC = b"\xe9"
_ESP_PARTITIONS_AT, _ESP_PARTITION_MAGIC = 0x8000, b"\xaa\x50"


def bootloader(port: str | None) -> discovery.Attached | None:
    """The UF2 drive that `port` names; without a port, the one that is attached."""
    if port and Path(port).is_dir():
        if drive := discovery.bootloader(Path(port)):
            return drive
        raise BitgistError(f"{port} is not the drive of a known bootloader; see `bitgist boards`")
    drives = [] if port else discovery.bootloaders()
    if len(drives) > 1:
        names = ", ".join(drive.port for drive in drives)
        raise BitgistError(f"several boards are in their bootloaders ({names}); give --port")
    return drives[0] if drives else None


def install_by_uf2(
    drive: discovery.Attached, kind: Kind | None, image: Path | None, ask: Ask
) -> str:
    """Returns the port on which the board then appears."""
    plain, *variants = drive.kinds
    kind = kind or next((each for each in variants if ask(f"Is it a {each.title}?")), plain)
    if kind not in drive.kinds:
        raise BitgistError(f"{drive.port} is a {plain.title}, not a {kind.title}; check --board")
    note(f"Installing MicroPython for the {kind.title} on {drive.port}.")
    data, others = obtain(kind, image).read_bytes(), _ports()
    file = Path(drive.port, "micropython.uf2").open("wb")  # noqa: SIM115
    try:
        with file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
    except OSError:
        # The board restarts on the last block, and may take its drive away before the file closes.
        if discovery.bootloader(Path(drive.port)):
            raise
    return _new_port(others)


def install_by_esptool(port: str, kind: Kind | None, image: Path | None, permit: Ask) -> str:
    """Returns the port on which the board then appears."""
    attached = dict(discovery.serial_ports()).get(port, [])
    kind = kind or (attached[0] if len(attached) == 1 else None)
    silent = f"MicroPython does not answer on {port}"
    if not kind:
        choices = " or ".join(kind.name for kind in attached) or "NAME"
        raise BitgistError(f"{silent}; to install it, say what this is with --board {choices}")
    if kind.micropython.method != "esptool":
        raise BitgistError(f"{silent}; to install it, {manual_steps(kind, image)}")
    if not permit(f"{silent}. Erase everything on this {kind.title} and install it?"):
        raise BitgistError(f"{silent}; add --yes to erase the board and install it")
    note(f"Installing MicroPython for the {kind.title}; this takes about a minute.")
    others = _ports() - {port}
    run_esptool(kind, obtain(kind, image), port)
    # A chip with its own USB comes back as a new device, perhaps under another name.
    return _new_port(others) if attached else port


def obtain(kind: Kind, given: Path | None) -> Path:
    """The user's image, or the official one, which is downloaded once."""
    if given:
        with given.open("rb") as file:
            _check(kind, file.read(_LARGEST_IMAGE), given)
        return given
    url = kind.micropython.image
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = cache / "bitgist" / "images" / url.rpartition("/")[2]
    if not path.exists():
        try:
            with urllib.request.urlopen(url, timeout=30) as response:
                image = response.read(_LARGEST_IMAGE)
                if response.length:
                    raise HTTPException("it ended early")
        except (OSError, HTTPException) as error:
            raise BitgistError(
                f"{url} could not be downloaded ({error}); "
                "fetch it some other way and give it with --image FILE"
            ) from None
        _check(kind, image, url)
        write_atomically(path, image)
    return path


def run_esptool(kind: Kind, image: Path, port: str) -> None:
    """Erase the whole flash, and write the image."""
    if not importlib.util.find_spec("esptool"):
        raise BitgistError(f"a blank {kind.title} needs esptool; run `pip install esptool`")
    command = [sys.executable, "-m", "esptool", "--chip", kind.chip.lower(), "--port", port]
    command += ["--baud", "460800", "--after", kind.micropython.after]
    command += ["write-flash", "--erase-all", hex(kind.micropython.offset), str(image.resolve())]
    done = subprocess.run(command, input="", capture_output=True, text=True, errors="replace")
    if done.returncode:
        complaint = " ".join((done.stderr or done.stdout).split())[-300:]
        raise BitgistError(
            f"esptool failed ({complaint}); check --board, hold the BOOT button while you plug the "
            "board in, and flash again"
        )


def manual_steps(kind: Kind, image: Path | None) -> str:
    """What the user must do before bitgist can reach a board that has no MicroPython."""
    if kind.micropython.method == "uf2":
        return (
            "hold BOOTSEL while you plug it in, and flash again; if its drive is not found, "
            "mount it and give its path as --port"
        )
    if kind.micropython.method == "esptool":
        return "plug it in with a cable that carries data, or name its --port"
    url = kind.micropython.image
    download = "" if image else f"download {url}, "
    return (
        f"{download}connect BOOT0 to 3V3, press RST, run `dfu-util --alt 0 -D "
        f"{image or url.rpartition('/')[2]}`, disconnect BOOT0, press RST, and flash again"
    )


def _check(kind: Kind, image: bytes, source: object) -> None:
    if kind.micropython.method == "uf2":
        headers = [] if len(image) % _UF2_HEADER.size else _UF2_HEADER.iter_unpack(image)
        is_whole = any(
            (magic, number + 1, family) == (_UF2_MAGIC, blocks, kind.micropython.family)
            for magic, number, blocks, family in headers
        )
    else:  # a bootloader and a partition table; esptool checks that they suit the chip
        partitions = image[_ESP_PARTITIONS_AT - kind.micropython.offset :]
        is_whole = image.startswith(_ESP_MAGIC) and partitions.startswith(_ESP_PARTITION_MAGIC)
    if not is_whole:
        raise BitgistError(
            f"{source} is not a whole MicroPython image for the {kind.title}; "
            f"check --board, or give a copy of {kind.micropython.image} with --image FILE"
        )


def _ports() -> set[str]:
    return {found.port for found in discovery.serial_ports()}


def _new_port(others: set[str]) -> str:
    deadline = time.monotonic() + _RESTART_SECONDS
    while time.monotonic() < deadline:
        seen = _ports() - others
        time.sleep(0.5)  # a port is listed a moment before the user is given access to it
        if steady := seen & _ports():
            return min(steady)
    raise BitgistError(
        "MicroPython was written, but the board's serial port has not appeared; "
        "unplug the board, plug it in without holding a button, and flash again"
    )
