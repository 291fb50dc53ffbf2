"""`doctor --thorough`, and `-v`."""

import json
import subprocess
from importlib import import_module
from pathlib import Path

import pytest

import bitgist
from bitgist._board import doctor, virtual
from bitgist._paths import FIRMWARE
from rig import ROOT, qemu

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("slow_board")]


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(doctor, "_CLOCK_SECONDS", 0.2)
    monkeypatch.setattr(doctor, "_ECHOES", 5)


def results(report):
    return {check["name"]: check["result"] for check in report["checks"]}


@pytest.mark.parametrize("processor", qemu.PROCESSORS)
def test_every_kernel_of_every_pack_is_right_on_each_processor(bitgist_cli, processor):
    with qemu.machine(processor, qemu.firmware(processor, main=True)) as chip:
        report = bitgist_cli("doctor", "--thorough", "--port", chip.port)
    tier = qemu.PROCESSORS[processor].tier
    details = {check["name"]: check["detail"] for check in report["checks"]}
    assert all(f"{tier} kernels compute" in details[pack] for pack in doctor.PACKS)
    assert results(report)["flash"] == "ok" and {"link", "timing"} < set(details)
    written = json.loads(Path(report["report"]).read_text())
    assert written["checks"] == report["checks"] and written["status"]["tier"] == tier


@pytest.mark.parametrize("fixture", ["gestures", "sound"])
def test_a_board_that_runs_a_pack_passes_twice_and_goes_on(bitgist_cli, fixture):
    blob = (ROOT / f"tests/fixtures/version-2/{fixture}.bitgist").read_bytes()
    with bitgist.connect("virtual", folder=bitgist_cli.folder) as board:
        board.deploy(blob)
    with bitgist_cli.served() as url:
        for _ in range(2):
            found = results(bitgist_cli("doctor", "--thorough", "--port", url))
            assert {found[pack] for pack in doctor.PACKS} == {"ok"}
        with bitgist.connect(url) as board:
            board.deploy(blob)


def test_a_kernel_that_miscomputes_is_named(bitgist_cli, monkeypatch):
    install, boards = virtual._install, []

    def spoil_the_first(lib, without):
        install(lib, without)
        if not boards:  # the second is the reference
            with (lib / "bitgist_device/kernels/core/trial.py").open("a") as file:
                file.write(
                    "sound_steps = steps\n"
                    "def steps(noise):\n"
                    "    for step in sound_steps(noise):\n"
                    "        spoilt = step[:4] + (noise + b'?',) + step[5:]\n"
                    "        yield spoilt if step[0] == 'check_novelty' else step\n"
                )
        boards.append(lib)

    monkeypatch.setattr(virtual, "_install", spoil_the_first)
    ran = bitgist_cli.run("doctor", "--thorough", "--port", "virtual")
    assert ran.status == 1 and "differs from this computer in check_novelty\n" in ran.out
    assert (bitgist_cli.folder / doctor.REPORT).exists()


def test_the_trials_leave_no_kernel_out():
    for pack in doctor.PACKS:
        steps = import_module(f"bitgist_device.kernels.{pack}.trial").steps(bytearray(160))
        kernels = json.loads((FIRMWARE / "thumb" / pack / "kernels.json").read_text())
        assert set(kernels) - {"stop"} <= {step[0] for step in steps}


def test_verbose_logs_the_traffic_on_standard_error(bitgist_cli):
    arguments = "doctor", "-v", "--json", "--port", "virtual"
    with bitgist_cli.start(*arguments, stderr=subprocess.PIPE) as doctor:
        out, err = doctor.communicate()
    assert json.loads(out)["ok"]
    assert "command 1, 0 bytes" in err and "code 0, b'{\"" in err
