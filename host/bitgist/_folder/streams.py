"""Recordings that come in pieces, being too long for memory: their input and their samples."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from bitgist._core.arrays import Array
from bitgist._core.input import Input
from bitgist._errors import BitgistError
from bitgist._folder.conform import common_form, conform_pieces
from bitgist._folder.takes import Piece, Take
from bitgist._folder.windows import Shape, choose_input, form_of, samples_of, scaled
from bitgist._words import Notify, counted

_OUTERMOST, _USUAL_ROWS = 16, 4000
_GLITCH, _GLITCH_SHARE = 4, 0.02  # times the encoder's range; of a piece's rows, at most


def survey(pieces: Iterable[Piece], asked: Shape, notify: Notify) -> Input:
    """An input that suits this stream, which has no labels."""
    stream = iter(pieces)
    if (first := next(stream, None)) is None:
        raise BitgistError("those files hold no samples; check the paths")
    form = common_form([first.take])
    extremes = some = np.empty((0, len(form[0])))
    lengths: list[int] = []
    stride = 1
    for take, continues in conform_pieces(chain([first], stream), *form, notify):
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
    rows = some if stride == 1 else np.concatenate([some, extremes])
    plain = scaled(rows, form, first.take.vectors, asked, notify)
    sound = first.take.is_sound
    return choose_input(plain, asked, [lengths], sound=sound, labelled=False, calibrating=True)


def stretches(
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
        samples = _quantised(take, input, notify)
        samples = np.concatenate([rest, samples]) if continues else samples
        windows = len(input.windows(samples))
        rest = samples[windows * input.hop :]
        if windows:
            yield (number, take.source), samples


def _quantised(take: Take, input: Input, notify: Notify) -> Array:
    """The samples as int16, with glitches pulled in, since each would become a state."""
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
