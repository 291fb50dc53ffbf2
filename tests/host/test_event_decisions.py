"""The event decision, and how its fires are scored."""

import struct
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given

from bitgist._classify.scoring import NOTHING, Expected, Fire, Played, Score, Trial, fires_of, score
from bitgist._core.front_ends import Scan
from bitgist._core.model import (
    Model,
    Rule,
    Timing,
    Verdict,
    decide,
    event_rule,
    thresholds_of,
    with_thresholds,
)
from bitgist._core.sensitivity import NearMisses, with_chosen_threshold
from bitgist_shared.container import FormatError
from bitgist_shared.decisions import event, peak
from kernel_cases.gestures import spotting_model, stored_rule
from kernel_cases.strategies import generators


def played(rule, best, scores, length=10, first=0):
    """A window ends every 10 samples."""
    ends = (first + 10 * np.arange(1, len(best) + 1)) % 2**30
    scan = Scan(ends, np.full(len(ends), length), None)
    fires = fires_of(decide(rule.start(3), map(Verdict, best), scores, scan))
    return " ".join(f"{'ab'[label]}@{(sample - first) % 2**30 // 10}" for sample, label in fires)


def scored(windows):
    """Windows are such as "a5": the best class and its margin. "a5b4" has a runner-up."""
    scores = np.zeros((len(windows.split()), 3), int)
    for row, window in zip(scores, windows.split(), strict=True):
        row[["abn".index(name) for name in window[::2]]] = list(map(int, window[1::2]))
    return scores.argmax(axis=1).tolist(), scores


def spotted(windows, first=0, **timing):
    rule = event_rule(Timing(4, 0, 9)._replace(**timing), [False, False, True], 1, 10)
    return played(rule, *scored(windows), first=first)


def test_an_event_fires_once_its_lead_has_peaked_at_the_threshold_or_above():
    assert spotted("a3 n1 a4 n1 a4 b6 b5 a5 n9") == "a@4 b@7"
    assert spotted("a4 a5 a6 a7 n1", patience=2) == "a@3"


def test_a_close_runner_up_stops_a_fire():
    assert spotted("a9b8 n1 a9b7 n1") == "a@4"


def test_a_lead_must_dip_and_rise_before_it_fires_again():
    assert spotted("a9 a8 a7 a9 a8 a5 a4 a6 a5") == "a@2"
    assert spotted("a9 a8 a7 a9 a8 a5 a4 a6 a5", dip=3) == "a@2 a@9"


def test_smoothing_lets_no_single_window_fire():
    assert spotted("a7 n9 n0 a7 a7 n9", smoothing=1) == "a@6"


@pytest.mark.parametrize("first", [0, 2**30 - 25])
def test_no_peak_begins_in_the_refractory_time_even_as_the_clock_wraps(first):
    assert spotted("a5 n1 b5 n1 b5 n1", first, refractory_s=3) == "a@2 b@6"


@pytest.mark.parametrize(
    ("windows", "missed"),
    [
        ("a2 a5 a3 n1", [(0, "weak", 0.62, 7)]),
        ("a9b7 n1", [(0, "ambiguous", 0.62, 7)]),
        ("a9 n1 b9 n1 n1", [(1, "too soon", 1, None)]),
        ("b2 a5 a9 a8 a3 n1 n1", []),
    ],
)
def test_a_near_miss_is_told_once_with_its_cause(windows, missed):
    model, _ = spotting_model(np.random.default_rng(0), classes=3)
    rule = event_rule(Timing(1, 3, 9), [False, False, True], 1, 10)
    model = with_chosen_threshold(replace(model, temperature=1, rule=rule), 8)
    best, scores = scored(windows)
    ends = 10 * np.arange(1, len(best) + 1)
    verdicts = decide(model.rule.start(3), map(Verdict, best), scores, Scan(ends, ends, None))
    found = filter(None, map(NearMisses(model).ended_by, verdicts))
    assert [tuple(near.values()) for near in found] == [
        (model.classes[label], *rest) for label, *rest in missed
    ]


def test_each_event_has_a_threshold_that_can_be_changed_alone():
    model, _ = spotting_model(np.random.default_rng(0), classes=3)
    rule = event_rule(Timing(2, 0, 9), [False, False, True], 0.5, 10)
    model = with_thresholds(replace(model, temperature=0.5, rule=rule), np.array([2, 3, 9]))
    model = Model.from_bytes(model.to_bytes())
    assert thresholds_of(model).tolist() == [2, 3, 0]
    assert played(model.rule, *scored("a4 n1 b5 n1 b6 n1")) == "a@2 b@6"


