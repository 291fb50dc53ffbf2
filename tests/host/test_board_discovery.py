"""Finding boards, and what is said about a port that will not open."""

import errno
import json
import os
from pathlib import Path

import pytest
import serial
from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

from bitgist._board import discovery
from bitgist._cli.main import main
from bitgist._errors import BitgistError
from rig.micropython import silent_port

PICO, BRIDGE, MODEM = (0x2E8A, 0x0005), (0x10C4, 0xEA60), (None, None)


@pytest.fixture
def attach(monkeypatch, tmp_path):
    def attach(**devices):
        ports = [ListPortInfo(name, skip_link_detection=True) for name in devices]
        for port in ports:
            port.vid, port.pid = devices[port.device]
        monkeypatch.setattr(list_ports, "comports", lambda: ports)

    monkeypatch.setattr(discovery, "_drives", lambda: [tmp_path])
    return attach


def test_the_one_board_is_found_among_other_ports(attach):
    attach(COM1=MODEM, COM5=PICO)
    assert discovery.find_port() == "COM5"


def test_no_board_two_boards_and_a_bootloader_each_get_their_remedy(attach, tmp_path):
    attach(COM5=PICO, COM6=BRIDGE)
    with pytest.raises(BitgistError, match=r"COM5, COM6.*--port"):
        discovery.find_port()
    attach(COM1=MODEM)
    with pytest.raises(BitgistError, match=r"no board was found.*BOOTSEL.*--port virtual"):
        discovery.find_port()
    (tmp_path / "INFO_UF2.TXT").write_text("Board-ID: RP2350\r\n")
    with pytest.raises(BitgistError, match=r"bootloader.*bitgist flash"):
        discovery.find_port()


def test_boards_lists_what_is_attached_and_supported(attach, tmp_path, capsys):
    attach(COM1=MODEM, COM5=PICO)
    (tmp_path / "INFO_UF2.TXT").write_text("Board-ID: RP2350\n")
    assert main(["boards", "--json"]) == 0
    listed = json.loads(capsys.readouterr().out)
    assert listed["attached"] == [
        {"port": "COM5", "bootloader": False, "boards": ["pico", "pico2", "pico2_w", "pico_w"]},
        {"port": str(tmp_path), "bootloader": True, "boards": ["pico2", "pico2_w"]},
    ]
    assert {"pico", "esp32_c3", "pyboard"} <= {row["name"] for row in listed["supported"]}


def test_a_busy_port_names_its_holder():
    holder = rf"\(process {os.getpid()}\)" if Path("/proc").is_dir() else "Thonny"
    refused = pytest.raises(BitgistError, match=f"in use by .*{holder}")
    with silent_port() as (port, _), discovery.open_port(port), refused:
        discovery.open_port(port)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        ((errno.EACCES, "Permission denied"), "usermod -aG uucp"),
        (("could not open port 'COM5': PermissionError(13, 'Access is denied.')",), "Thonny"),
    ],
)
def test_a_refused_port_names_the_group_or_on_windows_the_likely_holder(
    monkeypatch, error, message
):
    def refuse(*_, **__):  # a real refusal cannot be arranged for root, as which CI may run
        raise serial.SerialException(*error)

    monkeypatch.setattr(serial.Serial, "open", refuse)
    monkeypatch.setattr(Path, "group", lambda path: "uucp")
    with pytest.raises(BitgistError, match=message):
        discovery.open_port("COM5")


def test_what_is_no_port_is_refused(tmp_path):
    (tmp_path / "file").touch()
    for port in (tmp_path / "absent", tmp_path / "file", "nonsense://"):
        with pytest.raises(BitgistError, match="bitgist boards"):
            discovery.open_port(str(port))
