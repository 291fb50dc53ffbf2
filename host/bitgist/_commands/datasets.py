"""A folder's takes as what training is given: windows for steady labels, or clips for events."""

from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from functools import partial
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from bitgist._classify.codes import tally_encoder
from bitgist._classify.events import FOLDS, clips_of, pieces_of
from bitgist._classify.examples import (
    Clip,
    EventDataset,
    EventLearner,
    Examples,
    event_learner,
    rate_of,
)
from bitgist._classify.scoring import NOTHING
from bitgist._classify.sound_repeats import find_repeats
from bitgist._commands.encoders import input_for
from bitgist._commands.playing import unbroken_runs
from bitgist._core.arrays import Array
from bitgist._core.encoder import Encoder
from bitgist._core.front_ends import named, sketched
from bitgist._core.input import Input
from bitgist._core.merging import merge
from bitgist._core.model import is_background
from bitgist._core.tally import Tally
from bitgist._errors import BitgistError
from bitgist._folder.overlaps import one_sitting_warning
from bitgist._folder.takes import Take, checked_label
from bitgist._folder.windows import (
    Shape,
    changes_often,
    cut,
    evenly,
    features_of,
    integers,
    samples_of,
)
from bitgist._folder.workspace import Workspace
from bitgist._words import Notify, counted, quoted

_LONGEST_CLIP_S = 2.5
_LOOKED_AT = 20  # takes of a class
_GESTURE_S, _GESTURE_HZ, _GESTURE_CHANNELS = 8, (12, 1000), 16  # beyond these, labels are steady
_PARTED = 0.8  # of the changes of label are to or from a background, where the labels are events
_CALM = 0.6  # `_calm_at_ends` is under this for a usual gesture
_LEAST_REPEATS, _SHORT_TAKE_S = 3, 6  # a take that is this short needs only one
_MOST_FILLED = 0.7  # the share of a long take that its repeats may fill
_SHORTEST_S = 0.2  # of a take
_SHORTEST_SOUND_S = 0.05
_ENOUGH_REPEATS = 5
_MEASURED_TAKES = 40  # of a class, to choose the window
_LONGEST_EVENT_S = 12  # a longer labelled stretch is searched for repeats
_CONTEXT_S = 1.5  # of the background on each side of a labelled event, which its clip takes in
_MOSTLY = 0.6  # if this share of the files hold one repeat, so do all that are about as long
_FIDGET = 0.25  # of the energy of a file's strongest repeat


def all_sound(takes: Sequence[Take]) -> bool:
    return bool(takes) and all(take.is_sound for take in takes)


def why_events(takes: Sequence[Take]) -> str | None:
    """What shows that these takes are of things that happen once, if anything does."""
    if any(take.events for take in takes):
        return "they were recorded as events"
    labels, classes = {take.label for take in takes}, defaultdict(list)
    silent = {label for label in labels if is_background(label, labels)}
    for take in (take for take in takes if take.label not in silent):
        classes[take.label].append(take)
    looked_at = [own[:_LOOKED_AT] for own in classes.values()]
    if not classes:
        return None
    if all_sound(takes):
        brief = all(np.mean(list(map(_brief, own))) >= 0.5 for own in looked_at)
        return "each class is short sounds" if brief else None
    if not all(len(own) >= _LEAST_REPEATS and _gesture_sized(own) for own in looked_at):
        return None
    changes = [{a.label, b.label} for a, b in pairwise(takes) if b.follows(a)]
    parted = [bool(pair & silent) for pair in changes if len(pair) > 1]
    if parted and np.mean(parted) >= _PARTED:
        return "the labelled stretches are short, with rest between"
    calm = np.median([np.median(list(map(_calm_at_ends, own))) for own in looked_at])
    return "each take holds one motion, with calm around it" if calm < _CALM else None


def _gesture_sized(takes: Sequence[Take]) -> bool:
    return all(
        take.rows
        and not take.vectors
        and len(take.names) <= _GESTURE_CHANNELS
        and _GESTURE_HZ[0] <= (take.rate_hz or 0) <= _GESTURE_HZ[1]
        for take in takes
    ) and bool(np.median([take.rows / (take.rate_hz or 1) for take in takes]) <= _GESTURE_S)


