"""Takes of things that happen once: recognising them, and cutting a clip for each repeat."""

from collections import Counter
from collections.abc import Container, Sequence
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from bitgist._classify.events import FOLDS, clips_of, pieces_of
from bitgist._classify.examples import Clip, EventDataset, EventLearner, event_learner, rate_of
from bitgist._classify.scoring import NOTHING
from bitgist._classify.sound_repeats import find_repeats
from bitgist._commands.encoders import input_for
from bitgist._core.arrays import Array
from bitgist._core.front_ends import named
from bitgist._core.input import Input
from bitgist._core.model import is_background
from bitgist._errors import BitgistError
from bitgist._folder.inputs import Shape
from bitgist._folder.overlaps import one_sitting_warning
from bitgist._folder.takes import Take, checked_label, unbroken_runs
from bitgist._folder.windows import integers, unbroken
from bitgist._folder.workspace import Workspace
from bitgist._words import counted, quoted

_LONGEST_CLIP_S = 2.5
_LOOKED_AT = 20  # takes of a class
_GESTURE_S, _GESTURE_HZ, _GESTURE_CHANNELS = 8, (12, 1000), 16  # beyond these, labels are steady
_PARTED = 0.8  # of the changes of label are to or from a background, where the labels are events
_CALM = 0.6  # `_calm_at_ends` is under this for a usual gesture
_LEAST_REPEATS, _SHORT_TAKE_S = 3, 6  # a take that is this short needs only one
_MOST_FILLED = 0.7  # the share of a long take that its repeats may fill
_SHORTEST_S, _SHORTEST_SOUND_S = 0.2, 0.05  # of a take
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
    labels = {take.label for take in takes}
    silent = {label for label in labels if is_background(label, labels)}
    looked_at = [[t for t in takes if t.label == name][:_LOOKED_AT] for name in labels - silent]
    if not looked_at:
        return None
    if all_sound(takes):
        brief = all(np.mean(list(map(_brief, own))) >= 0.5 for own in looked_at)
        return "each class is short sounds" if brief else None
    if not all(map(_gesture_sized, looked_at)):
        return None
    changes = [{a.label, b.label} for a, b in pairwise(takes) if b.follows(a)]
    parted = [bool(pair & silent) for pair in changes if len(pair) > 1]
    if parted and np.mean(parted) >= _PARTED:
        return "the labelled stretches are short, with rest between"
    calm = np.median([np.median(list(map(_calm_at_ends, own))) for own in looked_at])
    return "each take holds one motion, with calm around it" if calm < _CALM else None


def _gesture_sized(takes: Sequence[Take]) -> bool:
    rates = np.array([take.rate_hz or 0 for take in takes])
    recorded = all(t.rows and not t.vectors and len(t.names) <= _GESTURE_CHANNELS for t in takes)
    if not recorded or len(takes) < _LEAST_REPEATS or np.any(rates != rates.clip(*_GESTURE_HZ)):
        return False
    return bool(np.median([take.rows for take in takes] / rates) <= _GESTURE_S)


def _calm_at_ends(take: Take) -> float:
    """The motion in a take's first and last eighths over that in the rest: about 1 if steady."""
    samples = np.asarray(take.samples, float)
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


