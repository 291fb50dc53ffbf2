"""Learning motifs and their linear head from labelled windows of frames."""

from dataclasses import dataclass, replace

import numpy as np

from bitgist._classify.examples import Budget, EventDataset, Examples, Progress, part_of, softmax
from bitgist._core.arrays import Array, saturate
from bitgist._core.model import Model
from bitgist._core.motifs import LAG_MASK, NO_LITERAL, Measurements, Motifs
from bitgist_shared.motifs import LAG_BITS, LEVELS, LITERALS, TAPS

_SAME_BAND = 0.7  # how often the second pair of taps reads the band of the first
_NARROWEST = 4  # frames
_SAMPLE, _LOUD_SAMPLE = 200, 300  # windows whose quantiles are the thresholds

_ROUNDS, _MANY_WINDOWS = 2, 20_000  # many get one more
_NEWCOMERS = 1.5  # in each round, for each projection that is kept
_TRIAL_SHARE = 0.2  # of the motifs, grown in each round to see which projections they use
_TRIAL_WINDOWS = 6000

_GROWN_LITERALS, _RANDOM_LITERALS = 4, 3  # at most
_ROUND = 50  # motifs grown on one sample of the windows
_PRIOR = 20  # added to a motif's variance, so that one which rarely matches gains little
_MOST_EFFORT = 4
_LEAST_NEED = 0.02  # added to a window's error, so that any window may be drawn

_BATCH = 128
_LEAST_STEPS = 300
_RATE = 2e-3
_SPREAD_FLOOR = 2.4  # keeps a motif that hardly varies from being magnified
_ROUNDED_SHARE = 0.3  # the last steps see the rounded weights, and so make up for the rounding
_UNCLIPPED = 0.998
_HARD_SHARE = 0.06  # of the spare windows are learned

NO_CLASS = -1  # the label of a window on which no class should stand out
_FIXED_BYTES = 32  # the section's tag, length and head, and the most padding
_PROJECTION_BYTES = 2 * (TAPS + LEVELS)
_PROJECTION_SHIFT = LAG_BITS + (2 * LEVELS - 1).bit_length()  # a literal's projection


@dataclass(frozen=True)
class MotifConfig:
    """The counts are upper limits: all three shrink to fit a budget."""

    grown: int = 700  # motifs chosen by boosting
    random: int = 700  # motifs drawn blindly, which keep the head from leaning on a few
    projections: int = 128  # each is compared with four thresholds
    tap_shares: tuple[float, float, float] = (0.15, 0.45, 0.4)  # of those with 1, 2 and 4 taps
    span: int = 8  # frames that a projection may read
    lags: int = 16  # how far a literal may lie from its motif's first, in frames
    recent: float = 0  # the largest share of a window, from its start, that a motif may ignore
    near: int | None = None  # a projection's bands lie this near; None if bands have no order
    candidates: int = 96  # tried for each literal
    effort: float = 1  # multiplies the candidates, and the motifs that projections are tried in
    rows: int = 2000  # windows that they are tried on
    focus: bool = False  # whether those are drawn by how wrong their scores still are
    step: float = 2  # of boosting; with a short one, many motifs mend the same error
    epochs: int = 15
    dropout: float = 0.3
    decay: float = 3e-3
    # Thresholds are quantiles of the frames this near a window's peak, lest they split the noise.
    loud: int | None = None


