"""Every driver against a register-level mock of its chip, under MicroPython."""

import json
import textwrap

import numpy as np
import pytest

from bitgist._board.sensors import CHIPS, POLLED, RANGES_DPS, RANGES_G
from rig import ROOT, chips, micropython

POSE = [0.25, -1.0, 1.5, 30.0, -200.0, 110.0]
SECOND_ADDRESS = {"mpu6050": 0x69, "lis3dh": 0x19, "adxl345": 0x1D, "bmi270": 0x69, "qmi8658": 0x6A}
SECOND_ADDRESS |= dict.fromkeys(("lsm6dsox", "lsm6dso32", "lsm6ds3trc"), 0x6B)
each_chip = pytest.mark.parametrize("chip", CHIPS)
each_fifo = pytest.mark.parametrize("chip", [chip for chip in CHIPS if chip not in POLLED])


def step_g(chip, range_g):
    """The LIS3DH's FIFO keeps 10 bits; no other chip's step is over 4 mg."""
    return {2: 4, 4: 8, 8: 16, 16: 48}[range_g] / 1000 if chip == "lis3dh" else 0.004


@pytest.fixture
def run(tmp_path):
    """Runs code that sets `result`. `bench(...)` makes a driver and its chip."""
    package = tmp_path / "rig"
    package.mkdir()
    for name in ("bench.py", "chips.py"):
        (package / name).write_bytes((ROOT / "tests/rig" / name).read_bytes())
    (tmp_path / "bitgist").mkdir()
    (tmp_path / "bitgist/bmi270.bin").write_bytes(chips.Bmi270.FILE)

    def run(code, chip=""):
        prelude = f"""
            import gc, json, sys
            import bitgist_device.sensors as sensors
            from rig.bench import Bench, failure
            def bench(motion=lambda t: {POSE}, start=True, mock={{}}, **settings):
                for name in [m for m in sys.modules if "sensors." in m]:
                    del sys.modules[name]
                made = Bench(dict(settings, sensor={chip!r}), {chip.capitalize()!r}, motion, **mock)
                if start:
                    made.sensor.start()
                return made
        """
        script = textwrap.dedent(prelude) + textwrap.dedent(code) + "\nprint(json.dumps(result))"
        return json.loads(micropython.run(script, path=[tmp_path], cwd=tmp_path, heap="1m"))

    return run


@each_chip
def test_every_range_reads_true_units_and_knows_where_it_clips(run, chip):
    ranges = list(zip(RANGES_G, RANGES_DPS, strict=True))
    found = run(
        f"""
        result = []
        def max_g(sensor):
            return sensor.clip / sensor.scales[sensor.units.index("g")]
        for g, dps in {ranges}:
            held = bench(range_g=g, range_dps=dps)
            hit = bench(lambda t: [99, -99, 0, 9999, -9999, 0], range_g=g, range_dps=dps)
            ends = [abs(v) * s for v, s in zip(hit.after(0.05)[0], hit.sensor.scales)]
            result.append([held.motion_after(0.05)[0], ends, hit.sensor.clip, max_g(hit.sensor)])
        """,
        chip,
    )
    for (g, _), (row, ends, clip, max_g) in zip(ranges, found, strict=True):
        assert row == pytest.approx(POSE[: len(row)], rel=0.003, abs=step_g(chip, g) + 0.003)
        assert min(ends[:2] + ends[3:5]) >= clip - 0.01
        assert max_g >= 0.99 * g


@each_fifo
def test_the_stated_rate_is_the_chips_and_the_filter_suits_it(run, chip):
    slowest, fastest = CHIPS[chip].rates
    wanted = [slowest, 25, 50, 100, 200, 400, fastest]
    found = run(
        f"""
        benches = [bench(rate_hz=rate) for rate in {wanted}]
        result = [[b.sensor.rate_hz, b.chip.rate(), b.chip.bandwidth()] for b in benches]
        """,
        chip,
    )
    for asked, (stated, actual, bandwidth) in zip(wanted, found, strict=True):
        assert stated == pytest.approx(actual) == pytest.approx(asked, rel=0.25)
        assert bandwidth <= max(actual / 2, 5)


