"""Finding repeats in takes, and what a model of made-up gestures fires on."""

from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from bitgist._classify.events import as_recorded, clips_of
from bitgist._classify.examples import Budget, EventDataset, event_learner
from bitgist._classify.gesture import find_repeats
from bitgist._classify.gesture_augment import triples
from bitgist._classify.scoring import fires_of
from bitgist._commands.clips import cut_clips, gather_clips
from bitgist._commands.demo import GESTURES, perform
from bitgist._core.input import Input
from bitgist._core.model import Model, event_rule
from bitgist._folder.overlaps import one_sitting_warning
from bitgist._folder.takes import Take
from bitgist._folder.workspace import Workspace
from rig import ROOT

LEARNER = event_learner("gesture")


def joined(stretches):
    return np.concatenate([samples for _, samples in stretches])


def shaking(seed, rate_hz):
    """Five shakes, each at its own pace and phase."""
    rng, time = np.random.default_rng(seed), np.arange(rate_hz) / rate_hz
    stretches = perform(["circle"] * 5, seed, rate_hz)
    for index in range(1, len(stretches), 2):
        swing = np.sin(2 * np.pi * (rng.uniform(4, 6) * time + rng.random()))
        swing *= np.sin(np.pi * time) ** 0.5
        stretches[index] = "shake", stretches[0][1][0] + np.outer(swing, [1.5, 0, 0.5])
    return stretches


@cache
def taught(rate_hz):
    takes = [joined(perform([name] * 5, seed, rate_hz)) for seed, name in enumerate(GESTURES)]
    takes += [joined(shaking(0, rate_hz))] * (rate_hz > 25)
    plain = Input.fit(np.concatenate(takes), window=32, rate_hz=rate_hz, units=("g",) * 3)
    takes = [plain.quantise(take) for take in takes]
    repeats = [find_repeats(take, rate_hz) for take in takes]
    input = LEARNER.input(plain, [[end - start for start, end in own] for own in repeats])
    clips = [c for label, t in enumerate(takes) for c in clips_of(t, label, repeats[label])]
    classes = (*(*GESTURES, "shake")[: len(takes)], "none")
    background = tuple(name == "none" for name in classes)
    model = LEARNER.fit(
        EventDataset(input, classes, background, len(takes), clips), Budget(16000), 0, int
    )
    rule = event_rule(LEARNER.timing, background, model.temperature, rate_hz)
    return replace(model, rule=rule)


def fired(samples, rate_hz=50):
    model = taught(rate_hz)
    samples = np.pad(samples, ((model.input.window, rate_hz), (0, 0)), "edge")
    return [
        model.classes[fire.label] for fire in fires_of(model.follow(model.input.quantise(samples)))
    ]


@pytest.mark.parametrize("rate_hz", [12, 50, 1000])
def test_repeats_are_found_with_rest_around_them_or_without(rate_hz):
    stretches = perform(GESTURES * 2, 1, rate_hz)
    borders = np.cumsum([len(samples) for _, samples in stretches])[:-1].reshape(-1, 2)
    found = np.array(find_repeats(joined(stretches), rate_hz))
    assert np.abs(found - borders).max() < 0.35 * rate_hz
    for _, tight in stretches[1::2]:
        ((start, end),) = find_repeats(tight, rate_hz)
        assert end - start > len(tight) / 2  # these shapes begin and end faintly


def test_long_stillness_and_unending_motion_hold_no_repeat():
    noise = np.random.default_rng(0).normal(size=(500, 3))
    assert find_repeats(noise, 50) == find_repeats(np.zeros((50, 3)), 50) == []
    assert find_repeats(noise + 30 * np.sin(np.arange(500) / 2)[:, None], 50) == []


def test_only_the_axes_of_one_sensor_are_turned_together():
    names = (
        "temperature",
        "ax",
        "ay",
        "az",
        "gyro_x",
        "gyro_y",
        "gyro_z",
        "flex1",
        "flex2",
        "flex3",
    )
    assert triples(Input(10, 8, names=names)) == [slice(1, 4), slice(4, 7)]
    assert triples(Input(3, 8)) == [slice(0, 3)] and triples(Input(4, 8)) == []


@pytest.mark.slow
@pytest.mark.parametrize("rate_hz", [12, 50])
def test_each_gesture_fires_once_from_five_repeats(rate_hz):
    assert fired(joined(perform(GESTURES * 3, 7, rate_hz)), rate_hz) == list(GESTURES * 3)


@pytest.mark.slow
def test_a_shake_fires_although_it_is_the_same_backwards_or_scrambled():
    assert fired(joined(shaking(1, 50))) == ["shake"] * 5


