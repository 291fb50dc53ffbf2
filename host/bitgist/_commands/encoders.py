"""A folder's input and sketcher: when they are kept, and what new ones are made from."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bitgist._cluster.design import CALIBRATION_VECTORS, Sample, design_sketcher
from bitgist._cluster.feature_spaces import feature_space
from bitgist._core.arrays import Array
from bitgist._core.encoder import Encoder
from bitgist._core.front_ends import named
from bitgist._core.front_ends.summary import slowest_hz
from bitgist._core.input import Input, same_rate
from bitgist._core.sketcher import Sketcher
from bitgist._errors import BitgistError
from bitgist._folder.conform import common_form
from bitgist._folder.inputs import Shape, fit_input, survey
from bitgist._folder.takes import Piece, Take
from bitgist._folder.windows import cut, evenly, integers, stretches
from bitgist._folder.workspace import Workspace
from bitgist._words import note, quietly

_MACHINE_HZ = 10  # people move more slowly


def shows_machine(input: Input, features: Array, asked: Shape) -> bool:
    """Whether the choice of features is ours, and these are of a sensor that only vibrates."""
    ours = asked == Shape() and feature_space(input).summarised
    if found := ours and slowest_hz(input, features) >= _MACHINE_HZ:
        note(
            "The sensor stays in place and vibrates, so it gets the features of a machine. For "
            "gestures or activities, use --features summary."
        )
    return found


def settled(workspace: Workspace, name: str) -> Any:
    """The folder's encoder or sketcher, unless it is a guess at a machine that nobody watches.

    A sensor that lay still looks like a machine, and what is taught next needs other features.
    """
    item, sketcher = workspace.find(name), workspace.find("sketcher")
    guessed = workspace.parse_json("guessed", lambda data: [*data["hashes"]], "remove it") or []
    if not item or item.hash not in guessed or count_coded(workspace):
        return item
    used = workspace.sketch_paths() or any(map(workspace.find_json, ("baselines", "owner")))
    return item if used and sketcher and sketcher.hash in guessed else None


def kindred_takes(workspace: Workspace, asked: Shape, rate_hz: float | None = None) -> list[Take]:
    """The raw takes that may help to design an encoder for a stream of this rate.

    A machine's is designed from the machine alone, whatever else the folder was used for.
    """
    takes = [] if named(asked.features).for_machine else _raw_takes(workspace)
    return takes if _have_rate(takes, rate_hz) else []


def _raw_takes(workspace: Workspace) -> list[Take]:
    return [take for take in workspace.takes.all() if take.samples is not None]


def count_coded(workspace: Workspace) -> int:
    """How many takes and tallies mean something only to the folder's encoder."""
    return sum(take.samples is None for take in workspace.takes.all()) + len(workspace.tallies())


def codes_of(take: Take, encoder: Encoder) -> Array:
    if take.samples is not None:
        return encoder.encode(encoder.input.features(encoder.input.windows(take.samples)))
    if take.encoder != encoder.hash or take.codes is None or take.codes.shape[1] != encoder.groups:
        raise BitgistError(
            f"take {take.id} of {take.label!r} was recorded with encoder {take.encoder}, and this "
            f"folder's is {encoder.hash}; put that encoder.bitgist back, or remove the take "
            "(see `bitgist takes --help`)"
        )
    return take.codes


def _have_rate(takes: Sequence[Take], rate_hz: float | None) -> bool:
    return not takes or same_rate(common_form(takes).rate_hz, rate_hz)


def input_for(
    workspace: Workspace, takes: Sequence[Take], asked: Shape, rate_hz: float | None = None
) -> Input:
    """The folder's calibrated input, or else one that suits these takes."""
    encoder = settled(workspace, "encoder")
    # A machine's calibration has no say over takes from elsewhere.
    machine = encoder and encoder.input.front_end.for_machine
    foreign = machine and not _have_rate(takes, encoder.input.rate_hz)
    if encoder and (not foreign or count_coded(workspace)):
        input: Input = encoder.input
        asked.require_fits(input)
        if rate_hz not in (None, input.rate_hz):
            raise BitgistError(
                f"this folder is calibrated for another rate than {rate_hz:g} Hz; import the files "
                "into a new folder (-C DIR), and train there"
            )
        return input
    input = fit_input(takes, asked, rate_hz)
    # More data may move the scale a little. That is no reason to end the boards' sketches.
    if sketcher := workspace.find("sketcher"):
        old: Input = sketcher.input
        same = old.channels == input.channels and (
            replace(input, scale=old.scale, offset=old.offset) == old
        )
        if same and np.abs(np.log2(np.divide(input.scale, old.scale))).max() <= 1:
            return old
    return input


def spares_sketcher(workspace: Workspace, input: Input) -> bool:
    """Whether the folder's sketcher is a machine's, which teaching other things must not end."""
    sketcher = not input.front_end.for_machine and settled(workspace, "sketcher")
    return bool(sketcher and sketcher.input.front_end.for_machine)


def sketcher_for(workspace: Workspace, input: Input) -> Sketcher | None:
    """The folder's sketcher; designed from its raw takes if it has none for this input."""
    old: Sketcher | None = workspace.find("sketcher")
    if old and input.runs_beside(old.input):
        return old
    if spares_sketcher(workspace, input) or not (takes := _raw_takes(workspace)):
        return None
    sketcher = sketcher_from(takes, input, far=not old or bool(old.far))
    workspace.replace("sketcher", sketcher)
    return sketcher


def sketcher_from(takes: Sequence[Take], input: Input, far: bool) -> Sketcher:
    """A sketcher to run beside this input, designed from a fair sample of the takes' windows."""
    front = input.front_end
    clips = front.for_events and not (front.sketched_as and input.n_features)
    if front.sketched_as:
        input = input.suited(front.sketched_as, input.window, input.hop)
    if clips:  # they may be shorter than a window
        windows = [input.windows(np.concatenate([integers(take, input) for take in takes]))]
    else:
        windows = cut(takes, input)
    sample = np.concatenate(evenly(windows, CALIBRATION_VECTORS))
    return design_sketcher(input, input.extract(sample), far=far)


def design_for(read: Callable[[], Iterable[Piece]], asked: Shape) -> Sketcher:
    """A sketcher for a stream, which is read once for its input and once to sample its windows."""
    with quietly():  # notes about the files are left for when they are sketched
        input = survey(read(), asked)
        features = _sampled(read(), input)
    if shows_machine(input, features, asked):
        return design_for(read, Shape(features="vibration"))
    return design_sketcher(input, features)


def _sampled(pieces: Iterable[Piece], input: Input) -> Array:
    random = np.random.default_rng(0)
    sample = Sample(CALIBRATION_VECTORS, np.empty((0, input.n_features), np.int16))
    apart = input.window // input.hop // 2 if input.front_end.spectral else 1
    for _, samples in stretches(pieces, input):
        sample = sample.adding(input.windows(samples)[:: max(1, apart)], random, input.extract)
    return sample.rows
