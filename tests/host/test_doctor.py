"""What `doctor` makes of a board's status, and the commands with no physical board."""

import json
import tomllib

import pytest

from bitgist._board import doctor
from bitgist._board.client import FIRMWARE_VERSION
from bitgist._cli.main import main
from rig import ROOT
from rig.micropython import silent_port

MPU = {
    "name": "mpu6050",
    "names": ["ax", "gx"],
    "units": ["g", "dps"],
    "scales": [4096, 16.384],
    "rate_hz": 100.0,
    "clip": 32500,
    "error": None,
}
HEALTHY = {
    "board": "pico",
    "id": "00",
    "firmware": FIRMWARE_VERSION,
    "tier": "thumb",
    "notes": [],
    "free_bytes": 150_000,
    "uptime_ms": 2000,
    "sensor": MPU,
    "samples": 197,
    "missed": 0,
    "clipped": 0,
    "problems": {},
    "slots": {},
}


@pytest.fixture
def complaints(monkeypatch):
    monkeypatch.setattr(doctor.time, "sleep", lambda seconds: None)

    def complaints(**changes):
        later = {**HEALTHY, **changes}
        statuses = iter(3 * [{**later, "uptime_ms": 0, "samples": 0, "missed": 0}] + 2 * [later])
        checks = doctor.examine(statuses.__next__, {"scl": 17})
        return [" | ".join(check) for check in checks if check.result != "ok"]

    return complaints


def test_the_firmware_has_the_version_of_the_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert project["version"] == FIRMWARE_VERSION


def test_a_healthy_board_has_no_complaint(complaints):
    assert complaints() == complaints(sensor=None) == []


@pytest.mark.parametrize(
    ("changes", "parts"),
    [
        ({"firmware": "0.0.1"}, ["firmware | failed", "bitgist flash"]),
        ({"tier": "viper", "notes": ["thumb: why"]}, ["kernels | warning", "thumb: why"]),
        ({"sensor": {**MPU, "error": "mute"}}, ["sensor | failed | mute", "GPIO 4", "GPIO 17"]),
        ({"sensor": {**MPU, "error": "?"}, "sensor_reason": "defective"}, ["replace it"]),
        ({"samples": 150, "missed": 50}, ["rate | failed | 75.0 Hz", "lower --rate"]),
        ({"samples": 230}, ["rate | warning | 115.0 Hz", "own clock"]),
        ({"samples": 0}, ["rate | failed | 0.0 Hz"]),
        ({"clipped": 9}, ["clipping | warning | 9 of 197", "`bitgist flash --range 16`"]),
        ({"clipped": 9, "sensor": {**MPU, "scales": [2048, 131]}}, ["flash --gyro-range 500`"]),
        ({"clipped": 9, "sensor": {**MPU, "scales": [2048, 16.4]}}, ["no wider"]),
        ({"free_bytes": 20_000}, ["memory | warning", "--budget"]),
        ({"broker": "?", "broker_reason": "no-wifi"}, ["broker | failed", "2.4 GHz and WPA2"]),
        ({"broker": "?", "broker_reason": "no-radio"}, ["broker | failed", "lack RAM"]),
        ({"free_bytes": 2000}, ["memory | failed"]),
        ({"problems": {"model": "too large"}}, ["model | failed | too large"]),
    ],
)
def test_each_fault_gets_one_complaint_with_its_remedy(complaints, changes, parts):
    (complaint,) = complaints(**changes)
    assert [part for part in parts if part not in complaint] == []


@pytest.fixture
def bitgist(tmp_path, capsys):
    def bitgist(*arguments):
        code = main([*arguments, "--json", "-C", str(tmp_path)])
        return code, json.loads(capsys.readouterr().out)

    return bitgist


def test_the_virtual_board_is_flashed_and_healthy(bitgist):
    (flashed, installed), (examined, report) = (
        bitgist(command, "--port", "virtual") for command in ("flash", "doctor")
    )
    assert (flashed, examined, report["ok"]) == (0, 0, True)
    assert installed["tier"] == report["tier"] in ("viper", "portable")


def test_a_missing_or_silent_port_is_a_failed_check(bitgist, tmp_path, monkeypatch):
    monkeypatch.setenv("BITGIST_PATIENCE", "0.3")
    with silent_port() as (silent, _):
        for port, name in ((tmp_path / "absent", "port"), (silent, "firmware")):
            code, report = bitgist("doctor", "--port", str(port))
            last = report["checks"][-1]
            assert (code, report["ok"], report["tier"]) == (1, False, None)
            assert (last["name"], last["result"]) == (name, "failed") and "bitgist" in last[
                "remedy"
            ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--board uno", "choose from esp32"),
        ("--sensor bmi160", "one of mpu6050"),
        ("--range 3", "2, 4, 8 or 16"),
        ("--sda 4.5", "GPIO number"),
        ("--image absent.uf2", "not a file"),
    ],
)
def test_a_bad_flag_is_refused_before_the_port_is_opened(bitgist, tmp_path, flags, message):
    code, result = bitgist("flash", "--port", str(tmp_path / "absent"), *flags.split())
    assert code == 1 and message in result["error"]
