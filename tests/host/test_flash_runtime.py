"""Installing MicroPython: a server on loopback, a folder for a drive, a script for esptool."""

import http.server
import json
import struct
import threading

import pytest

from bitgist._board import catalog, discovery, sensors
from bitgist._board.flash import repl, runtime
from bitgist._errors import BitgistError
from rig import micropython
from rig.installing import ESP32, board, contents, install

ESP_IMAGE = b"\xe9".ljust(0x7000, b"\xff") + b"\xaa\x50" + bytes(100)


def uf2(family=0xE48BFF56, blocks=3):
    return b"".join(
        struct.pack(
            "<8I476xI", 0x0A324655, 0x9E5D5157, 0x2000, 0, 256, n, blocks, family, 0xAB16F30
        )
        for n in range(blocks)
    )


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Every board's image is at this server, which sends `body` and logs `paths`."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            served.paths.append(self.path)
            self.send_response(served.status)
            self.send_header("Content-Length", str(served.length or len(served.body)))
            self.end_headers()
            self.wfile.write(served.body)

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.paths, served.status, served.body, served.length = [], 200, uf2(), None
        for name, kind in catalog.kinds().items():
            url = f"http://127.0.0.1:{served.server_port}/{kind.micropython.image.split('/')[-1]}"
            local = kind.micropython._replace(image=url)
            monkeypatch.setitem(catalog.kinds(), name, kind._replace(micropython=local))
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(discovery, "_drives", lambda: [tmp_path / "drive"])
        monkeypatch.setattr(discovery, "serial_ports", list)
        threading.Thread(target=served.serve_forever, args=(0.01,)).start()
        yield served
        served.shutdown()


@pytest.fixture
def drive(tmp_path):
    (tmp_path / "drive").mkdir()
    info = "UF2 Bootloader v3.0\nModel: Raspberry Pi RP2\nBoard-ID: RPI-RP2\n"
    (tmp_path / "drive/INFO_UF2.TXT").write_text(info)
    return tmp_path / "drive"


