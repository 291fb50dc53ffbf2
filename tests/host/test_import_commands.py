"""`import` and `takes`."""

import csv
import json
import resource
import shutil
import tracemalloc

import numpy as np
import pytest
from recordings import ROWS, XYZ, lines, write

import made_up
from bitgist._cli.main import main
from bitgist._folder.takes import Take, TakeStore
from bitgist._folder.workspace import read_stored
from bitgist._importers import text

ROW = "{ms},{x},{y},{z}"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    files = {
        f"data/{label}/1.csv": lines(ROW, "time,x,y,z", XYZ + at)
        for at, label in enumerate(("idle", "wave"))
    }
    write(tmp_path, files)

    def run(*arguments, folder="work"):
        status = main(["-C", folder, *arguments, "--json"])
        out, notes = capsys.readouterr()
        result = json.loads(out)
        assert bool(status) == ("error" in result)
        return result | {"notes": notes}

    return run


def column(result, key):
    return [take[key] for take in result["takes"]]


def test_import_reports_every_take_and_adds_each_once(run):
    first = run("import", "data")
    assert column(first, "label") == ["idle", "wave"] and column(first, "new") == [True, True]
    take = first["takes"][0]
    assert (take["rows"], take["channels"], take["rate_hz"]) == (ROWS, 3, 50)
    np.testing.assert_allclose(take["mean"], XYZ.mean(axis=0))
    assert first["notes"].count("milliseconds") == 2 and "1 more file" in first["notes"]
    assert column(run("import", "data"), "new") == [False, False]
    assert column(run("takes"), "id") == column(first, "id")


def test_flags_correct_a_stored_take_and_a_plain_import_undoes_nothing(run):
    run("import", "data")
    fixed = run("import", "data/idle", "--label", "rest", "--rate", "100", "--units", "m/s2")
    assert "corrected its label and units and rate" in fixed["notes"]
    assert "stored as 'rest'" in run("import", "data")["notes"]
    take = run("takes")["takes"][0]
    assert (take["label"], take["rate_hz"], take["units"][0]) == ("rest", 100, "m/s^2")


def test_a_log_that_has_grown_replaces_its_beginning(run, tmp_path):
    run("import", "data")
    run("takes", "idle", "--relabel", "rest")
    write(tmp_path, {"data/idle/1.csv": lines(ROW, "time,x,y,z", np.r_[XYZ, XYZ[:9]])})
    assert column(run("import", "data"), "new") == [True, False]
    stored = run("takes")
    assert column(stored, "rows") == [ROWS + 9, ROWS] and column(stored, "label")[0] == "rest"


def test_another_rate_is_noted(run, tmp_path):
    write(tmp_path, {"data/run/1.csv": lines("{i}0,{x},{y},{z}", "time_ms,x,y,z", XYZ + 2)})
    assert "run/1.csv: resampled from 100 Hz to 50 Hz" in run("import", "data")["notes"]


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        (lines("{x},{y}", "x,y"), [], "where the channels x, y, z are needed"),
        (lines("{x},{y},{z}", "x,y,z", XYZ * 2), ["--vectors"], "holds vectors"),
        (lines("{x},{y},{z}", "x (g),y (g),z (g)", XYZ / 9.8), [], "import it with --units"),
        ("x,y,z\n", [], "no rows"),
    ],
)
def test_a_misfit_is_refused_and_nothing_is_stored(run, tmp_path, content, flags, cause):
    run("import", "data")
    write(tmp_path, {"a.csv": lines(ROW, "time,x,y,z", XYZ + 3), "b.csv": content})
    assert cause in run("import", *["a.csv"] * (not flags), "b.csv", *flags)["error"]
    assert len(run("takes")["takes"]) == 2


def test_wrong_paths(run, tmp_path):
    (tmp_path / "empty").mkdir()
    assert "does not exist" in run("import", "data", "dat")["error"]
    assert "holds no CSV" in run("import", "empty")["error"]
    assert not (tmp_path / "work").exists()


