"""An event's sensitivity, from 1 to 9: its threshold as a share of the one that training chose.

The model holds both thresholds, so it states its own sensitivities wherever it is copied.
"""

import struct
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bitgist._core.model import Model, Verdict, thresholds_of, with_thresholds
from bitgist._errors import BitgistError
from bitgist_shared.decisions import peak
from bitgist_shared.verdicts import NONE, RIVALLED

SHARES = dict(enumerate((3.0, 2.3, 1.75, 1.33, 1.0, 0.75, 0.5, 0.3, 0.1), 1))  # by sensitivity
USUAL = 5

_CHOSEN = "<H"  # hundredths of log-odds, in the two bytes of the settings that a board skips
_CHOSEN_AT = struct.calcsize(peak.SETTINGS) - struct.calcsize(_CHOSEN)


def check_sensitivity(sensitivity: int | None) -> None:
    """Refuse a sensitivity, of an event or an alarm, that is off the scale."""
    if sensitivity not in (None, *SHARES):
        raise BitgistError(f"a sensitivity is a whole number from 1 to 9, not {sensitivity!r}")


def with_chosen_threshold(model: Model, log_odds: float) -> Model:
    """The model with every event at the usual sensitivity, which is this threshold."""
    settings = bytearray(model.rule.settings)
    struct.pack_into(_CHOSEN, settings, _CHOSEN_AT, round(100 * log_odds))
    return tuned(replace(model, rule=model.rule._replace(settings=bytes(settings))), {})


def threshold_at(model: Model, sensitivity: int) -> float:
    """In log-odds."""
    if not model.fires:
        raise BitgistError(
            "the model shows a steady label, and only events have a sensitivity; "
            "`bitgist train --events` teaches things that happen once"
        )
    if model.rule.name != "peak":
        raise BitgistError("the model is from an earlier release; run `bitgist train` again")
    (chosen,) = struct.unpack_from(_CHOSEN, model.rule.settings, _CHOSEN_AT)
    return SHARES[sensitivity] * int(chosen) / 100


def sensitivities_of(model: Model) -> dict[str, int]:
    """For each class that can fire."""
    levels = np.array([threshold_at(model, level) for level in SHARES])
    return {
        name: 1 + int(np.abs(levels - threshold).argmin())
        for name, threshold in zip(model.classes, thresholds_of(model), strict=True)
        if threshold
    }


def tuned(model: Model, sensitivities: Mapping[str, int]) -> Model:
    """The model with these sensitivities, and the usual one for every other event."""
    levels = (sensitivities.get(name, USUAL) for name in model.classes)
    return with_thresholds(model, np.array([threshold_at(model, level) for level in levels]))


class NearMisses:
    """Finds the stretches in which an event led the background, and did not fire."""

    def __init__(self, model: Model) -> None:
        self._classes, self._sensitivities = model.classes, sensitivities_of(model)
        self._nearest, self._fired = Verdict(), NONE  # in this stretch

    def ended_by(self, verdict: Verdict) -> dict[str, Any] | None:
        """The near miss whose stretch ends with this window, if any."""
        if verdict.event != NONE:
            self._nearest, self._fired = Verdict(), verdict.event
        if verdict.nearness:
            if verdict.near != self._fired:
                self._nearest = max(self._nearest, verdict, key=lambda v: v.nearness % RIVALLED)
            return None
        nearest, self._nearest, self._fired = self._nearest, Verdict(), NONE
        if not nearest.nearness:
            return None
        label, (rivalled, percent) = self._classes[nearest.near], divmod(nearest.nearness, RIVALLED)
        had = percent / 100 * SHARES[self._sensitivities[label]]
        enough = (level for level, share in SHARES.items() if share <= had and percent < 100)
        return {
            "label": label,
            "why": "too soon" if percent == 100 else "ambiguous" if rivalled else "weak",
            "share": percent / 100,
            "sensitivity": next(enough, None),
        }
