"""The drivers that use PIO and DMA, on the emulated Pico with mocks on its pins."""

import ast

import numpy as np
import pytest

from rig import firmware
from rig.microphones import I2sMicrophone
from rig.pico import pico

pytestmark = pytest.mark.slow

I2S_PINS = {"sck": 18, "ws": 19, "sd": 16}
SPI_PINS = {"sck": 18, "mosi": 19, "miso": 16, "cs": 17}
SETUP = """
import micropython, time
import bitgist_board
import bitgist_device.sensors as sensors
from bitgist_device.kernels import Tier

def make(**settings):
    global sensor, block
    sensor = sensors.create(dict(bitgist_board.DEFAULTS, **settings), bitgist_board)
    sensor.tier, sensor.waking = Tier("thumb"), 0
    sensor.supervise()
    block = bytearray(2 * sensor.block * len(sensor.names))

def listen(*pauses_ms):
    sensor.start()
    sensor.read(block)
    heard = []
    for pause in pauses_ms:
        time.sleep_ms(pause)
        micropython.heap_lock()  # so that a read which allocates fails
        count = sensor.read(block)
        micropython.heap_unlock()
        heard.append(block[: 2 * count * len(sensor.names)] if count >= 0 else sensor.lost)
    sensor.stop()
    print([each if isinstance(each, int) else bytes(each) for each in heard])
"""


@pytest.fixture
def board():
    with pico(firmware.files(), paced=False) as board:
        board.run(SETUP)
        yield board


def listen(board, settings, *pauses_ms):
    """What each read gave: its bytes, or the number of samples lost."""
    return ast.literal_eval(board.run(f"make({settings}); listen{pauses_ms}"))


@pytest.mark.parametrize("options", [{"side": 1}, {"bits": 18, "offset": -0.06, "early": True}])
def test_the_state_machine_reads_each_bit_of_an_i2s_frame(board, options):
    board.wire("i2s_pins", **I2S_PINS, waking=0, **options)
    printed = board.run(
        "from bitgist_device.sensors.rp2_i2s import I2sRing\n"
        "ring = I2sRing(dict(bitgist_board.DEFAULTS, rate_hz=16000), 256)\n"
        f"ring.choose({options.get('side', 0)})\n"
        "ring.start(); time.sleep_ms(3); count = ring.claim(256); ring.stop()\n"
        "print(bytes(ring.buffer[: 4 * count]))"
    )
    words = np.frombuffer(ast.literal_eval(printed), "<u4").tolist()
    # The emulator's PIO keeps no exact time, so the rate is checked at its clock divider.
    divider = int(board.run("import machine; print(machine.mem32[0x50200110] >> 8)")) / 256
    assert 125e6 / divider / 128 == pytest.approx(16000, rel=1e-4) and len(words) > 20
    options.pop("early", None)
    microphone = I2sMicrophone(waking=0, **options)
    sent = [microphone.frame()[microphone.side] for _ in words]
    first = 1 + microphone.side  # the mock begins at the first fall of WS
    assert words[first:] == sent[:-first]


def test_i2s_goes_round_its_ring_without_a_seam_and_counts_what_a_pause_loses(board):
    board.wire("i2s_words", waking=0, hz=470, side=1)
    *heard, lost, _ = listen(board, "sensor='inmp441', rate_hz=16000", 0, 45, 45, 45, 0, 120, 5)
    samples = np.frombuffer(b"".join(heard), "<i2").astype(float)
    assert len(samples) > 2048 and samples.max() == pytest.approx(0.16 * 32768, rel=0.06)
    # Each sample of a tone follows from the two before it.
    slips = samples[2:] + samples[:-2] - 2 * np.cos(2 * np.pi * 470 / 16000) * samples[1:-1]
    assert np.abs(slips).max() < 100
    assert lost == pytest.approx(0.12 * 16000, abs=48)


def test_an_analogue_microphone_is_sampled_by_dma_and_a_dead_one_is_named(board):
    settings = "sensor='analog_mic', rate_hz=8000"
    levels = 1551 + np.rint(200 * np.sin(np.arange(64) * np.pi / 32))  # around a MAX9814's 1.25 V
    board.play_adc([[level, 0, 0] for level in levels], 16000)
    samples = np.frombuffer(listen(board, settings, 0, 20)[1], "<i2")
    assert len(samples) == pytest.approx(160, abs=10)
    spectrum = np.abs(np.fft.rfft(samples[:128])) / 64
    assert spectrum.argmax() == 4 and spectrum[4] == pytest.approx(200 * 32, rel=0.02)
    assert np.delete(spectrum, 4).max() < 150

    board.play_adc([[3, 0, 0], [5, 0, 0]], 3000)
    with pytest.raises(RuntimeError, match=r"dead: its pin stays at 0\.00 V"):
        listen(board, settings, 0, 0)
    stopped = (
        "sensor.stop(); from machine import ADC, mem32\n"
        "print(ADC(27).read_u16(), [mem32[0x5000000C + 64 * n] & 1 << 24 for n in range(2)])"
    )
    assert board.run(stopped) == "0 [0, 0]"  # the ADC works as usual again, and no DMA is busy


def test_the_adxl345_gives_3200_samples_a_second_through_a_pause_longer_than_its_fifo(board):
    with pytest.raises(RuntimeError, match="no adxl345 answers on SPI: the id reads 0x0"):
        listen(board, "sensor='adxl345_spi', rate_hz=3200", 0, 0)
    rows = [[step / 256, -1, 2] for step in range(1000)]
    board.wire("adxl345_pins", **SPI_PINS, rows=rows, rate_hz=3200)
    heard = listen(board, "sensor='adxl345_spi', rate_hz=3200", 0, 15)
    samples = np.frombuffer(b"".join(heard), ">i2").reshape(-1, 3)
    assert len(heard[1]) // 6 == pytest.approx(48, abs=4)
    assert (np.diff(samples[:, 0]) % 1000 == 1).all() and (samples[:, 1:] == (-256, 512)).all()


def test_an_unplugged_adxl345_whose_pin_stays_high_gives_no_samples(board):
    board.wire("adxl345_pins", **SPI_PINS, rows=[[1, 1, 1]], rate_hz=3200, samples=5)
    assert listen(board, "sensor='adxl345_spi', rate_hz=3200", 2, 2) == [b"", b""]
