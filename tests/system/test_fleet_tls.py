"""TLS with the interpreters that users have: an old MicroPython, and a strict CPython."""

import shutil
import ssl
import subprocess
from contextlib import closing

import pytest

from bitgist._board.client import Client
from bitgist._board.virtual import VirtualPort
from bitgist._errors import BitgistError
from bitgist._fleet import keys
from bitgist._fleet.broker import PASSWORD_VARIABLE, Broker
from bitgist._fleet.keys import Membership
from rig import micropython
from rig.broker import PASSWORD, Bystander, Mosquitto, certificate, until


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Mosquitto(tmp_path_factory.mktemp("broker"), secure=True) as running:
        yield running


@pytest.fixture(autouse=True)
def secrets(tmp_path, monkeypatch):
    monkeypatch.setenv(keys.KEY_VARIABLE, str(tmp_path / "secrets" / "fleet.key"))
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)


def test_the_old_micropython_reads_no_pem(broker):
    script = f"import tls; tls.SSLContext(0).load_verify_locations({broker.ca.read_bytes()!r})"
    done = subprocess.run([micropython.find_old(), "-c", script], capture_output=True, text=True)
    assert "invalid cert" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("authorities", "host", "trusted"),
    [
        ("ca", "localhost", True),
        ("stranger ca other", "localhost", True),
        ("stranger", "localhost", False),
        ("ca", "127.0.0.1", False),
    ],
)
def test_an_old_micropython_checks_the_broker(
    broker, tmp_path, monkeypatch, authorities, host, trusted
):
    old = micropython.find_old()
    files = [broker.ca if n == "ca" else certificate(tmp_path, n) for n in authorities.split()]
    (bundle := tmp_path / "bundle.pem").write_text("".join(file.read_text() for file in files))
    monkeypatch.setattr(shutil, "which", lambda name: old)
    member = Membership(Broker.parse(broker.url.replace("localhost", host), bundle), "pump")
    with closing(Client(VirtualPort(tmp_path / "work", membership=member), "pump")) as board:
        until(lambda: board.status()["broker"] != "it has not connected yet")
        problem = board.status()["broker"]
    assert problem == "" if trusted else "certificate" in problem


def test_the_host_takes_a_home_made_authority_under_the_strict_profile(
    broker, tmp_path, monkeypatch
):
    usual = ssl.create_default_context

    def as_since_python_3_13(**options):
        context = usual(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_since_python_3_13)
    with Bystander(broker.url, broker.ca) as bystander:
        bystander.retain("hello", b"there")
        bystander.until(lambda: bystander.latest("hello") == b"there")
    with pytest.raises(BitgistError, match="not to be trusted"):
        Bystander(broker.url, certificate(tmp_path, "stranger"))
