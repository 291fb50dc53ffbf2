"""The I2S driver of an ESP32 or a Pyboard, against mocks of `machine.I2S`, under MicroPython."""

import json
import textwrap

import numpy as np
import pytest

from rig import ROOT, micropython

# The frames that arrive together, and whether a full buffer keeps its oldest.
PORTS = {"esp32": (256, False), "pyboard": (16, True)}
each_port = pytest.mark.parametrize("port", PORTS)


@pytest.fixture
def run(tmp_path):
    """Runs code that sets `result`, with `b` a driver that is wired to this microphone."""
    (tmp_path / "rig").mkdir()
    for name in ("bench.py", "chips.py", "microphones.py"):
        (tmp_path / "rig" / name).write_bytes((ROOT / "tests/rig" / name).read_bytes())

    def run(code, port="esp32", settings=None, **microphone):
        prelude = f"""
            import json
            from rig.bench import failure
            from rig.microphones import SoundBench
            b = SoundBench({settings or {}}, *{PORTS[port]}, **{microphone})
        """
        script = textwrap.dedent(prelude) + textwrap.dedent(code) + "\nprint(json.dumps(result))"
        return json.loads(micropython.run(script, path=[tmp_path], heap="2m"))

    return run


def tone(samples, hz=500, rate_hz=16000):
    """The amplitude of the tone in these samples, and the largest of what is left."""
    turns = 2 * np.pi * hz / rate_hz * np.arange(len(samples))
    waves = np.transpose([np.sin(turns), np.cos(turns)])
    weights = np.linalg.lstsq(waves, samples)[0]
    return np.hypot(*weights), np.abs(samples - waves @ weights).max()


@each_port
def test_uneven_reads_give_every_sample_in_order_and_allocate_nothing(run, port):
    samples, allocated = run(
        """
        b.sensor.start()
        b.after(0.05)
        samples = sum([b.after(pause) for pause in (0.001, 0.03, 0.09, 0, 0.05)], [])
        result = samples, b.allocated_after(0.03)
        """,
        port,
        hz=470,
    )
    assert len(samples) == pytest.approx(0.171 * 16000, abs=PORTS[port][0])
    amplitude, rest = tone(samples, 470)
    assert amplitude == pytest.approx(0.01 * 16 * 32768, rel=0.01) and rest < 40
    assert allocated == 0


@each_port
def test_samples_that_micropython_drops_in_silence_are_counted(run, port):
    given, lost, after = run(
        """
        b.sensor.start()
        b.after(0.05)
        result = b.after(0.5), b.sensor.lost, b.after(0.05)
        """,
        port,
        hz=470,
    )
    assert given is None and lost == pytest.approx(8000, abs=16)
    assert len(after) == pytest.approx(800, abs=PORTS[port][0])
    assert tone(after[300:], 470)[1] < 100  # nothing from before the gap is among them


@pytest.mark.parametrize(("rate_hz", "gain"), [(16000, 1), (8000, 32)])
def test_the_offset_of_an_sph0645_is_gone_from_the_first_sample(run, rate_hz, gain):
    samples = run(
        "b.sensor.start(); result = b.after(0.05)",
        settings={"rate_hz": rate_hz, "gain": gain},
        rate_hz=rate_hz,
        bits=18,
        offset=-0.06,
    )
    amplitude, rest = tone(samples, rate_hz=rate_hz)
    assert amplitude == pytest.approx(0.01 * gain * 32768, rel=0.01) and rest < 0.05 * amplitude


@pytest.mark.parametrize("sticky", [False, True])
@pytest.mark.parametrize("side", [0, 1])
def test_the_channel_that_has_the_sound_is_used_and_reported(run, side, sticky):
    samples, report = run(
        "b.sensor.start(); result = b.after(0.04), b.sensor.report()", side=side, sticky=sticky
    )
    assert report["channel"] == ("left", "right")[side]
    assert report["level"] == pytest.approx(tone(samples)[0] / 2**0.5, rel=0.02)
    assert report["level"] > 3000 and report["clipped"] == 0


def test_a_loud_sound_is_held_at_the_ends_and_counted(run):
    samples, report = run("b.sensor.start(); result = b.after(0.04), b.sensor.report()", level=0.1)
    assert report["clipped"] == np.isin(samples, (-32768, 32767)).sum() > len(samples) / 3


def test_a_quiet_room_is_not_death_but_a_loose_wire_is_until_it_is_mended(run):
    quiet, dying, dead, mended = run(
        """
        listen = lambda: failure(lambda: [b.after(0.04) for _ in range(20)])
        b.sensor.start()
        result = [listen()]
        b.microphone.alive = False
        result += [listen(), failure(b.sensor.start)]
        b.microphone.alive = True
        result.append(failure(b.sensor.start) or listen())
        """,
        level=0,
        offset=-0.06,
    )
    assert (quiet, mended) == (None, None)
    assert "gone dead" in dying and "neither I2S channel" in dead


def test_it_does_not_start_where_nothing_would_stop_it(run):
    assert "with Device()" in run("b.sensor.supervised = False; result = failure(b.sensor.start)")


@pytest.mark.parametrize(("platform", "heard"), [("esp32", 0.02), ("pyboard", 0.01)])
def test_an_sph0645_is_as_loud_on_an_esp32_which_reads_it_one_bit_early(run, platform, heard):
    script = f"""
        import sys
        sys.modules["sys"] = type("sys", (), {{"platform": "{platform}"}})
        from bitgist_device.sensors import sph0645
        sys.modules["sys"] = sys
        sensor = sph0645.create(dict(b.sensor.settings, sensor="sph0645"), None)
        sensor.tier, b.sensor = b.sensor.tier, sensor
        sensor.supervise()
        sensor.start()
        result = b.after(0.05)
        """
    amplitude, _ = tone(run(script, platform, bits=18, level=heard))
    assert amplitude == pytest.approx(0.01 * 16 * 32768, rel=0.01)


def test_a_start_that_is_interrupted_can_still_be_stopped(run):
    script = """
        class Source:
            running = False
            def start(self):
                self.running = True
                raise KeyboardInterrupt
            def stop(self): self.running = False
        source = Source()
        b.sensor.open = lambda: source
        try:
            b.sensor.start()
        except KeyboardInterrupt:
            b.sensor.stop()
            result = source.running
        """
    assert run(script) is False
