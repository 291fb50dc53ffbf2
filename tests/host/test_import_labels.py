"""Where labels and groups come from, and what becomes of files that cannot be read."""

import io
import json
import shutil
import sys

import av
import numpy as np
import pytest
import soundfile
from recordings import ROWS, XYZ, lines, read, read_text, write

from bitgist._errors import BitgistError
from bitgist._folder.takes import Take, TakeStore
from bitgist._importers.collecting import read_takes
from bitgist._importers.table import ReadOptions
from bitgist._words import Notes

PLAIN = lines("{ms},{x},{y},{z}", "time_ms,x,y,z", XYZ[:12])
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0a\nsize 12\n"
TONE = np.sin(2 * np.pi * 440 * np.arange(16000) / 16000) / 4


def wav(samples=TONE):
    soundfile.write(file := io.BytesIO(), samples, 16000, format="WAV")
    return file.getvalue()


def labelled(folder, names, given=("data",), **options):
    """Each take as "label" or "label@group", and the notes."""
    write(folder, {f"data/{name}.csv": PLAIN for name in names})
    notes, options = [], ReadOptions(needs_labels=True, **options)
    with Notes(notes.append):
        takes = list(read_takes([folder / path for path in given], options))
    return {f"{take.label}@{take.group}".rstrip("@") for take in takes}, "\n".join(notes)


def each(form, *lists):
    names = [form]
    for values in lists:
        names = [name.replace("{}", str(value), 1) for name in names for value in values]
    return names


