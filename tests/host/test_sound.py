"""The sound front end, the cutter, and what training makes up."""

import json
from dataclasses import replace

import numpy as np
import pytest

from bitgist import BitgistError
from bitgist._board.resynthesis import FrameResynthesiser, resynthesised
from bitgist._classify.motifs import MotifConfig, choose_measurements
from bitgist._classify.sound_augment import synthetic_negatives
from bitgist._classify.sound_repeats import around, centred, find_repeats
from bitgist._commands.clips import why_events
from bitgist._core.front_ends.sound import STEPS, Sound, smoothed
from bitgist._core.input import Input
from bitgist._core.model import Model
from bitgist._folder.takes import Take
from bitgist_shared import container
from bitgist_shared.inputs import InputView
from made_up_sound import WORDS, clap, counts, machine, spoken, word
from rig import ROOT


def hearing(rate=16000, window=None, hop=None):
    return Input(1, 2, 1, rate, ("audio",), ("counts",)).suited("sound", window, hop)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("rate", [8000, 16000])
def test_a_tone_is_loudest_in_its_own_band_and_a_tenth_of_it_is_20_db_less(rate):
    input = hearing(rate)
    edges = input.front_end.edges_hz(input)
    for band in 2, 11, 22:
        tone = 20000 * np.sin(2 * np.pi * edges[band].mean() * np.arange(input.window) / rate)
        tone += np.random.default_rng(0).normal(0, 1000, len(tone))
        loud, quiet = input.extract(counts(np.array([tone, tone / 10]))[..., None])[:, :24]
        assert loud.argmax() == band
        assert 3.01 * (loud - quiet) / STEPS == pytest.approx(20, abs=0.3)


def test_features_do_not_depend_on_when_a_sound_comes(rng):
    input, sound = hearing(), counts(clap(rng))
    windows = np.zeros((2, input.window, 1), np.int16)
    for window, frame in zip(windows, (5, 25), strict=True):
        window[384 * frame :][: len(sound), 0] = sound
    early, late = input.extract(windows)
    assert early.all() and (early == late).all()
    assert len(input.feature_names()) == len(early)


@pytest.mark.parametrize(("given", "used"), [(8000, 8000), (11025, 8000), (44100, 16000)])
def test_other_rates_become_one_of_two_and_the_settings_survive_storage(given, used):
    input = hearing(given)
    assert (input.rate_hz, input.window / used, input.hop / used) == (used, 0.968, 0.192)
    sections = container.unpack(container.pack("encoder", input.sections()), "encoder")
    assert Input.from_view(InputView(sections)) == input


def test_what_is_not_sound_is_refused():
    with pytest.raises(BitgistError, match="3 at 200 Hz; for an accelerometer"):
        Input(3, 2, 1, 200).suited("sound", None, None)
    with pytest.raises(BitgistError, match="6272 to 24704 samples at 16000 Hz, and not 128"):
        hearing(window=128)


@pytest.mark.parametrize(
    "change",
    [
        {"size": 500},
        {"stride": 0},
        {"stride": 383},
        {"floor": 40000},
        {"table": (1, 1, 2, 1) * 3},
        {"table": (1, 1, 257, 1) * 4},
    ],
)
def test_settings_on_which_a_kernel_would_stray_are_refused(change):
    with pytest.raises(BitgistError, match="malformed"):
        replace(hearing(), front_end=replace(Sound.at(16000), **change))


@pytest.mark.parametrize(
    ("pause", "noise", "gain"), [(1, 20, 1), (0.2, 20, 1), (1, 150, 1), (1, 2, 0.02)]
)
def test_a_long_recording_is_cut_into_its_repeats(pause, noise, gain, rng):
    samples, spans = spoken(
        [gain * word(WORDS["oil"], rng) for _ in range(8)], rng, 16000, pause, noise
    )
    assert np.abs(np.subtract(find_repeats(samples, 16000), spans)).max() < 0.1 * 16000


def test_a_phrase_is_one_repeat_and_a_breath_is_none(rng):
    def phrase():
        return np.concatenate([word(WORDS["wah"], rng), np.zeros(2400), word(WORDS["you"], rng)])

    samples, spans = spoken([phrase(), clap(rng) / 60, phrase(), phrase()], rng, noise=3)
    assert np.abs(np.subtract(find_repeats(samples, 16000), spans[:1] + spans[2:])).max() < 1600