@pytest.fixture
def esptool(tmp_path, monkeypatch):
    """Stands in for esptool: notes its arguments, and fails if there is a file `broken`."""
    (tmp_path / "esptool.py").write_text(
        "import json, os, sys\n"
        f"os.chdir({str(tmp_path)!r})\n"
        "if os.path.exists('broken'): sys.exit('A fatal error occurred: Failed to connect')\n"
        "json.dump(sys.argv[1:], open('arguments.json', 'w'))\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(repl, "_PROMPT_SECONDS", 0.3)
    return tmp_path / "arguments.json"


def test_the_official_image_is_downloaded_once(server):
    for _ in range(2):
        assert runtime.obtain(catalog.kind_named("pico"), None).read_bytes() == uf2()
    assert server.paths == ["/RPI_PICO-20250415-v1.25.0.uf2"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"status": 404}, "404.*--image"),
        ({"length": 4096}, "ended early"),
        ({"body": b"<html>Log in to the Wi-Fi</html>"}, "not a whole MicroPython image"),
    ],
)
def test_a_bad_download_is_explained_and_not_kept(server, tmp_path, fault, message):
    vars(server).update(fault)
    with pytest.raises(BitgistError, match=message):
        runtime.obtain(catalog.kind_named("pico"), None)
    assert not contents(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(("yes", "image"), [(False, "RPI_PICO-"), (True, "RPI_PICO_W-")])
def test_a_pico_in_its_bootloader_gets_micropython_and_then_the_firmware(
    server, drive, tmp_path, monkeypatch, yes, image
):
    other = discovery.Attached("another board", [])
    with board(tmp_path / "flash") as port:
        restarted = [other, discovery.Attached(port, [])]
        written = drive / "micropython.uf2"
        monkeypatch.setattr(
            discovery, "serial_ports", lambda: restarted if written.exists() else [other]
        )
        installed, said = install(tmp_path / "work", None, yes=yes)
    assert "Is it a Raspberry Pi Pico W?" in said and image in server.paths[0]
    assert written.read_bytes() == uf2()
    assert installed.port == port and "main.py" in contents(tmp_path / "flash")


@pytest.mark.parametrize("image", [uf2(0xE48BFF59), uf2()[:1024], uf2()[:-1], b"", ESP_IMAGE])
def test_a_wrong_image_never_reaches_the_drive(drive, tmp_path, image):
    (tmp_path / "image").write_bytes(image)
    with pytest.raises(BitgistError, match="not a whole MicroPython image for the Raspberry"):
        install(tmp_path, str(drive), image=tmp_path / "image")
    assert list(contents(drive)) == ["INFO_UF2.TXT"]


def test_a_wrong_drive_is_refused(drive, tmp_path):
    with pytest.raises(BitgistError, match="not a Raspberry Pi Pico 2"):
        install(tmp_path, str(drive), catalog.kind_named("pico2"))
    with pytest.raises(BitgistError, match="not the drive of"):
        install(tmp_path, str(tmp_path))


@pytest.mark.slow
def test_a_silent_esp32_is_erased_only_with_consent(esptool, server, tmp_path, monkeypatch):
    server.body, esp32 = ESP_IMAGE, catalog.kind_named("esp32")
    with micropython.silent_port() as (silent, _), board(tmp_path / "flash", ESP32) as answering:
        opened = discovery.open_port
        monkeypatch.setattr(
            discovery, "open_port", lambda _: opened(answering if esptool.exists() else silent)
        )
        with pytest.raises(BitgistError, match=r"does not answer.*--board"):
            install(tmp_path, "COM7")
        with pytest.raises(BitgistError, match="--yes to erase"):
            install(tmp_path, "COM7", esp32)
        (tmp_path / "broken").touch()
        with pytest.raises(BitgistError, match=r"Failed to connect.*BOOT button"):
            install(tmp_path, "COM7", esp32, yes=True)
        (tmp_path / "broken").unlink()
        install(tmp_path, "COM7", esp32, yes=True)
    *arguments, image = json.loads(esptool.read_text())
    expected = (
        "--chip esp32 --port COM7 --baud 460800 --after hard-reset write-flash --erase-all 0x1000"
    )
    assert " ".join(arguments) == expected and image.endswith("ESP32_GENERIC-20250415-v1.25.0.bin")
    assert "main.py" in contents(tmp_path / "flash")


@pytest.mark.slow
def test_an_esp32_that_falls_silent_half_way_is_never_erased(esptool, tmp_path, monkeypatch):
    def unplug(*_):
        monkeypatch.setattr(discovery._Serial, "write", lambda *_: None)
        monkeypatch.setattr(repl, "_ANSWER_SECONDS", 0.1)
        return "none"

    monkeypatch.setattr(sensors, "find", unplug)
    silent = pytest.raises(BitgistError, match=r"does not answer.*reset it")
    with board(tmp_path / "flash", ESP32) as port, silent:
        install(tmp_path, port, catalog.kind_named("esp32"), yes=True)
    assert not esptool.exists()


def test_an_image_for_another_offset_is_refused(tmp_path):
    (tmp_path / "esp32.bin").write_bytes(ESP_IMAGE)
    with pytest.raises(BitgistError, match="image for the ESP32-S3"):
        runtime.obtain(catalog.kind_named("esp32_s3"), tmp_path / "esp32.bin")


@pytest.mark.parametrize(
    ("name", "steps"),
    [("pyboard", r"BOOT0 to 3V3.*dfu-util --alt 0 -D PYBV11-.*\.dfu"), ("pico", "hold BOOTSEL")],
)
def test_a_board_that_cannot_be_reached_gets_instructions(tmp_path, name, steps):
    with pytest.raises(BitgistError, match=steps):
        install(tmp_path, None, catalog.kind_named(name))
