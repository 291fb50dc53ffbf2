"""NumPy, WAV and JSON files, and the folders and archives that apps make."""

import io
import json
import zipfile

import numpy as np
import pytest
from recordings import ROWS, XYZ, lines, read, read_text, write
from scipy.io import wavfile

from bitgist._errors import BitgistError

PLAIN = lines("{x},{y},{z}", "x,y,z")
SECONDS = np.arange(ROWS) / 50
RECORDS = [{"t": t, "x": x, "y": y, "z": z} for t, (x, y, z) in zip(SECONDS, XYZ, strict=True)]
IMPULSE = {
    "interval_ms": 20,
    "sensors": [{"name": f"acc{axis}", "units": "m/s2"} for axis in "XYZ"],
    "values": XYZ.tolist(),
}


def saved(save, *arguments, **named):
    file = io.BytesIO()
    save(file, *arguments, **named)
    return file.getvalue()


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


FORMS = {
    "rows.npy": (saved(np.save, XYZ), None),
    "fortran.npy": (saved(np.save, np.asfortranarray(XYZ)), None),
    "turned.npy": (saved(np.save, XYZ.T), None),
    "timed.npy": (saved(np.save, np.c_[SECONDS, XYZ]), 50),
    "records.npy": (saved(np.save, np.rec.fromarrays([SECONDS, *XYZ.T], names="t,x,y,z")), 50),
    "one.npz": (saved(np.savez, acc=XYZ, fs=50), 50),
    "axes.npz": (saved(np.savez, z=XYZ[:, 2], y=XYZ[:, 1], x=XYZ[:, 0], t=SECONDS), 50),
    "dates.npz": (saved(np.savez, data=XYZ, time=(20 * np.arange(ROWS)).astype("M8[ms]")), 50),
    "impulse.json": (json.dumps({"signature": "0", "payload": IMPULSE}), 50),
    "rows.json": (json.dumps(XYZ.tolist()), None),
    "records.json": (json.dumps({"data": RECORDS}), 50),
    "columns.json": (json.dumps(dict(zip("xyz", XYZ.T.tolist(), strict=True), fs=50)), 50),
    "nested.json": (json.dumps([{"acc": row} for row in XYZ.tolist()]), None),
    "lines.jsonl": ("\n".join(map(json.dumps, RECORDS)), 50),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_format_gives_the_same_samples(tmp_path, name):
    content, rate = FORMS[name]
    (take,), _ = read_text(tmp_path, content, name)
    np.testing.assert_array_equal(take.samples, XYZ)
    assert take.rate_hz == rate


@pytest.mark.parametrize("channels", [1, 2])
def test_wav(tmp_path, channels):
    sound = (XYZ[:, :channels] * 1000).astype(np.int16)
    (take,), _ = read_text(tmp_path, saved(wavfile.write, 8000, sound), "HUM.WAV")
    np.testing.assert_array_equal(take.samples, sound)
    assert (take.label, take.rate_hz, take.units[0]) == ("HUM", 8000, "counts")


def test_a_split_data_set_gives_the_part_asked_for(tmp_path):
    vectors = np.arange(60).reshape(12, 5)
    archive = saved(
        np.savez,
        X_train=vectors[:8],
        y_train=np.arange(8) % 2,
        X_test=vectors[8:],
        y_test=np.eye(2)[[1, 1, 1, 1]],
        classes=["even", "odd"],
    )
    takes, notes = read_text(tmp_path, archive, "set.npz")
    assert [(take.label, take.vectors) for take in takes] == [("even", True), ("odd", True)]
    np.testing.assert_array_equal(takes[1].samples, vectors[1:8:2])
    assert "reading the train part" in notes
    (take,), _ = read_text(tmp_path, archive, "set.npz", part="test")
    assert (take.label, take.rows) == ("odd", 4)


def test_windows_keep_their_groups_or_are_grouped_by_overlap(tmp_path):
    windows = np.stack([XYZ[at : at + 20] for at in (0, 10, 20, 60, 70)])
    labels = list("aaabb")
    archive = saved(np.savez, X=windows.swapaxes(1, 2), y=labels, groups=[4, 4, 5, 5, 5])
    takes, _ = read_text(tmp_path, archive, "set.npz")
    np.testing.assert_array_equal([take.samples for take in takes], windows)
    assert [take.label + take.group for take in takes] == ["a4", "a4", "a5", "b5", "b5"]

    pair = {"X.npy": saved(np.save, windows), "y.npy": saved(np.save, labels)}
    takes, _ = read(write(tmp_path / "pair", pair))
    groups = [take.group for take in takes]
    assert [take.label for take in takes] == labels
    assert [groups.index(group) for group in groups] == [0, 0, 0, 3, 3]


REFUSED = {
    "objects.npy": (saved(np.save, np.array([{}])), "Python objects"),
    "objects.npz": (saved(np.savez, X=XYZ, y=np.full(ROWS, "a", object)), "Python objects"),
    "cut.npy": (saved(np.save, XYZ)[:50], "damaged"),
    "cut.npz": (saved(np.savez, X=XYZ)[:500], "damaged"),
    "complex.npy": (saved(np.save, XYZ * 1j), "real numbers"),
    "short.npz": (saved(np.savez, X=XYZ, y=[1, 2]), "120 examples and 2 labels"),
    "classes.npz": (saved(np.savez, X=XYZ[:2], y=[1, 2], classes=["a", "b"]), "count them from 0"),
    "cut.wav": (b"RIFF\0\0\0\0WAVEfmt ", "damaged"),
    "cut.json": ('{"payload": [1, ', "not valid JSON"),
    "deep.json": ("[" * 100_000, "not valid JSON"),
    "ragged.json": ("[[1, 2], [3]]", r"row \(2\)"),
    "sensors.json": (json.dumps(IMPULSE | {"values": [[1, 2]]}), "3 sensors over rows of 2"),
    "book.xlsx": (b"", "save its sheet as CSV"),
    "cut.zip": (zipped({"a.csv": PLAIN})[:99], "not a whole zip"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_bad_files_are_refused_by_name(tmp_path, name):
    content, cause = REFUSED[name]
    with pytest.raises(BitgistError, match=f"{name} .*{cause}"):
        read_text(tmp_path, content, name)


def test_labels_come_from_the_top_folder_or_the_file_name(tmp_path):
    files = {
        "wave/anna/10.csv": PLAIN,
        "wave/anna/2.csv": PLAIN,
        "wave/._2.csv": b"\0\5\x16\7",
        "shake.81ab.csv": PLAIN,
        "cafe\N{COMBINING ACUTE ACCENT}/1.txt": PLAIN,
        "about.txt": "Recorded on the left wrist",
        "photo.jpg": b"\xff\xd8",
    }
    archive = write(tmp_path, {"data.zip": zipped({f"data/{k}": v for k, v in files.items()})})
    for path in (write(tmp_path / "data", files), archive / "data.zip"):
        takes, notes = read(path)
        assert [take.label for take in takes] == ["café", "shake", "wave", "wave"]
        assert takes[2].source == f"{path.name}/wave/anna/2.csv"
        assert "about.txt: skipped" in notes and "photo.jpg: skipped" in notes


def test_an_edge_impulse_export(tmp_path):
    listed = {"files": [{"path": "sample.1.json", "label": {"type": "label", "label": "idle"}}]}
    sample = json.dumps({"payload": IMPULSE})
    files = {
        "training/sample.1.json": sample,
        "training/info.labels": json.dumps(listed),
        "training/wave.2.json": sample,
        "testing/shake.3.json": sample,
    }
    assert [take.label for take in read(write(tmp_path, files))[0]] == ["idle", "wave"]
    assert [take.label for take in read(tmp_path, part="test")[0]] == ["shake"]


def logged(values, times):
    rows = [
        f"{17 * 10**17 + round(time * 1e9)},{time},{z},{y},{x}\n"
        for time, (x, y, z) in zip(times, values, strict=True)
    ]
    return "time,seconds_elapsed,z,y,x\n" + "".join(rows)


def test_sensor_logger_files_become_one_recording(tmp_path):
    slower = np.arange(-1, 61) / 25 + 0.003
    files = {
        "Accelerometer.csv": logged(XYZ - 1, SECONDS),
        "Gravity.csv": logged(np.ones_like(XYZ), SECONDS),
        "Gyroscope.csv": logged(np.outer(slower, [1, 2, 3]), slower),
        "Location.csv": "time,latitude\n1,50.1\n",
        "Metadata.csv": "version,device name\n3,Pixel\n",
        "Annotation.csv": "",
    }
    (take,), notes = read(write(tmp_path, {"walk/2024-01-05.zip": zipped(files)}))
    np.testing.assert_allclose(take.samples, np.c_[XYZ, np.outer(SECONDS, [1, 2, 3])], atol=1e-9)
    assert (take.label, take.rate_hz, take.names[3]) == ("walk", 50, "Gyroscope x")
    assert "Location.csv" in notes and "gravity is added" in notes


def test_a_sensor_that_stops_ends_the_joined_take(tmp_path):
    files = {
        "Accelerometer.csv": logged(XYZ, SECONDS),
        "Gyroscope.csv": logged(XYZ[:60], SECONDS[:60]),
    }
    (take,), notes = read(write(tmp_path / "walk", files))
    assert take.label == "walk" and 60 <= take.rows < 64 and "empty cells" in notes


def test_sensor_logger_json(tmp_path):
    records = [
        {"sensor": sensor, **{key: str(value) for key, value in record.items()}}
        for sensor in ("Gyroscope", "Accelerometer", "Magnetometer")
        for record in RECORDS
    ]
    (take,), notes = read_text(tmp_path, json.dumps(records), "walk.json")
    np.testing.assert_allclose(take.samples, np.c_[XYZ, XYZ])
    assert "Magnetometer" in notes


def test_a_phyphox_archive(tmp_path):
    files = {
        "Raw Data.csv": lines("{s},{x},{y},{z}", '"Time (s)","x (m/s^2)","y (m/s^2)","z (m/s^2)"'),
        "meta/time.csv": '"event","experiment time"\n"START",0.0\n"PAUSE",2.4\n',
    }
    (take,), _ = read_text(tmp_path, zipped(files), "walk.zip")
    assert (take.label, take.rows) == ("walk", ROWS)
