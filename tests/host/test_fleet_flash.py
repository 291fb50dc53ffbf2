"""What `flash --broker` puts on a board, and what it keeps out of the working folder."""

import json
import logging

import pytest

from bitgist._board import catalog
from bitgist._errors import BitgistError
from bitgist._fleet import keys
from bitgist._fleet.broker import PASSWORD_VARIABLE, Broker
from bitgist._fleet.keys import WIFI_VARIABLE, Membership
from rig import installing
from rig.broker import certificate

PICO_W = "Raspberry Pi Pico W with RP2040", installing.PICO[1]
URL = "mqtt://127.0.0.1:1"


@pytest.fixture(autouse=True)
def key_file(tmp_path, monkeypatch):
    monkeypatch.setenv(keys.KEY_VARIABLE, str(tmp_path / "fleet.key"))
    monkeypatch.delenv(WIFI_VARIABLE, raising=False)
    monkeypatch.delenv(PASSWORD_VARIABLE, raising=False)


def install(folder, port, fleet):
    print(installing.install(folder, port, **fleet)[1])


def joining(name):
    broker = Broker.parse("mqtt://user:broker%20secret@127.0.0.1:1")
    return {"member": Membership(broker, name, "Werk 1", "wifi secret")}


@pytest.mark.slow
def test_a_board_joins_stays_and_leaves(tmp_path, caplog, capsys, monkeypatch):
    flash, work = tmp_path / "flash", tmp_path / "work"
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("MICROPYPATH", str(flash))

    def member():
        return json.loads((flash / "bitgist/fleet.json").read_bytes())

    def has_modules():
        return any(b"bitgist_network" in data for data in installing.contents(flash).values())

    with installing.board(flash, PICO_W) as port:
        with pytest.raises(BitgistError, match="no Wi-Fi"):
            install(work, port, joining("pümp"))
        assert not installing.contents(flash)
    with installing.board(flash, PICO_W, {"network.py": b"WLAN = 1"}) as port:
        install(work, port, joining("pümp"))
        first = member()
        assert (first["wifi_password"], first["password"]) == ("wifi secret", "broker secret")
        assert keys.key_of(keys.owner_key(), first["key_id"]).hex() == first["key"]

        install(work, port, {})
        assert member() == first and has_modules()
        install(work, port, joining(None))
        assert member()["name"] == "pümp" and member()["key"] != first["key"]

        public = repr([installing.contents(work), caplog.text, capsys.readouterr(), joining("a")])
        assert "secret" not in public and first["key"] not in public

        install(work, port, {"broker": "none"})
        assert not (flash / "bitgist/fleet.json").exists() and not has_modules()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["flash", "--broker", URL], "--wifi"),
        (["flash", "--broker", URL, "--wifi", "Werk"], WIFI_VARIABLE),
        (["flash", "--broker", URL, "--port", "virtual"], "bitgist virtual --broker"),
        (["flash", "--name", "pump"], "--broker"),
        (["virtual", "--broker", "mqtts://127.0.0.1:1"], "--ca"),
        (["virtual", "--broker", URL, "--ca", __file__], "mqtts://"),
        (["virtual", "--broker", "mqtts://127.0.0.1:1", "--ca", __file__], "PEM"),
        (["virtual", "--broker", URL, "--name", "a\nb"], "printable"),
        (["virtual", "--broker", URL, "--name", "é" * 51], "100 bytes"),
        (["virtual", "--broker", "http://me:secret@127.0.0.1"], "mqtt://"),
        (["virtual", "--broker", "mqtt://me:secret@127.0.0.1:99999"], "mqtt://"),
        (["fleet", "collect", "--broker", "mqtt://me:secret@127.0.0.1:1"], "cannot reach"),
        (["fleet"], "collect"),
    ],
)
def test_mistakes_are_named_and_passwords_are_not(bitgist_cli, arguments, cause):
    message = bitgist_cli.refusal(*arguments)
    assert cause in message and "secret" not in message


def test_a_board_is_given_certificates_but_no_private_key(tmp_path):
    pem = certificate(tmp_path, "ca").read_text()
    (tmp_path / "both.pem").write_text((tmp_path / "ca.key").read_text() + pem)
    assert Broker.parse("mqtts://localhost", tmp_path / "both.pem").authority == pem


def test_a_damaged_key_is_never_replaced():
    keys.key_path().write_text("bitgist fleet key 1 00")
    with pytest.raises(BitgistError, match="damaged"):
        keys.owner_key(create=True)


@pytest.mark.slow
def test_the_folder_knows_that_a_board_has_tls_for_as_long_as_it_does(tmp_path, monkeypatch):
    flash, work = tmp_path / "flash", tmp_path / "work"
    monkeypatch.setenv("MICROPYPATH", f"{flash}:.frozen")
    broker = Broker.parse("mqtts://localhost", certificate(tmp_path, "ca"))
    secure = {"member": Membership(broker, "pump", "Werk 1", "wifi secret")}
    with installing.board(flash, PICO_W, {"network.py": b"WLAN = 1"}) as port:
        for step, tls in ((secure, True), ({}, True), ({"broker": "none"}, False)):
            install(work, port, step)
            assert catalog.load_installation(work).tls == tls
