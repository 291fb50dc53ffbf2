"""Each board's folder, the firmware compiled for it, and its settings."""

import json
import re
import tomllib

import pytest
from packaging.requirements import Requirement

from bitgist._board import catalog, sensors
from bitgist._board.flash import build
from bitgist._board.flash.build import Target
from bitgist._errors import BitgistError
from bitgist._paths import FIRMWARE
from rig import ROOT, micropython

KERNELS = "lib/bitgist_device/kernels/"
each_board = pytest.mark.parametrize("kind", catalog.kinds().values(), ids=catalog.kinds())

MACHINE = """
calls = []
def unique_id(): return b"id"
def soft_reset(): pass
class Pin:
    IN = OUT = OPEN_DRAIN = PULL_UP = 0
    held_for = 3  # clocks until a sensor that was cut off in mid-byte lets go of SDA
    def __init__(self, name, *_, **__): self.name = name
    def __call__(self, level=None):
        Pin.held_for -= level == 0
        return Pin.held_for <= 0
class I2C:
    def __init__(self, bus, freq, sda=None, scl=None, timeout=50_000):
        calls.append([bus, Pin.held_for])
        self.longest_transfer = timeout * freq // 9_000_000  # bytes
class ADC:
    ATTN_11DB = 3
    def __init__(self, pin, atten=None): calls.append([pin.name, atten])
"""


def modules(files, prefix=""):
    return {name.rpartition(".")[0] for name in files if name.startswith(prefix)}


@each_board
def test_the_firmware_compiles_for_the_board_with_every_tier_it_can_run(kind):
    files = build.build(kind, Target(6, 3, kind.architecture))
    number = build.ARCHITECTURES.index(kind.architecture)
    assert all(name.endswith(".mpy") for name in files)
    assert {data[:3] for data in files.values()} == {b"M\6\0", bytes([77, 6, number << 2 | 3])}
    left_out = modules(build.sources(kind)) - modules(files)
    assert all(name.startswith(KERNELS) and "/thumb" in name for name in left_out)
    assert bool(left_out) == (kind.tier != "thumb")


def on_mock_machine(kind, folder, script):
    (folder / "mock_machine.py").write_text(MACHINE)
    (folder / "board.py").write_bytes(build.sources(kind)["lib/bitgist_board.py"])
    platform = {"RP": "rp2", "ES": "esp32", "ST": "pyboard"}[kind.chip[:2]]
    prelude = f"""
import json, sys
sys.modules["machine"] = machine = __import__("mock_machine")
import board
board.sys = type("sys", (), dict(platform={platform!r}, implementation=sys.implementation))
"""
    return micropython.run(prelude + script, path=[folder])


@each_board
def test_the_module_frees_a_stuck_bus_and_gives_what_the_firmware_needs(kind, tmp_path):
    script = """
board.i2c(board.DEFAULTS), board.adc(board.DEFAULTS["adc_pins"][0]), board.led()
print(json.dumps([board.NAME, board.DEFAULTS, board.unique_id().decode(), machine.calls]))
"""
    name, defaults, unique_id, calls = json.loads(on_mock_machine(kind, tmp_path, script))
    assert (name, defaults, unique_id) == (kind.name, sensors.checked(kind.defaults), "id")
    attenuation = 3 if name.startswith("esp") else None
    assert calls == [[int(name == "pyboard"), 0], [defaults["adc_pins"][0], attenuation]]


def test_the_slowest_bus_has_time_for_a_piece_of_the_bmi270s_file(tmp_path):
    script = """
for hz in (10_000, 45_000, 100_000, 399_999, 1_000_000):
    print(board.i2c({"sda": 4, "scl": 5, "i2c_hz": hz}).longest_transfer)
"""
    printed = on_mock_machine(catalog.kind_named("pico"), tmp_path, script)
    assert min(map(int, printed.split())) > 2 + 256


@pytest.mark.parametrize(
    ("board", "changes", "message"),
    [
        ("pico_w", {"sensor": "adc", "adc_pins": [26, 29]}, "pin 29 .* --adc-pins"),
        ("pico2_w", {"sensor": "mpu6050", "sda": "GP24"}, "pin GP24 .* --sda"),
        ("pico2_w", {"sensor": "adxl345_spi", "cs": 25}, "pin 25 .* --cs"),
    ],
)
def test_the_radios_pins_are_refused_only_where_there_is_a_radio(board, changes, message):
    kind = catalog.kind_named(board)
    plain = catalog.kind_named(board.removesuffix("_w"))
    sensors.check_together(kind.defaults | changes, plain, [1, 25])
    with pytest.raises(BitgistError, match=message):
        sensors.check_together(kind.defaults | changes, kind, [1, 25])