@each_fifo
def test_uneven_reads_and_a_pause_for_flash_lose_no_sample(run, chip):
    rate, rows = run(
        """
        b = bench(lambda t: [t, -t, 1, 100 * t, 0, 0], range_g=4)
        pauses = [0.001, 0.013, 0.04, 0.28, 0, 0.17] * 6
        result = b.sensor.rate_hz, sum([b.motion_after(pause) for pause in pauses], [])
        """,
        chip,
    )
    rows = np.array(rows)
    assert len(rows) == pytest.approx(6 * 0.504 * rate, abs=2)
    assert np.diff(rows[:, 0]) == pytest.approx(1 / rate, abs=step_g(chip, 4) + 0.0005)
    if rows.shape[1] == 6:  # both sensors' values are of the same instant
        assert rows[:, 3] / 100 == pytest.approx(rows[:, 0], abs=0.004)


@each_fifo
def test_an_overrun_is_reported_and_reading_goes_on_in_step(run, chip):
    lost, rows = run("b = bench(); result = b.after(4), b.motion_after(0.1)", chip)
    assert lost is None
    assert 8 <= len(rows) <= 11
    assert rows[0] == pytest.approx(POSE[: len(rows[0])], rel=0.003, abs=step_g(chip, 8) + 0.003)


@each_chip
def test_reading_allocates_nothing(run, chip):
    found = run(
        """
        b = bench()
        b.after(0.05)
        result = [b.allocated_after(pause) for pause in (0, 0.03, 0.25, 4 * b.sensor.fifo)]
        """,
        chip,
    )
    counts, allocated = zip(*found, strict=True)
    taken = 25 if chip == "mpu6050" else 16  # all that waits, or a whole block
    assert (counts[0], counts[2], counts[3]) == ((1, 1, 1) if chip in POLLED else (0, taken, -1))
    assert allocated == (0, 0, 0, 0)


@each_chip
def test_an_unplugged_or_reset_chip_is_reported_and_recovered(run, chip):
    reset, gone, absent, rows = run(
        """
        b = bench()
        b.chip.power_on()
        result = [failure(lambda: b.after(0.1))]
        chip, b.chip = b.chip, None
        result += [failure(lambda: b.after(0.1)), failure(b.sensor.start)]
        b.chip = chip
        b.sensor.start()
        result.append(b.after(0.1))
        """,
        chip,
    )
    assert "stopped answering" in gone
    assert "nothing answers" in absent and hex(SECOND_ADDRESS[chip]) in absent
    assert "lost power" in reset
    assert len(rows) >= (1 if chip in POLLED else 9)


@each_chip
def test_the_second_address_is_found_and_a_stranger_is_named(run, chip):
    address = SECOND_ADDRESS[chip]
    rows, stranger, elsewhere = run(
        f"""
        result = [
            bench(mock={{"address": {address}}}).after(0.1),
            failure(lambda: bench(mock={{"identity": 0x42}})),
            failure(lambda: bench(address={address})),
        ]
        """,
        chip,
    )
    assert len(rows) >= (1 if chip in POLLED else 9)
    assert f"no {chip}: its id is 0x42" in stranger
    assert elsewhere == f"nothing answers at I2C address {hex(address)}"


@pytest.mark.parametrize(
    ("identity", "name"),
    [(0x70, "mpu6500"), (0x71, "mpu9250"), (0x72, "mpu6050 clone 0x72"), (0x98, "icm20689")],
)
def test_a_relative_of_the_mpu6050_is_named_and_driven_as_what_it_is(run, identity, name):
    found, bandwidth, kept, spilt = run(
        f"""
        b = bench(mock={{"identity": {identity}}})
        result = b.sensor.name, b.chip.bandwidth(), b.after(0.35), b.after(0.5)
        """,
        "mpu6050",
    )
    assert (found, spilt) == (name, None)
    assert bandwidth <= 50 and len(kept) >= 34


@pytest.mark.parametrize("identity", [0x69, 0x75])
def test_a_rejected_mpu6050_is_called_defective(run, identity):
    problem = run(f"result = failure(lambda: bench(mock={{'identity': {identity}}}))", "mpu6050")
    assert f"is defective: its id is {hex(identity)}" in problem


@pytest.mark.parametrize("range_g", RANGES_G)
def test_the_lis3dh_states_the_step_that_its_fifo_keeps(run, range_g):
    stated, rows = run(
        f"""
        b = bench(lambda t: [t / 2, 0, 0], range_g={range_g})
        result = b.sensor.report()["step_g"], b.after(0.3)
        """,
        "lis3dh",
    )
    assert np.diff(np.unique(np.array(rows)[:, 0])).min() == pytest.approx(stated)
    assert stated == pytest.approx(step_g("lis3dh", range_g))


