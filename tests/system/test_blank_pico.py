"""A user's first afternoon: a blank emulated Pico, a mock MPU6050, and the commands in turn."""

import re
import time

import numpy as np
import pytest

import bitgist
from bitgist._board.flash.build import Target
from bitgist._cli import console
from bitgist._commands import demo
from rig import firmware
from rig.pico import pico

pytestmark = pytest.mark.usefixtures("slow_board")

RATE_HZ = 50


@pytest.fixture
def motions(tmp_path):
    """Three exercises from the smartwatch recordings, in g and degrees a second."""
    demo.write_watch(tmp_path / "watch")
    found = {}
    for label in ("pendulum", "abduction", "row"):
        path = tmp_path / "watch/train" / label / "person1-left.csv"
        found[label] = np.loadtxt(path, delimiter=",", skiprows=1)[:, 1:]
        found[label][:, 3:] = np.degrees(found[label][:, 3:])
    return found


def follow_prompts(monkeypatch, board, motions):
    """Move the sensor as `record` asks."""
    note = console.note

    def obey(text):
        if asked := re.search(r"show '(\w+)'", text):
            board.play(motions[asked[1]], RATE_HZ)
        note(text)

    monkeypatch.setattr(console, "note", obey)


def run_alone(board, seconds):
    until = board.seconds() + seconds
    while board.seconds() < until:
        time.sleep(0.2)


def complaints(report):
    checks = (check for check in report["checks"] if check["result"] != "ok")
    return {check["name"]: f"{check['detail']}: {check['remedy']}" for check in checks}


def test_from_a_blank_pico_to_labels_and_centroids(bitgist_cli, monkeypatch, motions):
    with pico(chip="Mpu6050") as board:
        port = "--port", board.port
        follow_prompts(monkeypatch, board, motions)

        flashed = bitgist_cli("flash", "--sensor", "mpu6050", "--rate", RATE_HZ, *port)
        assert (flashed["tier"], flashed["sensor"]["error"]) == ("thumb", None)

        recorded = bitgist_cli("record", *motions, "--seconds", 6, "--window", 64, *port)
        assert [take["label"] for take in recorded["takes"]] == list(motions)
        assert sorted(bitgist_cli("train", "--budget", "4k")["classes"]) == sorted(motions)

        board.play(motions["abduction"], RATE_HZ)
        readings = bitgist_cli.lines("deploy", "--watch", "--count", 6, *port)
        assert [reading["best"] for reading in readings].count("abduction") >= 5
        saved = bitgist_cli("sketch", *port)["samples"]

        board.play(motions["row"], RATE_HZ)
        board.power_cycle()
        run_alone(board, 6)
        assert bitgist_cli("sketch", *port)["samples"] >= saved + 5
        clusters = bitgist_cli("cluster", "-k", 3, "--deploy", *port)
        assert len(clusters["centroids"]) == 3 and sum(clusters["weights"]) == pytest.approx(1)

        readings = bitgist_cli.lines("watch", "--count", 6, *port)
        assert [reading["best"] for reading in readings].count("row") >= 5
        assert all("state" in reading for reading in readings)

        # Then the field: a wire comes off, and the spare is a clone that runs fast and is hit hard.
        board.unplug()
        run_alone(board, 0.2)
        ran = bitgist_cli.run("doctor", *port)
        assert ran.status == 1 and "SDA to GPIO 4" in ran.out
        board.plug("Mpu6050", identity=0x70, clock_error=0.25)
        board.play(motions["row"] * 20, RATE_HZ)
        run_alone(board, 1)
        report = bitgist_cli("doctor", *port)
        assert any(check["detail"].startswith("mpu6500") for check in report["checks"])
        found = complaints(report)
        assert set(found) == {"rate", "clipping"}
        assert float(found["rate"].split()[0]) == pytest.approx(1.25 * RATE_HZ, rel=0.05)
        assert "--range 16" in found["clipping"]


def test_native_code_for_another_micropython_costs_only_speed_and_main_py_locks_nobody_out():
    files = firmware.files(main=True, target=Target(6, 2, "armv6m"), sensor="adc", rate_hz=20)
    with pico(files) as board:
        with bitgist.connect(board.port) as connected:
            status = connected._client.status()
        assert status["tier"] == "portable" and len(status["notes"]) == 2
        assert status["sensor"]["names"] == ["adc26"] and not status["sensor"]["error"]
        board.interrupt()
        assert board.run("print(6 * 7)") == "42"
