"""The listener, against a port and a clock that follow a script."""

import numpy as np
import pytest
import serial
from recordings import ROWS, XYZ, lines

from bitgist._errors import BitgistError
from bitgist._importers import listener
from bitgist._importers.table import ReadOptions


class Device:
    """Prints a line every 20 ms, which arrives 7 bytes at a time."""

    timeout = 1

    def __init__(self, text, then=None):
        data = text.encode("latin-1").splitlines(keepends=True)
        self.chunks = [
            (0.02 * at, line[start : start + 7])
            for at, line in enumerate(data)
            for start in range(0, len(line), 7)
        ]
        self.now, self.then = 0.0, then

    def reset_input_buffer(self):
        pass

    def read(self, size):
        if not self.chunks and self.then:
            raise self.then
        return self.chunks.pop(0)[1] if self.chunks and self.chunks[0][0] <= self.now else b""

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += 0.001


@pytest.fixture
def listen(monkeypatch):
    def run(device, seconds=60, progress=lambda fraction, detail: None):
        monkeypatch.setattr(listener, "time", device)
        takes, ending = listener.listen(device, "wave", seconds, ReadOptions(), progress)
        return [one.whole() for one in takes], ending

    return run


@pytest.mark.parametrize(
    ("start", "row"),
    [
        ("58,-2.7,9.6\r\n", "{x},{y},{z}\r"),
        ("\xff\xfe\x00 rst:0x1\nMPU6050 ready\n", "ax:{x} ay:{y} az:{z}"),
        ("z\ty\tx\n", "{z}\t{y}\t{x}"),
    ],
)
def test_lines_become_a_take_at_the_measured_rate(listen, start, row):
    (take,), ending = listen(Device(start + lines(row) + "0.1,0.2,0"))
    np.testing.assert_array_equal(take.samples, XYZ)
    assert (take.label, ending) == ("wave", "silent")
    assert take.rate_hz == pytest.approx(50, rel=0.01)


def test_the_device_clock_wins_and_time_runs_out(listen):
    fractions = []
    device = Device(lines("t:{i}0 x:{x} y:{y} z:{z}"))
    (take,), ending = listen(device, 1, lambda fraction, detail: fractions.append(fraction))
    assert ending == "done" and take.rows in (50, 51) and take.rate_hz == 100
    assert fractions == sorted(fractions) and 0.99 < fractions[-1] <= 1


@pytest.mark.parametrize(
    ("then", "ending"), [(KeyboardInterrupt, "interrupted"), (serial.SerialException, "unplugged")]
)
def test_what_was_heard_is_kept(listen, then, ending):
    takes, ended = listen(Device(lines("{x},{y},{z}", "x,y,z"), then))
    assert ended == ending and takes[0].rows == ROWS


def test_ctrl_c_before_any_line(listen):
    assert listen(Device("", KeyboardInterrupt)) == ([], "interrupted")


@pytest.mark.parametrize(("text", "cause"), [("", "nothing in 5 s"), ("\xf8\x80\n" * 900, "baud")])
def test_a_device_without_numbers_is_given_up_on(listen, text, cause):
    device = Device(text)
    with pytest.raises(BitgistError, match=cause):
        listen(device)
    assert device.now < 6