def _calm_at_ends(take: Take) -> float:
    """The motion in a take's first and last eighths over that in the rest: about 1 if steady."""
    samples = samples_of(take).astype(float)
    if len(samples) < 16:
        return 1
    eighths = [np.sqrt(part.var(axis=0).sum()) for part in np.array_split(samples, 8)]
    inner = np.mean(eighths[1:-1])
    return float(np.mean(eighths[::7]) / inner) if inner else 1


def _brief(take: Take) -> bool:
    if take.samples is None or not take.rate_hz:
        return take.events
    if take.rows <= _LONGEST_CLIP_S * take.rate_hz:
        return True
    samples = take.samples[:, 0] / (float(np.abs(take.samples).max()) or 1) * 32767
    repeats = find_repeats(samples, take.rate_hz)
    filled = sum(end - start for start, end in repeats) / take.rows
    least = _LEAST_REPEATS if take.rows > _SHORT_TAKE_S * take.rate_hz else 1
    return len(repeats) >= least and filled <= _MOST_FILLED


class Gathered(NamedTuple):
    examples: Examples
    takes: list[Take]
    origins: Array  # for each window, the index of its take
    across: bool  # windows cross changes of label, and each has the label of its last sample


def gather(
    workspace: Workspace,
    stored: list[Take],
    asked: Shape,
    notify: Notify,
    rate_hz: float | None = None,
    most: int | None = None,
) -> Gathered:
    """The takes as windows: all of them, or the `most` that are spread evenly."""
    tally = _tally(workspace, notify)
    if not stored and not tally:
        raise BitgistError(
            f"there are no takes in {workspace.where}; run `bitgist record LABEL...` with a "
            "board, or `bitgist import FOLDER`"
        )
    raw = [take for take in stored if take.samples is not None]
    coded = [take for take in stored if take.samples is None]
    encoder = workspace.load("encoder") if coded or tally else None
    input = input_for(workspace, raw, asked, notify, rate_hz)
    # Training itself moves between a front end and the one that is sketched beside it.
    if asked.features and sketched(asked.features) != sketched(input.front_end.title):
        if encoder:
            raise BitgistError(
                f"this folder's takes are bits of the {input.front_end.title} features; "
                f"for {asked.features}, calibrate again with --features, and record them again"
            )
        input = input.suited(asked.features, input.window, input.hop)
    across = changes_often(raw, input)
    windows = evenly((_cut_across if across else cut)(raw, input, notify), most) if raw else []
    features = features_of(windows, input) if raw else np.empty((0, input.n_features), np.int16)
    lengths, codes = list(map(len, windows)), None
    if encoder:
        recorded = [_codes(take, encoder) for take in coded]
        codes = np.concatenate([encoder.encode(features), *recorded])
        lengths += map(len, recorded)

    takes = raw + coded
    classes = tuple(sorted({take.label for take in takes}.union(tally.labels if tally else ())))
    origins = np.repeat(np.arange(len(takes)), lengths)
    labels = np.array([classes.index(take.label) for take in takes], int)[origins]
    # A vector stands alone. A window is held out with its take, and both with their group.
    numbers = np.arange(len(origins)) if input.vectors else origins
    return Gathered(
        Examples(
            input,
            classes,
            labels,
            numbers,
            _groups(takes, origins if input.vectors else np.arange(len(takes))),
            None if coded or not raw else features,
            encoder,
            codes,
            _counts(tally, classes, encoder) if tally and encoder else None,
            None if coded or not raw else partial(_windows_at, windows, origins),
        ),
        takes,
        origins,
        across,
    )


def _cut_across(takes: Sequence[Take], input: Input, notify: Notify) -> list[Array]:
    """For each take, the windows of its unbroken recording that end in it."""
    windows = []
    for run in unbroken_runs(takes):
        parts = [integers(takes[index], input, notify) for index in run]
        every = input.windows(np.concatenate(parts))
        ends = input.window + input.hop * np.arange(len(every))
        windows += np.split(
            every, np.searchsorted(ends, np.cumsum([*map(len, parts)])[:-1], "right")
        )
    return windows if any(map(len, windows)) else cut(takes, input, notify)  # which says why not


