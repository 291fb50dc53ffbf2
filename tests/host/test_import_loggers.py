"""What loggers, apps and data sets really write. All values are made up."""

import io
import json
import sys

import cbor2
import numpy as np
import pandas as pd
import pytest
from recordings import ROWS, XYZ, lines, read, read_text, write
from scipy.io import savemat

from bitgist._errors import BitgistError

AT = np.arange(ROWS)
GYRO = np.round(40 * np.c_[np.sin(AT / 7), np.cos(AT / 9), np.sin(AT / 11)], 2)
AXES = dict(zip(("ax", "ay", "az"), XYZ.T, strict=True))
CHANCE = np.random.default_rng(3)


def table(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


def saved(save):
    file = io.BytesIO()
    save(file)
    return file.getvalue()


def records(values):
    return [dict(zip("xyz", row, strict=True)) for row in values.tolist()]


def batches(size, form):
    starts = range(0, ROWS, size)
    return json.dumps([{"timestamp": 9000 + 20 * at} | form(XYZ[at : at + size]) for at in starts])


def workbook(**sheets):
    def save(file):
        with pd.ExcelWriter(file, engine="openpyxl") as book:
            for name, frame in sheets.items():
                frame.to_excel(book, sheet_name=name, index=False, startrow=2, startcol=1)

    return saved(save)


TIMED = pd.DataFrame({"Time (s)": AT / 50, **AXES})
DATED = pd.DataFrame(AXES, pd.to_datetime(1_800_000_000_000 + 20 * AT, unit="ms"))
IMPULSE = {"interval_ms": 20, "sensors": [{"name": n} for n in AXES], "values": XYZ.tolist()}
IN_ROWS = {f"{axis}{at}": XYZ[at::3, on] for at in range(3) for on, axis in enumerate("xyz")}
AT_50_HZ = {
    "shared packet number.csv": table(time_ms=20 * AT, packet=AT // 4, **AXES),
    "wrapping counter.csv": table(time_ms=20 * AT, **AXES, q=(AT + 5) % 16),
    "counter with holes.csv": table(nb=AT + AT // 3, **AXES, millis=20 * AT),
    "home-made names.csv": table(k=AT + 77, zt=20 * AT + 5, **AXES),
    "two odd clocks.csv": table(**AXES, tk=20 * AT, rx=1.8e9 + AT // 6 * 0.12),
    "odd date in bunches.csv": table(**AXES, rx=1.8e9 + AT // 6 * 0.12),
    "seconds and fraction.csv": table(sec=AT // 50 + 7, usec=AT % 50 * 20_000, **AXES),
    "radio columns.csv": table(t=AT / 50, **AXES, rssi=-60 - AT % 7, battery=97, status="OK"),
    "one device.csv": table(device="C4:7F:51:00:12:9A", fw="1.4.2", t=AT / 50, **AXES),
    "toggling flag.csv": table(t=AT / 50, led=["on", "off"] * 60, **AXES),
    "batches under one time.csv": table(timestamp=AT // 10 * 200, **AXES),
    "batches in a row.csv": table(timestamp=60 * AT[:40], **IN_ROWS),
    "flushed slowly.csv": table(time=1.8e9 + AT // 20 * 0.4 + AT % 20 * 1e-4, **AXES),
    "busy receiver.csv": table(time=np.where(abs(AT - 60) < 20, 1.6 + AT * 1e-5, AT / 50), **AXES),
    "overflowing timer.csv": table(ms=(64_510 + 20 * AT) % 65536, **AXES),
    "clock in parts.csv": table(
        hour=9, minute=3 + AT // 50 // 2, second=(58 + AT // 50) % 60, ms=AT % 50 * 20, **AXES
    ),
    "time of day and its fraction.csv": table(
        time=[f"10:05:{second:02}" for second in AT // 50], ms=AT % 50 * 20, **AXES
    ),
    "the same over midnight.csv": table(
        time=np.repeat(["23:59:59", "00:00:00", "00:00:01"], 50)[:ROWS], ms=AT % 50 * 20, **AXES
    ),
    "counted rows that end in a comma.csv": lines("{i},{ms},{x},{y},{z},", "packet,ms,ax,ay,az"),
    "details as wide as a row.csv": "Samples\t120\t120\t120\nDelta\t0.02\t0.02\t0.02\n"
    + lines("{s}\t{x}\t{y}\t{z}"),
    "odd ticks and a stated rate.csv": "// Update Rate: 50.0Hz\n" + table(Ticks=200 * AT, **AXES),
    "dates left at 1970.csv": table(time=DATED.index.where(AT % 25 != 5, pd.Timestamp(0)), **AXES),
    "line tags.csv": lines("$IMU,{ms},{x},{y},{z}"),
    "ESP-IDF.csv": "I (31) boot: ok\n"
    + lines("\x1b[0;32mI ({ms}) imu: ax:{x} ay:{y} az:{z}\x1b[0m"),
    "Zephyr.csv": lines("[{clock},250] <inf> app: x={x} y={y} z={z}"),
    "logcat.csv": lines("05-02 {clock}  4321  4321 D Sensor  : x={x} y={y} z={z}"),
    "logging.csv": lines("2026-05-02 {clock} - INFO - {x},{y},{z}"),
    "Tera Term.csv": lines("[Sat May 02 {clock} 2026] {x},{y},{z}"),
    "uptime in brackets.csv": lines("[  {s:.6f}] {x},{y},{z}"),
    "start and rate on top.csv": "1500000000.000000, 1500000000.000000, 1500000000.000000\n"
    + lines("{x},{y},{z}", "50.000000, 50.000000, 50.000000"),
    "counter with a unit.csv": table(t=AT / 50, **{"loggingSample(N)": AT}, **AXES),
    "block number.csv": table(t=AT / 50, blk=7 + AT // 22, **AXES),
    "counter in twos.csv": table(nummer=2 * AT, laufzeit=20 * AT + 3, **AXES),
    "settings in columns.csv": table(t=AT / 50, **AXES, fs=50, range=16, weekday=2),
    "a row for each axis.csv": table(t=AT.repeat(3) / 50, field=[*"xyz"] * ROWS, value=XYZ.ravel()),
    "one time in four.csv": table(timestamp=(1e6 + 20 * AT) * (AT % 4 == 0), **AXES),
    "a run of unset times.csv": table(time=np.where(abs(AT - 60) < 2, -1, 1e6 + 20 * AT), **AXES),
    "records by id.json": json.dumps(
        {f"-N{at}": {"t": at / 50} | one for at, one in enumerate(records(XYZ))}
    ),
    "a map for each sample.cbor": b"".join(
        cbor2.dumps({"t": at / 50} | one) for at, one in enumerate(records(XYZ))
    ),
    "records.parquet": saved(pd.DataFrame({"t": AT / 50, "acc": records(XYZ)}).to_parquet),
    "two rates.mat": saved(lambda file: savemat(file, {"gs": XYZ, "rate": 25, "sr": 50})),
    "long notes.xlsx": workbook(notes=pd.DataFrame({"setting": AT[:12] ** 2}), data=TIMED),
    "stalls.csv": table(millis=20 * AT + 200 * (AT // 40), **AXES),
    "times left at zero.csv": table(time=(1.8e12 + 20 * AT) * (AT % 40 != 7), **AXES),
    "a garbled time.csv": table(millis=20 * AT + 9e6 * (AT == 60), **AXES),
    "zero rows.csv": "t,x,y,z\n0,0,0,0\n"
    + table(t=500 + AT / 50, **AXES).partition("\n")[2]
    + "0,0,0,0\n",
    "batches of records.json": batches(4, lambda rows: {"samples": records(rows)}),
    "batches of lists.json": batches(
        8, lambda rows: dict(zip("xyz", rows.T.tolist(), strict=True))
    ),
    "batches of rows.json": batches(20, lambda rows: {"acc": {"data": rows.tolist()}}),
    "side by side.json": json.dumps({"t": (AT / 50).tolist(), "acc": XYZ.tolist(), "range": [2]}),
    "impulse.cbor": cbor2.dumps({"protected": {"alg": "none"}, "payload": IMPULSE}),
    "notes first.xlsx": workbook(notes=pd.DataFrame({"gain": [2], "range": [8]}), data=TIMED),
    "dates.xlsx": workbook(data=DATED.reset_index(names="when")),
    "dated index.parquet": saved(DATED.to_parquet),
    "matrix.mat": saved(lambda file: savemat(file, {"acc": XYZ.T, "Fs": 50, "who": "me"})),
    "struct.mat": saved(lambda file: savemat(file, {"log": {"t": AT / 50, **AXES}})),
    "tabs.arff": "".join(f"@attribute {name} real\n" for name in ("t", *AXES))
    + lines("{s}\t{x}\t{y}\t{z}", "@data"),
    "quoted.arff": "@RELATION r\n@ATTRIBUTE 'time (s)' REAL\n@ATTRIBUTE note STRING\n"
    + "".join(f"@ATTRIBUTE {name} NUMERIC\n" for name in AXES)
    + lines("{s},'a, é',{x},{y},{z}", "@DATA\n% a remark"),
}


@pytest.mark.parametrize("name", AT_50_HZ)
def test_every_logger_gives_one_take(tmp_path, name):
    (take,), _ = read_text(tmp_path, AT_50_HZ[name], name)
    np.testing.assert_array_equal(take.samples, XYZ)
    assert take.rate_hz == pytest.approx(50, rel=0.02)


@pytest.mark.parametrize("most", [3, 30, 120])
def test_lines_stamped_on_arrival(tmp_path, most):
    ends = np.cumsum(np.random.default_rng(most).integers(1, most + 1, 3000))
    rows = np.arange(3000)
    arrivals = ends[np.searchsorted(ends, rows, "right")] / 100 + rows * 1e-6
    (take,), _ = read_text(tmp_path, table(timestamp=1.8e9 + arrivals, x=np.sin(rows)))
    assert take.rows == 3000 and take.rate_hz == pytest.approx(100, rel=0.005)


@pytest.mark.parametrize("heading", ["timestamp", "clk"])
@pytest.mark.parametrize(("ticks", "apart"), [(1e3, 0), (1e3, 6e-4), (1e6, 2e-4), (1e9, 2e-5)])
def test_arrival_times_in_any_unit_under_any_name(tmp_path, heading, ticks, apart):
    ends, rows = np.cumsum(np.random.default_rng(0).integers(1, 31, 200)), np.arange(1200)
    bunch = np.searchsorted(ends, rows, "right")
    times = np.round(ticks * (5 + ends[bunch] / 50 + apart * (rows - np.r_[0, ends][bunch])))
    (take,), _ = read_text(tmp_path, table(load=np.sin(rows), **{heading: times.astype(int)}))
    assert (take.names, take.rows) == (("load",), 1200)
    assert take.rate_hz == pytest.approx(50, rel=0.01)


def test_jitter_is_not_taken_for_lost_rows(tmp_path):
    times = (1 + AT + np.random.default_rng(0).uniform(-0.45, 0.45, ROWS)) / 50
    (take,), _ = read_text(tmp_path, table(t=times, **AXES))
    assert take.rate_hz == pytest.approx(50, rel=0.01)


def test_captures_with_pauses_stay_apart(tmp_path):
    takes, _ = read_text(tmp_path, table(millis=10 * AT + 900 * (AT // 20), **AXES))
    assert [(take.rows, take.rate_hz) for take in takes] == [(20, 100)] * 6


@pytest.mark.parametrize("heading", ["time (s)", "datetime"])
def test_a_slow_log_with_holes_keeps_its_rate(tmp_path, heading):
    seconds = AT + AT // 17
    times = seconds if "(s)" in heading else pd.to_datetime(1_800_000_000 + seconds, unit="s")
    (take,), _ = read_text(tmp_path, table(**{heading: times}, **AXES))
    assert take.rate_hz == 1


@pytest.mark.parametrize(
    "line", ["-,-,-", "=====", "START", "# gesture 4", "--- end ---", ">>>", "o,o,o", "[2]"]
)
def test_a_line_between_takes(tmp_path, line):
    rows = lines("{x},{y},{z}").splitlines()
    text = "\n".join(["x,y,z", *rows[:30], line, *rows[30:75], "", line, *rows[75:]])
    takes, _ = read_text(tmp_path, text)
    assert [take.rows for take in takes] == [30, 45, 45]


def test_a_word_above_each_take_ends_the_one_before(tmp_path):
    parts = (("wave", XYZ[:30]), ("punch", XYZ[30:75]), ("wave", XYZ[75:]))
    takes, _ = read_text(tmp_path, "".join(lines("{x},{y},{z}", *part) for part in parts))
    assert [take.rows for take in takes] == [30, 45, 45]


def test_a_date_with_no_seconds_counts_minutes(tmp_path):
    times = pd.to_datetime(1_800_000_000 + 5 * AT, unit="s").strftime("%m/%d/%Y %H:%M")
    (take,), _ = read_text(tmp_path, table(time=times, **AXES))
    assert take.rate_hz == 0.2


def test_unnamed_batches_in_a_row(tmp_path):
    smooth = np.round(np.sin(np.arange(600)[:, None] / [9, 11, 13]), 3)
    rows = pd.DataFrame(smooth.reshape(-1, 12), 5000 + 80 * np.arange(150))
    (take,), _ = read_text(tmp_path, rows.to_csv(header=False))
    assert take.samples.tolist() == smooth.tolist() and take.rate_hz == 50


def test_devices_with_like_noise_are_known_by_their_clock(tmp_path):
    noise = np.random.default_rng(0).normal(size=(2 * ROWS, 3)).round(3)
    columns = dict(zip("xyz", noise.T, strict=True))
    text = table(t=AT.repeat(2) / 50, place=["wrist", "ankle"] * ROWS, **columns)
    takes, _ = read_text(tmp_path, text)
    np.testing.assert_array_equal([take.samples for take in takes], [noise[::2], noise[1::2]])


def test_a_message_or_a_stray_blank_line_ends_no_take(tmp_path):
    rows = lines("{x},{y},{z}").splitlines()
    text = "\n".join([*rows[:9], "", *rows[9:30], "battery low", *rows[30:60], "", *rows[60:]])
    assert [take.rows for take in read_text(tmp_path, text)[0]] == [60, 60]


def in_turns(turn, heading, tags, second):
    frames = [
        pd.DataFrame({"t": AT / 50, heading: tag, **dict(zip("xyz", values.T, strict=True))})
        for tag, values in zip(tags, (XYZ, second), strict=True)
    ]
    return pd.concat(frames).iloc[np.argsort(np.tile(AT // turn, 2), kind="stable")]


@pytest.mark.parametrize("turn", [1, 5])
@pytest.mark.parametrize(
    ("heading", "tags"),
    [("sensor_id", (1, 2)), ("mac", ("0A:01", "0A:02")), ("side", ("L", "R")), ("id", (0, 1))],
)
def test_devices_that_take_turns(tmp_path, turn, heading, tags):
    other = XYZ[::-1, ::-1]
    takes, _ = read_text(tmp_path, in_turns(turn, heading, tags, other).to_csv(index=False))
    np.testing.assert_array_equal([take.samples for take in takes], [XYZ, other])
    assert {(take.label, take.rate_hz) for take in takes} == {("wave", 50)}


def sensor_file(values, header="t,x,y,z"):
    return lines("{s},{x},{y},{z}", header, values)


SENSORS = {"t": (AT / 50).tolist(), "accel": XYZ.tolist(), "gyro": GYRO.tolist()}
PAIRS = {
    "rows": {"walk/1.csv": in_turns(1, "type", ("ACC", "GYRO"), GYRO).to_csv(index=False)},
    "rows in two spellings": {
        "walk/1.csv": in_turns(1, "type", ("ACC", "GYRO"), GYRO)
        .to_csv(index=False)
        .replace("ACC", "acc", 9)
    },
    "suffix": {"walk_acc.csv": sensor_file(XYZ), "walk_gyro.csv": sensor_file(GYRO)},
    "mid-name": {
        "walk/a_Gyroscope_100.000Hz_1.4.csv": sensor_file(GYRO, "t,x-axis,y-axis,z-axis"),
        "walk/a_Accelerometer_50.000Hz_1.4.csv": sensor_file(XYZ, "t,x-axis,y-axis,z-axis"),
    },
    "times in names": {
        "walk/acc_1201.csv": sensor_file(XYZ),
        "walk/gyr_1202.csv": sensor_file(GYRO),
    },
    "with a magnetometer": {
        f"walk/a_{name}.csv": sensor_file(values)
        for name, values in (("ACCL", XYZ), ("angular_velocity", GYRO), ("mag", -GYRO))
    },
    "folders": {"walk/accel/1.csv": sensor_file(XYZ), "walk/gyro/1.csv": sensor_file(GYRO)},
    "no times": {
        "walk/acc_01.txt": lines("{x} {y} {z}"),
        "walk/gyro_01.txt": lines("{x} {y} {z}", values=GYRO),
    },
    "document": {"walk.json": json.dumps(SENSORS)},
    "sheets": {
        "walk.xlsx": workbook(
            Gyroscope=pd.read_csv(io.StringIO(sensor_file(GYRO))),
            Accelerometer=pd.read_csv(io.StringIO(sensor_file(XYZ))),
        )
    },
}


@pytest.mark.parametrize("form", PAIRS)
def test_two_sensors_become_one_take(tmp_path, form):
    (take,), _ = read(write(tmp_path, PAIRS[form]))
    np.testing.assert_allclose(take.samples, np.c_[XYZ, GYRO])
    assert take.label == "walk"


@pytest.mark.parametrize("late", [0, 1])
def test_each_pair_in_a_folder_is_a_take(tmp_path, late):
    files = {
        f"walk/{100 * at + late * (sensor == 'gyro')}_{sensor}.csv": sensor_file(values + at)
        for at in (1, 2)
        for sensor, values in (("acc", XYZ), ("gyro", GYRO))
    }
    takes, _ = read(write(tmp_path, files))
    np.testing.assert_allclose([t.samples for t in takes], [np.c_[XYZ, GYRO] + at for at in (1, 2)])


HALVES = {"clap": [XYZ[:40], XYZ[40:75]], "rest": [XYZ[75:]]}
EXAMPLES = [(label, rows) for label, own in HALVES.items() for rows in own]


def channels(rows, between):
    return between.join(",".join(map(str, channel)) for channel in rows.T)


ACTIONS = [
    {
        "name": label,
        "recordings": [{"ID": 7, "data": pd.DataFrame(records(r)).to_dict("list")} for r in own],
    }
    for label, own in HALVES.items()
]
SETS = {
    "actions.json": json.dumps(ACTIONS),
    "wrapped actions.json": json.dumps({"gestureData": ACTIONS, "version": 2}),
    "examples.json": json.dumps([{"label": name, "data": r.tolist()} for name, r in EXAMPLES]),
    "examples by a named person.json": "\n".join(
        json.dumps({"gesture": name, "data": r.tolist(), "name": "p1"}) for name, r in EXAMPLES
    ),
    "named sequences.csv": "sequence_id,gesture,x,y,z\n"
    + "".join(
        lines(f"S{at},{name},{{x}},{{y}},{{z}}", values=r) for at, (name, r) in enumerate(EXAMPLES)
    ),
    "keys.json": json.dumps({name: [*map(records, own)] for name, own in HALVES.items()}),
    "moves.ts": "@classLabel true clap rest\n@data\n"
    + "\n".join(f"{channels(rows, ':')}:{label}" for label, rows in EXAMPLES),
    "moves.arff": "@attribute bag relational\n@end bag\n@attribute c {clap,rest}\n@data\n"
    + "\n".join("'{}',{}".format(channels(rows, "\\n"), label) for label, rows in EXAMPLES),
}


@pytest.mark.parametrize("name", SETS)
def test_a_file_of_labelled_examples(tmp_path, name):
    takes, _ = read_text(tmp_path, SETS[name], name)
    assert [(take.label, take.samples.tolist()) for take in takes] == [
        (label, rows.tolist()) for label, rows in EXAMPLES
    ]


def test_a_set_in_two_files_gives_the_part_asked_for(tmp_path):
    write(tmp_path, {"M_TRAIN.ts": SETS["moves.ts"], "M_TEST.ts": "@data\n1,5,2:3,1,4"})
    assert [len(read(tmp_path, part=part)[0]) for part in ("train", "test")] == [3, 1]


def test_gauss_is_not_g(tmp_path):
    header = "Acc X (G),Acc Y (G),Acc Z (G),Mag X (G),Mag Y (mG),Mag Z (G)"
    (take,), _ = read_text(tmp_path, lines("{x},{y},{z},{z},{x},{y}", header))
    assert take.units == ("g", "g", "g", "gauss", "mgauss", "gauss")


def test_sensors_whose_names_mean_the_same_stay_apart(tmp_path):
    names = ("gFx", "gFy", "gFz", "ax", "ay", "az")
    (take,), _ = read_text(tmp_path, lines("{x},{y},{z},1,2,3", ",".join(names)))
    assert take.names == names


def test_motion_is_kept_of_more_channels_than_fit(tmp_path):
    others = {f"extra {letter}": CHANCE.normal(size=ROWS) for letter in "abcdefghijklmn"}
    (take,), notes = read_text(tmp_path, table(**others, **AXES))
    assert take.names == tuple(AXES) and not take.vectors and "'extra n'" in notes


def test_an_empty_label_column_is_pointed_out(tmp_path):
    (take,), notes = read_text(tmp_path, lines("{ms},{x},{y},{z},", "time_ms,x,y,z,label"))
    assert take.label == "wave" and "label column ('label') is empty" in notes


def test_an_annotation_is_no_channel_unless_it_is_asked_for_or_measured(tmp_path):
    log = table(time=AT / 50, **AXES, anomaly=1.0 * (AT > 70), changepoint=1 * (AT == 71))
    (take,), notes = read_text(tmp_path, log)
    assert take.samples.shape == (ROWS, 3) and "'anomaly', 'changepoint'" in notes
    (take,), _ = read_text(tmp_path, log, roles=(("anomaly", "channel"),))
    assert take.samples.shape == (ROWS, 4)
    (take,), _ = read_text(tmp_path, table(time=AT / 50, **AXES, fault=GYRO[:, 0]))
    assert take.samples.shape == (ROWS, 4)


WEAK = {
    "--device-column": in_turns(3, "kind", ("p", "q"), GYRO).to_csv(index=False),
    r"column 4 may be a subject, a label": pd.DataFrame(AXES | {"": 1 + AT // 40}).to_csv(
        header=False, index=False
    ),
    "has no numbers for column 1": lines("sent as {x};{y};{z};{x};{y};{z}"),
    "has no numbers for column 4": lines("{ms},{x},{y},{z}*5A"),
    "pick one with --columns": table(
        table=np.repeat([0, 1, 2], ROWS),
        t=np.tile(AT / 50, 3),
        value=XYZ.T.ravel(),
        field=np.repeat([*"xyz"], ROWS),
    ),
    "come in pairs": in_turns(1, "k", "pq", -XYZ).drop(columns="k").to_csv(index=False),
    "jumps every few rows": table(millis=20 * AT + 5000 * (AT // 3 % 2), **AXES),
    "--time-column": table(**{"epoch (ms)": AT / 50, "elapsed (s)": AT / 50}, **AXES),
}


@pytest.mark.parametrize("cause", WEAK)
def test_weak_evidence_is_refused_with_a_flag(tmp_path, cause):
    with pytest.raises(BitgistError, match=cause):
        read_text(tmp_path, WEAK[cause])


FEW_VALUES = {
    "button": AT // 30 % 2 * 1023,
    "still axis": np.random.default_rng(0).integers(0, 3, ROWS),
    "still axis in counts": np.random.default_rng(0).integers(63, 66, ROWS),
    "whole degrees": 25 + AT // 50,
}


@pytest.mark.parametrize("form", ["{x},{y},{z},{0}", "{0},{x},{y},{z}"])
@pytest.mark.parametrize("kind", FEW_VALUES)
def test_a_few_whole_numbers_with_no_heading_may_be_a_channel(tmp_path, kind, form):
    pairs = zip(FEW_VALUES[kind], records(XYZ), strict=True)
    (take,), notes = read_text(tmp_path, "\n".join(form.format(one, **row) for one, row in pairs))
    assert take.samples.shape == (ROWS, 4) and "--label-column" in notes


@pytest.mark.parametrize(
    ("row", "lengths"),
    [("9999,9999,9999", [30, 45, 45]), ("-1,-1,-1", [30, 45, 45]), ("nan,nan,nan", [122])],
)
def test_a_repeated_sentinel_parts_takes_and_a_failed_reading_does_not(tmp_path, row, lengths):
    rows = lines("{x},{y},{z}").splitlines()
    takes, _ = read_text(tmp_path, "\n".join([*rows[:30], row, *rows[30:75], row, *rows[75:]]))
    assert [take.rows for take in takes] == lengths


@pytest.mark.parametrize("pressed", [False, True])
def test_equal_values_within_the_signal_or_held_are_samples(tmp_path, pressed):
    values = np.c_[AT % 5, AT % 3, AT % 4] + 1
    if pressed:
        values = (AT % 40 > 35).repeat(3).reshape(-1, 3) * 1023
    (take,), _ = read_text(tmp_path, lines("{x},{y},{z}", "x,y,z", values))
    np.testing.assert_array_equal(take.samples, values)


def test_a_gyroscope_is_not_read_in_place_of_an_unknown_sensor(tmp_path):
    with pytest.raises(BitgistError, match="no accelerometer among them"):
        read_text(tmp_path, workbook(Gyro=TIMED, Beschl=TIMED), "a.xlsx")


def test_a_missing_reader_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(BitgistError, match=r'pip install "\.\[excel\]"'):
        read_text(tmp_path, AT_50_HZ["dates.xlsx"], "a.xlsx")


@pytest.mark.parametrize("name", [name for name in AT_50_HZ if not name.endswith(".csv")])
def test_a_file_cut_short_is_refused(tmp_path, name):
    content = AT_50_HZ[name]
    with pytest.raises(BitgistError, match=name):
        read_text(tmp_path, content[:45], name)
