"""The README's workflow on the virtual board, under each real board's limits."""

import json
from dataclasses import replace

import pytest

import bitgist
import made_up
from bitgist._board import catalog
from bitgist._commands import demo
from rig import ROOT

VIRTUAL = ("--port", "virtual")
LABELS = ("abduction", "pendulum", "row")


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """Six channels of three exercises, as an MPU6050 would give them."""
    folder = tmp_path_factory.mktemp("watch")
    demo.write_watch(folder / "all")
    for label in LABELS:
        (folder / "few" / label).mkdir(parents=True)
        for path in sorted((folder / "all/train" / label).iterdir())[:3]:
            path.rename(folder / "few" / label / path.name)
    return folder / "few"


@pytest.mark.parametrize("name", catalog.kinds())
def test_the_workflow_passes_or_is_refused_beforehand(bitgist_cli, recordings, name):
    bitgist_cli("flash", "--board", name, "--sensor", "mpu6050", *VIRTUAL)
    bitgist_cli("record", *LABELS, "--replay", recordings)
    trained = bitgist_cli("train")
    assert trained["board"] == name and trained["model_bytes"] <= catalog.kind_named(name).budget
    lines = bitgist_cli.lines("deploy", "--watch", "--count", 8, "--replay", recordings / "row")
    assert [line["best"] for line in lines].count("row") >= 7

    if name == "pyboard":
        ran = bitgist_cli.run("deploy", *VIRTUAL)
        assert ran.status == 0 and "no room for a sketch beside a model" in ran.err
        assert "too large" in bitgist_cli.refusal("sketch", *VIRTUAL)
        bitgist_cli("train", "--seed", 1)
        bitgist_cli("deploy", *VIRTUAL)  # a model can still be replaced
        return
    assert bitgist_cli("sketch", *VIRTUAL)["samples"] > 100
    assert len(bitgist_cli("cluster", "-k", 3, "--deploy", *VIRTUAL)["centroids"]) == 3
    assert bitgist_cli("doctor", *VIRTUAL)["ok"]


def test_a_model_beyond_the_board_is_warned_of_then_refused_and_the_old_one_stays(bitgist_cli):
    bitgist_cli("flash", "--board", "pyboard", *VIRTUAL)
    small, large = made_up.model(), made_up.model(tuples=700)
    (warning,) = catalog.target(bitgist_cli.folder, None).misfits(len(large.to_bytes()), "summary")
    assert "train with --budget" in warning
    with bitgist.connect("virtual", folder=bitgist_cli.folder) as board:
        board.deploy(small)
        with pytest.raises(bitgist.BitgistError, match=r"keeps what it had: too large.*--budget"):
            board.deploy(large)
        assert board._client.holds("model", small)

    bitgist_cli("flash", "--board", "virtual", *VIRTUAL)
    with bitgist.connect("virtual", folder=bitgist_cli.folder) as board:
        board.deploy(large)
    assert catalog.load_installation(bitgist_cli.folder) is None


def test_raw_samples_beyond_an_esp32s_baud_rate_are_refused_beforehand(bitgist_cli, tmp_path):
    rows = "\n".join(",".join(map(str, row)) for row in made_up.gesture("wave", 30))
    (tmp_path / "wave.csv").write_text(f"x,y,z\n{rows}")
    bitgist_cli("flash", "--board", "esp32", *VIRTUAL)
    with bitgist_cli.served("--replay", tmp_path / "wave.csv", "--rate", 2000) as port:
        refusal = bitgist_cli.refusal("record", "wave", "--raw", "--seconds", 1, "--port", port)
    assert "115200 baud" in refusal and "not 2000" in refusal


def test_board_json_opens_and_a_bad_one_is_named(tmp_path):
    found = catalog.load_installation(ROOT / "tests/fixtures/version-2")
    assert found == ("pyboard", 24576, ["viper", "vibration"], False, False)
    assert found.budget("summary") == 7168
    assert "vibration front end" in found.misfits(1000, "vibration")[0]
    for content, message in (({"format_version": 2}, "newer bitgist"), ([], "damaged")):
        (tmp_path / "board.json").write_text(json.dumps(content))
        with pytest.raises(bitgist.BitgistError, match=message):
            catalog.load_installation(tmp_path)


def test_a_model_whose_front_end_had_no_room_is_refused_with_the_reason(bitgist_cli):
    installation = catalog.Installation("pyboard", 24576, ["motion"])
    installation.save(bitgist_cli.folder / "virtual-board")
    encoder = made_up.encoder()
    moving = replace(encoder, input=encoder.input.suited("motion", 32, 16))
    with bitgist.connect("virtual", folder=bitgist_cli.folder) as board:
        board.deploy(made_up.model())
        with pytest.raises(bitgist.BitgistError, match=r"motion.*; train with other"):
            board._client.install("encoder", moving)
        assert board._client.holds("model", made_up.model())


def test_train_chooses_what_the_board_can_run(bitgist_cli, tmp_path):
    bitgist_cli("import", made_up.write_recordings(tmp_path / "takes"))
    trained = bitgist_cli("train", "--board", "pyboard")
    assert trained["features"] == "summary" and "room" not in str(trained["warnings"])
    asked = bitgist_cli("train", "--board", "pyboard", "--features", "motion")
    assert "no room for the motion front end" in str(asked["warnings"])


@pytest.mark.parametrize("broker", [False, True])
@pytest.mark.parametrize("name", catalog.kinds())
def test_a_default_model_fits_and_leaves_room_for_the_sketch_that_recording_began(name, broker):
    board = catalog.Installation(name, catalog.kind_named(name).limits.flash_bytes, [], broker)
    sketching = board.holds_a_sketch_beside(board.budget("summary"), "summary", 16384)
    assert sketching == (name != "pyboard" and (name, broker) != ("esp32_c3", True))
    for front_end in filter(board.runs, ("summary", "motion", "gesture", "sound")):
        assert not board.misfits(board.budget(front_end), front_end)
    if sketching and board.runs("motion"):
        assert board.holds_a_sketch_beside(board.budget("motion"), "motion", 16384)


@pytest.mark.parametrize(
    ("name", "plain", "secure"),
    [("pico_w", True, False), ("esp32", False, False), ("pico2_w", True, True)],
)
def test_wifi_and_tls_count_against_watching_vibration(tmp_path, name, plain, secure):
    for tls, fits in ((False, plain), (True, secure)):
        catalog.Installation(name, 1 << 20, [], True, tls).save(tmp_path)
        assert catalog.load_installation(tmp_path).runs("vibration") == fits