MOVES, THREE, PEOPLE = ("ring", "swipe_left"), (1, 2, 3), ("anna", "bob")
BY_PERSON = set(each("{}@subject{}", MOVES, (1, 2)))
LAYOUTS = {
    "padded numbers": (each("{}_00{}", MOVES, THREE), MOVES),
    "glued numbers": (each("{}{}", MOVES, THREE), MOVES),
    "one number for all": (["ring_1", "swipe_left_2", "ring_3", "swipe_left_4"], MOVES),
    "numbers in front": (each("0{}-{}", THREE, MOVES), MOVES),
    "copies": (each("{}{}", MOVES, ("", " (1)", " (2)", " copy")), MOVES),
    "dates": (each("{}_2026-05-0{}_11-59-58", MOVES, THREE), MOVES),
    "epochs": (each("177832799{}_{}", THREE, MOVES), MOVES),
    "hashes": (each("{}-3fa85f6{}", MOVES, THREE), MOVES),
    "trials": (each("{}_trial{}", MOVES, THREE), MOVES),
    "one of each": (each("{}_017", MOVES), MOVES),
    "settings": (["fan_1200", "fan_1500", "off"], ("fan_1200", "fan_1500", "off")),
    "many settings": (each("fan_{}00", range(6, 14)), each("fan_{}00", range(6, 14))),
    "settings and numbers": (each("fan_{}_0{}", (1200, 1500), THREE), ("fan_1200", "fan_1500")),
    "padded settings": (each("ball_0{}", ("07", 14, 21)), ("ball_007", "ball_014", "ball_021")),
    "settings among numbers": (
        ["fan_1200", "fan_1500", "idle_01", "idle_02"],
        ("fan_1200", "fan_1500", "idle"),
    ),
    "ids": (each("{}_{}", MOVES, (992, 3001, 48211)), MOVES),
    "times": (each("{}_14-0{}-33", MOVES, THREE), MOVES),
    "glued stamps": (each("{}2026050911595{}", MOVES, THREE), MOVES),
    "levels": (each("speed_{}", THREE), each("speed_{}", THREE)),
    "numbered classes": (each("class_0{}_0{}", THREE, THREE), each("class_0{}", THREE)),
    "digits as files": (["0", "1", "2"], "012"),
    "digits as folders": (each("{}/{}-0", "01", PEOPLE), "01"),
    "people in names": (each("{}_subject{}_0{}", MOVES, (1, 2), THREE), BY_PERSON),
    "people above": (each("subject{}/{}/{}", (1, 2), MOVES, THREE), BY_PERSON),
    "people below": (each("{}/subject{}/{}", MOVES, (1, 2), THREE), BY_PERSON),
    "people as files": (each("{}/subject{}", MOVES, (1, 2)), BY_PERSON),
    "people as folders": (each("subject{}/{}", (1, 2), MOVES), BY_PERSON),
    "people in folders": (each("subject{}_{}/1", (1, 2), MOVES), BY_PERSON),
    "repeats as folders": (
        each("{}_{}/subject{}", MOVES, THREE, (1, 2)),
        BY_PERSON,
    ),
    "codes": (each("a{}_s{}_t{}", (1, 2), (1, 2), THREE), each("a{}@s{}", (1, 2), (1, 2))),
    "days": (each("2026-05-0{}/{}_1", (1, 2), MOVES), each("{}@2026-05-0{}", MOVES, (1, 2))),
    "a person for each label": (["subject1/ring_01", "subject2/swipe_left_01"], MOVES),
    "a wrapping": (each("HMP_Dataset/raw/{}/{}", MOVES, THREE), MOVES),
    "a project": (["tools/a", *each("dataset/{}/{}", MOVES, THREE)], ["tools", *MOVES]),
    "a wrapping of names": (each("recordings/{}_{}", MOVES, THREE), MOVES),
    "an app's folders": (each("{}-2026-05-0{}_11-59-58/Accelerometer", MOVES, THREE), MOVES),
    "numbered recordings": (each("{} {}/Raw Data", MOVES, THREE), MOVES),
    "first names": (each("{}/{}_01", MOVES, PEOPLE), MOVES),
    "one label": (each("ring/{}_01", PEOPLE), ["ring"]),
    "a brief person": (each("{}/p0{}-01", MOVES, THREE), MOVES),
    "a train to catch": (each("{}{}/1", ("", "test/"), ("bus", "train")), ("bus", "train")),
    "a word to test": (each("{}/1", ("go", "test")), ("go", "test")),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_labels_are_found_where_people_keep_them(tmp_path, layout):
    names, expected = LAYOUTS[layout]
    assert labelled(tmp_path, names)[0] == set(expected)


@pytest.mark.parametrize("name", ["{}", "rec_{}", "sample{}", "anna_0{}", "2026050{}_1200", "take"])
def test_label_folders_may_be_given_by_name(tmp_path, name):
    names = each(f"{{}}/{name}", MOVES, THREE)
    assert labelled(tmp_path, names, each("data/{}", MOVES))[0] == set(MOVES)
    assert labelled(tmp_path, names, [f"data/{name}.csv" for name in {*names}])[0] == set(MOVES)


def test_a_folder_that_holds_one_archive_has_its_labels(tmp_path):
    labelled(tmp_path, each("{}/1", MOVES))
    shutil.make_archive(tmp_path / "top/wand.v2", "zip", tmp_path / "data")
    assert {take.label for take in read(tmp_path / "top")[0]} == set(MOVES)


def test_a_numbered_file_has_the_label_of_its_folder(tmp_path):
    for given in ("data/ring", "data/ring/1.csv"):
        assert labelled(tmp_path, each("ring/{}", THREE), [given])[0] == {"ring"}


DOUBTS = {
    "people or gestures": (each("{}_{}_0{}", PEOPLE, MOVES, THREE), "name2", 4),
    "digits or speakers": (each("{}_{}_{}", "01", PEOPLE, THREE), "name1", 4),
    "ids": ([f"{n}-{n * 7919 % 9973}-A" for n in range(1, 9)], "file", 8),
    "only numbers": (range(1, 9), "file", 8),
    "a label or a wrapping": (each("ring/{}/1", PEOPLE), "folder2", 2),
}


@pytest.mark.parametrize("layout", DOUBTS)
def test_a_doubt_is_refused_until_the_flag_settles_it(tmp_path, layout):
    names, key, count = DOUBTS[layout]
    with pytest.raises(BitgistError, match=f"--label-from.* {key} "):
        labelled(tmp_path, names)
    assert len(labelled(tmp_path, names, label_from=key)[0]) == count
    assert len(list(read_takes([tmp_path / "data"], ReadOptions()))) == len(names)


def test_the_other_reading_is_named_and_makes_the_folders_groups(tmp_path):
    names = each("{}/{}_01", PEOPLE, MOVES)
    found, notes = labelled(tmp_path, names)
    assert found == set(PEOPLE) and "--label-from name (ring, swipe_left)" in notes
    assert labelled(tmp_path, names, label_from="name")[0] == set(each("{}@{}", MOVES, PEOPLE))
    assert labelled(tmp_path, names, label_from="name", group_from="none")[0] == set(MOVES)
    with pytest.raises(BitgistError, match="give one of folder, name"):
        labelled(tmp_path, names, label_from="nmae")


def test_a_dry_run_lists_the_candidates(bitgist_cli, tmp_path):
    write(tmp_path, {f"data/{n}.csv": PLAIN for n in each("user{}/{}_01", (1, 2), MOVES)})
    found = bitgist_cli("import", tmp_path / "data", "--dry-run")["labels"]
    assert {one["use"]: one["from"] for one in found if one["use"]} == {
        "label": "name",
        "group": "person",
    }


@pytest.mark.parametrize("form", ["{1}{0}/1", "{0}/{1}1", "{1}{0}_1"])
def test_a_test_part_is_found_at_any_level(tmp_path, form):
    train = "" if form.startswith("{1}{0}/") else "train/"
    names = [form.format(label, part) for label in MOVES for part in (train, "test/")]
    for part in ("train", "test"):
        assert labelled(tmp_path, names, part=part)[0] == set(MOVES)
        takes = read(tmp_path / "data", part=part)[0]
        assert ["test/" in take.source for take in takes] == [part == "test"] * 2


TABLES = {
    "names and numbers": "filename,target,category\n7.wav,0,door\n8.wav,1,glass\n",
    "paths": "path;class\nclips\\7.wav;door\nclips\\8.wav;glass\nclips\\6.wav;door\n",
    "a title": "Clips,\n\nfile,target,class\n7.wav,0.0,door\n8.wav,1.0,glass\n",
    "no suffix": "id,label\n7,door\n8,glass\n",
    "no header": "clips/7.wav door\nclips/8.wav glass\n",
    "its own heading": "file\tsound\n7.wav\tdoor\n8.wav\tglass\n",
    "JSON": '{"7.wav": "door",\n"8.wav": "glass"}',
    "JSON Lines": '{"path": "clips/7.wav", "label": "door"}\n{"path": "8.wav", "label": "glass"}',
    "where clips were cut": "file,start,end,class\n7.wav,60,61,door\n8.wav,5,6,glass\n",
}


@pytest.mark.parametrize("table", TABLES)
def test_a_table_labels_the_files_that_it_names(tmp_path, table):
    files = {f"data/clips/{n}.wav": wav() for n in (7, 8, 9)} | {"data/meta/a.csv": TABLES[table]}
    write(tmp_path, files)
    beside = {"label_from": str(tmp_path / "data/meta/a.csv")}
    for takes, notes in (read(tmp_path / "data"), read(tmp_path / "data/clips", **beside)):
        assert [(take.label, take.rows) for take in takes] == [("door", 16000), ("glass", 16000)]
        assert "9.wav: skipped" in notes


def test_a_table_gives_groups_and_parts(tmp_path):
    rows = [f"{n}.csv,{MOVES[n % 2]},{PEOPLE[n // 2 % 2]},{'test' * (n > 3)}\n" for n in range(6)]
    write(tmp_path, {"data/index.csv": "file,gesture,subject,split\n" + "".join(rows)})
    assert labelled(tmp_path, range(6))[0] == set(each("{}@{}", MOVES, PEOPLE))
    assert len(read(tmp_path / "data", part="test")[0]) == 2


TRACK = "0.1\t0.3\t{}\n\\\t100\t2000\n0,3\t0,4\t{}\n0.5\t0.5\tpoint\n0.6\t0.9\t{}\n"
TRACKS = {
    "hall.txt": TRACK.format("clap", "clap", "door slam"),
    "hall_labels.txt": TRACK.format("clap 1", "clap 2", "door slam 1"),
    "Labels 1.txt": TRACK.format("clap", "clap", "door slam"),
    "labels/hall.csv": "label,onset,offset\nclap,.1,.3\nclap,.3,.4\ndoor slam,.6,.9\n",
    "all.csv": "file,start_ms,end_ms,label\n"
    "hall.wav,100,300,clap\nhall.wav,300,400,clap\nhall.wav,600,900,door slam\n",
}


@pytest.mark.parametrize("name", TRACKS)
def test_each_span_of_a_track_is_a_take(tmp_path, name):
    takes, _ = read(write(tmp_path, {"hall.wav": wav(), name: TRACKS[name]}))
    assert [(take.label, take.first_row, take.rows) for take in takes] == [
        ("clap", 1600, 3200),
        ("clap", 4800, 1600),
        ("door slam", 9600, 4800),
    ]


@pytest.mark.parametrize("texts", [("1", "2"), ("", ""), ("Sound 1", "Sound 2")])
def test_spans_that_are_only_counted_have_the_files_label(tmp_path, texts):
    write(tmp_path, {"knock.wav": wav(), "knock.txt": "0\t.1\t{}\n.5\t.6\t{}\n".format(*texts)})
    assert [take.label for take in read(tmp_path / "knock.wav")[0]] == ["knock"] * 2
    (whole,) = read_takes([tmp_path / "knock.wav"], ReadOptions())  # as a replay reads it
    assert whole.rows == 16000


def test_a_track_follows_a_tables_clock_and_loses_no_class(tmp_path):
    log = lines("{ms},{x},{y},{z}", "time_ms,x,y,z")
    takes, _ = read(write(tmp_path, {"a.csv": log, "a.txt": "0.2\t1\tup\n1\t2\tdown\n"}))
    np.testing.assert_array_equal(takes[0].samples, XYZ[10:50])
    with pytest.raises(BitgistError, match="no span with rows in it for 'down'"):
        read(write(tmp_path, {"a.txt": "0.2\t1\tup\n100\t200\tdown\n"}))


def test_a_broken_span_is_named(tmp_path):
    write(tmp_path, {"a.wav": wav(), "a.txt": "0\t.1\tup\n.2\tn/a\tup\n.4\t.5\tup\n"})
    with pytest.raises(BitgistError, match=r"a\.txt has a span with no start or end \(\.2 n/a"):
        read(tmp_path)


def test_edge_impulse_spans_include_their_last_row(tmp_path):
    spans = [{"startIndex": a, "endIndex": a + 59, "label": f"at {a}"} for a in (0, 60)]
    listed = {"files": [{"path": "a.json", "label": {"type": "multi-label", "labels": spans}}]}
    files = {"a.json": json.dumps(XYZ.tolist()), "info.labels": json.dumps(listed)}
    takes, _ = read(write(tmp_path, files))
    assert [(take.label, take.rows) for take in takes] == [("at 0", 60), ("at 60", 60)]


def with_columns(**columns):
    rows = lines("{ms},{x},{y},{z}", "time_ms,x,y,z").splitlines()
    cells = zip(rows, *([name, *map(str, own)] for name, own in columns.items()), strict=True)
    return "\n".join(map(",".join, cells))


@pytest.mark.parametrize(("mark", "blank"), [("x", ""), (1, 0), (True, False)])
@pytest.mark.parametrize("prefix", ["", "label_", "is "])
def test_marked_columns_are_labels(tmp_path, mark, blank, prefix):
    marks = {"wave": [mark] * 50 + [blank] * 70, "rest": [blank] * 60 + [mark] * 60}
    takes, _ = read_text(tmp_path, with_columns(**{prefix + k: v for k, v in marks.items()}))
    assert [(t.label, *t.samples.shape) for t in takes] == [("wave", 50, 3), ("rest", 60, 3)]


def test_buttons_are_no_labels(tmp_path):
    log = with_columns(button_a=[1] * 50 + [0] * 70, button_b=[0] * 60 + [1] * 60)
    assert read_text(tmp_path, log)[0][0].samples.shape == (ROWS, 5)


def test_a_column_that_the_label_decides_is_no_channel(tmp_path):
    log = with_columns(label="a" * 60 + "b" * 60, met=[1.5] * 60 + [8] * 60, temp=[21] * ROWS)
    assert read_text(tmp_path, log)[0][0].names == ("x", "y", "z", "temp")
    assert len(read_text(tmp_path, log, roles=(("met", "channel"),))[0][0].names) == 5


def test_a_list_of_labels_beside_a_list_of_recordings(tmp_path):
    document = {"X": [XYZ[:9].tolist(), XYZ[9:30].tolist()], "y": ["a", "b"], "subjects": [4, 5]}
    takes, _ = read_text(tmp_path, json.dumps(document), "set.json")
    assert [(t.label, t.group, t.rows) for t in takes] == [("a", "4", 9), ("b", "5", 21)]


LOST = {
    "idle/1.csv": (POINTER, "LFS"),
    "idle/2.csv": ("", "is empty"),
    "idle/3.csv": ("time,x,y,z\n", "no rows"),
    "idle/4.csv": (bytes(range(256)) * 9, "is binary"),
    "idle/1.m4a": (b"\0\0\0\x14ftypM4A " + bytes(99), "AAC"),
    "idle/1.tdms": (b"TDSm" + bytes(99), "TDMS"),
    "idle/1.bin": (b"\1\2", r"not read \(.bin\)"),
    "idle.uff": ("    -1\n    58\n1 2 3\n", "UFF"),
}


@pytest.mark.parametrize("name", LOST)
def test_a_skipped_file_has_its_cause_and_no_class_is_dropped(tmp_path, name):
    content, cause = LOST[name]
    beside = {"wave/1.csv": PLAIN, "docs/about.txt": "Left wrist", "plots/1.png": b"\x89PNG"}
    with pytest.raises(BitgistError, match=f"{name} .*{cause}.*labelled 'idle'"):
        read(write(tmp_path, beside | {name: content}))
    takes, notes = read(write(tmp_path, {"idle/9.csv": PLAIN}))
    assert len(takes) == 2 and f"{name}: skipped, as it " in notes


def test_a_silent_class_is_refused_unless_it_is_background(bitgist_cli, tmp_path):
    write(tmp_path, {"data/fan/1.wav": wav(), "data/lamp/1.wav": wav(0 * TONE)})
    assert "'lamp' is silent" in bitgist_cli.refusal("import", tmp_path / "data")
    (tmp_path / "data/lamp").rename(tmp_path / "data/silence")
    assert len(bitgist_cli("import", tmp_path / "data")["takes"]) == 2


def aac(container, layout):
    with av.open(file := io.BytesIO(), "w", format=container) as out:
        stream = out.add_stream("aac", rate=16000, layout=layout)
        values = np.tile(TONE.astype(np.float32), (1 + (layout == "stereo"), 1))
        frame = av.AudioFrame.from_ndarray(values, "fltp", layout)
        frame.sample_rate, frame.pts = 16000, 0
        out.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


@pytest.mark.parametrize(("name", "container"), [("m4a", "ipod"), ("aac", "adts"), ("mp4", "mp4")])
@pytest.mark.parametrize("layout", ["mono", "stereo"])
def test_a_phones_recording_is_decoded(tmp_path, name, container, layout):
    (take,), _ = read(write(tmp_path, {f"lights on.{name}": aac(container, layout)}))
    assert (take.label, take.rate_hz, take.is_sound) == ("lights on", 16000, True)
    assert 16000 <= take.rows <= 16000 + 2048 and len(take.names) == 1 + (layout == "stereo")
    spectrum = np.abs(np.fft.rfft(take.samples[4000:12000, 0])) / 4000
    assert 2 * spectrum.argmax() == 440 and spectrum.max() == pytest.approx(8192, rel=0.05)


def test_a_playlist_is_not_followed(tmp_path):
    files = {"a.aac": aac("adts", "mono"), "list.m4a": "ffconcat version 1.0\nfile a.aac\n"}
    with pytest.raises(BitgistError, match="is not AAC"):
        read(write(tmp_path, files) / "list.m4a")


def test_the_extra_for_phones_is_named(tmp_path, monkeypatch):
    write(tmp_path, {"on.m4a": aac("ipod", "mono")})
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(BitgistError, match=r"AAC.*\[phone\].*WAV"):
        read(tmp_path)


@pytest.mark.parametrize("target", ["out", "out.wav"])
def test_an_exported_track_gives_the_takes_back(bitgist_cli, tmp_path, target):
    sound = np.random.default_rng(0).integers(-9999, 9999, (3000, 1))
    form = {"names": ("audio",), "units": ("counts",), "rate_hz": 44100}
    parts = {"lights on": sound[:1001], "走": sound[1001:2222], "fan_01": sound[2222:]}
    takes = [Take(label, samples, **form) for label, samples in parts.items()]
    TakeStore(tmp_path / "work").add_all(takes)
    files = bitgist_cli("-C", tmp_path / "work", "takes", "--export", tmp_path / target)["files"]
    assert files[1].endswith(".txt")
    assert {(t.id, t.label) for t in read(tmp_path / target)[0]} == {(t.id, t.label) for t in takes}


def test_an_exported_track_shows_where_repeats_are_cut(bitgist_cli, tmp_path):
    hiss = np.random.default_rng(0).normal(size=96000) / 1000
    spoken = hiss + np.tile(np.r_[np.zeros(16000), TONE[:8000], np.zeros(8000)], 3)
    bitgist_cli("import", write(tmp_path, {"hello.wav": wav(spoken)}) / "hello.wav")
    bitgist_cli("takes", "--export", tmp_path / "cuts.wav")
    spans = np.loadtxt(tmp_path / "cuts.txt", usecols=(0, 1))
    np.testing.assert_allclose(spans, [[1, 1.5], [3, 3.5], [5, 5.5]], atol=0.1)


def test_a_replay_takes_the_flags_for_reading(bitgist_cli):
    for command in ("watch", "deploy", "accept", "record wave"):
        refusal = bitgist_cli.refusal(*command.split(), "--replay", "a.csv", "--encoding", "no")
        assert "--encoding 'no' is unknown" in refusal


def test_createai_has_a_rate_and_a_unit(tmp_path):
    data = dict(zip("xyz", XYZ[:49].T.tolist(), strict=True))
    actions = [{"icon": "Heart", "name": "clap", "recordings": [{"ID": 1, "data": data}]}]
    (take,), _ = read_text(tmp_path, json.dumps(actions), "samples.json")
    assert (take.label, take.rate_hz, take.units) == ("clap", 50, ("g",) * 3)


BLOCKS = [lines("{x},{y},{z}", values=XYZ[:rows]) for rows in (119, 118, 119)]
CHANGES = [("a", 1, 0), ("a", 2, 10), ("a", 3, 40), ("b", 7, 0), ("b", 8, 20), ("b", 9, 30)]
LOGS = {
    "a lost line": ("\n".join(BLOCKS), [(119, 3), (118, 3), (119, 3)], None),
    "a constant tag": (lines("{ms},{x},{y},{z},1"), [(ROWS, 3)], 50),
    "tagged sensors": (lines("{ms},S1:,{x},{y},{z}\n{ms},S2:,{x},{y},{z}"), [(ROWS, 3)] * 2, 50),
    "a crystal": (lines("{ms},{x},{y},{z}", "ticks (2 kHz),x,y,z"), [(ROWS, 3)], 100),
    "one line": (lines("{x} {ms}").replace("\n", " "), [(ROWS, 1)], 50),
    "one line of one channel": (lines("{x}").replace("\n", ","), [(ROWS, 1)], None),
    "changes": (
        "entity_id,state,last_changed\n"
        + "".join("sensor.{},{},2026-05-09T12:00:{:02}.020Z\n".format(*row) for row in CHANGES),
        [(5, 2)],
        0.1,
    ),
}


@pytest.mark.parametrize("log", LOGS)
def test_logs_of_unusual_forms(tmp_path, log):
    content, shapes, rate = LOGS[log]
    takes, _ = read_text(tmp_path, content)
    assert [take.samples.shape for take in takes] == shapes
    assert takes[0].rate_hz == (rate and pytest.approx(rate))
    if log == "changes":
        assert takes[0].samples.T.tolist() == [[1, 2, 2, 2, 3], [7, 7, 8, 9, 9]]


def test_an_array_that_was_cut_short_keeps_its_whole_rows(tmp_path):
    np.save(file := io.BytesIO(), XYZ)
    (take,), notes = read_text(tmp_path, file.getvalue()[:-30], "wave.npy")
    assert take.samples.tolist() == XYZ[:-2].tolist() and "shorter than its header" in notes
