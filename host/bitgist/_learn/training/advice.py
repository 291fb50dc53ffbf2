"""What to tell the user about their examples, and what to record next."""

import numpy as np

from bitgist._learn.arrays import Array
from bitgist._learn.training.examples import Examples
from bitgist._learn.training.folds import Folds

_FEW_WINDOWS = 10
_ENOUGH_TAKES = 3
_UNEQUAL = 5  # times fewer windows than the largest class
_CONFUSED = 0.05  # of two classes' windows


def warnings(examples: Examples, folds: Folds) -> list[str]:
    found = []
    if folds.cut:
        found.append(
            f"the accuracy is optimistic: with only one take of {_named(examples, folds.cut)}, "
            "the end of that same take was held out"
        )
    if folds.unmeasured and folds.splits:
        found.append(f"the accuracy leaves out {_named(examples, folds.unmeasured)}")
    if not folds.splits:
        found.append("nothing could be held out, so there is no accuracy and confidence is a guess")
    few = np.flatnonzero(examples.windows + examples.tallied < _FEW_WINDOWS)
    if len(few):
        found.append(f"there are under {_FEW_WINDOWS} windows of {_named(examples, list(few))}")
    return found


def what_to_record(examples: Examples, confusion: Array) -> list[str]:
    """The most useful first."""
    advice = []
    first_windows = np.unique(examples.takes, return_index=True)[1]
    takes = np.bincount(examples.labels[first_windows], minlength=len(examples.classes))
    if (takes == 0).any():
        names = _named(examples, list(np.flatnonzero(takes == 0)))
        advice.append(f"record a short take of {names} without a tally, to measure the model")
    if (takes == 1).any():
        names = _named(examples, list(np.flatnonzero(takes == 1)))
        advice.append(f"record another take of {names}, to measure the model on a new one")

    mistakes = np.triu(confusion + confusion.T, 1)
    held_out = confusion.sum(axis=1)
    rates = mistakes / np.maximum(1, held_out + held_out[:, None])
    pair = [int(index) for index in np.unravel_index(rates.argmax(), rates.shape)]
    if rates.max() >= _CONFUSED:
        advice.append(
            f"{_named(examples, pair)} are taken for each other {rates.max():.0%} of the time: "
            "record more of both, or make them differ more"
        )
    windows = examples.windows + examples.tallied
    scarce = np.flatnonzero(windows * _UNEQUAL < windows.max()).tolist()
    if scarce:
        largest = examples.classes[windows.argmax()]
        advice.append(f"record more of {_named(examples, scarce)}: {largest!r} has far more")
    if not advice and takes.min() < _ENOUGH_TAKES:
        advice.append("to make it hold up in use, record each class again: another day or person")
    return advice


def _named(examples: Examples, labels: list[int]) -> str:
    names = [repr(examples.classes[label]) for label in labels]
    if len(names) > 5:
        names[4:] = [f"{len(names) - 4} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
