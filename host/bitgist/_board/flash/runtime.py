"""Puts MicroPython itself on a board."""

import importlib.util
import os
import struct
import subprocess
import sys
import urllib.request
from http.client import HTTPException
from pathlib import Path

from bitgist._board.catalog import Kind
from bitgist._errors import BitgistError
from bitgist._folder.atomic import write_atomically

_LARGEST_IMAGE = 32 << 20
_UF2_BLOCK = 512
_UF2_HEADER = struct.Struct("<8s12xIII480x")  # magic, block number, block count, family
_UF2_MAGIC = b"UF2\nWQ]\x9e"
_ESP_MAGIC = b"\xe9"
_ESP_PARTITIONS_AT, _ESP_PARTITION_MAGIC = 0x8000, b"\xaa\x50"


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


def copy_uf2(image: Path, drive: Path) -> None:
    data, file = image.read_bytes(), (drive / "micropython.uf2").open("wb")
    try:
        with file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
    except OSError:
        # The board restarts on the last block, and may take its drive away before the file closes.
        if (drive / "INFO_UF2.TXT").exists():
            raise


def run_esptool(kind: Kind, image: Path, port: str) -> None:
    """Erase the whole flash, and write the image."""
    if not importlib.util.find_spec("esptool"):
        raise BitgistError(
            f"installing MicroPython on an {kind.title} needs esptool; run `pip install esptool`"
        )
    done = subprocess.run(
        [
            *(sys.executable, "-m", "esptool", "--chip", kind.chip.lower(), "--port", port),
            *("--baud", "460800", "--after", kind.micropython.after, "write-flash", "--erase-all"),
            *(hex(kind.micropython.offset), str(image.resolve())),
        ],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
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
    if not (_is_uf2_for if kind.micropython.method == "uf2" else _is_esp_for)(kind, image):
        raise BitgistError(
            f"{source} is not a whole MicroPython image for the {kind.title}; "
            f"check --board, or give a copy of {kind.micropython.image} with --image FILE"
        )


def _is_uf2_for(kind: Kind, image: bytes) -> bool:
    if len(image) % _UF2_BLOCK:
        return False
    return any(
        (magic, number + 1, family) == (_UF2_MAGIC, blocks, kind.micropython.family)
        for magic, number, blocks, family in _UF2_HEADER.iter_unpack(image)
    )


def _is_esp_for(kind: Kind, image: bytes) -> bool:
    """An image with a bootloader and a partition table. esptool checks that it suits the chip."""
    partitions = image[_ESP_PARTITIONS_AT - kind.micropython.offset :]
    return image.startswith(_ESP_MAGIC) and partitions.startswith(_ESP_PARTITION_MAGIC)
