"""Choosing a folder's input, and designing its encoders from a few feature vectors."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from bitgist._board.client import Client
from bitgist._board.stream import Meter, RecordStream
from bitgist._cluster.design import CALIBRATION_VECTORS, design_sketcher
from bitgist._core.arrays import Array
from bitgist._core.encoder import Encoder, TapEncoder
from bitgist._core.front_ends import process
from bitgist._core.input import Input, same_rate
from bitgist._core.sketcher import Sketcher
from bitgist._errors import BitgistError
from bitgist._folder.conform import common_form, conform_pieces
from bitgist._folder.takes import Piece, Take
from bitgist._folder.windows import (
    Shape,
    choose_shape,
    cut,
    evenly,
    features_of,
    fit_input,
    form_of,
    integers,
    samples_of,
    usual_window,
)
from bitgist._folder.workspace import Workspace
from bitgist._words import Notify, counted
from bitgist_shared import messages

_OUTERMOST, _USUAL_ROWS = 16, 4000
_GLITCH, _GLITCH_SHARE = 4, 0.02  # times the encoder's range; of a piece's rows, at most


def design_for(read: Callable[[], Iterable[Piece]], asked: Shape) -> Sketcher:
    """Two passes: one for the data's form and range, one for a fair sample of its windows."""

    def notify(note: str) -> None:
        """What there is to say of the files is said when they are sketched."""

    input = _survey(read(), asked, notify)
    random = np.random.default_rng(0)
    kept, keys = np.empty((0, input.n_features), np.int16), np.empty(0)
    # Windows of a spectrum are dear, and those that overlap are much alike.
    apart = input.window // input.hop // 2 if input.front_end.name in ("vibration", "sound") else 1
    for _, samples in _stretches(read(), input, notify):
        windows = input.windows(samples)[:: max(1, apart)]
        drawn = random.random(len(windows))
        best = np.argsort(drawn)[:CALIBRATION_VECTORS]
        best = best[drawn[best] < (keys[-1] if len(keys) == CALIBRATION_VECTORS else 1)]
        if len(best):
            kept = np.concatenate([kept, input.extract(windows[best])])
            best = np.argsort(keys := np.concatenate([keys, drawn[best]]))[:CALIBRATION_VECTORS]
            kept, keys = kept[best], keys[best]
    return design_sketcher(input, kept)


def _survey(pieces: Iterable[Piece], asked: Shape, notify: Notify) -> Input:
    stream = iter(pieces)
    if (first := next(stream, None)) is None:
        raise BitgistError("those files hold no samples; check the paths")
    names, units, rate_hz = common_form([first.take])
    extremes = some = np.empty((0, len(names)))
    lengths: list[int] = []
    stride = 1
    for take, continues in conform_pieces(chain([first], stream), names, units, rate_hz, notify):
        samples = samples_of(take)
        if continues:
            lengths[-1] += len(samples)
        else:
            lengths[9999:] = []  # enough to judge by
            lengths.append(len(samples))
        # The scaling depends on the outermost few values, which may be glitches, on what is
        # usual, and on whether any value has a fraction.
        rows = np.concatenate([extremes, samples])
        fraction = np.abs(rows - np.rint(rows)).max(axis=1).argmax()
        if len(rows) > 2 * _OUTERMOST + 1:
            ranked = np.partition(rows, (_OUTERMOST, -_OUTERMOST), axis=0)
            rows = np.vstack([ranked[:_OUTERMOST], ranked[-_OUTERMOST:], rows[fraction]])
        extremes, some = rows, np.concatenate([some, samples[::stride]])
        while len(some) > _USUAL_ROWS:
            some, stride = some[::2], 2 * stride
    if first.take.is_sound and not asked.features:
        asked = asked._replace(features="sound")
    shape = Shape(1, 1, asked.features)
    if not first.take.vectors:
        shape = choose_shape(rate_hz, [lengths], unlabelled(asked, rate_hz))
    rows = some if stride == 1 else np.concatenate([some, extremes])
    form = {"rate_hz": rate_hz, "names": names, "units": units, "notify": notify}
    return for_takes(Input.fit(rows, **shape._asdict(), **form), shape, lengths)  # type: ignore[arg-type]


