"""A model's rules for confidence and for unknown, set from held-out windows."""

from dataclasses import replace

import numpy as np

from bitgist._classify import codes
from bitgist._classify.examples import Budget, Examples
from bitgist._classify.procedure import Candidate, Folds, end_to_end
from bitgist._classify.validation import Trial, sample_of
from bitgist._core.arrays import Array, saturate
from bitgist._core.encoder import NibbleTables
from bitgist._core.model import NO_LIMIT, Model, Rule
from bitgist_shared import container
from bitgist_shared.models import CONFIDENCE_STEPS, MOST_FLOOR

_GUARD_SHARE = 4  # a guard that would take over a quarter of the budget is left out
_STRAY_SHARE = 0.02  # of a class's windows: crossing a fence this seldom leaves it standing
_OPEN = (-32768, 32767)

_SURE = 5.3  # log-odds at which the table of confidences ends: 99.5%
_KEPT_BY_NOVELTY = 0.975  # of held-out windows; new takes stray further, and 5% may be refused
_KEPT_BY_GUARD = 0.99
_KEPT_BY_FLOOR = 0.97
_KEPT_BY_FLOOR_ALONE = 0.95  # with no other rule for unknown, it may refuse as much as they all do
_HIGHEST_FLOOR = 0.5  # takes of one sitting are so alike that they would refuse the next sitting


def beside_rules(examples: Examples, budget: int | None, floors: bool) -> Budget:
    """What a learner may spend, since the rules for deciding and for unknown take bytes too."""
    rule = Rule.steady(examples.input.window, examples.input.hop)
    sizes = [*map(len, rule.sections().values()), *[4 * len(examples.classes)] * floors]
    reserved = sum(container.SECTION_BYTES + container.padded(size) for size in sizes)
    return Budget(budget, reserved + _guard_bytes(examples, budget))


def _guard_bytes(examples: Examples, budget: int | None) -> int:
    """What a range guard adds to the model, or 0 if there is to be none."""
    count = codes.fenced(examples.encoder) if examples.features is None else examples.input.guarded
    size = container.SECTION_BYTES + 4 * examples.input.n_features
    return size if count and size * _GUARD_SHARE <= Budget(budget).room else 0


def with_rules(
    examples: Examples,
    folds: Folds,
    trial: Trial,
    final: Candidate,
    budget: int | None,
    floors: bool,
) -> tuple[list[Model], Array]:
    """The folds' models and then the final one, with rules; and which held-out rows they refuse."""
    fits, every = [*trial.fits, final], np.arange(len(examples.labels))
    learned = [*(training for training, _ in folds.splits), every]
    leads, usual = zip(*map(_habits, fits, learned), strict=True)
    verdicts = [fit.judge(held) for fit, (_, held) in zip(trial.fits, folds.splits, strict=True)]
    input, cut = final.model.input, bool(folds.cut)

    novelty = end_to_end(each.novelty for each in verdicts)
    limit, rule = _novelty_limit(final.model, novelty, cut), Rule.steady(input.window, input.hop)
    models = [replace(fit.model, novelty_limit=limit, rule=rule) for fit in fits]
    refused = np.logical_or(novelty > limit, end_to_end(each.unknown for each in verdicts))
    if floors:
        pairs = zip(verdicts, usual[:-1], strict=True)
        prominence = end_to_end(each.prominence / own[each.labels] for each, own in pairs)
        alone = bool(final.model.ladders) and not input.n_features
        share = _floor_share(prominence, _KEPT_BY_FLOOR_ALONE if alone else _KEPT_BY_FLOOR, cut)
        models = list(map(_with_floors, models, share * np.array(usual)))
        refused |= prominence < share
    if input.n_features and _guard_bytes(examples, budget):
        outside = end_to_end(_outside(examples, *split) for split in folds.splits)
        ranges, limit = _guard(examples, every)
        if len(outside):
            limit = max(limit, int(np.quantile(outside, _KEPT_BY_GUARD, method="higher")))
        models = [replace(model, guard=ranges, outside_limit=limit) for model in models]
        refused |= outside > limit

    # The final model was fitted anew, so its log-odds are brought to the measured ones' scale.
    measured = end_to_end(leads[:-1])
    scale = measured.mean() / leads[-1].mean() if measured.any() and leads[-1].any() else 1
    models[-1] = with_confidence(models[-1], trial.sharpness * scale, trial.log_odds)
    return models, refused


def _habits(fit: Candidate, learned: Array) -> tuple[Array, Array]:
    """On rows that it learned: the winners' leads in log-odds, and each class's prominence."""
    verdicts, classes = fit.judge(sample_of(learned)), len(fit.model.classes)
    wins = np.bincount(verdicts.labels, minlength=classes)
    usual = np.bincount(verdicts.labels, verdicts.prominence, classes) / np.maximum(wins, 1)
    return verdicts.lead * fit.model.temperature, np.maximum(usual, 1)