def test_no_compiler_that_makes_bad_risc_v_code_is_allowed():
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (compiler,) = [need for need in map(Requirement, needs) if need.name == "mpy-cross"]
    assert not list(compiler.specifier.filter(["1.25.0", "1.28.0"]))


@pytest.mark.slow
def test_native_code_follows_the_boards_version_or_goes_as_source_or_stays_behind():
    pico = catalog.kind_named("pico")
    current = build.build(pico, Target(6, 3, "armv6m"))
    native = modules(name for name, data in current.items() if data[2])
    assert native - modules(current, KERNELS) == {"lib/bitgist_device/sensors/rp2_levels"}

    older = build.build(pico, Target(6, 2, "armv6m"))
    assert {older[f"{name}.mpy"][2] for name in native} == {4 << 2 | 2}

    no_emitter = build.build(pico, Target(6, 3, ""))
    assert modules(no_emitter) == modules(current) - native

    another_version = build.build(pico, Target(7, 0, "armv6m"))
    assert another_version == build.sources(pico)


def test_a_target_is_read_from_what_micropython_reports():
    assert Target.of(4870) == (6, 3, "armv6m")
    assert Target.of(6 | 3 << 8 | 11 << 10 | 1 << 16) == (6, 3, "rv32imc")
    assert Target.of(0) == (0, 0, "")


@pytest.mark.parametrize(
    ("machine", "name"),
    [
        ("Raspberry Pi Pico with RP2040", "pico"),
        ("Raspberry Pi Pico W with RP2040", "pico_w"),
        ("Raspberry Pi Pico2 with RP2350-RISCV", "pico2"),
        ("Raspberry Pi Pico 2 W with RP2350", "pico2_w"),
        ("Raspberry Pi Pico 2 W with RP2350-RISCV", "pico2_w"),
        ("Generic ESP32 module with SPIRAM with ESP32", "esp32"),
        ("TinyPICO with ESP32-PICO-D4", "esp32"),
        ("Generic ESP32S3 module with ESP32S3", "esp32_s3"),
        ("LOLIN_C3_MINI with ESP32-C3FH4", "esp32_c3"),
        ("PYBv1.1 with STM32F405RG", "pyboard"),
        ("Generic ESP32S2 module with ESP32S2", None),
        ("ESP32C6 module with ESP32C6", None),
    ],
)
def test_a_board_is_known_by_micropythons_name_for_it(machine, name):
    assert getattr(catalog.identify(machine), "name", None) == name


def test_the_host_knows_every_driver():
    modules = (FIRMWARE / "bitgist_device/sensors").glob("*.py")
    drivers = {path.stem for path in modules if re.search(r"(?m)^(def )?create", path.read_text())}
    assert drivers - {"__init__", "function"} == set(sensors.NAMES) - {"none"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_are_read_as_editors_save_them(encoding):
    text = '{\r\n"sensor": "MPU-9250", "rate_hz": 12.5, "adc_pins": [26, "X1"]}\r\n'
    found = sensors.parse(text.encode(encoding), "file")
    assert found == {"sensor": "mpu6050", "rate_hz": 12.5, "adc_pins": [26, "X1"]}
    assert sensors.parse(sensors.dump(found), "file") == found


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"sensor": "adc",}', "file is not valid JSON.*line 1"),
        ("[]", "one object"),
        ('{"format_version": 2}', "upgrade bitgist"),
        ('{"rate": 50}', "'rate' in file is not a setting.*rate_hz"),
        ('{"sensor": "bmi160"}', "one of mpu6050"),
        ('{"sensor": "main.py"}', "a module such as"),
        ('{"sensor": "../x.py"}', "a module such as"),
        ('{"rate_hz": 5000}', "to 4000"),
        ('{"rate_hz": NaN}', "to 4000"),
        ('{"rate_hz": true}', "to 4000"),
        ('{"range_g": 3}', "2, 4, 8 or 16"),
        ('{"sda": [4]}', "GPIO number"),
        ('{"adc_pins": []}', "1 to 16 pins"),
        ('{"checkpoint_minutes": 0}', "from 1"),
    ],
)
def test_a_bad_setting_is_named_with_what_it_may_be(text, message):
    with pytest.raises(BitgistError, match=message):
        sensors.parse(text.encode(), "file")
