"""The installed firmware on the emulated Pico, reached through pyserial."""

import pytest

import bitgist
import made_up
from bitgist._board.discovery import open_port
from bitgist._commands.slots import pull_sketch
from bitgist._core.sketch import Sums
from bitgist._folder.workspace import Workspace
from rig import firmware
from rig.pico import pico
from rig.sketching import add_to_sketch

pytestmark = pytest.mark.usefixtures("slow_board")


def send(board, data):
    board._client.link._port.send(data)


def test_the_pico_gives_the_hosts_labels_and_sketch_through_ctrl_c_and_a_power_cut(tmp_path):
    model, sketcher, windows = made_up.model(), made_up.sketcher(), made_up.windows()[::3]
    features = model.input.extract(windows)
    expected = [model.classes[label] for label in model.judge(features).labels]
    with pico(firmware.files(main=True)) as chip:
        with bitgist.connect(chip.port) as board:
            assert board._client.status()["tier"] == "thumb"
            noise = iter([b"", b"", b"\x03"])  # in mid-upload, a byte that stops main.py
            board._client.install("model", model, lambda _: send(board, next(noise, b"")))
            assert board.predict(windows / 4096).tolist() == expected
            board._client.install("sketcher", sketcher)
            for window in windows:
                add_to_sketch(board, window)

        chip.interrupt()  # reaches the REPL, and saves the sums on its way
        assert chip.run("print(6 * 7)") == "42"
        with bitgist.connect(chip.port) as board:  # finds it in the raw REPL, and restarts it
            assert board._client.status()["sums"] == {"sketch": len(windows)}

        chip.power_cycle()
        with bitgist.connect(chip.port) as board:
            assert board.predict(windows / 4096).tolist() == expected
            sketch = pull_sketch(board._client, Workspace(tmp_path))
            with pytest.raises(bitgist.BitgistError, match="is in use by"):
                open_port(chip.port)
    assert sketch.sums == Sums.of(sketcher, features)


def test_a_pico_without_the_firmware_is_told_from_a_dead_one():
    with pico() as chip:
        chip.run("pass")
        with pytest.raises(bitgist.BitgistError, match=r"runs MicroPython, but .* `bitgist flash`"):
            bitgist.connect(chip.port)


CRAMPED = b"""
from machine import mem32
from bitgist_device import Device, store
from bitgist_outputs import output

def no_room(file):
    raise MemoryError

with Device() as device:
    pin = output("15")
    with open("levels", "a") as file:
        file.write(str(mem32[0xD0000010] >> 15 & 1))  # the emulator's pins do not read back
    pin.on()
    store.File.reserve = no_room
    device.run()
"""


def test_the_pico_installs_by_a_soft_reset_through_which_its_port_and_a_pin_stay():
    with pico(firmware.files(main=True) | {"main.py": CRAMPED}, paced=False) as chip:
        with bitgist.connect(chip.port) as board:
            board._client.install("model", made_up.model())
            assert board._client.holds("model", made_up.model())
        chip.interrupt()
        assert chip.run("print(open('levels').read())") == "01"
