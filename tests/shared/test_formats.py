"""What a released bitgist stored must open for ever. Never rewrite a file in tests/fixtures."""

import json
import random
import shutil

import numpy as np
import pytest

import bitgist
from bitgist._board.virtual import VirtualPort
from bitgist._commands.slots import pull_sketch
from bitgist._folder.workspace import Workspace, read_stored
from bitgist_shared import container, frame
from rig import ROOT

FIXTURES = ROOT / "tests" / "fixtures" / "version-1"
FILES = sorted(FIXTURES.rglob("*.bitgist"))
EXPECTED = json.loads((FIXTURES / "expected.json").read_bytes())
WINDOWS = np.array(EXPECTED["windows"]) / 4096


def name(path):
    return path.relative_to(FIXTURES).parts[0]


@pytest.fixture
def folder(bitgist_cli):
    return shutil.copytree(FIXTURES, bitgist_cli.folder)


def test_every_kind_has_a_fixture_that_inspect_describes(bitgist_cli):
    described = [bitgist_cli("inspect", path) for path in FILES]
    assert {facts["kind"] for facts in described} == set(container.KINDS)
    for stem in ("settings", "training", "clusters"):
        described.append(bitgist_cli("inspect", FIXTURES / f"{stem}.json"))
        assert described[-1]["kind"] == stem
    assert {facts["format_version"] for facts in described} == {1}


def test_stored_models_and_centroids_still_mean_the_same():
    for stem in ("model", "paper"):
        model = read_stored(FIXTURES / f"{stem}.bitgist")
        assert model.judge(model.input.features(WINDOWS)).scores.tolist() == EXPECTED[stem]
    centroids = read_stored(FIXTURES / "centroids.bitgist")
    found = centroids.judge(centroids.input.features(WINDOWS))
    assert np.array(found).tolist() == EXPECTED["centroids"]


@pytest.mark.slow
def test_a_stored_folder_still_trains_clusters_and_reports(bitgist_cli, folder):
    bitgist_cli("report")
    trained = bitgist_cli("train", "--method", "counts", "--budget", "2k")
    assert trained["windows"] == EXPECTED["training_windows"]
    assert bitgist_cli("cluster", "-k", 2)["samples"] == EXPECTED["sketch_windows"]


def test_a_stored_flash_still_boots_with_its_model_and_sums(folder, virtual_tier):
    with bitgist.connect("virtual", folder=folder) as board:
        assert board.predict(WINDOWS).tolist() == EXPECTED["labels"]
        sketch = pull_sketch(board._client, Workspace(folder))
    assert sketch.sums == Workspace(folder).latest_sketch().sums


def test_a_recorded_exchange_still_gets_the_same_replies(folder):
    port = VirtualPort(folder)
    try:
        for request, reply in EXPECTED["exchange"]:
            port.send(request.encode())
            heard = b""
            while not any(
                frame.decode(line).sequence == frame.decode(request[1:].encode()).sequence
                and frame.decode(line).code != 3
                for line in frame.Splitter(4096).feed(heard)
            ):
                heard += port.receive()
            assert heard.decode().endswith(reply)
    finally:
        port.close()


@pytest.mark.parametrize("path", FILES, ids=name)
def test_a_truncated_or_altered_file_is_refused_by_name(path, tmp_path):
    blob, spoiled = path.read_bytes(), tmp_path / "spoiled.bitgist"
    cases = {
        "truncated": blob[:-1],
        "longer": blob + b"\0",
        "checksum": blob[:-1] + bytes([blob[-1] ^ 1]),
        "newer bitgist": blob[:5] + b"\x63" + blob[6:],
        "not a bitgist file": b"",
    }
    for reason, content in cases.items():
        spoiled.write_bytes(content)
        with pytest.raises(bitgist.BitgistError, match=f"spoiled.bitgist is .*{reason}"):
            read_stored(spoiled)


def test_an_unsafe_table_of_vibration_bands_is_refused_by_name(tmp_path):
    blob = bytearray((FIXTURES.parent / "version-2/armed.bitgist").read_bytes())
    container.split(blob)[b"FRNT"][42:44] = bytes(2)  # the first run starts at bin 0
    container.seal(blob)
    (tmp_path / "spoiled.bitgist").write_bytes(blob)
    with pytest.raises(bitgist.BitgistError, match=r"spoiled\.bitgist is malformed \(its band"):
        read_stored(tmp_path / "spoiled.bitgist")


@pytest.mark.parametrize("path", FILES, ids=name)
def test_a_hostile_file_with_a_good_checksum_is_refused_or_harmless(path, tmp_path):
    blob, hostile, draw = path.read_bytes(), tmp_path / "hostile.bitgist", random.Random(0)
    starts, refused = [blob.find(tag) for tag in container.split(blob)], 0
    for _ in range(300):
        altered = bytearray(blob)
        at = min(len(blob) - 1, draw.choice(starts) + draw.randrange(draw.choice((24, 200))))
        altered[at] = draw.choice((0, 1, 127, 255, draw.randrange(256)))
        container.seal(altered)
        hostile.write_bytes(altered)
        try:
            item = read_stored(hostile)
        except bitgist.BitgistError:
            refused += 1
            continue
        for use in ("judge", "encode", "reduce"):
            if hasattr(item, use):
                getattr(item, use)(np.ones((2, item.input.n_features), np.int16))
    assert refused > 10
