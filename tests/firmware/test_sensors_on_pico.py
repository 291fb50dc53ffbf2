"""The drivers and the Pico's board module, through `machine` on the emulated Pico."""

import ast

import numpy as np
import pytest

from bitgist._board.discovery import open_port
from bitgist._board.flash.repl import Repl
from bitgist._board.sensors import CHIPS, POLLED, find
from bitgist._words import Notes
from rig import chips, firmware
from rig.pico import pico

pytestmark = pytest.mark.slow

SETUP = """
import gc, struct, time
import bitgist_board
import bitgist_device.sensors as sensors

def start(**settings):
    global sensor, block
    sensor = sensors.create(dict(bitgist_board.DEFAULTS, **settings), bitgist_board)
    block = bytearray(2 * sensor.block * len(sensor.names))
    sensor.start()
    sensor.read(block)

def read():
    time.sleep_ms(100)
    before = gc.mem_alloc()
    count = sensor.read(block)
    allocated = gc.mem_alloc() - before
    layout = "%s%dh" % (">" if sensor.big_endian else "<", count * len(sensor.names))
    print((allocated, sensor.scales, struct.unpack_from(layout, block)))
"""


@pytest.fixture(scope="module")
def board():
    with pico({**firmware.files(), "bitgist/bmi270.bin": chips.Bmi270.FILE}) as board:
        board.run(SETUP)
        yield board


def read(board, settings):
    allocated, scales, values = ast.literal_eval(board.run(f"start({settings}); read()"))
    assert allocated == 0
    return np.reshape(values, (-1, len(scales))) / scales


@pytest.mark.parametrize("chip", CHIPS)
def test_a_chip_is_read_over_i2c_without_allocating(board, chip):
    pose = [0.5, -2, 1, 90, -45, 700]
    board.plug(chip.capitalize())
    board.play([pose], 1)
    rows = read(board, f"sensor={chip!r}")
    assert len(rows) == 1 if chip in POLLED else 8 <= len(rows) <= 12
    if chip in ("lsm6ds3trc", "bmi270"):
        pose = pose[3:] + pose[:3]
    assert rows[-1] == pytest.approx(pose[: rows.shape[1]], rel=0.005, abs=0.016)


@pytest.mark.parametrize("chip", [*CHIPS, "none"])
def test_flash_finds_the_chip_on_the_bus(board, chip):
    board.unplug() if chip == "none" else board.plug(chip.capitalize())
    board.play([[0, 0.6, -0.8, 0, 0, 0]], 1)
    notes = []

    def run(code):
        return ast.literal_eval(board.run(f"{code}\nprint(R)"))

    with Notes(notes.append):
        assert find(run, {"sda": 4, "scl": 5}) == chip
    assert ("No known sensor" if chip == "none" else f"Found the {chip}") in notes[0]


@pytest.mark.usefixtures("slow_board")
def test_flash_finds_a_chip_through_the_repl_of_a_blank_board():
    with pico(chip="Lsm6dso32") as blank:
        blank.play([[0, 0, 1, 0, 0, 0]], 1)
        blank.run("pass")
        with open_port(blank.port) as port:
            run = Repl(port).run
            assert find(run, {"sda": 4, "scl": 5}) == "lsm6dso32"
            assert find(run, {"sda": 5, "scl": 4}) == "none"


def test_an_unplugged_chip_is_reported_and_found_again_at_its_other_address(board):
    board.plug("Mpu6050")
    board.run("start(sensor='mpu6050')")
    board.unplug()
    with pytest.raises(RuntimeError, match="the mpu6050 stopped answering"):
        board.run("read()")
    board.plug("Mpu6050", address=0x69, identity=0x70)
    assert board.run("sensor.start(); print(sensor.name, sensor.address)") == "mpu6500 105"


def test_adc_pins_are_read_without_allocating(board):
    board.play_adc([[0, 2048, 4095]], 1)
    rows = read(board, "sensor='adc', adc_pins=[28, 26, 27]")
    assert rows.tolist() == [[32767, -32768, 8]]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ("sensor='adc', adc_pins=[3]", "OSError: pin 3 has no ADC"),
        ("sensor='mpu6050', sda=5, scl=4", "OSError: the I2C settings do not suit"),
        ("sensor='mpu6050', sda=2, scl=3", "OSError: nothing answers"),  # on the other bus
    ],
)
def test_wrong_pins_are_explained(board, settings, reason):
    with pytest.raises(RuntimeError, match=reason):
        board.run(f"start({settings})")


def test_the_led_is_gpio_25(board):
    gpio_out = "import machine; bitgist_board.led().on(); print(machine.mem32[0xD0000010] >> 25)"
    assert board.run(gpio_out) == "1"