def test_relabel_and_remove(run):
    ids = column(run("import", "data"), "id")
    assert "no take is named" in run("takes", "--remove")["error"]
    assert "no take has" in run("takes", "wave", "wvae", "--remove")["error"]
    run("takes", "wave", "--relabel", "hello")
    run("takes", ids[0][:8], "--remove")
    assert column(run("takes"), "label") == ["hello"]


def described(folder):
    return sorted(
        (take.id, take.label, take.group, take.names, take.units, take.rate_hz, take.vectors)
        for take in TakeStore(folder).all()
    )


@pytest.mark.parametrize("target", ["out", "out.csv"])
@pytest.mark.parametrize(
    "form",
    [
        {"names": ("x", "y", "z"), "units": ("m/s^2",) * 3, "rate_hz": 62.5, "group": "@home"},
        {"names": ("=x", "norm", "count"), "rate_hz": 119.05},
        {"units": ("g", "g", "")},
        {"names": ("time", "label", "f (x)"), "vectors": True},
    ],
)
def test_an_export_is_inert_and_imports_back(run, tmp_path, form, target):
    labels = ["=1+1", "'=2", '../a "b", c', "-5", "3.0", "nan", "Wave", "wave", "wave", "走", "a:1"]
    samples = np.c_[np.arange(ROWS), XYZ[:, 1:].astype(np.float32)]
    takes = [Take(label, samples + at, **form) for at, label in enumerate(labels)]
    TakeStore(tmp_path / "work").add_all(takes)
    for name in run("takes", "--export", target)["files"]:
        assert (tmp_path / name).parent in (tmp_path, tmp_path / "out")
        header, *rows = csv.reader((tmp_path / name).read_text("utf-8-sig").splitlines())
        texts = [*header, *(cell for row in rows for cell in row[1:3])]
        assert not any(text.startswith(("=", "+", "-", "@")) for text in texts)
    assert "error" not in run("import", target, folder="again")
    assert described(tmp_path / "again") == described(tmp_path / "work")


def test_an_export_overwrites_nothing_else(run):
    run("import", "data")
    assert "exists" in run("takes", "--export", "data/idle/1.csv")["error"]


def test_remove_and_relabel_reach_every_copy_of_a_take(run, tmp_path):
    run("import", "data")
    for at, path in enumerate(sorted((tmp_path / "work/takes").iterdir())):
        (path.parent / f"00000{at + 7}{path.name[6:]}").write_bytes(path.read_bytes())
    run("takes", "idle", "--remove")
    run("takes", "wave", "--relabel", "hello")
    assert column(run("takes"), "label") == ["hello"]
    run("takes", "hello", "--remove")
    assert not run("takes")["takes"]


@pytest.mark.parametrize("place", ["data/data.zip", "data.zip"])
def test_an_archive_beside_its_files_changes_no_label(run, tmp_path, place):
    packed = shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "data")
    shutil.move(tmp_path / "data", (tmp_path / "top").mkdir() or tmp_path / "top/data")
    shutil.move(packed, tmp_path / "top" / place)
    found = run("import", str((tmp_path / "top" / place).parent))
    assert column(found, "label") == ["idle", "wave"] and "unpacked" in found["notes"]


@pytest.mark.parametrize("rate", ["1e308", "1e-300"])
def test_an_impossible_rate_is_refused(run, rate):
    assert "--rate" in run("import", "data", "--rate", rate)["error"]


def test_a_full_disk_is_named_and_nothing_is_stored(run, tmp_path):
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limit[1]))
    try:
        error = run("import", "data")["error"]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    assert "cannot write" in error and "raise the limit" in error
    assert not run("takes")["takes"]


