"""What `flash` does to a board's files, through a raw REPL that unix MicroPython imitates."""

import json
import random
import re

import pytest
import serial

from bitgist._board import catalog, discovery
from bitgist._board.flash import build, files, repl
from bitgist._errors import BitgistError
from bitgist._paths import FIRMWARE
from rig import firmware
from rig.installing import ESP32, board, contents, install

RECEIPT = "bitgist/installed.json"


@pytest.fixture
def compiled():
    return firmware.modules("none")


@pytest.fixture
def flash(tmp_path):
    return tmp_path / "flash"


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


def assert_installed(flash, compiled):
    found = contents(flash)
    assert {name: data for name, data in found.items() if name.startswith("lib/")} == compiled
    assert found["main.py"] == (FIRMWARE / "main.py").read_bytes()


@pytest.mark.slow
def test_a_blank_board_gets_everything_and_a_second_run_writes_only_changes(flash, work):
    with board(flash) as port:
        _, said = install(work, port, sensor="mpu6050")
        assert_installed(flash, firmware.modules("mpu6050"))
        assert "?" not in said
        assert install(work, port)[0].written == 0
        assert install(work, port, rate_hz=50)[0].written == 1
    expected = {"format_version": 1, "sensor": "mpu6050", "rate_hz": 50}
    assert json.loads((flash / "bitgist/settings.json").read_bytes()) == expected
    assert json.loads((work / "settings.json").read_bytes()) == expected


@pytest.mark.slow
def test_the_firmware_is_compiled_for_what_the_board_says_it_is(tmp_path, work):
    with board(tmp_path / "flash", ESP32) as port:
        install(work, port)
    found = contents(tmp_path / "flash")
    assert b"esp32" in found["lib/bitgist_board.mpy"]
    assert {data[2] >> 2 for name, data in found.items() if name.endswith(".mpy")} == {0, 10}


def test_an_upgrade_keeps_model_sums_and_settings_and_asks_nothing(flash, work, monkeypatch):
    old = {"lib/bitgist_device/device.py": b"old", "lib/bitgist_device/gone/x.mpy": b"older"}
    old["lib/bitgist_pins.mpy"] = b"a module of earlier releases"
    kept = {"bitgist/model.a": b"model", "bitgist/sums.b": b"sums", "boot.py": b"pass"}
    with board(flash, files={**kept, "bitgist/self-tests-0.json": b'{"thumb": 2}'}) as port:
        with monkeypatch.context() as earlier:
            earlier.setattr(build, "build", lambda *_, **__: old)
            install(work / "elsewhere", port, sensor="lis3dh", range_g=4)
        installed, said = install(work, port)
    assert_installed(flash, firmware.modules("lis3dh"))
    assert kept.items() <= contents(flash).items()
    assert installed.settings == {"sensor": "lis3dh", "range_g": 4}
    assert "?" not in said
    assert not [*flash.glob("bitgist/self-tests*"), *flash.glob("lib/*/gone")]


@pytest.mark.parametrize(
    "name", ["main.py", "lib/bitgist_device/device.py", "bitgist_shared/x.py", "bitgist_board.py"]
)
def test_a_users_file_goes_only_with_consent_and_a_copy(flash, work, compiled, name):
    mine = {name: random.Random(0).randbytes(4000), "notes.txt": b"mine"}
    with board(flash, files=mine) as port:
        with pytest.raises(BitgistError, match=f"would replace your {name}.*--yes"):
            install(work, port)
        assert contents(flash) == mine and not contents(work)
        install(work, port, yes=True)
    assert_installed(flash, compiled)
    assert contents(files.backups()) == {f"1/{name}": mine[name]}
    assert files.backups().stat().st_mode & 0o077 == 0
    assert mine[name] not in contents(work).values()
    assert {path.name for path in flash.iterdir()} == {"bitgist", "lib", "main.py", "notes.txt"}


@pytest.mark.slow
def test_an_earlier_copy_is_never_overwritten(flash, work):
    for text in (b"first", b"second"):
        with board(flash, files={"main.py": text}) as port:
            install(work, port, yes=True)
    assert contents(files.backups()) == {"1/main.py": b"first", "2/main.py": b"second"}


