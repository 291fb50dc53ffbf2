"""What a board signs, what it leaves out, and how it mends a count of power-ups that has fallen."""

import struct

import numpy as np
import pytest
from test_fleet_board import KEY, ROWS, armed, of_kind, passed_on, run

import made_up
from bitgist._core.sketch import Sketch
from bitgist._fleet import messages
from bitgist_shared import container, fleet

REMINDER = "bitgist/pump/update/run"


@pytest.mark.parametrize("flash_is_full", [False, True])
@pytest.mark.parametrize(
    ("key", "boots", "passes"), [(KEY, 40, True), (KEY, 1, False), (bytes(32), 40, False)]
)
def test_a_board_passes_the_run_that_its_owner_has_heard(key, boots, passes, flash_is_full):
    script = """
def no_room():
    raise OSError(28)
if GIVEN["full"]:
    device._fleet._notebook.save = no_room
run(1)
broker.say(binascii.unhexlify(GIVEN["reminder"]))
run(3)
finish()
"""
    heard = struct.pack(fleet.RUN, 1, boots, 0xFFFFFF)
    reminder = passed_on(REMINDER, heard + messages.sign(key, REMINDER, heard))
    connections = run(script, reminder=reminder, full=flash_is_full)["heard"]
    counts = [of_kind(each, "state")[-1].fields["sequence"][1] for each in connections]
    assert counts == ([2, 41] if passes else [2])


@pytest.mark.slow
def test_no_window_that_a_board_keeps_is_published():
    script = """
run(40)
GIVEN["rows"][:] = GIVEN["rows"][:1] * len(GIVEN["rows"])
run(30)
device.__exit__()
files = device._pipeline.store.files
finish(**{
    slot: binascii.hexlify(files[slot].read(0, files[slot].length)).decode()
    for slot in ("sketch", "alarms")
})
"""
    sketcher = made_up.sketcher()
    rows = np.tile(ROWS, (2, 1))
    found = run(script, {"sketcher": sketcher, "centroids": armed()}, rows)
    (heard,) = found["heard"]
    kept = Sketch.from_board(sketcher, bytes.fromhex(found["sketch"])).sums
    sent = Sketch.from_board(sketcher, of_kind(heard, "sketch")[-1].file).sums
    assert len(kept.far) and not len(sent.far) and np.array_equal(kept.counts, sent.counts)
    assert not any(row.astype("<i2").tobytes() in bytes.fromhex(heard) for row in kept.far)

    log, sent_log = bytes.fromhex(found["alarms"]), of_kind(heard, "alarms")[-1].file
    entries = bytes(container.unpack(log, "sums")[b"ALOG"])
    end = log.index(entries) + len(entries)
    assert any(log[end + 32 :]) and not any(sent_log[end:])