def _windows_at(windows: list[Array], origins: Array, rows: Array) -> Array:
    """Takes keep their windows as views, which overlap, so only these rows are copied."""
    takes = origins[rows]
    places = rows - np.searchsorted(origins, takes)
    return np.array([windows[take][place] for take, place in zip(takes, places, strict=True)])


def _groups(takes: list[Take], owners: Array) -> Array | None:
    if not any(take.group for take in takes):
        return None
    groups = np.unique([take.group for take in takes], return_inverse=True)[1][owners]
    alone = np.array([not take.group for take in takes])[owners]
    return np.where(alone, len(takes) + np.arange(len(owners)), groups)


def _codes(take: Take, encoder: Encoder) -> Array:
    if take.encoder != encoder.hash or take.codes is None or take.codes.shape[1] != encoder.groups:
        raise BitgistError(
            f"take {take.id} of {take.label!r} was recorded with encoder {take.encoder}, and this "
            f"folder's is {encoder.hash}; put that encoder.bitgist back, or remove the take "
            "(see `bitgist takes --help`)"
        )
    return take.codes


def _tally(workspace: Workspace, notify: Notify) -> Tally | None:
    if not (tallies := workspace.tallies()):
        return None
    merged, notes = merge(list(tallies.values()), [str(path) for path in tallies])
    for note in notes:
        notify(note)
    return merged


def _counts(tally: Tally, classes: tuple[str, ...], encoder: Encoder) -> Array:
    if tally.hash != tally_encoder(encoder).hash:
        raise BitgistError(
            "the tallies were counted with another encoder than this folder's; copy in the "
            "encoder.bitgist that they were recorded with"
        )
    counts = np.zeros((len(classes), *tally.counts.shape[1:]), np.int64)
    counts[[classes.index(label) for label in tally.labels]] = tally.counts
    return counts


def learner_for(features: str | None, sound: bool) -> EventLearner:
    features = features or ("sound" if sound else "motion")
    if not named(features).for_events:
        raise BitgistError(f"events are taught with motion or sound features, not with {features}")
    return event_learner(features)


class GatheredClips(NamedTuple):
    learner: EventLearner
    dataset: EventDataset
    takes: list[Take]
    origins: Array  # for each clip, the index of its take
    units: Array  # clips with the same number are held out together
    optimistic: bool  # repeats of one take will be on both sides
    repeats: list[tuple[Take, int]]  # how many were found in each take that is no labelled stretch
    warnings: list[str]
    advice: list[str]


