"""The steady label, and the confidence that is shown beside it."""

from dataclasses import replace

import numpy as np
import pytest

import made_up
from bitgist._core.front_ends import Scan
from bitgist._core.model import USUAL_VOTE, Model, Rule, Verdict, decide
from bitgist_shared import container
from bitgist_shared.verdicts import NONE


def shown(rule, *windows):
    ends = np.arange(len(windows))
    judged = [Verdict(*window) for window in windows]
    found = decide(rule.start(3), judged, ends[:, None], Scan(ends, ends, None))
    return [(verdict.label, verdict.label_confidence) for verdict in found]


def test_the_confidence_is_that_of_the_label_shown():
    windows = [(0, 80), (1, 95), (0, 70), (2, 10), (2, 60), (2, 99, 1), (2, 99, 1)]
    expected = [(0, 80), (0, 5), (0, 70), (0, 70), (2, 60), (2, 99), (NONE, 0)]
    assert shown(USUAL_VOTE, *windows) == expected


def test_windows_that_overlap_more_need_more_votes():
    assert Rule.steady(128, 64) == Rule.steady(1, 1) == USUAL_VOTE
    labels = [label for label, _ in shown(Rule.steady(128, 16), *[(0,)] * 9, *[(1,)] * 6)]
    assert labels == [0] * 13 + [1] * 2


def test_only_a_model_with_another_vote_needs_the_new_format():
    usual = made_up.model()
    other = replace(usual, rule=Rule.vote(3, 5))
    assert [container.header(model.to_bytes())[1] for model in (usual, other)] == [1, 2]
    assert Model.from_bytes(other.to_bytes()).rule == other.rule


@pytest.mark.parametrize(
    ("rule", "problem"),
    [
        (Rule.vote(4, 3), "its vote"),
        (Rule("vote", b"\1\1", 9), "newer"),
        (Rule("x", b""), "newer"),
    ],
)
def test_a_decision_that_cannot_be_run_is_refused(rule, problem):
    with pytest.raises(container.FormatError, match=problem):
        Model.from_bytes(replace(made_up.model(), rule=rule).to_bytes())
