"""Installing by restart, in heaps that have no room to do it in place."""

import pytest
import serial

import bitgist
import made_up
from bitgist._board.client import proof_of
from bitgist._fleet import messages
from bitgist_shared import container
from bitgist_shared.messages import FRAMES, LISTEN
from rig import fitted, qemu

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("slow_board")]

UPDATE = "bitgist/pump/update/model"


def words(size=14_000):
    return made_up.of_size("sound", size, long=False)


def passed_on(model, serial):
    payload = messages.signed_update(UPDATE, fitted.KEY, serial, model.to_bytes(), proof_of(model))
    body = len(UPDATE).to_bytes(2) + UPDATE.encode() + payload
    size = len(body)
    return bytes([0x30, size & 127 | 128, size >> 7 & 127 | 128, size >> 14]) + body


def connections(chip, until):
    """What the board published on each connection. QEMU's port restarts only when it is told to."""
    heard = []
    with serial.serial_for_url(chip.port, timeout=0.2) as port:
        line, silences = b"", 0
        while not (heard and until(found := fitted.published(heard[-1]))):
            line += port.readline()
            silences = 0 if line else silences + 1
            assert silences < 300 and b"Error" not in line and b"alloc" not in line, line
            if line.startswith(b">>> "):
                port.write(b"\x04")
            elif not line.endswith(b"\n"):
                continue
            elif line.startswith(b"connected"):
                heard.append(b"")
            elif line.startswith(b"sent"):
                heard[-1] += bytes.fromhex(line[5:].decode())
            line = b""
    return [*map(fitted.published, heard[:-1]), found]


def take_twice(heap, models, tls=()):
    files = fitted.files("pico_w", "cortex-m4", microphone=True, broker=True, tls=tls)
    files |= fitted.holding(model=models[0])
    files |= {f"update-{serial}": passed_on(models[serial], serial) for serial in (1, 2)}

    def until(found):
        return "status" in found and found["status"]["updates"].get("model", [0, 0])[0] == 2

    with qemu.machine("cortex-m4", files, heap) as chip:
        return connections(chip, until)


def test_a_pico_w_with_a_microphone_and_a_broker_takes_a_word_model_twice():
    models = [words(14_000 + 16 * number) for number in range(3)]
    runs = take_twice(170_000, models)
    statuses = [run["status"] for run in runs]
    checks = [container.header(model.to_bytes())[3] for model in models]
    assert [each["slots"]["model"] for each in statuses] == checks
    assert [each["updates"].get("model") for each in statuses[1:]] == [
        [1, "installed"],
        [2, "installed"],
    ]
    assert not any(each["problems"] or each["disarmed"] for each in statuses)
    assert all("state" in run for run in runs)


def test_it_does_so_by_cable_too_and_keeps_its_model_when_the_next_is_too_large():
    files = fitted.files("pico_w", "cortex-m4", microphone=True, broker=True)
    files |= fitted.holding(model=words(12_000))
    fitting, large = words(), words(20_000)
    with qemu.machine("cortex-m4", files, 170_000) as chip, bitgist.connect(chip.port) as board:
        client = board._client
        client.install("model", fitting)
        with pytest.raises(bitgist.BitgistError, match="keeps what it had: too large"):
            client.install("model", large)
        assert client.holds("model", fitting)
        client.link.request(LISTEN, bytes([FRAMES]))  # and it can still record


STARVING = """
import gc
from bitgist_device import overlay
load, ballast = overlay.load, None
def fill():
    global ballast
    try:
        while True:
            ballast = [ballast, bytearray(100)]
    except MemoryError:
        pass
def attempt():
    try:
        load("outbox")
    except Exception as error:
        return type(error)
def main():
    global ballast
    fill()
    while True:
        outcome = attempt()
        if outcome is not MemoryError:
            break
        ballast = ballast[0]
    ballast = None
    gc.collect()
    print(outcome)
main()
"""


def test_a_packed_board_that_runs_out_of_memory_in_an_import_says_so():
    files = fitted.files("pyboard", "cortex-m4")
    del files["main.py"]
    with qemu.machine("cortex-m4", files, 40_000) as chip:
        assert chip.run(STARVING) == "None"