def with_confidence(model: Model, sharpness: float, log_odds: Array) -> Model:
    """Confidence is the winner's probability, given only its lead over the second class."""
    temperature = float(np.float32(model.temperature * sharpness))
    # The classes behind the second take a share too: on average this much, with the second as 1.
    behind = np.sort(log_odds, axis=1)[:, :-1]
    rivals = np.exp(behind - behind[:, -1:]).sum(axis=1).mean() if len(behind) else 1.0
    step = int(np.clip(np.ceil(_SURE / temperature / (CONFIDENCE_STEPS - 1)), 1, 1 << 24))
    leads = np.arange(CONFIDENCE_STEPS) * step + (step - 1) / 2
    percent = np.rint(100 / (1 + rivals * np.exp(-temperature * leads)))
    confidences = np.minimum(percent, 99).astype(np.uint8).tobytes()
    return replace(model, temperature=temperature, margin_step=step, confidences=confidences)


def _novelty_limit(model: Model, held_out: Array, optimistic: bool) -> int:
    """The most never-seen entries that a known window's class may have."""
    tables = model.tables
    tuples = len(tables.entries)
    if not tuples:
        return NO_LIMIT
    if not len(held_out):
        return tuples // 2 if isinstance(tables, NibbleTables) else tuples - 1
    limit = np.quantile(held_out, _KEPT_BY_NOVELTY, method="higher")
    # Part of the way to all tuples is slack: more where few or too familiar windows set the limit.
    slack = 0.02 + 1 / len(held_out) + 0.2 * optimistic
    return int(limit + min(slack, 0.5) * (tuples - limit))


def _floor_share(held_out: Array, kept: float, optimistic: bool) -> float:
    """How much of its class's usual prominence a winner must have."""
    if not len(held_out):
        return 0.0
    share = np.quantile(held_out, 1 - kept, method="lower") * (1 - 2 / (len(held_out) + 2))
    return float(min(share, _HIGHEST_FLOOR) * (1 - 0.3 * optimistic))


def _with_floors(model: Model, floors: Array) -> Model:
    least = 0 if model.floors is None else model.floors
    return replace(model, floors=np.clip(floors, least, MOST_FLOOR).astype(int))


def _guard(examples: Examples, rows: Array) -> tuple[Array, int]:
    """The int16 range of each feature, and how many may be outside theirs in any case."""
    input, encoder, count = examples.input, examples.encoder, examples.input.guarded
    ranges = np.tile(np.array(_OPEN, np.int16), (input.n_features, 1))
    if examples.features is not None:
        ranges[:count] = codes.widened_ranges(examples.features[rows, :count])
        return ranges, codes.tolerated(input)

    # Keep the fences that no class crosses. Tallies vouch only for the fences that they count.
    assert encoder and examples.codes is not None
    crossed, labels = codes.crossed_fences(encoder, examples.codes[rows]), examples.labels[rows]
    crossings = np.array([crossed[labels == c].sum(axis=0) for c in range(len(examples.classes))])
    known = np.full((count, 2), examples.tallies is None)
    if examples.tallies is not None:
        bits = codes.tally_bits(encoder)
        feature, side = np.divmod(bits[bits < 2 * count], 2)
        ones = (examples.tallies @ codes.TALLY_PATTERNS)[:, bits < 2 * count]
        crossings[:, feature, side] += np.where(side, ones, examples.tallied[:, None] - ones)
        known[feature, side] = True
    windows = np.bincount(labels, minlength=len(crossings)) + examples.tallied
    standing = known & (crossings <= _STRAY_SHARE * windows[:, None, None]).all(axis=0)
    ends = encoder.thresholds[: 2 * count].reshape(-1, 2) + np.array([1, 0])
    ranges[:count] = saturate(np.where(standing, ends, _OPEN))
    return ranges, codes.tolerated(input) * int(known.sum()) // known.size


def _outside(examples: Examples, training: Array, rows: Array) -> Array:
    """For each of the rows, how many features lie outside the guard that the training rows give."""
    ranges = _guard(examples, training)[0]
    if examples.features is not None:
        values = examples.features[rows]
        return np.asarray(((values < ranges[:, 0]) | (values > ranges[:, 1])).sum(axis=1))
    assert examples.encoder and examples.codes is not None
    crossed = codes.crossed_fences(examples.encoder, examples.codes[rows])
    return np.asarray((crossed & (ranges[: crossed.shape[1]] != _OPEN)).sum(axis=(1, 2)))