def gather_clips(
    workspace: Workspace,
    stored: list[Take],
    features: str | None,
    background: Sequence[str],
    notify: Notify,
    rate_hz: float | None = None,
) -> GatheredClips:
    """The takes as clips of one repeat each, with the learner that suits them."""
    warnings: list[str] = []
    takes = _recordings(workspace, stored, warnings)
    classes, flags = _classes(takes, background)
    learner = learner_for(features, all(take.is_sound for take in takes))
    plain = input_for(workspace, takes, Shape(), notify, rate_hz)
    if not plain.rate_hz:
        warnings.append(
            f"the takes have no sample rate, so {rate_of(plain):g} Hz is assumed; "
            "import them with --rate"
        )
    silent = set(compress(classes, flags))
    stretches = _stretches(takes)
    takes = _long_enough(takes, plain, warnings, spared=stretches)
    _require_each(classes, flags, {take.label for take in takes}, "is long enough to use")
    lengths = []
    for name in sorted(set(classes) - silent):
        own = [take for take in takes if take.label == name]
        own = own[:: 1 + len(own) // _MEASURED_TAKES]
        samples = [integers(take, plain, lambda note: None) for take in own]
        found = _repeats(learner, plain, own, samples, stretches)
        lengths.append(
            [end - start for spans in found for start, end in spans] or [len(samples[0])]
        )
    input = learner.input(plain, lengths)

    cut = cut_clips(learner, input, takes, classes, silent, notify)
    clips = [clip for own in cut for clip in own]
    _require_each(classes, flags, {classes[clip.label] for clip in clips}, "holds a repeat")
    repeats = [
        (take, len(own))
        for take, own in zip(takes, cut, strict=True)
        if take.label not in silent and take.id not in stretches
    ]
    if empty := [take for take, count in repeats if not count]:
        warnings.append(f"no repeat with a start and an end was found in {_some(empty)}")

    origins = np.repeat(np.arange(len(takes)), list(map(len, cut)))
    units, optimistic = _units(takes, origins, clips, flags)
    nothing = classes.index("none") if "none" in classes else flags.index(True)
    dataset = EventDataset(input, classes, flags, nothing, clips)
    if sitting := one_sitting_warning([take for take in takes if take.label not in silent]):
        warnings.append(sitting)
    return GatheredClips(
        learner, dataset, takes, origins, units, optimistic, repeats, warnings, _advice(dataset)
    )


def cut_clips(
    learner: EventLearner,
    input: Input,
    takes: Sequence[Take],
    classes: Sequence[str],
    silent: Container[str],
    notify: Notify,
    at_least_one: bool = False,
) -> list[list[Clip]]:
    """Each take's clips. In an unbroken recording, an event takes in the background beside it."""
    rate_hz, samples = rate_of(input), [integers(take, input, notify) for take in takes]
    events = [index for index, take in enumerate(takes) if take.label not in silent]
    own = [takes[index] for index in events], [samples[index] for index in events]
    repeats = dict(zip(events, _repeats(learner, input, *own, _stretches(takes)), strict=True))
    cut: list[list[Clip]] = []
    for run in unbroken_runs(takes, silent):
        whole = np.concatenate([samples[index] for index in run])
        borders = np.cumsum([0, *(len(samples[index]) for index in run)])
        moved, context = borders.copy(), round(_CONTEXT_S * rate_hz)
        for at, (before, after) in enumerate(pairwise(run), 1):
            if before in repeats and after not in repeats:
                moved[at] += min(context, len(samples[after]) // 2)
            elif after in repeats and before not in repeats:
                moved[at] -= min(context, -(-len(samples[before]) // 2))
        for index, start, (first, last) in zip(run, borders, pairwise(moved), strict=False):
            name, part, late = takes[index].label, whole[first:last], int(start - first)
            label = classes.index(name) if name in classes else NOTHING
            if index in repeats:
                spans = repeats[index] or [(0, len(samples[index]))] * at_least_one
                clips = clips_of(part, label, [(a + late, b + late) for a, b in spans])
            else:
                clips = pieces_of(part, label, rate_hz) if len(part) else []
            follows = [index != run[0], *[len(run) > 1] * len(clips)]
            cut.append([c._replace(follows=f) for c, f in zip(clips, follows, strict=False)])
    return cut


def _stretches(takes: Sequence[Take]) -> set[str]:
    """The ids of the takes that a label column cut from a longer recording."""
    runs = (run for run in unbroken_runs(takes) if takes[run[-1]].first_row)
    return {takes[index].id for run in runs for index in run}


def _repeats(
    learner: EventLearner,
    input: Input,
    takes: Sequence[Take],
    samples: Sequence[Array],
    stretches: Container[str],
) -> list[list[tuple[int, int]]]:
    """The start and end of each repeat in each take of an event."""
    found: list[list[tuple[int, int]]] = []
    files = []
    for take, rows in zip(takes, samples, strict=True):
        labelled = take.id in stretches and len(rows) <= _LONGEST_EVENT_S * rate_of(input)
        files += [len(found)] * (not labelled and not take.events)
        found.append([(0, len(rows))] if labelled else learner.repeats(input, rows))
    single = [len(samples[index]) for index in files if len(found[index]) == 1]
    if len(single) > max(2, _MOSTLY * len(files)):
        for index in files:
            if len(found[index]) > 1 and len(samples[index]) <= 1.2 * max(single):
                found[index] = [_as_one(samples[index], found[index])]
    return found


def _as_one(samples: Array, spans: list[tuple[int, int]]) -> tuple[int, int]:
    """From the first to the last that is more than a fidget."""
    energies = np.array([samples[a:b].var(axis=0).sum() * (b - a) for a, b in spans])
    strong = list(compress(spans, energies >= _FIDGET * energies.max()))
    return strong[0][0], strong[-1][1]


def _recordings(workspace: Workspace, stored: list[Take], warnings: list[str]) -> list[Take]:
    takes = [take for take in stored if take.samples is not None and not take.vectors]
    if not takes:
        raise BitgistError(
            f"events are taught from recordings of samples, and {workspace.where} has none; run "
            "`bitgist record --events LABEL...` with a board, or `bitgist import FOLDER`"
        )
    if len(takes) < len(stored):
        others = [take for take in stored if take.samples is None or take.vectors]
        warnings.append(
            f"left out, since events need samples and not codes or vectors: {_some(others)}; "
            "record with --events or --raw"
        )
    return takes


def _classes(takes: list[Take], asked: Sequence[str]) -> tuple[tuple[str, ...], tuple[bool, ...]]:
    """The names, and for each whether it is a background. There is always one that is."""
    labels, asked = {take.label for take in takes}, list(map(checked_label, asked))
    if strangers := sorted(set(asked) - labels):
        raise BitgistError(
            f"--background names {quoted(strangers)}, and the takes are labelled "
            f"{quoted(sorted(labels))}; correct the name"
        )
    background = {*asked, *(label for label in labels if is_background(label, labels))}
    if background == labels:
        raise BitgistError(
            "every class is a background, so nothing could fire; "
            "run `bitgist record --events LABEL` for something that should"
        )
    background = background or {"none"}
    classes = tuple(sorted(labels | background))
    return classes, tuple(name in background for name in classes)


def _long_enough(
    takes: list[Take], input: Input, warnings: list[str], spared: Container[str]
) -> list[Take]:
    least_s = _SHORTEST_SOUND_S if all(take.is_sound for take in takes) else _SHORTEST_S

    def short(take: Take) -> bool:
        least = max(3, least_s * (take.rate_hz or rate_of(input)))
        return take.rows < least and take.id not in spared

    if left_out := list(filter(short, takes)):
        warnings.append(f"too short to use, at under {least_s} s: {_some(left_out)}")
    return [take for take in takes if not short(take)]


def _require_each(
    classes: tuple[str, ...], flags: tuple[bool, ...], found: set[str], what: str
) -> None:
    if lacking := [name for i, name in enumerate(classes) if not flags[i] and name not in found]:
        raise BitgistError(
            f"no take of {quoted(lacking)} {what}; an event needs a start and an end, with rest "
            "between repeats. Record it again with `bitgist record --events`, name it with "
            "--background, or remove its takes"
        )


def _some(takes: list[Take]) -> str:
    return f"{counted(len(takes), 'take')} of {quoted(sorted({take.label for take in takes}))}"


def _units(
    takes: list[Take], origins: Array, clips: list[Clip], flags: tuple[bool, ...]
) -> tuple[Array, bool]:
    """What each clip is held out with: its group, its recording or its third of its class."""
    labels = np.array([clip.label for clip in clips])
    files = np.repeat(*np.array([(run[0], len(run)) for run in unbroken_runs(takes)]).T)
    names = [take.group or takes[first].id for take, first in zip(takes, files, strict=True)]
    groups, files = np.unique(names, return_inverse=True)[1][origins], files[origins]
    units, optimistic = groups.copy(), False
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        thirds = FOLDS * np.arange(len(own)) // len(own)
        choices = groups[own], len(takes) + files[own], 2 * len(takes) + thirds
        units[own] = next((c for c in choices if len(set(c)) >= FOLDS), choices[-1])
        optimistic |= not flags[label] and len(set(units[own])) > len(set(files[own]))
    return units, optimistic


def _advice(dataset: EventDataset) -> list[str]:
    counts, advice = Counter(clip.label for clip in dataset.clips), []
    events = [label for label, flag in enumerate(dataset.background) if not flag]
    if few := [dataset.classes[label] for label in events if counts[label] < _ENOUGH_REPEATS]:
        advice.append(f"record at least {_ENOUGH_REPEATS} repeats of {quoted(few)}")
    if len(counts) == len(events):
        advice.append("show what should not fire with `bitgist record --events none`")
    return advice
