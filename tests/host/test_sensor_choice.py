"""What `flash` makes of a sensor's name, rate and wires, and what `doctor` says of a microphone."""

import pytest

from bitgist._board import catalog, doctor, sensors
from bitgist._errors import BitgistError
from rig.installing import PICO, board, contents, install


def check(kind, **chosen):
    kind, chosen = catalog.kind_named(kind), sensors.changed({}, sensors.checked(chosen))
    sensors.check_together(kind.defaults | chosen, kind, [1, 25])
    return chosen


@pytest.mark.parametrize("kind", catalog.kinds())
@pytest.mark.parametrize(
    ("printed", "driver", "rate_hz"),
    [
        ("ICS-43434", "ics43434", 16000),
        ("ADXL345-SPI", "adxl345_spi", 3200),
        ("LSM6DS3TR-C", "lsm6ds3trc", None),
    ],
)
def test_a_name_as_printed_on_the_part_is_enough_on_every_board(kind, printed, driver, rate_hz):
    chosen = check(kind, sensor=printed)
    assert (chosen["sensor"], chosen.get("rate_hz")) == (driver, rate_hz)


@pytest.mark.parametrize(
    ("kind", "chosen", "reason"),
    [
        ("pico", {"sensor": "sph0645", "rate_hz": 8000}, "give --rate 16000$"),
        ("pico", {"sensor": "adxl345", "rate_hz": 3200}, "wire it for --sensor adxl345_spi"),
        ("pico", {"sensor": "adc", "rate_hz": 16000}, "cannot sample at 16000 Hz"),
        ("pico", {"sensor": "inmp441", "sd": 18}, "SCK and SD are both pin 18"),
        ("pico", {"sensor": "inmp441", "gain": 3}, "1, 2, 4, 8, 16 or 32"),
        ("esp32", {"sensor": "max9814"}, "use an I2S microphone"),
    ],
)
def test_what_the_board_could_not_do_is_refused(kind, chosen, reason):
    with pytest.raises(BitgistError, match=reason):
        check(kind, **chosen)


def test_a_rate_is_not_carried_between_motion_and_sound():
    motion = {"sensor": "lis3dh", "rate_hz": 50, "sda": 2}
    sound = sensors.changed(motion, {"sensor": "inmp441", "gain": 4})
    assert sound == {"sensor": "inmp441", "rate_hz": 16000, "gain": 4, "sda": 2}
    assert sensors.changed(sound, {"rate_hz": 8000}) == sound | {"rate_hz": 8000}
    assert sensors.changed(sound, {"sensor": "lis3dh"}) == {"sensor": "lis3dh", "sda": 2}


@pytest.mark.slow
def test_a_bmi270_gets_the_file_from_boschs_source(tmp_path):
    source = tmp_path / "bmi270.c"
    with pytest.raises(BitgistError, match=r"save bmi270\.c from"):
        sensors.bmi270_program(tmp_path)
    source.write_text("<html>config_file</html>")
    with pytest.raises(BitgistError, match="not the page that shows it"):
        sensors.bmi270_program(tmp_path)
    source.write_text("const uint8_t bmi270_config_file[] = {\r\n 0x01, 0xfe,\r\n 0x00, 0x7F\r\n};")
    with board(tmp_path / "flash") as port:
        install(tmp_path, port, sensor="bmi270")
    assert contents(tmp_path / "flash")["bitgist/bmi270.bin"] == b"\x01\xfe\x00\x7f"


def hearing(**changes):
    microphone = {"name": "inmp441", "gain": 16, "level": 232.0, "clipped": 0, "channel": "left"}
    first, last = {"samples": 0, "sensor": microphone}, {"samples": 16000}
    verdicts = doctor.hearing(first, last | {"sensor": microphone | changes})
    return {name: (result, f"{detail}; {remedy}") for name, result, detail, remedy in verdicts}


def test_doctor_gives_the_level_that_the_datasheet_would():
    tone = 420_426 / 256 * 16 / 2**0.5  # an INMP441's peak at 94 dB, in 24 bits
    assert "-2 dBFS at a gain of 16, or about 94 dB SPL" in hearing(level=tone)["level"][1]
    assert {result for result, _ in hearing().values()} == {"ok"}


def test_doctor_names_clipping_the_wrong_channel_and_the_wires_of_a_dead_microphone():
    result, words = hearing(clipped=500)["clipping"]
    assert result == "warning" and "500 of 16000" in words and "--gain 4" in words
    result, words = hearing(channel="right")["channel"]
    assert result == "warning" and "L/R (SEL) to GND" in words
    dead = {"name": "inmp441", "units": ["counts"], "error": "the microphone is dead"}
    remedy = doctor.remedy(dead, catalog.kind_named("pico").defaults)
    assert "SCK to GPIO 18, WS to GPIO 19 and SD to GPIO 16" in remedy


@pytest.mark.slow
@pytest.mark.parametrize("sensor", ["inmp441", "analog_mic", "adxl345_spi"])
def test_a_sensor_that_needs_dma_is_refused_on_a_pico_whose_micropython_lacks_it(tmp_path, sensor):
    with board(tmp_path / "flash", (*PICO, 22)) as port:
        with pytest.raises(BitgistError, match=r"needs MicroPython 1\.23.*BOOTSEL"):
            install(tmp_path, port, sensor=sensor)
        assert not contents(tmp_path)
        assert install(tmp_path, port, sensor="adc")[0].written


def test_doctor_names_the_module_that_cannot_speak_spi():
    mute = {"name": "adxl345_spi", "units": ["g"], "error": "the id reads 0x0"}
    assert "ties SDO to GND" in doctor.remedy(mute, catalog.kind_named("pico").defaults)