def draw_measurements(
    frames: Array, count: int, config: MotifConfig, rng: np.random.Generator
) -> Measurements:
    _, length, bands = frames.shape
    span = min(config.span, (length + 1) // 2)
    if config.loud:
        frames = frames[rng.permutation(len(frames))[:_LOUD_SAMPLE]]
    first = rng.permutation(np.arange(count) + rng.integers(bands))[:, None] % bands
    if config.near is None:
        other = rng.integers(bands, size=(count, 1))
        second = np.where(rng.random((count, 1)) < _SAME_BAND, first, other)
        band = np.hstack([first, first, second, second])
    else:
        near = rng.integers(-config.near, config.near + 1, (count, TAPS))
        band = np.clip(first + near, 0, bands - 1)
    # Projections come in all widths, so that some see quick changes and some slow ones.
    width = np.rint(np.geomspace(min(span, _NARROWEST), span, count)).astype(int)[:, None]
    frame = rng.integers(width, size=(count, TAPS))
    if span > 1:  # a pair that reads one value twice would measure nothing
        apart = (frame[:, 0::2] + rng.integers(1, width, (count, 2))) % width
        frame[:, 1::2] = np.where(band[:, 0::2] == band[:, 1::2], apart, frame[:, 1::2])
    used = rng.choice([1, 2, 4], (count, 1), p=config.tap_shares)
    taps = np.where((np.arange(TAPS) < used)[..., None], np.stack([frame, band], 2), (0, bands))

    blank = Measurements(length, bands, span, taps.astype(np.uint8), np.zeros((count, LEVELS)))
    if config.loud:
        peaks = frames.max(axis=2)[:, span // 2 :][:, : blank.positions]
        sums = blank.project(frames)[:, peaks >= peaks.max(axis=1, keepdims=True) - config.loud]
        rng.random((count, LEVELS))  # unused, but without it every seed gives another model
    else:
        sums = blank.project(frames[rng.permutation(len(frames))[:_SAMPLE]]).reshape(count, -1)
    ranked, margin = np.sort(sums), 0.04 if config.loud else 0.05
    steps = (np.arange(LEVELS) + rng.random((count, LEVELS))) / LEVELS
    quantiles = margin + (1 - 2 * margin) * steps
    thresholds = np.take_along_axis(ranked, (quantiles * ranked.shape[1]).astype(int), axis=1)
    return replace(blank, thresholds=saturate(thresholds))


def choose_measurements(
    frames: Array, targets: Array, config: MotifConfig, rng: np.random.Generator, progress: Progress
) -> Measurements:
    """Round by round, random projections compete with those that trial motifs have used most."""
    count, rounds = config.projections, _ROUNDS + (len(frames) > _MANY_WINDOWS)
    trial = replace(config, grown=1 + int(_TRIAL_SHARE * config.grown * config.effort), effort=1)
    bits = draw_measurements(frames, count, config, rng)
    for turn in range(rounds):
        new = draw_measurements(frames, int(_NEWCOMERS * count), config, rng)
        taps, thresholds = [bits.taps, new.taps], [bits.thresholds, new.thresholds]
        bits = replace(bits, taps=np.vstack(taps), thresholds=np.vstack(thresholds))
        rows = rng.permutation(len(frames))[:_TRIAL_WINDOWS]
        planes, weights = bits.planes(frames[rows]), np.ones(len(rows), np.float32)
        share = part_of(progress, turn / rounds, (turn + 1) / rounds)
        literals = grow_motifs(bits, planes, targets[:, rows], weights, trial, rng, share)
        used = literals[literals != NO_LITERAL] >> _PROJECTION_SHIFT
        kept = np.argsort(-np.bincount(used, minlength=len(bits.taps)), kind="stable")[:count]
        bits = replace(bits, taps=bits.taps[kept], thresholds=bits.thresholds[kept])
    return bits


def draw_motifs(bits: Measurements, config: MotifConfig, rng: np.random.Generator) -> Array:
    shape = config.random, LITERALS
    used = np.arange(LITERALS) < rng.integers(1, _RANDOM_LITERALS + 1, (config.random, 1))
    lags = rng.integers(reach(bits, config) + 1, size=shape)
    lags -= np.where(used, lags, LAG_MASK).min(axis=1, keepdims=True)
    if config.recent:
        room = min(LAG_MASK, bits.positions - 1) - np.where(used, lags, 0).max(axis=1)
        lags += (config.recent * room * rng.random(config.random)).astype(int)[:, None]
    planes = rng.integers(2 * bits.thresholds.size, size=shape)
    return np.where(used, planes << LAG_BITS | lags, NO_LITERAL).astype(np.int32)


def reach(bits: Measurements, config: MotifConfig) -> int:
    """The longest lag to try. A longer one would leave a motif few places to match."""
    return min(config.lags, LAG_MASK, 2 * bits.positions // 3)


def grow_motifs(
    bits: Measurements,
    planes: Array,
    targets: Array,
    weights: Array,
    config: MotifConfig,
    rng: np.random.Generator,
    progress: Progress,
) -> Array:
    """Literals (motifs, LITERALS). `targets` is one-hot (classes, windows)."""
    literals = np.full((config.grown, LITERALS), NO_LITERAL, np.int32)
    scores, full = np.zeros_like(targets), planes.dtype.type((1 << bits.positions) - 1)
    for index in range(config.grown):
        odds = np.exp(scores - scores.max(axis=0))
        residuals = (targets - odds / odds.sum(axis=0)) * weights
        if index % _ROUND == 0:
            progress(index / config.grown)
            if config.focus:
                need = np.abs(residuals).sum(axis=0) + _LEAST_NEED
                rows = rng.choice(len(need), config.rows, p=need / need.sum())
                scale = need.mean() / need[rows]  # undoes the bias of that choice
            else:
                rows, scale = rng.permutation(len(weights))[: config.rows], 1
            sample = bits.with_inverses(planes.take(rows, axis=1))
        motif = _grow(sample, residuals[:, rows] * scale, reach(bits, config), config, rng)
        literals[index, : len(motif)] = [plane << LAG_BITS | lag for plane, lag in motif]

        matches = full
        for plane, lag in motif:
            matches = matches & (planes[plane >> 1] ^ full * bool(plane & 1)) >> lag
        values = np.sqrt(np.bitwise_count(matches), dtype=np.float32)
        values -= values.mean()
        scores += np.outer(config.step * (residuals @ values) / (values @ values + _PRIOR), values)
    return literals


def _grow(
    planes: Array, residuals: Array, longest: int, config: MotifConfig, rng: np.random.Generator
) -> list[tuple[int, int]]:
    """The planes and lags of one motif. Adding to all its lags skips the oldest positions."""
    skip = int(config.recent and config.recent * LAG_MASK * rng.random())
    count = residuals.shape[1]
    # The last column sums each candidate's values, in the same product.
    against = np.ones((count, len(residuals) + 1), np.float32)
    against[:, :-1] = (residuals - residuals.mean(axis=1, keepdims=True)).T
    motif: list[tuple[int, int]] = []
    best, matches, most = -1.0, planes[0], LAG_MASK - skip
    for _ in range(_GROWN_LITERALS):
        tried = rng.integers(len(planes), size=round(config.effort * config.candidates))
        words, lags = planes[tried], np.zeros(len(tried), int)
        words >>= skip
        if motif:
            first, last = motif[0][1], max(lag for _, lag in motif)
            low, high = max(first - longest, last - most), min(first + longest, most)
            lags = np.sort(rng.integers(low, high + 1, len(tried)))
            early, shifts = np.searchsorted(lags, 0), np.abs(lags).astype(planes.dtype)[:, None]
            words[:early] <<= shifts[:early]
            words[early:] >>= shifts[early:]
            words &= matches
        values = np.sqrt(np.bitwise_count(words).astype(np.float32))
        sums = values @ against
        spreads = np.vecdot(values, values) - sums[:, -1] ** 2 / count
        gains = np.square(sums[:, :-1]).sum(axis=1) / (spreads + _PRIOR)
        pick = gains.argmax()
        if gains[pick] > best:
            earlier = max(0, -int(lags[pick]))  # lags are counted from the earliest literal
            best, matches = gains[pick], words[pick] >> earlier
            motif.append((int(tried[pick]), int(lags[pick])))
            motif = [(plane, lag + earlier) for plane, lag in motif]
    return [(plane, lag + skip) for plane, lag in motif]


def fit_head(
    values: Array,
    targets: Array,
    weights: Array,
    config: MotifConfig,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Array, Array, float]:
    """int8 weights (motifs, classes), int32 biases, and the log-odds of one unit of score."""
    sample = values[:: 1 + len(values) // 4000].astype(np.float32)
    mean, spread = sample.mean(axis=0), sample.std(axis=0)[:, None] + np.float32(_SPREAD_FLOOR)
    steps = max(_LEAST_STEPS, config.epochs * len(values) // (2 * _BATCH))
    # Random numbers would cost more than all the rest, so each step cuts its mask from one stock.
    size = _BATCH * len(mean)
    stock = (rng.random(2 * size) >= config.dropout) / np.float32(1 - config.dropout)

    solution = np.zeros((len(mean) + 1, len(targets)), np.float32)
    slopes, bias = solution[:-1], solution[-1]
    gradient, momentum, power = (np.zeros_like(solution) for _ in range(3))
    unit, rounding_from = 0.0, int(steps * (1 - _ROUNDED_SHARE))
    for step in range(steps):
        if step % 100 == 0:
            progress(step / steps)
        used = slopes / spread
        if step == rounding_from:
            unit = max(float(np.quantile(np.abs(used), _UNCLIPPED)) / 7, 1e-6)
        if unit:
            used = np.rint(used / np.float32(unit)).clip(-8, 7) * np.float32(unit)
        rows, cut = rng.integers(len(values), size=_BATCH), rng.integers(size)
        batch = values[rows].astype(np.float32)
        batch -= mean
        batch *= stock[cut : cut + size].reshape(batch.shape)
        errors = (softmax(batch @ used + bias) - targets.T[rows]) * (weights[rows, None] / _BATCH)
        gradient[:-1] = batch.T @ errors / spread + config.decay * slopes
        gradient[-1] = errors.sum(axis=0)
        momentum += 0.1 * (gradient - momentum)
        power += 0.01 * (gradient * gradient - power)
        solution -= _RATE * (1 - step / steps) * momentum / (np.sqrt(power) + 1e-6)

    rounded = np.rint(slopes / spread / np.float32(unit)).clip(-8, 7)
    biases = np.rint(bias / unit - mean @ rounded)
    return rounded.astype(np.int8), biases.astype(np.int32), unit


def fit_motifs(
    data: Examples | EventDataset,
    frames: Array,
    labels: Array,
    config: MotifConfig,
    budget: Budget,
    rng: np.random.Generator,
    progress: Progress,
    weights: Array | None = None,
    spare: tuple[Array, int] | None = None,
) -> Model:
    """A model for the input and classes of `data`, from int16 frames (windows, frames, bands).

    `spare` is many more windows of one class. The head also learns those that it finds hardest.
    """
    bare = Model.of_motifs(data.input, None, data.classes)
    classes, row_bytes = len(bare.classes), 2 * -(-len(bare.classes) // 4)
    budget = budget.less(len(bare.to_bytes()) + _FIXED_BYTES + 4 * classes)
    budget.check(_PROJECTION_BYTES + 2 * (row_bytes + 2 * _GROWN_LITERALS))
    config = _shrunk(config, budget.room, row_bytes)
    targets = (labels == np.arange(classes)[:, None]).astype(np.float32)
    targets[:, labels == NO_CLASS] = 1 / classes
    weights = np.ones(len(labels)) if weights is None else weights / np.mean(weights)
    weights = weights.astype(np.float32)

    bits = choose_measurements(frames, targets, config, rng, part_of(progress, 0, 0.3))
    planes = bits.planes(frames)
    grown = grow_motifs(bits, planes, targets, weights, config, rng, part_of(progress, 0.3, 0.8))
    literals = np.vstack([grown, draw_motifs(bits, config, rng)])
    literals = literals[np.sort(np.unique(literals, axis=0, return_index=True)[1])]
    lengths = (literals != NO_LITERAL).sum(axis=1)
    room = budget.room - _PROJECTION_BYTES * config.projections
    lengths = lengths[np.cumsum(2 * lengths + row_bytes) <= room]
    literals = literals[np.argsort(lengths, kind="stable")]

    values = bits.values(planes, literals)
    if spare:
        (others, label), share = spare, part_of(progress, 0.8, 0.86)
        rows, biases, _ = fit_head(values, targets, weights, config, rng, share)
        scores = Motifs(bits, literals, rows, biases).scores(others)
        leads = scores[:, label] - np.delete(scores, label, axis=1).max(axis=1)
        hard = others[np.argsort(leads)[: round(_HARD_SHARE * len(others))]]
        values = np.concatenate([values, bits.values(bits.planes(hard), literals)])
        targets = np.hstack([targets, np.eye(classes, dtype=np.float32)[:, [label] * len(hard)]])
        weights = np.pad(weights, (0, len(hard)), constant_values=1)
    rows, biases, unit = fit_head(values, targets, weights, config, rng, part_of(progress, 0.86, 1))
    motifs = Motifs(*_without_unused(bits, literals), rows, biases)
    return replace(bare, motifs=motifs, temperature=unit)


def _shrunk(config: MotifConfig, room: int, row_bytes: int) -> MotifConfig:
    """Counts that about fill the room, if grown motifs have three literals and random ones two."""
    usual = config.projections * _PROJECTION_BYTES
    motifs = config.grown * (row_bytes + 2 * 3) + config.random * (row_bytes + 2 * 2)
    if room >= usual + motifs:
        return config
    # Chosen projections are worth more than the last motifs, and few motifs must be good ones.
    spent = max(room * usual / (usual + motifs), min(usual, room / 4))
    projections = max(1, int(spent / _PROJECTION_BYTES))
    share = (room - projections * _PROJECTION_BYTES) / motifs
    grown, random = int(np.ceil(config.grown * share)), int(np.ceil(config.random * share))
    effort = min(1 / share, _MOST_EFFORT)
    return replace(config, projections=projections, effort=effort, grown=grown, random=random)


def _without_unused(bits: Measurements, literals: Array) -> tuple[Measurements, Array]:
    used = literals != NO_LITERAL
    kept, renumbered = np.unique(literals[used] >> _PROJECTION_SHIFT, return_inverse=True)
    literals = literals.copy()
    literals[used] = renumbered << _PROJECTION_SHIFT | literals[used] % (1 << _PROJECTION_SHIFT)
    return replace(bits, taps=bits.taps[kept], thresholds=bits.thresholds[kept]), literals