@given(generators)
def test_a_replay_under_other_thresholds_fires_as_a_model_with_them_does(rng):
    model, samples = spotting_model(rng)
    replay = Played.of(model, model.input.scan(samples), [], len(samples))
    thresholds = rng.integers(1, 200, len(model.classes))
    assert replay.fires(thresholds) == fires_of(with_thresholds(model, thresholds).follow(samples))


@pytest.mark.parametrize(
    "numbers", [(2**31, 0, 0, 0, 1, 0), (0, 0, 0, 5, 1, 0), (0, 0, 0, 0, 1, 1), (0, 0, 0, 0, 0, 0)]
)
def test_a_malformed_peak_rule_is_refused(numbers):
    with pytest.raises(FormatError, match="event rule"):
        Rule("peak", struct.pack(peak.SETTINGS + "II", *numbers)).start(2)


def fired(windows, length=10, first=0, **settings):
    """By the rule of stored models."""
    return played(stored_rule([False, False, True], **settings), *scored(windows), length, first)


def test_a_class_fires_from_the_threshold_on_and_a_background_never():
    assert fired("a2 a3 n9 b4") == "a@2 b@4"


def test_persistence_needs_votes_in_a_row_for_one_class():
    assert fired("a5 b5 a5 n5 a5 a5", persistence=2) == "a@6"


def test_patience_waits_for_the_peak_but_not_for_ever():
    assert fired("a4 b6 b5 n1", patience=3) == "b@3"
    assert fired("a4 a5 a6 a7", patience=2) == "a@3"
    assert fired("a4 n9", patience=2) == "a@2"


@pytest.mark.parametrize("first", [0, 2**30 - 25])
def test_nothing_fires_in_the_refractory_time_even_as_the_clock_wraps(first):
    assert fired("a5 b5 a5 b5", first=first, refractory=30) == "a@1 b@4"


def test_a_held_score_fires_once_when_it_must_rearm():
    assert fired("a5 a5 a5 a1 a5 b5", rearm=True) == "a@1 a@5 b@6"


def test_a_window_that_overlaps_the_last_fire_is_refused_when_they_must_be_disjoint():
    assert fired("a5 b5 b5 b5", length=25, disjoint=True) == "a@1 b@4"


@pytest.mark.parametrize("numbers", [(1, 0, 0, 0, 0), (1, 0, 1, 0, 4), (2**31, 0, 1, 0, 0)])
def test_a_malformed_rule_is_refused(numbers):
    with pytest.raises(FormatError, match="event rule"):
        Rule("event", struct.pack(event.SETTINGS, *numbers) + bytes(2)).start(2)


def test_each_event_has_one_outcome_and_every_other_fire_is_false():
    expected = [Expected(0, start, start + 10) for start in (100, 200, 300, 400)]
    expected.append(Expected(NOTHING, 500, 600))
    fires = [(50, 0), (112, 0), (205, 0), (212, 1), (311, 0), (320, 0), (426, 0), (550, 1)]
    found = score(expected, [Fire(*each) for each in fires], 700, 10)
    both = (found + found).to_json("ab")
    counts = [both[key] for key in ("hit", "wrong", "repeated", "missed", "false", "expected")]
    assert counts == [2, 2, 2, 2, 6, 8]
    assert (both["false_per_minute"], both["false_per_hour"]) == (3, 180)
    assert both["delay_s"] == pytest.approx(0.15)
    assert [(own["hit"], own["false"]) for own in both["by_label"].values()] == [(2, 4), (0, 2)]


def test_a_late_fire_belongs_to_its_own_event_although_the_next_has_begun():
    expected = [Expected(0, 0, 10), Expected(0, 12, 22), Expected(1, 24, 34)]
    found = score(expected, [Fire(15, 0), Fire(27, 0), Fire(39, 1)], 100, 10)
    assert (found.count("hit"), found.minutes) == (3, pytest.approx(5.1 / 60))


def test_no_false_fire_in_two_minutes_bounds_the_rate_at_ninety_an_hour():
    assert Score(minutes=2).false_per_hour_at_most == pytest.approx(30 * np.log(20))
    assert Score().false_per_hour_at_most is None
    ten = score([], [Fire(sample, 0) for sample in range(1, 11)], 3600, 1)
    assert ten.false_per_hour_at_most == pytest.approx(16.96, abs=0.01)


def test_made_up_rest_and_variations_of_one_stream_do_not_tighten_the_bound():
    model, _ = spotting_model(np.random.default_rng(0))
    minute = round(60 * model.input.rate_hz)
    quiet = Played(model, [], 60 * minute, np.empty(0, int), np.empty((0, len(model.classes))))
    held_out = quiet._replace(expected=[Expected(NOTHING, 0, 10 * minute)])
    found = Trial([held_out], [quiet] * 4, unlike_minutes=20).score(1)
    assert (found.minutes, found.false_per_hour_at_most) == pytest.approx((250, 2 * np.log(20)))