def test_a_dry_run_shows_the_roles_and_flags_override_them(run, tmp_path):
    write(tmp_path, {"a.csv": lines("{i},{ms},{x},{y},{z},sit,7", "k,zt,x,y,z,what,who")})

    def roles(*flags):
        found = run("import", "a.csv", "--dry-run", *flags)
        return [one["role"] for one in found["files"][0]["columns"]], found["takes"][0]

    assert roles()[0] == ["ignored", "time", *["channel"] * 3, "ignored", "channel"]
    flags = "--channel-columns k --ignore-columns 5 --label-column what --group-column who"
    found, take = roles(*flags.split(), "--time-column", "zt (us)")
    assert found == ["channel", "time", "channel", "channel", "ignored", "label", "group"]
    assert (take["label"], take["group"], take["rate_hz"]) == ("sit", "7", 50_000)
    assert "no column 'when'" in run("import", "a.csv", "--time-column", "when")["error"]
    assert not (tmp_path / "work").exists()


@pytest.mark.parametrize("last", [7, 300, 0.5, 70000.5, 0.1])
def test_a_take_stored_in_pieces_is_the_take_stored_whole(run, tmp_path, monkeypatch, last):
    values = np.random.default_rng(0).integers(0, 200, (5001, 3)).astype(object)
    values[-1, 0], values[0, 0] = last, 100_000 * (last > 1000)
    write(tmp_path, {"a.csv": lines("{x},{y},{z}", "x,y,z", values)})
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 5000)
    (found,) = column(run("import", "a.csv"), "id")
    whole = Take("a", values.astype(float), names=tuple("xyz"), source="a.csv")
    (path,) = (tmp_path / "work/takes").iterdir()
    assert found == whole.id and path.read_bytes() == whole.to_bytes()


@pytest.mark.slow
def test_an_import_needs_no_more_memory_for_a_longer_file(run, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 1 << 15)

    def peak(copies):
        write(tmp_path, {"a.csv": lines("{x},{y},{z}") * copies})
        tracemalloc.start()
        assert column(run("import", "a.csv", folder=str(copies)), "rows") == [copies * ROWS]
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1)
    assert 1.3 * peak(80) > peak(800)


def noise_files(folder, first=0):
    """Takes whose level tells them apart, and says nothing of their label."""
    files = {}
    for at in range(16):
        chance = np.random.default_rng(at)
        values = (chance.normal(size=(500, 3)) / 9 + 3 * chance.normal(size=3)).round(3)
        files[f"{folder}/{'ab'[at % 2]}/{at}.csv"] = lines(ROW, "time,x,y,z", values[first:])
    return files


@pytest.mark.slow
def test_trimmed_copies_do_not_flatter_the_accuracy(run, tmp_path):
    write(tmp_path, noise_files("whole") | noise_files("trimmed", 7) | noise_files("again", 19))
    run("import", "whole", "trimmed", "again")
    trained = run("train", "--method", "counts")
    assert trained["accuracy"] < 0.8 and "share samples" in trained["notes"]


@pytest.mark.slow
def test_train_and_deploy_warn_of_acceleration_without_gravity(bitgist_cli, tmp_path):
    for at, label in enumerate(("idle", "wave") * 2):
        rows = made_up.gesture(label, 4, seed=at) - [0, 0, 1]
        made_up.write_csv(tmp_path / f"linear/{label}/{at}.csv", rows)
    bitgist_cli("import", tmp_path / "linear")
    assert "without gravity" in bitgist_cli.run("train", "--method", "counts").err
    raw = made_up.write_csv(tmp_path / "raw.csv", made_up.gesture("wave", 60))
    with bitgist_cli.served("--replay", raw) as url:
        assert "without gravity" in bitgist_cli.run("deploy", "--port", url).err


@pytest.mark.parametrize("command", ["record wave --seconds", "train --rate"])
def test_no_flag_takes_a_number_that_overflows(bitgist_cli, command):
    assert command.split()[-1] in bitgist_cli.refusal(*command.split(), "1e308")


@pytest.mark.slow
def test_a_rate_that_no_chip_has_can_be_trained_for_one_that_it_has(run, tmp_path):
    run("import", str(write(tmp_path, noise_files("odd")) / "odd"), "--rate", "62.5")
    assert "error" not in run("train", "--rate", "50", "--method", "counts")
    assert read_stored(tmp_path / "work/model.bitgist").input.rate_hz == 50
