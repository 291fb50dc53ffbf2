"""A microphone's way from `record` to events, over a fast link and over an ESP32's."""

import numpy as np
import pytest

from bitgist._core.front_ends.sound import STEPS, Sound, smoothed
from bitgist._folder.workspace import Workspace
from made_up_sound import WORDS, counts, spoken, word, write

VIRTUAL = ("--port", "virtual")


@pytest.mark.parametrize("board", ["pico", "esp32"])
def test_a_raw_take_has_the_frames_of_what_was_heard(bitgist_cli, tmp_path, board):
    rng = np.random.default_rng(0)
    said = spoken([word(formants, rng) for formants in WORDS.values()], rng, pause=0.5)[0]
    write(tmp_path / "said.wav", said)
    bitgist_cli("flash", "--board", board, "--sensor", "inmp441", *VIRTUAL)
    ran = bitgist_cli.run("record", "talk", "--raw", "--replay", tmp_path / "said.wav")
    assert ran.status == 0 and ("too slow for raw sound" in ran.err) == (board == "esp32")

    [take] = Workspace(bitgist_cli.folder).takes.all()
    front, kept = Sound.at(16000), take.samples[:, 0].astype(np.int16)
    heard = said[32 * front.stride :][: len(kept)]  # from the end of the first window
    assert len(kept) > len(said) - 16000 and np.array_equal(kept, heard) == (board == "pico")
    errors = np.abs(smoothed(front.levels(kept)) - smoothed(front.levels(heard)))
    assert np.quantile(errors, 0.95) * 3 / STEPS < 1  # dB


def test_words_that_were_recorded_as_frames_fire_on_real_sound(bitgist_cli, tmp_path):
    rng, names = np.random.default_rng(1), list(WORDS)[:2]
    for name in names:
        for number in range(6):  # clips that are shorter than a window
            clip = spoken([word(WORDS[name], rng)], rng, pause=0.2)[0]
            write(tmp_path / ("said" if number < 5 else "new") / name / f"{number}.wav", clip)
    bitgist_cli("flash", "--board", "esp32", "--sensor", "inmp441", *VIRTUAL)
    recorded = bitgist_cli("record", "--events", *names, "--replay", tmp_path / "said")
    assert len(recorded["takes"]) == 10
    assert bitgist_cli("train")["features"] == "sound"
    lines = bitgist_cli.lines("deploy", "--watch", "--replay", tmp_path / "new")
    assert [line["event"] for line in lines] == sorted(names)


def test_the_virtual_board_refuses_a_rate_that_no_sensor_gives(bitgist_cli, tmp_path):
    rows = counts(np.random.default_rng(2).normal(0, 500, (6000, 3)))
    table = np.column_stack([np.arange(len(rows)) / 12000, rows])
    np.savetxt(tmp_path / "fan.csv", table, "%.7f", ",", header="time,x,y,z", comments="")
    refusal = bitgist_cli.refusal("record", "fan", "--replay", tmp_path / "fan.csv")
    assert "no board samples 3 channels at 12000 Hz" in refusal
    refusal = bitgist_cli.refusal("flash", "--sensor", "inmp441", "--rate", 100, *VIRTUAL)
    assert "give --rate 16000 or 8000" in refusal
    assert "12000" in bitgist_cli.refusal("flash", "--rate", 12000, *VIRTUAL)