def unlabelled(asked: Shape, rate_hz: float | None) -> Shape:
    """A slow stream without labels is process data, unless the user says how to cut it."""
    slow = rate_hz and rate_hz <= process.FASTEST_HZ
    return asked._replace(features="process") if slow and asked == Shape() else asked


def for_takes(input: Input, asked: Shape, lengths: Sequence[int]) -> Input:
    """Short recordings of vibration get windows short enough for each to hold several."""
    usual = int(np.median(lengths))
    if input.front_end.name != "vibration" or asked.window or usual >= 3 * input.window:
        return input
    window = max(usual // 3, min(usual, 2 * input.layout.span))
    return input.suited("vibration", window, asked.hop)


def _stretches(
    pieces: Iterable[Piece], input: Input, notify: Notify
) -> Iterator[tuple[tuple[int, str], Array]]:
    """Samples that hold each window once, with their recording's number and source.

    Vectors count as one recording a file.
    """
    rest, number = np.empty((0, input.channels), np.int16), 0
    for take, continues in conform_pieces(pieces, *form_of(input), notify):
        if take.vectors and not input.vectors:
            raise BitgistError(f"{take.source} holds vectors, where recordings are needed")
        number += not continues and not take.vectors
        samples = quantised(take, input, notify)
        samples = np.concatenate([rest, samples]) if continues else samples
        windows = len(input.windows(samples))
        rest = samples[windows * input.hop :]
        if windows:
            yield (number, take.source), samples


def quantised(take: Take, input: Input, notify: Notify) -> Array:
    """A glitch that was left at the end of the range would still become a state of its own."""
    rows = samples_of(take)
    samples = input.quantise(rows)
    if take.is_sound or not (clipped := (samples == 32767) | (samples == -32768)).any():
        return samples
    wild = np.abs(rows - np.array(input.offset)) > _GLITCH * 32768 / np.array(input.scale)
    if 0 < (count := int(wild.any(axis=1).sum())) <= max(1, _GLITCH_SHARE * len(rows)) < len(rows):
        sound = samples[~wild.any(axis=1)]
        samples = np.clip(samples, sound.min(axis=0), sound.max(axis=0))
        notify(
            f"{take.source}: clipped {counted(count, 'row')} with values far beyond all the "
            f"others, such as {rows[wild][0]:.10g}"
        )
    elif clipped.mean() > 0.01:
        notify(f"{take.source}: over 1% of its values are clipped; check its units")
    return samples


FOR_MACHINES = ("vibration", "process")


def for_machine(input: Input) -> bool:
    return input.front_end.name in FOR_MACHINES


def raw_takes(workspace: Workspace) -> list[Take]:
    return [take for take in workspace.takes.all() if take.samples is not None]


def kindred_takes(workspace: Workspace, asked: Shape, rate_hz: float | None = None) -> list[Take]:
    """The raw takes that may help to design an encoder for a stream of this rate.

    A machine's is designed from the machine alone, whatever else the folder was used for.
    """
    takes = [] if asked.features in FOR_MACHINES else raw_takes(workspace)
    return takes if _have_rate(takes, rate_hz) else []


def count_coded(workspace: Workspace) -> int:
    """How many takes and tallies mean something only to the folder's encoder."""
    return sum(take.samples is None for take in workspace.takes.all()) + len(workspace.tallies())


def _have_rate(takes: Sequence[Take], rate_hz: float | None) -> bool:
    return not takes or same_rate(common_form(takes)[2], rate_hz)


def input_for(
    workspace: Workspace,
    takes: Sequence[Take],
    asked: Shape,
    notify: Notify,
    rate_hz: float | None = None,
) -> Input:
    """The folder's calibrated input, or else one that suits these takes."""
    encoder = workspace.find("encoder")
    # A machine's calibration has no say over takes from elsewhere.
    foreign = (
        encoder and for_machine(encoder.input) and not _have_rate(takes, encoder.input.rate_hz)
    )
    if encoder and (not foreign or count_coded(workspace)):
        input: Input = encoder.input
        asked.require_fits(input)
        if rate_hz not in (None, input.rate_hz):
            raise BitgistError(
                f"this folder is calibrated for another rate than {rate_hz:g} Hz; import the files "
                "into a new folder (-C DIR), and train there"
            )
        return input
    input = fit_input(takes, asked, notify, rate_hz)
    # More data may move the scale a little. That is no reason to end the boards' sketches.
    if sketcher := workspace.find("sketcher"):
        old: Input = sketcher.input
        same = old.channels == input.channels and (
            replace(input, scale=old.scale, offset=old.offset) == old
        )
        if same and np.abs(np.log2(np.divide(input.scale, old.scale))).max() <= 1:
            return old
    return input


def sensor_input(sensor: dict[str, Any], asked: Shape) -> Input:
    names, units, scales = (tuple(sensor[field]) for field in ("names", "units", "scales"))
    rate_hz = sensor["rate_hz"]
    samples = Input(len(names), usual_window(rate_hz), 1, rate_hz, names, units, scales)
    heard = Take("", names=names, rate_hz=rate_hz).is_sound
    return samples.suited(asked.features or ("sound" if heard else None), asked.window, asked.hop)


def sample_windows(takes: Sequence[Take], input: Input, notify: Notify) -> Array:
    """Calibration's share of these takes' windows."""
    return np.concatenate(evenly(cut(takes, input, notify), CALIBRATION_VECTORS))


@contextmanager
def with_window_shape(client: Client, input: Input) -> Iterator[None]:
    """A board learns the shape of its windows from an encoder, so lend it one of a single bit."""
    client.install("encoder", TapEncoder(input, np.zeros(1, np.int16), 1, np.zeros((1, 1), int)))
    try:
        yield
    except KeyboardInterrupt:
        client.drop("encoder")  # whatever the board ran before takes over again
        raise
    client.drop("encoder")


def hear_features(
    client: Client,
    input: Input,
    count: int,
    progress: Meter,
    keep: int = CALIBRATION_VECTORS,
) -> Array:
    """Listen to `count` windows, and keep at most `keep` of them, evenly spaced."""
    rows: list[bytes] = []
    heard, stride = 0, -(-count // keep)
    with RecordStream(client, messages.FEATURES, 2 * input.n_features, input) as stream:
        for records in stream:
            rows += [record.content for record in records[-heard % stride :: stride]]
            heard += len(records)
            progress(min(1, heard / count), stream)
            if heard >= count:
                break
    return np.frombuffer(b"".join(rows[:keep]), "<i2").reshape(-1, input.n_features)


def adopt(workspace: Workspace, encoder: Encoder) -> None:
    """Make this the folder's encoder. What the old one made is set aside, never deleted."""
    for take in workspace.takes.all():
        if take.samples is None and take.encoder != encoder.hash:
            workspace.takes.remove(take)
    workspace.retire_tallies()
    workspace.replace("encoder", encoder)  # last: a folder that has it counts as calibrated


def spares_sketcher(workspace: Workspace, input: Input) -> bool:
    """Whether the folder's sketcher is a machine's, which teaching other things must not end."""
    sketcher = workspace.find("sketcher")
    return bool(sketcher) and for_machine(sketcher.input) and not for_machine(input)


def sketcher_for(workspace: Workspace, input: Input, notify: Notify) -> Sketcher | None:
    """The folder's sketcher; designed from its raw takes if it has none for this input."""
    old: Sketcher | None = workspace.find("sketcher")
    if old and input.runs_beside(old.input):
        return old
    if spares_sketcher(workspace, input) or not (takes := raw_takes(workspace)):
        return None
    sketcher = sketcher_from(takes, input, notify, far=not old or bool(old.far))
    workspace.replace("sketcher", sketcher)
    return sketcher


def sketcher_from(takes: Sequence[Take], input: Input, notify: Notify, far: bool) -> Sketcher:
    clips = input.front_end.name in ("sound", "gesture")  # each may be shorter than a window
    if input.front_end.title == "motion":  # its frames are for motifs alone
        input = input.suited("summary", input.window, input.hop)
    if clips:
        samples = np.concatenate([integers(take, input, notify) for take in takes])
        windows = np.concatenate(evenly([input.windows(samples)], CALIBRATION_VECTORS))
    else:
        windows = sample_windows(takes, input, notify)
    return design_sketcher(input, features_of([windows], input), far=far)