def test_steady_noise_silence_and_nothing_hold_no_repeat(rng):
    for samples in machine(200, 5, rng), np.zeros(16000, np.int16), np.zeros(0, np.int16):
        assert find_repeats(samples, 16000) == []


def test_a_faint_clip_that_was_trimmed_to_its_sound_is_one_repeat(rng):
    assert find_repeats(machine(200, 0.3, rng) // 30, 16000) == [(0, 4800)]


def test_a_noise_goes_on_beyond_its_clip_and_a_trimmed_sound_does_not(rng):
    noise = machine(200, 1, rng)
    assert around(noise, 0, 16000, 16000)[:8000].std() == pytest.approx(noise.std(), rel=0.05)
    assert around(noise[:8000], 0, 16000, 16000)[:8000].std() < noise.std() / 50


def test_the_chosen_measurements_read_the_bands_that_tell_classes_apart(rng):
    frames, labels = rng.normal(600, 40, (400, 16, 24)).astype(np.int16), np.arange(400) % 2
    frames[labels == 1, 8, 20] += 150
    config = MotifConfig(grown=200, projections=64, span=4, near=1, candidates=32)
    targets = np.eye(2, dtype=np.float32)[:, labels]
    bits = choose_measurements(frames, targets, config, rng, lambda done: None)
    assert (bits.taps[:8, :, 1] == 20).any(axis=1).sum() >= 3  # one in ten would by chance


def test_clips_of_any_length_are_centred(rng):
    input, sound = hearing(), word(WORDS["wah"], rng)
    clips = [counts(np.pad(sound, pads)) for pads in ((0, 0), (320, 40_000), (48_000, 160))]
    power = centred(input, [*clips, np.ones(3, np.int16)])[:3, :, 0].astype(float) ** 2
    assert power.sum(axis=1) == pytest.approx(np.sum(sound**2), rel=0.001)
    assert (
        np.abs(power @ np.arange(input.window) / power.sum(axis=1) - input.window / 2).max() < 800
    )


def test_a_made_up_negative_is_never_a_taught_sound_played_backwards(rng):
    times = np.arange(56)[:, None] - 27.5
    whistle = np.maximum(20 - np.abs(np.arange(24) - 12) * 3 - np.maximum(abs(times) - 8, 0) * 4, 0)
    sounds = (whistle + rng.normal(0, 0.3, (10, 56, 24))).astype(np.float32)
    made = synthetic_negatives(sounds, np.zeros(10, int), 500, rng)
    assert len(made) > 150
    assert np.abs(made - whistle).max(axis=(1, 2)).min() > 3


def test_resynthesis_gives_back_the_frames(rng):
    front = Sound.at(8000)
    frames = smoothed(front.levels(spoken([word(WORDS["you"], rng, 8000)], rng, 8000, 0.4)[0]))
    whisper, noise = FrameResynthesiser(front), rng.normal(size=front.length(len(frames)))
    for _ in range(2):  # frame by frame, and again after a break
        pieces = [*(whisper.add([frame]) for frame in frames), whisper.add([], last=True)]
        assert sum(map(len, pieces)) == front.stride * len(frames)
    again = smoothed(front.levels(resynthesised(front, frames, noise)))
    assert np.quantile(np.abs(again - frames), 0.9) < STEPS / 3


def test_clips_and_repeats_are_events_and_steady_noises_are_not(rng):
    def take(label, samples):
        return Take(label, samples[:, None], rate_hz=16000, names=("audio",), units=("counts",))

    clip = take("wah", counts(word(WORDS["wah"], rng)))
    claps = take("clap", spoken([clap(rng) for _ in range(4)], rng)[0])
    fan = take("fan", machine(120, 5, rng))
    assert why_events([clip, claps, replace(fan, label="noise")])
    assert why_events([take("wah", spoken([word(WORDS["wah"], rng)], rng, pause=2)[0])])
    assert why_events([clip, replace(fan, label="not-wake-word")])
    assert not why_events([clip, fan])
    assert not why_events([replace(clip, names=("x",))])


def test_a_stored_sound_model_opens_and_scores_as_it_did():
    folder = ROOT / "tests/fixtures/version-2"
    model = Model.from_bytes((folder / "sound.bitgist").read_bytes())
    samples = (np.arange(model.input.window) ** 2 % 20011 - 10000).astype(np.int16)
    observed = model.input.observe(samples[None, :, None])
    found = {
        "features": observed.features[0].tolist(),
        "scores": model.judge_observed(observed).scores[0].tolist(),
    }
    assert found == json.loads((folder / "sound.json").read_text())