def learner_for(sound: bool, features: str | None = None) -> EventLearner:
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
    features: str | None = None,
    background: Sequence[str] = (),
    rate_hz: float | None = None,
) -> GatheredClips:
    """The takes as clips of one repeat each, with the learner that suits them."""
    recordings = [take for take in stored if take.samples is not None and not take.vectors]
    if not recordings:
        raise BitgistError(
            f"events are taught from recordings of samples, and {workspace.where} has none; run "
            "`bitgist record --events LABEL...` with a board, or `bitgist import FOLDER`"
        )
    events, silent = _classes(recordings, background)
    classes, sound = tuple(sorted({*events, *silent})), all_sound(recordings)
    learner = learner_for(sound, features)
    plain = input_for(workspace, recordings, Shape(), rate_hz)
    stretches, least_s = _stretches(recordings), _SHORTEST_SOUND_S if sound else _SHORTEST_S
    takes = [
        take
        for take in recordings
        if take in stretches or take.rows >= max(3, least_s * (take.rate_hz or rate_of(plain)))
    ]
    _require_each(events, takes, "is long enough to use")
    by_event = ([take for take in takes if take.label == name] for name in events)
    input = learner.input(plain, [_lengths(learner, plain, own, stretches) for own in by_event])

    cut = cut_clips(learner, input, takes, classes, silent)
    _require_each(events, list(compress(takes, cut)), "holds a repeat")
    flags, clips = tuple(name in silent for name in classes), [clip for own in cut for clip in own]
    nothing = classes.index("none" if "none" in classes else min(silent))
    dataset = EventDataset(input, classes, flags, nothing, clips)
    origins = np.repeat(np.arange(len(takes)), list(map(len, cut)))
    units, optimistic = _units(takes, origins, dataset)

    counts = {take: len(own) for take, own in zip(takes, cut, strict=True) if take.label in events}
    repeats = [(take, count) for take, count in counts.items() if take not in stretches]
    unused = {
        "left out, since events need samples, as from --events or --raw": {*stored} - {*recordings},
        f"too short to use, at under {least_s} s": {*recordings} - {*takes},
        "no repeat with a start and an end was found": {take for take, n in repeats if not n},
    }
    warnings = [
        f"{why}: {counted(len(own), 'take')} of {quoted(sorted({take.label for take in own}))}"
        for why, own in unused.items()
        if own
    ]
    if not plain.rate_hz:
        warnings.append(f"the takes have no rate, so {rate_of(plain):g} Hz is assumed; see --rate")
    warnings += one_sitting_warning(list(counts))
    advice = _advice(events, Counter(classes[clip.label] for clip in clips))
    return GatheredClips(
        learner, dataset, takes, origins, units, optimistic, repeats, warnings, advice
    )


