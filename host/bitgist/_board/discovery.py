"""Finds attached boards, without sending them anything, and opens their ports."""

import errno
import os
import re
import string
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import serial
from serial.tools import list_ports

from bitgist._board.catalog import Kind, kinds
from bitgist._errors import BitgistError

_MOUNTS = ("media/*", "media/*/*", "run/media/*/*", "mnt/*", "Volumes/*")


class Attached(NamedTuple):
    port: str  # a serial device, or a bootloader's drive
    kinds: list[Kind]  # what it may be: several boards share their USB ids


class _Serial(serial.Serial):
    def close(self) -> None:
        """RTS without DTR resets an ESP32, and Windows, left to itself, clears DTR first."""
        with suppress(OSError):  # unplugged, or a pseudo-terminal
            self.rts = False
            self.dtr = False
        super().close()


def serial_ports() -> list[Attached]:
    found = []
    for port in sorted(list_ports.comports()):
        usb = f"{port.vid or 0:04x}:{port.pid or 0:04x}"
        if candidates := [kind for kind in kinds().values() if usb in kind.usb]:
            found.append(Attached(port.device, candidates))
    return found


def bootloader(folder: Path) -> Attached | None:
    """The board whose UF2 drive `folder` is."""
    try:
        info = (folder / "INFO_UF2.TXT").read_text(encoding="latin-1")
    except OSError:
        return None
    ids = re.findall(r"Board-ID: *(\S+)", info)
    candidates = [kind for kind in kinds().values() if kind.micropython.drive in ids]
    return Attached(str(folder), candidates) if candidates else None


def bootloaders() -> list[Attached]:
    return [found for folder in _drives() if (found := bootloader(folder))]


def find_port() -> str:
    """The port of the one attached board."""
    ports = [found.port for found in serial_ports()]
    if len(ports) > 1:
        raise BitgistError(f"several boards are attached ({', '.join(ports)}); give --port")
    if ports:
        return ports[0]
    if bootloaders():
        raise BitgistError("the board is in its bootloader; run `bitgist flash` to set it up")
    raise BitgistError(
        "no board was found; plug one in with a cable that carries data (a new Pico: hold BOOTSEL "
        "meanwhile, then run `bitgist flash`), name it with --port, or use --port virtual"
    )


def open_port(port: str) -> serial.Serial:
    """Open a serial device or pyserial URL for this program alone."""
    try:
        opener = serial.serial_for_url if "://" in port else _Serial
        return opener(port, 115200, timeout=0.05, write_timeout=10, exclusive=True)
    except (OSError, ValueError) as error:
        code = getattr(error, "errno", None)
        # Windows reports a port that is in use as "access denied", and pyserial keeps no code.
        denied = code is None and "PermissionError" in str(error)
        if denied or code in (errno.EBUSY, errno.EAGAIN):
            problem = f"is in use by {_holder(port)}; close that and try again"
        elif code == errno.EACCES:
            problem = f"may not be opened by this user; {_permission_remedy(port)}"
        elif code == errno.ENOENT:
            problem = "does not exist; plug the board in, and see `bitgist boards` for its port"
        else:
            problem = f"cannot be opened ({error}); see `bitgist boards` for the attached ports"
        raise BitgistError(f"the port {port} {problem}") from None


def _drives() -> list[Path]:
    if os.name == "nt":
        return [Path(f"{letter}:/") for letter in string.ascii_uppercase[3:]]
    return [folder for pattern in _MOUNTS for folder in Path("/").glob(pattern)]


def _holder(port: str) -> str:
    device = os.path.realpath(port)
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # another user's, or just ended
            if any(os.readlink(link) == device for link in (process / "fd").iterdir()):
                return f"{(process / 'comm').read_text().strip()} (process {process.name})"
    return "another program, such as Thonny, mpremote, a serial monitor or another bitgist"


def _permission_remedy(port: str) -> str:
    try:
        group = Path(port).group()
    except (OSError, KeyError):
        group = "root"
    if group == "root":
        return "give your user access to it, for example with a udev rule"
    return f"join its group with `sudo usermod -aG {group} $USER`, then log out and in again"