def test_copies_in_a_working_folder_are_moved_out_whole(flash, work):
    (work / "board-backups/1").mkdir(parents=True)
    (work / "board-backups/1/main.py").write_bytes(b"old secret")
    with board(flash, files={"main.py": b"new secret"}) as port:
        install(work, port, yes=True)
    kept = {"1/board-backups/1/main.py": b"old secret", "2/main.py": b"new secret"}
    assert contents(files.backups()) == kept
    assert not any(b"secret" in data for data in contents(work).values())


def test_a_main_py_that_uses_bitgist_stays(flash, work):
    mine = b"from bitgist_device import Device\nprint(Device().wait())\n"
    with board(flash, files={"main.py": mine}) as port:
        assert "it stays" in install(work, port)[1]
    assert (flash / "main.py").read_bytes() == mine


@pytest.mark.slow
def test_a_users_sensor_is_checked_copied_and_updated(flash, work):
    with board(flash) as port:
        with pytest.raises(BitgistError, match=r"mine\.py does not exist"):
            install(work, port, sensor="mine.py")
        (work / "mine.py").write_text("NAMES = ('t',)\ndef read(:\n")
        with pytest.raises(BitgistError, match=r"line 2.*SyntaxError"):
            install(work, port, sensor="mine.py")
        for value in "12":
            (work / "mine.py").write_text(f"NAMES = ('t',)\ndef read(): return [{value}]")
            install(work, port, sensor="mine.py")
            assert (flash / "mine.py").read_bytes() == (work / "mine.py").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("stop", [KeyboardInterrupt, serial.SerialException])
def test_an_interrupted_install_leaves_whole_files_and_goes_on(
    flash, work, compiled, stop, monkeypatch
):
    def run(self, statement, data=b"", run=repl.Repl.run):
        if re.match(r"R=W\('lib/bitgist_device/[^']*',[1-9]", statement):  # in mid-file
            raise stop
        return run(self, statement, data)

    with board(flash) as port:
        with monkeypatch.context() as cut, pytest.raises((KeyboardInterrupt, BitgistError)):
            cut.setattr(repl.Repl, "run", run)
            install(work, port)
        half = contents(flash)
        del half[RECEIPT]
        assert half and half.items() < compiled.items()
        assert install(work, port)[0].written == len(compiled) - len(half) + 2
    assert_installed(flash, compiled)


@pytest.mark.slow
def test_a_fault_in_every_thousand_bytes_changes_nothing(flash, work, compiled, monkeypatch):
    chance, faults = random.Random(1), []

    def damage(data):
        out = bytearray()
        for byte in data:
            if chance.random() < 0.001:
                flipped, extra = byte ^ 1 << chance.randrange(8), chance.randrange(256)
                faults.append(chance.choice([[], [flipped], [extra, byte]]))
                out.extend(faults[-1])
            else:
                out.append(byte)
        return bytes(out)

    class Noisy(serial.Serial):
        def write(self, data):
            return super().write(damage(data))

        def read(self, size=1):
            return damage(super().read(size))

    monkeypatch.setattr(discovery, "open_port", lambda port: Noisy(port, timeout=0.05))
    monkeypatch.setattr(repl, "_ANSWER_SECONDS", 1)
    monkeypatch.setattr(repl, "_PROMPT_SECONDS", 1)
    mine = random.Random(0).randbytes(5000)
    with board(flash, files={"main.py": mine}) as port:
        install(work, port, yes=True)
    assert len(faults) > 100
    assert_installed(flash, compiled)
    assert (files.backups() / "1/main.py").read_bytes() == mine


def test_a_full_flash_is_named(flash, work):
    with board(flash, files={"full": b""}) as port, pytest.raises(BitgistError, match="is full"):
        install(work, port)


@pytest.mark.parametrize(
    ("machine", "options", "message"),
    [
        ("Teensy 4.0 with MIMXRT1062", {}, "not a supported board.*--board"),
        (ESP32[0], {"kind": catalog.kind_named("pico")}, "not a Raspberry Pi Pico"),
        (ESP32[0], {"sensor": "adxl345", "rate_hz": 3200}, "--rate from 6 to 800"),
        (ESP32[0], {"sensor": "adxl345", "sda": 22}, "both pin 22"),
    ],
)
def test_a_mismatch_is_refused_before_anything_changes(flash, work, machine, options, message):
    with board(flash, (machine, ESP32[1])) as port, pytest.raises(BitgistError, match=message):
        install(work, port, **options)
    assert not contents(flash) and not contents(work)
