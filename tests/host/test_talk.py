"""The talk that ships with the package, and what training does with it."""

import numpy as np
import pytest

from bitgist._classify.examples import Budget, Clip, EventDataset
from bitgist._classify.motifs import MotifConfig, fit_motifs
from bitgist._classify.sound import LEARNER, event_windows
from bitgist._classify.sound_augment import (
    MEASURED,
    TAUGHT,
    any_is_talk,
    followed_by_talk,
    stock,
    talk_windows,
    uneven,
)
from bitgist._core.front_ends.sound import STEPS
from bitgist._core.input import Input
from bitgist._core.model import Model
from bitgist._paths import DATA
from made_up_sound import WORDS, machine, spoken, word

HEARING = Input(1, 2, 1, 16000, ("audio",), ("counts",)).suited("sound", None, None)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_every_stock_is_small_whole_and_named_in_the_notice():
    files, notice = list((DATA / "talk").glob("*.xz")), (DATA / "talk/NOTICE.txt").read_text()
    assert len(files) == 4 and all(file.name in notice for file in files)
    assert sum(file.stat().st_size for file in files) < 6_000_000
    frames = stock(MEASURED, 8000)
    assert len(frames) * 0.024 / 60 == pytest.approx(LEARNER.untaught_minutes, abs=0.5)
    assert (frames.shape[1], frames.min()) == (24, 0) and frames.max() < 32


def test_real_voices_are_known_for_talk_and_a_machine_is_not(rng):
    taught, real = (talk_windows(name, HEARING, 1, rng) for name in (TAUGHT, MEASURED))
    hum = HEARING.scan(machine(120, 5, rng)[:, None]).observed.frames
    assert any_is_talk([hum, real[:300]], taught)
    assert not any_is_talk([hum], taught)


def test_talk_follows_a_phrase_and_does_not_cover_it(rng):
    phrase = np.zeros((1, 56, 24), np.float32)
    phrase[:, 10:35] = 22
    made = followed_by_talk(phrase, HEARING, 50, rng)
    assert (made[:, :36] == phrase[:, :36]).all()
    assert 15 < np.median(made[:, 36:].max(axis=(1, 2))) < 22


def test_a_word_is_made_uneven_smoothly_and_a_steady_sound_is_left_alone(rng):
    sounds = np.full((100, 56, 24), 10, np.float32)
    sounds[:50, 20:35] = 22
    words, hums = np.split(uneven(sounds, rng) - sounds, 2)
    assert not hums.any()
    assert 0.5 < words.std() < 1 and abs(words.mean()) < 0.1
    assert all(0.1 < np.diff(words, axis=axis).std() < 0.4 for axis in (1, 2))


@pytest.mark.slow
def test_loudness_does_not_tell_words_from_talk(rng):
    clips = [spoken([word(WORDS["oil"], rng) / 30], rng, noise=1) for _ in range(3)]
    clips = [Clip(samples[:, None], 0, *span) for samples, [span] in clips]
    dataset = EventDataset(HEARING, ("oil", "none"), (False, True), 1, clips)
    windows, labels, _ = event_windows(dataset, rng)
    words, rest = (np.quantile(windows[labels == n].max(axis=(1, 2)), [0.2, 0.8]) for n in (0, 1))
    assert words == pytest.approx(rest, abs=2 * STEPS)


def test_the_hardest_spare_windows_are_learned(rng):
    def windows(count, *bands):
        frames = rng.normal(600, 30, (count, 16, 8)).astype(np.int16)
        frames[:, 6:9, list(bands)] += 300
        return frames

    frames, labels = np.concatenate([windows(200), windows(200, 1, 6)]), np.arange(400) // 200
    spare = np.concatenate([windows(1900), windows(100, 1)])  # a few are half of the word
    config = MotifConfig(grown=20, random=200, projections=32, span=4, rows=200, candidates=16)

    def taken_for_the_word(spare):
        bare = Model.of_motifs(HEARING, None, ("none", "word"))
        motifs = fit_motifs(
            bare, frames, labels, config, Budget(None), rng, int, spare=spare
        ).motifs
        assert motifs.scores(windows(50, 1, 6)).argmax(axis=1).all()
        return motifs.scores(windows(200, 1)).argmax(axis=1).mean()

    assert taken_for_the_word((spare, 0)) < taken_for_the_word(None) / 3
