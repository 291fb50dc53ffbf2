"""A folder's takes and tallies as the labelled windows that steady labels are trained on."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bitgist._classify.codes import tally_encoder
from bitgist._classify.examples import Examples
from bitgist._commands.encoders import codes_of, input_for
from bitgist._core.arrays import Array
from bitgist._core.encoder import Encoder
from bitgist._core.front_ends import sketched
from bitgist._core.merging import merge
from bitgist._core.tally import Tally
from bitgist._errors import BitgistError
from bitgist._folder.inputs import Shape, changes_often
from bitgist._folder.takes import Take
from bitgist._folder.windows import cut, cut_across, evenly, features_of
from bitgist._folder.workspace import Workspace
from bitgist._words import note


class Gathered(NamedTuple):
    examples: Examples
    takes: list[Take]
    origins: Array  # for each window, the index of its take
    across: bool  # windows cross changes of label, and each has the label of its last sample


def gather(
    workspace: Workspace,
    stored: list[Take],
    asked: Shape,
    rate_hz: float | None = None,
    most: int | None = None,
) -> Gathered:
    """The takes as windows: all of them, or the `most` that are spread evenly."""
    tallies = workspace.tallies()
    if not stored and not tallies:
        raise BitgistError(
            f"there are no takes in {workspace.where}; run `bitgist record LABEL...` with a "
            "board, or `bitgist import FOLDER`"
        )
    raw = [take for take in stored if take.samples is not None]
    coded = [take for take in stored if take.samples is None]
    encoder = workspace.load("encoder") if coded or tallies else None
    input = input_for(workspace, raw, asked, rate_hz)
    # Training itself moves between a front end and the one that is sketched beside it.
    if asked.features and sketched(asked.features) != sketched(input.front_end.title):
        if encoder:
            raise BitgistError(
                f"this folder's takes are bits of the {input.front_end.title} features; "
                f"for {asked.features}, calibrate again with --features, and record them again"
            )
        input = input.suited(asked.features, input.window, input.hop)
    across = changes_often(raw, input)
    windows = evenly((cut_across if across else cut)(raw, input), most) if raw else []
    features = features_of(windows, input) if raw else np.empty((0, input.n_features), np.int16)
    recorded = [codes_of(take, encoder) for take in coded if encoder]
    takes, has_samples = raw + coded, raw and not coded
    origins = np.repeat(np.arange(len(takes)), list(map(len, windows + recorded)))
    labels = [take.label for take in takes]
    classes = tuple(sorted(set(labels).union(*(tally.labels for tally in tallies.values()))))
    examples = Examples(
        input,
        classes,
        labels=np.array(list(map(classes.index, labels)), int)[origins],
        # A vector stands alone. A window is held out with its take, and both with their group.
        takes=np.arange(len(origins)) if input.vectors else origins,
        groups=_groups(takes, origins if input.vectors else np.arange(len(takes))),
        features=features if has_samples else None,
        encoder=encoder,
        codes=np.concatenate([encoder.encode(features), *recorded]) if encoder else None,
        tallies=_counts(tallies, classes, encoder) if tallies and encoder else None,
        samples=partial(_windows_at, windows, origins) if has_samples else None,
    )
    return Gathered(examples, takes, origins, across)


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


def _counts(tallies: dict[Path, Tally], classes: tuple[str, ...], encoder: Encoder) -> Array:
    tally, notes = merge(list(tallies.values()), list(map(str, tallies)))
    for text in notes:
        note(text)
    if tally.hash != tally_encoder(encoder).hash:
        raise BitgistError(
            "the tallies were counted with another encoder than this folder's; copy in the "
            "encoder.bitgist that they were recorded with"
        )
    counts = np.zeros((len(classes), *tally.counts.shape[1:]), np.int64)
    counts[[classes.index(label) for label in tally.labels]] = tally.counts
    return counts
