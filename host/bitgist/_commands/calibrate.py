"""`calibrate`: gathering feature vectors from a board, a replay or the folder's takes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bitgist._board.client import Client
from bitgist._board.stream import RecordStream, require_sensor
from bitgist._board.virtual import Replay
from bitgist._classify.codes import design_encoder
from bitgist._cluster.design import CALIBRATION_VECTORS, design_sketcher
from bitgist._commands import encoders, slots
from bitgist._commands.session import Session
from bitgist._core.arrays import Array
from bitgist._core.encoder import Encoder
from bitgist._core.front_ends import named, sketched
from bitgist._core.input import Input
from bitgist._errors import BitgistError
from bitgist._folder.takes import Take, checked_label
from bitgist._folder.windows import Shape, cut, evenly, fit_input, sensor_input
from bitgist._importers.table import ReadOptions
from bitgist_shared import messages

_BRIEF_S, _UNLABELLED_S = 5, 30
_MOST_SAMPLES = 1 << 21  # in all the windows that are calibrated on


@dataclass
class CalibrateFlags:
    """The flags of `calibrate`."""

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
        input, windows = _from_takes(session, flags, stored)
        encoder = _design(session, flags, None, input, input.extract(windows))
    else:
        encoder = calibrated(session, flags, replayed, may_watch=not flags.labels)
    shape, sketcher = encoder.input, workspace.load("sketcher")
    guessed = shape.front_end.for_machine and not flags.features
    if guessed or workspace.find_json("guessed"):
        workspace.save_json("guessed", {"hashes": [encoder.hash, sketcher.hash] * guessed})
    return {
        "encoder": (sketcher if _only_sketches(session, flags, shape) else encoder).hash,
        "bits": encoder.n_bits,
        # A released key: a count, unless --features is given.
        "features": shape.front_end.title if flags.features else shape.n_features,
        "front_end": shape.front_end.title,
        "feature_count": shape.n_features,
        "window": shape.window,
        "hop": shape.hop,
    }


def calibrated(
    session: Session, flags: CalibrateFlags, replayed: list[Take], may_watch: bool = False
) -> Encoder:
    """A new encoder for the folder, from the board's sensor or from takes that it replays.

    With `may_watch`, what turns out to be a machine is looked at again, as one.
    """
    as_machine, note = replace(flags, features="vibration"), session.reporter.note
    if not replayed:
        input, features = _from_sensor(session, flags)
        if may_watch and encoders.shows_machine(input, features, flags.asked, note):
            return calibrated(session, as_machine, replayed)
        return _design(session, flags, session.client, input, features)
    rate_hz = None if flags.labels else replayed[0].rate_hz
    stored = encoders.kindred_takes(session.workspace, flags.asked, rate_hz)
    input, windows = _from_takes(session, flags, replayed + stored)
    unlabelled = may_watch and len({take.label for take in replayed + stored}) == 1
    if unlabelled and encoders.shows_machine(input, input.extract(windows), flags.asked, note):
        return calibrated(session, as_machine, replayed)
    session.keep_alarm(input)
    if input.front_end.for_machine:  # whose windows are too long to play one by one
        return _design(session, flags, session.client, input, input.extract(windows))
    with session.playing(Replay(input, list(windows))) as client:
        with encoders.with_window_shape(client, input):
            features = _hear(session, input, len(windows), CALIBRATION_VECTORS)
        return _design(session, flags, client, input, features)


def _from_sensor(session: Session, flags: CalibrateFlags) -> tuple[Input, Array]:
    """An input that suits the sensor, and features of what is shown to it."""
    client, labels = session.client, flags.labels
    sensor = require_sensor(client.status())
    input, rate_hz = sensor_input(sensor, flags.asked, bool(labels)), sensor["rate_hz"]
    session.keep_alarm(input)
    prompts = [f"show {label!r}" for label in labels] or [
        "show everything that the board should know, or let the machine run"
    ]
    seconds = flags.seconds or (_BRIEF_S if labels else _UNLABELLED_S)
    seconds = max(seconds, input.front_end.fewest_windows * input.window / rate_hz)
    share = max(1, CALIBRATION_VECTORS // len(prompts))
    # A brief look needs close windows to give enough vectors; a long one keeps only some.
    samples = max(seconds * rate_hz - input.window, 0)
    hop = int(np.clip(math.ceil(samples / share), max(1, input.window // 8), input.window))
    if input.front_end.picks_window or (client.armed() and not session.disarm):
        hop = input.hop
    looking, heard = replace(input, hop=hop), []
    with encoders.with_window_shape(client, looking):
        for prompt in prompts:
            session.reporter.count_down(f"Calibrating: {prompt}, for {seconds:g} s.")
            heard.append(_hear(session, looking, int(samples // hop) + 1, share))
    return input, np.concatenate(heard)


def _from_takes(session: Session, flags: CalibrateFlags, takes: list[Take]) -> tuple[Input, Array]:
    """An input that suits these takes, and a fair sample of their windows."""
    with session.notes() as notify:
        input = fit_input(takes, flags.asked, notify, calibrating=True, taught=bool(flags.labels))
        count = int(np.clip(_MOST_SAMPLES // input.window, 8, CALIBRATION_VECTORS))
        return input, np.concatenate(evenly(cut(takes, input, notify), count))


def _hear(session: Session, input: Input, count: int, keep: int) -> Array:
    """The features of at most `keep` of the board's next `count` windows, evenly spaced."""
    rows: list[bytes] = []
    heard, stride = 0, -(-count // keep)
    stream = RecordStream(session.client, messages.FEATURES, 2 * input.n_features, input)
    with session.meter("Calibrating") as show, stream:
        for records in stream:
            rows += [record.content for record in records[-heard % stride :: stride]]
            heard += len(records)
            show(min(1, heard / count), stream)
            if heard >= count:
                break
    return np.frombuffer(b"".join(rows[:keep]), "<i2").reshape(-1, input.n_features)


def _only_sketches(session: Session, flags: CalibrateFlags, input: Input) -> bool:
    """Whether a machine is being calibrated in a folder whose takes need their own encoder."""
    taught = session.workspace.takes.all() or session.workspace.tallies()
    return input.front_end.for_machine and bool(taught) and not (flags.labels or flags.again)


def _design(
    session: Session, flags: CalibrateFlags, client: Client | None, input: Input, features: Array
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
    if client and sketcher:
        slots.start_sketching(client, workspace, sketcher, session.reporter.note)
    session.reporter.say(
        f"Calibrated on {len(features)} windows of {input.window} x {input.channels} samples: "
        f"{input.n_features} features become {encoder.n_bits} bits."
    )
    return encoder