@pytest.mark.slow
def test_gestures_fire_a_second_apart_turned_and_as_a_tremble_comes_and_goes():
    rng, stretches = np.random.default_rng(0), perform(GESTURES * 4, 8)
    for index in range(0, len(stretches), 2):
        rest = stretches[index][1][: 50 if index else 10]
        stretches[index] = "idle", rest + rng.normal(0, 0.3 / 9.81, rest.shape) * (6 < index < 18)
    turned = Rotation.from_euler("y", 20, degrees=True).apply(joined(stretches))
    assert fired(turned) == list(GESTURES * 4)


@pytest.mark.slow
def test_other_motions_seldom_fire_and_noise_never():
    assert len(fired(joined(perform(["scribble"] * 50, 9)))) <= 5
    noise = np.random.default_rng(0).normal(size=(9000, 3))
    assert fired(noise * np.repeat([0.002, 0.03, 0.01] * 10, 300)[:, None] + [0, 0, 1]) == []


@pytest.mark.slow
def test_gestures_fire_with_hardly_a_pause_between_them():
    stretches = perform(GESTURES * 4, 11)
    stretches[::2] = [(name, samples[:10]) for name, samples in stretches[::2]]
    assert fired(joined(stretches)) == list(GESTURES * 4)


def cut(takes, **options):
    input = Input.fit(np.concatenate([take.samples for take in takes]), window=32, rate_hz=50)
    return input, cut_clips(LEARNER, input, takes, ("circle", "none"), {"none"}, **options)


def test_a_labelled_stretch_is_one_event_and_the_clips_make_up_the_recording():
    samples = joined(perform(["circle"] * 5, 0))
    borders, labels = [0, 10, 400, 431, 600, len(samples)], ["none", "circle"] * 2 + ["none"]
    assert len(find_repeats(samples[10:400], 50)) == 2
    takes = [
        Take(label, samples[start:end], rate_hz=50, source="a.csv", first_row=start)
        for label, (start, end) in zip(labels, pairwise(borders), strict=True)
    ]
    input, by_take = cut(takes)
    clips = [clip for own in by_take for clip in own]
    (whole,) = as_recorded(clips, range(len(clips)), [False, True])
    assert np.array_equal(whole.samples, input.quantise(samples))
    assert [each[1:] for each in whole.expected if each.label == 0] == [(10, 400), (431, 600)]


def test_a_fidget_is_no_repeat_where_most_files_hold_one():
    def file(seed, fidget=0.0, repeats=1):
        samples = joined(perform(["circle"] * repeats, seed))
        samples = np.pad(samples, ((0, 400 * repeats - len(samples)), (0, 0)), "edge")
        samples[-40:-25, 0] += fidget * np.sin(np.arange(15))
        return Take("circle", samples, rate_hz=50)

    fidgety = file(9, fidget=0.7)
    assert len(cut([fidgety])[1][0]) == 2
    _, by_take = cut([*map(file, range(5)), fidgety, file(8, repeats=3)])
    assert list(map(len, by_take)) == [1] * 6 + [3] and by_take[5][0].end < 300


def test_each_third_of_one_labelled_recording_is_held_out_whole(tmp_path):
    stretches, workspace = perform(GESTURES * 6, 0), Workspace(tmp_path)
    firsts = np.cumsum([0, *(len(samples) for _, samples in stretches)]).tolist()
    takes = [
        Take(label, samples, rate_hz=50, source="a.csv", first_row=first)
        for (label, samples), first in zip(stretches, firsts, strict=False)
    ]
    found = gather_clips(workspace, takes)
    events = [not found.dataset.background[clip.label] for clip in found.dataset.clips]
    assert np.diff(found.units[events]).tolist() == [0] * 5 + [1] + [0] * 5 + [1] + [0] * 5
    assert found.optimistic and not found.repeats


@pytest.mark.parametrize(
    ("name", "samples"), [("2/gestures", [160, 380, 538]), ("3/spotting", [180, 396, 558])]
)
def test_a_stored_gesture_model_fires_as_it_did(name, samples):
    blob = (ROOT / f"tests/fixtures/version-{name}.bitgist").read_bytes()
    model = Model.from_bytes(blob)
    assert model.to_bytes() == blob
    fires = fires_of(model.follow(model.input.quantise(joined(perform(GESTURES, 7)))))
    assert fires == list(zip(samples, map(model.classes.index, GESTURES), strict=True))


def test_one_sitting_is_one_file_one_group_or_one_half_hour():
    def warned(*sources, group=""):
        takes = [Take("up", np.ones((1, 1)), source=source, group=group) for source in sources]
        return bool(one_sitting_warning(takes))

    morning, later = "recorded 2027-01-01 09:00:00.00", "recorded 2027-01-01 09:10:00.00"
    assert warned(morning, later) and not warned(morning, later.replace("01 09", "02 09"))
    assert warned("a.csv", "a.csv") and not warned("a.csv", "b.csv")
    assert warned("a.csv", "b.csv", group="ann")