def cut_clips(
    learner: EventLearner,
    input: Input,
    takes: Sequence[Take],
    classes: Sequence[str],
    silent: Container[str],
    at_least_one: bool = False,
) -> list[list[Clip]]:
    """Each take's clips. In an unbroken recording, an event takes in the background beside it."""
    events = [take for take in takes if take.label not in silent]
    repeats = _repeats(learner, input, events, _stretches(takes))
    context, cut = round(_CONTEXT_S * rate_of(input)), list[list[Clip]]()
    for run, samples, borders in unbroken(takes, input, silent):
        own, lengths, moved = [takes[index] for index in run], np.diff(borders), borders.copy()
        for at, (before, after) in enumerate(pairwise(own), 1):
            if before in repeats and after not in repeats:
                moved[at] += min(context, lengths[at] // 2)
            elif after in repeats and before not in repeats:
                moved[at] -= min(context, (lengths[at - 1] + 1) // 2)
        for at, take in enumerate(own):
            part, late = samples[moved[at] : moved[at + 1]], int(borders[at] - moved[at])
            label = classes.index(take.label) if take.label in classes else NOTHING
            if take in repeats:
                spans = repeats[take] or [(0, int(lengths[at]))] * at_least_one
                clips = clips_of(part, label, [(start + late, end + late) for start, end in spans])
            else:
                clips = pieces_of(part, label, rate_of(input)) if len(part) else []
            follows = [at > 0, *[len(run) > 1] * len(clips)]
            cut.append([c._replace(follows=f) for c, f in zip(clips, follows, strict=False)])
    return cut


def _stretches(takes: Sequence[Take]) -> set[Take]:
    """The takes that a label column cut from a longer recording."""
    return {takes[at] for run in unbroken_runs(takes) if takes[run[-1]].first_row for at in run}


def _lengths(
    learner: EventLearner, input: Input, takes: Sequence[Take], stretches: Container[Take]
) -> list[int]:
    """The samples in the repeats of some of these takes, or in the first take if none is found."""
    found = _repeats(learner, input, takes[:: 1 + len(takes) // _MEASURED_TAKES], stretches)
    lengths = [end - start for spans in found.values() for start, end in spans]
    return lengths or [len(integers(takes[0], input))]


def _repeats(
    learner: EventLearner, input: Input, takes: Sequence[Take], stretches: Container[Take]
) -> dict[Take, list[tuple[int, int]]]:
    """The start and end of each repeat in each take of an event."""
    found, files = {}, {}
    for take in takes:
        rows = integers(take, input)
        labelled = take in stretches and len(rows) <= _LONGEST_EVENT_S * rate_of(input)
        found[take] = [(0, len(rows))] if labelled else learner.repeats(input, rows)
        if not (labelled or take.events):
            files[take] = rows
    single = [len(rows) for take, rows in files.items() if len(found[take]) == 1]
    if len(single) > max(2, _MOSTLY * len(files)):
        for take, rows in files.items():
            if len(found[take]) > 1 and len(rows) <= 1.2 * max(single):
                found[take] = [_as_one(rows, found[take])]
    return found


def _as_one(samples: Array, spans: list[tuple[int, int]]) -> tuple[int, int]:
    """From the first to the last that is more than a fidget."""
    energies = np.array([samples[a:b].var(axis=0).sum() * (b - a) for a, b in spans])
    strong = list(compress(spans, energies >= _FIDGET * energies.max()))
    return strong[0][0], strong[-1][1]


def _classes(takes: list[Take], asked: Sequence[str]) -> tuple[list[str], set[str]]:
    """The labels that fire, and the backgrounds, of which there is always one."""
    labels, silent = {take.label for take in takes}, set(map(checked_label, asked))
    if strangers := sorted(silent - labels):
        raise BitgistError(
            f"--background names {quoted(strangers)}, and the takes are labelled "
            f"{quoted(sorted(labels))}; correct the name"
        )
    silent.update(label for label in labels if is_background(label, labels))
    if silent == labels:
        raise BitgistError(
            "every class is a background, so nothing could fire; "
            "run `bitgist record --events LABEL` for something that should"
        )
    return sorted(labels - silent), silent or {"none"}


def _require_each(events: list[str], takes: list[Take], what: str) -> None:
    if lacking := sorted(set(events) - {take.label for take in takes}):
        raise BitgistError(
            f"no take of {quoted(lacking)} {what}; an event needs a start and an end, with rest "
            "between repeats. Record it again with `bitgist record --events`, name it with "
            "--background, or remove its takes"
        )


def _units(takes: list[Take], origins: Array, dataset: EventDataset) -> tuple[Array, bool]:
    """What each clip is held out with: its group, its recording or its third of its class."""
    labels = np.array([clip.label for clip in dataset.clips])
    files = np.repeat(*np.array([(run[0], len(run)) for run in unbroken_runs(takes)]).T)
    names = [take.group or takes[first].id for take, first in zip(takes, files, strict=True)]
    groups, files = np.unique(names, return_inverse=True)[1][origins], files[origins]
    units, optimistic = groups.copy(), False
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        thirds = FOLDS * np.arange(len(own)) // len(own)
        choices = groups[own], len(takes) + files[own], 2 * len(takes) + thirds
        units[own] = next((c for c in choices if len(set(c)) >= FOLDS), choices[-1])
        optimistic |= not dataset.background[label] and len({*units[own]}) > len({*files[own]})
    return units, optimistic


def _advice(events: list[str], clips: Counter[str]) -> list[str]:
    advice = []
    if few := [name for name in events if clips[name] < _ENOUGH_REPEATS]:
        advice.append(f"record at least {_ENOUGH_REPEATS} repeats of {quoted(few)}")
    if len(clips) == len(events):
        advice.append("show what should not fire with `bitgist record --events none`")
    return advice
