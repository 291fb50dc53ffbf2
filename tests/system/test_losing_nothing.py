"""Outputs, commands that run at once, and sketches that must not be used."""

import errno
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import made_up
from bitgist._folder import atomic, workspace
from bitgist._folder.workspace import Workspace, read_stored

VIRTUAL = ("--port", "virtual")


@pytest.fixture
def data(tmp_path):
    return made_up.write_recordings(tmp_path / "data", takes=1)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command", ["cluster -k 1 --mixture", "sketch {data} -o", "merge {old} -o"]
)
def test_no_output_takes_the_place_of_something_else(bitgist_cli, data, tmp_path, command):
    bitgist_cli("import", data)
    old = bitgist_cli("sketch", data / "idle")["path"]
    bitgist_cli("sketch", data)
    folder, words = bitgist_cli.folder, [w.format(data=data, old=old) for w in command.split()]
    (tmp_path / "link").symlink_to(old)
    before = files(tmp_path)
    precious = [next(folder.glob("takes/*")), data / "idle/0.csv", old, tmp_path / "link"]
    for path in [*precious, folder / "model.bitgist", folder / "takes/new.bitgist", data]:
        assert "choose another name" in bitgist_cli.refusal(*words, path)
    assert files(tmp_path) == before
    for _ in range(2):
        bitgist_cli(*words, tmp_path / "output")


def test_a_sketch_that_a_copy_displaces_is_kept(bitgist_cli, data, tmp_path):
    other = made_up.sketch_of(made_up.blobs(2, 3, 100), 16).to_bytes()
    (tmp_path / "copy").write_bytes(other)
    bitgist_cli("sketch", data, "-o", tmp_path / "copy")
    assert other in files(bitgist_cli.folder).values()


def test_snapshots_taken_at_once_are_all_kept(tmp_path, monkeypatch):
    write = atomic.write_atomically
    monkeypatch.setattr(
        workspace, "write_atomically", lambda *what: (time.sleep(0.05), write(*what))
    )
    sketches = [made_up.sketch_of(made_up.blobs(2, 3, rows), 16) for rows in range(50, 54)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda sketch: Workspace(tmp_path).add_sketch(sketch), sketches))
    kept = [read_stored(path).windows for path in Workspace(tmp_path).sketch_paths()]
    assert sorted(kept) == [50, 51, 52, 53]


def test_a_served_board_does_not_hold_the_folder(bitgist_cli, data):
    with bitgist_cli.served():
        assert bitgist_cli("sketch", data)["samples"] == 42


def test_leaving_out_the_far_list_keeps_the_boards_sums(bitgist_cli, data):
    first = read_stored(bitgist_cli.folder / bitgist_cli("sketch", "--replay", data)["path"])
    assert len(first.sums.far)
    for flags in (["--no-far-list"], []):
        pulled = read_stored(bitgist_cli.folder / bitgist_cli("sketch", *VIRTUAL, *flags)["path"])
        assert (pulled.windows, pulled.hash, len(pulled.sums.far)) == (42, first.hash, 0)
        assert (pulled.sums.counts == first.sums.counts).all()


def test_a_sketch_of_a_retired_encoder_is_not_deployed(bitgist_cli, data):
    bitgist_cli("import", data)
    bitgist_cli("sketch", data)
    bitgist_cli("calibrate", "--window", 64)
    assert "retired" in bitgist_cli.refusal("cluster", "-k", 2, "--deploy", *VIRTUAL)
    assert not (bitgist_cli.folder / "centroids.bitgist").exists()


def test_a_sketch_of_three_windows_is_not_deployed(bitgist_cli, tmp_path):
    short = made_up.write_csv(tmp_path / "short.csv", made_up.gesture("wave", 2.6))
    assert bitgist_cli("sketch", short, "--window", 128)["samples"] == 3
    assert "too few to deploy" in bitgist_cli.refusal("cluster", "--deploy", *VIRTUAL)


def test_a_recording_given_twice_is_counted_once(bitgist_cli, data, tmp_path):
    once = bitgist_cli("sketch", data)
    copy = shutil.copy(data / "wave/0.csv", tmp_path / "copy.csv")
    for again in (data, data / "wave/../idle/0.csv", copy):
        assert bitgist_cli("sketch", data, again) == once


def test_a_refused_write_names_the_file_and_the_remedy(bitgist_cli, data, tmp_path, monkeypatch):
    path = bitgist_cli("sketch", data)["path"]
    below_a_file = data / "idle/0.csv/sum.bitgist"
    assert f"cannot write {below_a_file}" in bitgist_cli.refusal("merge", path, "-o", below_a_file)

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    before = files(tmp_path)
    message = bitgist_cli.refusal("merge", path, "-o", tmp_path / "sum.bitgist")
    assert "sum.bitgist" in message
    assert "free some space" in message
    assert files(tmp_path) == before
