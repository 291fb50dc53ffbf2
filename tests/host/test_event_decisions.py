"""The event decision, and how its fires are scored."""

import struct

import numpy as np
import pytest

from bitgist._classify.scoring import NOTHING, Expected, Fire, fires_of, score
from bitgist._core.front_ends import Scan
from bitgist._core.model import Rule, Timing, Verdict, decide, event_rule
from bitgist_shared.container import FormatError
from bitgist_shared.decisions import event

AT_ONCE = Timing(1, 0, 0, rearm=False, threshold=3)


def fired(windows, length=10, first=0, **timing):
    """Windows are such as "a5": the best class and its margin. One ends every 10 samples."""
    best = ["abn".index(window[0]) for window in windows.split()]
    scores = np.eye(3, dtype=int)[best] * [[int(window[1])] for window in windows.split()]
    ends = (first + 10 * np.arange(1, len(best) + 1)) % 2**30
    decision = event_rule(AT_ONCE._replace(**timing), [False, False, True], 1, 10).start(3)
    scan = Scan(ends, np.full(len(ends), length), None)
    fires = fires_of(decide(decision, map(Verdict, best), scores, scan))
    return " ".join(f"{'ab'[label]}@{(sample - first) % 2**30 // 10}" for sample, label in fires)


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
    assert fired("a5 b5 a5 b5", first=first, refractory_s=3) == "a@1 b@4"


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
    assert (found.hit, found.wrong, found.repeated, found.missed, found.false) == (1, 1, 1, 1, 3)
    both = (found + found).to_json()
    assert (both["expected"], both["false_per_minute"]) == (8, 3)
    assert both["delay_s"] == pytest.approx(0.15)
