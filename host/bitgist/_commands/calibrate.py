"""`calibrate`: designing a folder's encoders from a board's sensor, a replay or stored takes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bitgist._board.stream import RecordStream, require_sensor
from bitgist._classify.codes import design_encoder
from bitgist._cluster.design import CALIBRATION_VECTORS, design_sketcher
from bitgist._commands import encoders, slots
from bitgist._commands.session import Session
from bitgist._core.arrays import Array
from bitgist._core.encoder import Encoder
from bitgist._core.front_ends import named, sketched
from bitgist._core.input import Input
from bitgist._errors import BitgistError
from bitgist._folder.inputs import Shape, fit_input, sensor_input
from bitgist._folder.takes import Take, checked_label
from bitgist._folder.windows import cut, evenly
from bitgist._importers.table import ReadOptions
from bitgist_shared import messages

_BRIEF_S, _UNLABELLED_S = 5, 30
_MOST_SAMPLES = 1 << 21  # in all the windows that are calibrated on


@dataclass
class CalibrateFlags:
    labels: Sequence[str] = ()
    seconds: float | None = None
    replay: Path | None = None
    window: int | None = None
    hop: int | None = None
    features: str | None = None
    far: bool = True
    method: str = "softmax"
    seed: int = 0
    again: bool = False  # set aside what the present encoder recorded

    def __post_init__(self) -> None:
        self.labels = list(dict.fromkeys(map(checked_label, self.labels)))

    @property
    def asked(self) -> Shape:
        return Shape(self.window, self.hop, sketched(self.features))


def calibrate(session: Session, flags: CalibrateFlags, options: ReadOptions) -> dict[str, Any]:
    """Design the folder's encoders from a short look at every class, or at a machine."""
    workspace = session.workspace
    coded = encoders.count_coded(workspace)
    if coded and not flags.again and (flags.labels or not named(flags.features).for_machine):
        raise BitgistError(
            f"{coded} takes and tallies were recorded with the present encoder, and mean nothing "
            "to another; just `record` more, or use --again to set them aside and start afresh"
        )
    stored = encoders.kindred_takes(workspace, flags.asked)
    replayed = session.replayed(flags.replay, options)
    if stored and not (replayed or flags.labels) and session.port in (None, "virtual"):
        encoder = _design(session, flags, *_from_takes(flags, stored), on_board=False)
    else:
        encoder = calibrated(session, flags, replayed)
    input, sketcher = encoder.input, workspace.load("sketcher")
    guessed = input.front_end.for_machine and not flags.features
    if guessed or workspace.find_json("guessed"):
        workspace.save_json("guessed", {"hashes": [encoder.hash, sketcher.hash] * guessed})
    return {
        "encoder": (sketcher if _only_sketches(session, flags, input) else encoder).hash,
        "bits": encoder.n_bits,
        # A released key: a count, unless --features is given.
        "features": input.front_end.title if flags.features else input.n_features,
        "front_end": input.front_end.title,
        "feature_count": input.n_features,
        "window": input.window,
        "hop": input.hop,
    }


def calibrated(session: Session, flags: CalibrateFlags, replayed: list[Take]) -> Encoder:
    """A new encoder for the folder. What has no labels and proves a machine is taken as one."""
    if takes := replayed:
        rate_hz = None if flags.labels else replayed[0].rate_hz
        takes = replayed + encoders.kindred_takes(session.workspace, flags.asked, rate_hz)
    input, features = _from_takes(flags, takes) if takes else _from_sensor(session, flags)
    unlabelled = not flags.labels and len({take.label for take in takes}) <= 1
    if unlabelled and encoders.shows_machine(input, features, flags.asked):
        return calibrated(session, replace(flags, features="vibration"), replayed)
    session.client.keep_alarm(input)
    return _design(session, flags, input, features, on_board=True)


def _from_takes(flags: CalibrateFlags, takes: list[Take]) -> tuple[Input, Array]:
    """An input that suits these takes, and the features of a fair sample of their windows."""
    input = fit_input(takes, flags.asked, labelled=bool(flags.labels))
    count = int(np.clip(_MOST_SAMPLES // input.window, 8, CALIBRATION_VECTORS))
    return input, input.extract(np.concatenate(evenly(cut(takes, input), count)))


def _from_sensor(session: Session, flags: CalibrateFlags) -> tuple[Input, Array]:
    """An input that suits the sensor, and features of what is shown to it."""
    client, labels = session.client, flags.labels
    sensor = require_sensor(client.status())
    input, rate_hz = sensor_input(sensor, flags.asked, bool(labels)), sensor["rate_hz"]
    session.client.keep_alarm(input)
    shown = [*map(repr, labels)] or [
        "everything that the board should know, or let the machine run"
    ]
    seconds = flags.seconds or (_BRIEF_S if labels else _UNLABELLED_S)
    seconds = max(seconds, input.front_end.fewest_windows * input.window / rate_hz)
    share = max(1, CALIBRATION_VECTORS // len(shown))
    # A brief look needs close windows to give enough vectors; a long one keeps only some.
    samples = max(seconds * rate_hz - input.window, 0)
    hop = int(np.clip(math.ceil(samples / share), max(1, input.window // 8), input.window))
    if input.front_end.picks_window or (client.armed() and not session.disarm):
        hop = input.hop
    looking, count, kept = replace(input, hop=hop), int(samples // hop) + 1, []
    with slots.with_window_shape(client, looking):
        for what in shown:
            session.reporter.count_down(f"Calibrating: show {what}, for {seconds:g} s.")
            kept += _hear(session, looking, count)[:: math.ceil(count / share)][:share]
    return input, np.array(kept, np.int16).reshape(-1, input.n_features)


def _hear(session: Session, input: Input, count: int) -> list[Array]:
    """The features of at least `count` of the board's next windows."""
    rows: list[Array] = []
    stream = RecordStream(session.client, messages.FEATURES, 2 * input.n_features, input)
    with session.meter("Calibrating") as show, stream:
        for records in stream:
            rows += [np.frombuffer(record.content, "<i2") for record in records]
            show(min(1, len(rows) / count), stream)
            if len(rows) >= count:
                break
    return rows


def _only_sketches(session: Session, flags: CalibrateFlags, input: Input) -> bool:
    """Whether a machine is being calibrated in a folder whose takes need their own encoder."""
    taught = session.workspace.takes or session.workspace.tallies()
    return input.front_end.for_machine and bool(taught) and not (flags.labels or flags.again)


def _design(
    session: Session, flags: CalibrateFlags, input: Input, features: Array, on_board: bool
) -> Encoder:
    workspace, sketcher = session.workspace, None
    encoder = design_encoder(input, features, seed=flags.seed, method=flags.method)
    if not (flags.labels and encoders.spares_sketcher(workspace, input)):
        sketcher = design_sketcher(input, features, seed=flags.seed, far=flags.far)
        workspace.replace("sketcher", sketcher)
    if not _only_sketches(session, flags, input):
        for take in workspace.takes.all():  # what the old encoder made is set aside, never deleted
            if take.samples is None and take.encoder != encoder.hash:
                workspace.takes.remove(take)
        workspace.retire_tallies()
        workspace.replace("encoder", encoder)  # last: a folder that has it counts as calibrated
    if on_board and sketcher:
        slots.start_sketching(session.client, workspace, sketcher)
    session.reporter.say(
        f"Calibrated on {len(features)} windows of {input.window} x {input.channels} samples: "
        f"{input.n_features} features become {encoder.n_bits} bits."
    )
    return encoder
