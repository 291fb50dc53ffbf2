"""An ESP32 sleeps in ticks of 10 ms, and blocks on a UART. Sampling must suffer from neither."""

import pytest

import bench_board
from bitgist._board import catalog
from bitgist._board.flash import build
from rig import ROOT

# The virtual board's model of that port, on a clock that moves only when the board waits.
_START = """
import clock, limits
clock._real_us, clock._offset = (lambda: 0), 0
sys.modules["time"] = clock
import bitgist_board as board

def sleep(ms):
    clock.skip(1000 * ms + 50)

wire = board.port
wire.sleep = sleep
board.console = lambda: limits.Port(wire, GIVEN["limits"])
if GIVEN["paced"]:
    board.PACING = GIVEN["limits"]["baud"], GIVEN["limits"]["tick_ms"]
from bitgist_device import Device, console
from bitgist_device.sensors.function import Function
from bitgist_shared import frame, messages

times = []
def read():
    times.append(clock.now_us())
    return (0,)

device = Device(Function(read, ["x"], GIVEN["rate_hz"]))
times.clear()

def run(seconds):
    until = clock.now_us() + seconds * 1_000_000
    def ready(wait_ms):
        return device._ready(wait_ms) or clock.now_us() > until
    while clock.now_us() <= until:
        device._sampler.step(ready)
        device.step()
"""
_REPORT = """
gaps = [later - earlier for earlier, later in zip(times, times[1:])]
lines = [frame.decode(line) for line in frame.Splitter(4096).feed(b"".join(wire.sent))]
replies = [len(line.payload) for line in lines if line and line.code == messages.OK]
print(json.dumps([len(times), device._sampler.missed, min(gaps), max(gaps), replies]))
"""


def run(script, paced, rate_hz):
    given = {
        "limits": catalog.kind_named("esp32").limits._asdict(),
        "paced": paced,
        "rate_hz": rate_hz,
    }
    script = f"sys.path.append({str(ROOT / 'boards/virtual')!r})" + _START + script + _REPORT
    return bench_board.run(script, given=given)


@pytest.mark.parametrize("rate_hz", [50, 200, 400])
def test_a_polled_sensor_is_read_evenly_at_its_rate(rate_hz):
    samples, missed, shortest, longest, _ = run("run(2)", True, rate_hz)
    assert (samples, missed) == (pytest.approx(2 * rate_hz, abs=2), 0)
    assert (shortest, longest) == pytest.approx((1e6 / rate_hz,) * 2, abs=200)


def test_a_loop_that_wakes_only_on_ticks_cannot_hide():
    samples, missed, *_ = run("run(2)", False, 200)
    assert samples == pytest.approx(200, abs=5) and missed == pytest.approx(200, abs=5)


@pytest.mark.parametrize("paced", [True, False])
def test_a_long_reply_holds_up_no_sample(paced):
    script = """
device._notes.append("long " * 40)
for sequence in range(1, 6):
    wire.incoming.append(frame.encode(False, messages.STATUS, sequence))
    run(0.2)
"""
    _, missed, _, longest, replies = run(script, paced, 100)
    assert len(replies) == 5 and min(replies) > 486
    assert (missed == 0 and longest < 10_300) if paced else (missed >= 10 and longest > 30_000)


def test_a_reply_that_a_print_split_comes_whole_the_second_time():
    script = """
for _ in range(2):
    wire.incoming.append(frame.encode(False, messages.STATUS, 1))
    device.step()
    wire.write(b"the user's print\\n")
    run(0.2)
"""
    assert len(run(script, True, 100)[-1]) == 1


@pytest.mark.parametrize("kind", catalog.kinds().values(), ids=catalog.kinds())
def test_every_board_with_such_a_port_is_paced(kind):
    source = build.sources(kind)["lib/bitgist_board.py"]
    assert (b"PACING = 115200, 10" in source) == kind.name.startswith("esp")
