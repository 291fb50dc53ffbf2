"""`flash` and the serial port, against mocks that have an ESP32's and a Pyboard's habits."""

import re
import subprocess
import sys
import time

import pytest
import serial

from bitgist._board import catalog, discovery
from bitgist._board.flash import repl, runtime
from bitgist._errors import BitgistError
from rig.installing import PYBOARD, board, install

NATIVE_USB = ("esp32_s3", "esp32_c3")


def test_the_s3s_image_is_one_that_finds_the_size_of_its_flash():
    """Until 1.26 the plain image's partition table went up to 8 MB."""
    release = re.search(
        r"-v(\d+)\.(\d+)\.\d+\.bin$", catalog.kind_named("esp32_s3").micropython.image
    )
    assert tuple(map(int, release.groups())) >= (1, 26)


class HeldBootChip:
    """Started with BOOT held, on its own USB. Only a watchdog's reset samples the pin again."""

    in_bootloader = True

    def esptool(self, command, **_):
        self.command = command
        after = command[command.index("--after") + 1] if "--after" in command else "hard-reset"
        self.in_bootloader = after != "watchdog-reset"
        return subprocess.CompletedProcess(command, 0)


@pytest.mark.slow
@pytest.mark.parametrize("name", NATIVE_USB)
def test_a_chip_that_was_started_with_boot_held_leaves_its_bootloader(name, tmp_path, monkeypatch):
    chip, image = HeldBootChip(), tmp_path / "image.bin"
    image.write_bytes(b"\xe9")
    with monkeypatch.context() as mocked:
        mocked.setattr(subprocess, "run", chip.esptool)
        runtime.run_esptool(catalog.kind_named(name), image, str(tmp_path / "absent"))
    assert not chip.in_bootloader
    real = subprocess.run(chip.command, capture_output=True, text=True)
    assert chip.command[0] == sys.executable and "Could not open" in real.stdout + real.stderr


def test_closing_the_port_on_windows_does_not_reset_an_esp32(monkeypatch):
    """Its circuit pulls EN low while RTS is set and DTR is not. Windows clears DTR first."""
    lines, resets = {}, []

    def drive(line, level):
        lines[line] = level
        if lines == {"rts": True, "dtr": False}:
            resets.append(line)

    def open_(port):
        port.is_open = True
        lines.update(rts=True, dtr=True)

    def close(port):
        port.is_open = False
        drive("dtr", False)
        drive("rts", False)

    monkeypatch.setattr(serial.Serial, "open", open_)
    monkeypatch.setattr(serial.Serial, "close", close)
    monkeypatch.setattr(serial.Serial, "_update_rts_state", lambda port: drive("rts", port.rts))
    monkeypatch.setattr(serial.Serial, "_update_dtr_state", lambda port: drive("dtr", port.dtr))
    discovery.open_port("COM5").close()
    assert not resets
    serial.Serial("COM5").close()
    assert resets


class SmallBuffer(serial.Serial):
    """1,024 bytes, which the REPL empties at 50 KB a second. The excess is lost."""

    waiting, then, lost = 0, 0, 0

    def write(self, data):
        now = time.monotonic()
        self.waiting, self.then = max(0, self.waiting - int(50_000 * (now - self.then))), now
        kept = data[: 1024 - self.waiting]
        self.waiting += len(kept)
        SmallBuffer.lost += len(data) - len(kept)
        return super().write(kept)

    def read(self, size=1):
        data = super().read(size)
        self.waiting *= not data  # it answers only what it has read
        return data


@pytest.mark.slow
def test_a_pyboard_is_flashed_without_overflow_and_keeps_the_room_that_is_promised(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(discovery, "open_port", lambda port: SmallBuffer(port, timeout=0.05))
    with board(tmp_path / "flash", PYBOARD) as port:
        with SmallBuffer(port, timeout=0.05) as line:
            blank = repl.Repl(line).run("R=512*os.statvfs('/flash')[4]")
        promised = install(tmp_path, port, sensor="mpu6050")[0].installation
        assert catalog.load_installation(tmp_path) == promised
        assert install(tmp_path, port)[0].written == 0
        with SmallBuffer(port, timeout=0.05) as line:
            free = repl.Repl(line).run("R=512*os.statvfs('/flash')[4]")
    assert SmallBuffer.lost == 0
    assert blank == catalog.kind_named("pyboard").limits.flash_bytes
    assert promised.flash_bytes <= free <= promised.flash_bytes + 2048
    assert promised.budget("summary") >= 5120


def test_a_pyboard_that_is_too_full_is_refused_before_anything_changes(tmp_path):
    with board(tmp_path / "flash", PYBOARD) as port:
        with serial.Serial(port, timeout=0.05) as line:
            repl.Repl(line).run("with open('mine','wb') as f:f.write(bytes(70000))")
        before = (tmp_path / "flash/volume").read_bytes()
        with pytest.raises(
            BitgistError, match=r"too full for the firmware, so nothing was changed"
        ):
            install(tmp_path, port)
    assert (tmp_path / "flash/volume").read_bytes() == before
