"""Designing a folder's encoders from a few feature vectors of every class."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from bitgist._board.client import Client
from bitgist._board.stream import Meter, Stream
from bitgist._errors import BitgistError
from bitgist._files.conform import common_form
from bitgist._files.takes import Take
from bitgist._files.workspace import Workspace
from bitgist._learn.arrays import Array
from bitgist._learn.clustering import CALIBRATION_VECTORS, design_sketcher
from bitgist._learn.encoder import Encoder, TapEncoder
from bitgist._learn.input import Input, same_rate
from bitgist._learn.sketcher import Sketcher
from bitgist._workflow.windowing import (
    Notify,
    Shape,
    cut,
    evenly,
    features_of,
    fit_input,
    integers,
    usual_window,
)
from bitgist_shared import messages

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
def windows_shaped(client: Client, input: Input) -> Iterator[None]:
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
    with Stream(client, messages.FEATURES, 2 * input.n_features, input) as stream:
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