@pytest.mark.parametrize(("named", "wired"), [("lsm6dsox", "lsm6dso32"), ("lsm6dso32", "lsm6dsox")])
def test_twins_with_one_id_are_told_apart_by_gravity(run, named, wired):
    problem = run(
        f"""
        b = Bench(dict(sensor={named!r}), {wired.capitalize()!r}, lambda t: [0.6, 0, 0.8, 0, 0, 0])
        result = failure(b.sensor.start)
        """
    )
    assert f"so this is an {wired} and no {named}" in problem


def test_the_qmi8658_is_filtered_for_the_rate_at_which_it_is_polled(run):
    wanted = [*CHIPS["qmi8658"].rates, 25, 50, 100]
    found = run(
        f"""
        chips = [bench(rate_hz=rate).chip for rate in {wanted}]
        result = [[chip.rate(), chip.bandwidth()] for chip in chips]
        """,
        "qmi8658",
    )
    for asked, (own_rate, bandwidth) in zip(wanted, found, strict=True):
        assert own_rate > 3.5 * asked  # so a sample is at most about a quarter of a period old
        assert asked / 5 <= bandwidth <= asked / 2


@pytest.mark.parametrize(("file", "reason"), [(None, "lacks"), (bytes(600), "refused")])
def test_a_bmi270_without_its_own_file_says_so(run, tmp_path, file, reason):
    path = tmp_path / "bitgist/bmi270.bin"
    path.write_bytes(file) if file else path.unlink()
    assert reason in run("result = failure(bench)", "bmi270")


def test_only_the_named_driver_is_imported(run):
    loaded = run("bench(); result = [m for m in sys.modules if 'sensors.' in m]", "lis3dh")
    assert sorted(loaded) == ["bitgist_device.sensors.chip", "bitgist_device.sensors.lis3dh"]
    assert run("result = sensors.create({'sensor': 'none'}, None)") is None


def test_a_users_module_is_scaled_and_held_within_16_bits(run, tmp_path):
    (tmp_path / "mine.py").write_text(
        "NAMES = ('a', 'b', 'c')\nSCALE = 100\ndef read(): return -1.237, 400, -400"
    )
    assert run(
        """
        import struct
        sensor = sensors.create({"sensor": "mine.py", "rate_hz": 20}, None)
        sensor.start()
        block = bytearray(6)
        result = sensor.read(block), struct.unpack("<3h", block), sensor.names, sensor.rate_hz
        """
    ) == [1, [-124, 32767, -32768], ["a", "b", "c"], 20]


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("NAMES = ('a',)\ndef read(): return [1 // 0]", "ZeroDivisionError"),
        ("NAMES = ('a',)\ndef read(): return 1, 2", "2 values for 1 names"),
        ("NAMES = ('a',)\ndef read(): return [float('nan')]", "NaN"),
        ("NAMES = ('abc')\ndef read(): return [1]", "list of 1 to 16"),
        ("def read(): return [1]", "NAMES"),
        ("import nowhere", "nowhere"),
    ],
)
def test_a_faulty_module_gives_its_reason_and_stops_nothing(run, tmp_path, source, reason):
    (tmp_path / "mine.py").write_text(source)
    code = "result = failure(sensors.create({'sensor': 'mine.py', 'rate_hz': 20}, None).start)"
    assert reason in run(code)


def test_a_function_that_refills_an_array_allocates_nothing(run):
    assert run(
        """
        from array import array
        from bitgist_device.sensors.function import Function
        values, block = array("i", [5, -70000]), bytearray(4)
        sensor = Function(lambda: values, ("x", "y"))
        def measure():
            before = gc.mem_alloc()
            sensor.read(block)
            return gc.mem_alloc() - before
        result = measure(), list(block)
        """
    ) == [0, [5, 0, 0, 128]]


@pytest.mark.parametrize("rate_hz", [800, 3200])
def test_the_adxl345_is_read_through_machine_spi_where_there_is_no_pio(run, rate_hz):
    rows, spilt, allocated = run(
        f"""
        from rig.bench import SpiBench
        b = SpiBench(dict(rate_hz={rate_hz}), lambda t: [t * {rate_hz} / 256, -1, 2])
        b.sensor.start()
        rows = sum([b.after(28 / {rate_hz}) for _ in range(5)], [])
        result = rows, b.after(40 / {rate_hz}), b.allocated_after(10 / {rate_hz})
        """
    )
    assert len(rows) == pytest.approx(140, abs=1) and rows[0][1:] == [-1, 2]
    assert np.diff(np.array(rows)[:, 0]) == pytest.approx(1 / 256)
    assert spilt is None and allocated == [pytest.approx(10, abs=1), 0]
