"""`connect` and `Board`, whose methods call the commands of the same names."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bitgist._board import doctor, sensors
from bitgist._board.client import Client, malformed
from bitgist._classify.sound_repeats import windows_of
from bitgist._cluster.baseline import Centroids
from bitgist._commands import deploy
from bitgist._commands.deploy import Deployed, Reading
from bitgist._commands.evaluate import evaluate, judge
from bitgist._commands.session import Reporter, Session
from bitgist._core.arrays import Array
from bitgist._core.model import Model
from bitgist._core.sketch import Sketch
from bitgist._errors import LEAST, MOST, BitgistError
from bitgist._folder.workspace import read_stored
from bitgist._importers.table import ReadOptions
from bitgist_shared.container import FormatError

_FEATURES = (None, "summary", "motion", "sound", "vibration", "process")

Result = dict[str, Any]
_Path = str | Path


def require_positive(kind: type, **values: Any) -> None:
    for name, value in values.items():
        if value is not None and not (isinstance(value, kind) and LEAST <= value <= MOST):  # type: ignore[operator]
            whole = "whole " * (kind is Integral)
            raise BitgistError(
                f"{name} must be a {whole}number above 0, up to {MOST:g}, not {value!r}"
            )


def checked_features(name: str | None) -> str | None:
    if name not in _FEATURES:
        raise BitgistError(f"features must be one of {_FEATURES}, not {name!r}")
    return name


def optional_path(path: str | Path | None) -> Path | None:
    return None if path is None else Path(path)


def require_order(X: object, taught: Sequence[str], exact: bool = False) -> None:
    """Unless `exact`, columns may have names of their own, as long as none is a taught one."""
    columns = list(getattr(X, "columns", taught))
    named = all(isinstance(name, str) for name in columns)
    if columns != list(taught) and ((exact and named) or set(columns) & set(taught)):
        raise BitgistError(
            f"the columns must be those that the model was fitted on, in their order: "
            f"{', '.join(taught[:9])}{', ...' * (len(taught) > 9)}"
        )


def numbers(X: ArrayLike) -> Array:
    array = np.asarray(X)
    return array if array.dtype.kind in "iubf" else array.astype(float)


def parsed_model(blob: bytes) -> Model:
    try:
        return Model.from_bytes(blob)
    except FormatError as error:
        raise BitgistError(f"the model is {error}") from None


def connect(port: str | None = None, *, folder: _Path | None = None) -> "Board":
    """Open a board. Use the result in a `with` block, or close it.

    Parameters
    ----------
    port : str or None, default=None
        A serial device, a pyserial URL, or "virtual". None finds the one attached board.
    folder : str, Path or None, default=None
        The working folder, as `-C` gives it to a command. Takes, models and snapshots are kept
        there, and so is the virtual board's flash. Without one the virtual board starts blank,
        and the methods whose results would be lost are refused.

    Returns
    -------
    Board
    """
    return Board(port, folder=folder)


class Board:
    """A connected board, as `connect` gives it.

    A method that has the name of a command returns what that command prints with `--json`. Its
    notes go to the logger "bitgist", and its warnings to Python's `warnings`.

    Parameters
    ----------
    port, folder : optional
        As for `connect`.

    Attributes
    ----------
    latency_us : float or None
        The board's median time from window to label, in microseconds, during the last call of
        `predict` or `follow`.
    """

    def __init__(self, port: str | None = None, *, folder: _Path | None = None) -> None:
        self.latency_us: float | None = None
        self._model: Model | None = None
        self._keeps = folder is not None
        self._audience = _Cued()
        self._live = ExitStack()
        with ExitStack() as stack:
            if folder is None:
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="bitgist-"))
            session = stack.enter_context(closing(Session(Path(folder), port, self._audience)))
            _ = session.client  # so that a board that is not there fails here
            self._open: Session | None = session
            self._resources = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the port. A real board goes on alone."""
        self._open = None
        with self._resources:
            self._live.close()

    def doctor(self) -> Result:
        """Check the firmware, kernels, sensor, achieved rate and memory.

        Returns
        -------
        dict
            `ok`, `tier`, and `checks`, each with its `name`, `result`, `detail` and `remedy`.
        """
        wiring = sensors.load_settings(self._session.workspace.folder / sensors.SETTINGS_FILE) or {}
        checks = list(doctor.examine(self._client.status, wiring))
        return {
            "ok": all(check.result != "failed" for check in checks),
            "tier": self._client.status()["tier"],
            "checks": [check._asdict() for check in checks],
        }

    def calibrate(
        self,
        *labels: str,
        seconds: float | None = None,
        features: str | None = None,
        again: bool = False,
        replay: _Path | None = None,
        cue: Callable[[str], object] = print,
        disarm: bool = False,
    ) -> Result:
        """Design the folder's encoders from a short look at every class, or at a machine at work.

        Parameters
        ----------
        *labels : str
            The classes to show, in turn. Give none for a machine.
        seconds : float or None, default=None
            For each label. None means 5, or 30 without labels.
        features : {"summary", "sound", "vibration", "process"} or None, default=None
            The front end. None chooses, but never "vibration".
        again : bool, default=False
            Calibrate even if that sets aside takes that were recorded as codes.
        replay : str, Path or None, default=None
            A file or folder for the virtual board's sensor to play.
        cue : callable, default=print
            Gets each instruction for the person who holds the board.
        disarm : bool, default=False
            Go on even if that stops the board's alarm, which is otherwise refused.
        """
        from bitgist._commands.calibrate import CalibrateFlags, calibrate

        require_positive(Real, seconds=seconds)
        flags = CalibrateFlags(
            labels,
            seconds,
            replay=optional_path(replay),
            features=checked_features(features),
            again=again,
        )
        self._audience.listener = cue
        with self._disarming(disarm):
            return calibrate(self._keeping("calibrate"), flags, ReadOptions())

    def record(
        self,
        *labels: str,
        seconds: float | None = None,
        takes: int | None = None,
        events: bool = False,
        raw: bool = False,
        tally: bool = False,
        replay: _Path | None = None,
        cue: Callable[[str], object] = print,
        disarm: bool = False,
    ) -> Result:
        """Record takes into the folder, calibrating first if it must.

        Parameters
        ----------
        *labels : str
            The classes to record, in turn.
        seconds : float or None, default=None
            The length of each take. None means 15, or all that is replayed.
        takes : int or None, default=None
            How many of each label. None means 2, 1 with `seconds`, or 10 with `events`.
        events : bool, default=False
            Record things that happen once, with a cue for each repeat.
        raw : bool, default=False
            Keep the samples, where the board would send only bits.
        tally : bool, default=False
            Count patterns on the board, for as long as you like.
        replay : str, Path or None, default=None
            A file or folder for the virtual board's sensor to play.
        cue : callable, default=print
            Gets each instruction for the person who holds the board. A take begins when it
            returns, so it may wait for a key.
        disarm : bool, default=False
            Go on even if that stops the board's alarm, which is otherwise refused.
        """
        from bitgist._commands.record import RecordFlags, record

        require_positive(Real, seconds=seconds)
        require_positive(Integral, takes=takes)
        ways = [way for way, on in {"events": events, "raw": raw, "tally": tally}.items() if on]
        if not labels or len(ways) > 1:
            raise BitgistError("record takes a label or more, and one of events, raw and tally")
        way = ways[0] if ways else "codes"
        flags = RecordFlags(labels, seconds, optional_path(replay), takes=takes, way=way)
        self._audience.listener = cue
        with self._disarming(disarm):
            return record(self._keeping("record"), flags)

    def train(
        self,
        *,
        budget: int | None = None,
        features: str | None = None,
        events: bool | None = None,
        background: Sequence[str] = (),
        seed: int = 0,
    ) -> Result:
        """Train the folder's model from its takes, on the host. `deploy` then sends it.

        Parameters
        ----------
        budget : int or None, default=None
            Bytes for the whole model. None means 32,768, or what the board has room for.
        features : {"summary", "motion", "sound", "vibration"} or None, default=None
            The front end. None means "sound" for audio, or else what validates best.
        events : bool or None, default=None
            Whether to teach things that happen once. None goes by how the takes were recorded.
        background : sequence of str, default=()
            Classes that never fire, beside none, idle, other, silence and noise.
        seed : int, default=0
            The same takes and seed give the same model.
        """
        from bitgist._commands.train import TrainFlags, train

        require_positive(Integral, budget=budget)
        session = self._keeping("train")
        quiet = [background] if isinstance(background, str) else background
        flags = TrainFlags(budget, None, checked_features(features), events, quiet, seed)
        summary = train(session, flags)
        for warning in summary["warnings"]:
            session.reporter.warn(warning)
        return summary

    def deploy(
        self, model: Model | Centroids | bytes | None = None, *, disarm: bool = False
    ) -> None:
        """Send a model. The board switches only if it computes what the host does.

        Parameters
        ----------
        model : a classifier's `model_`, its bytes, `centroids_`, or None, default=None
            None sends the folder's model and starts the board's sketch, as the command does.
        disarm : bool, default=False
            Go on even if that stops the board's alarm, which is otherwise refused.
        """
        with self._disarming(disarm):
            if model is None:
                self._model = None
                deploy.deploy(self._keeping("deploy without a model"))
            elif isinstance(model, Centroids):
                self._client.install("centroids", model)
            else:
                model = parsed_model(model) if isinstance(model, bytes) else model
                if not isinstance(model, Model):
                    raise BitgistError("deploy takes a fitted classifier's model_, or its bytes")
                self._client.install("model", model)
                self._model = model

    def predict(self, X: ArrayLike) -> Array:
        """Classify each vector or window on the board.

        Parameters
        ----------
        X : array-like of shape (samples, features) or (windows, time, channels)
            In the units that the model was taught in.

        Returns
        -------
        ndarray of shape (samples,)
            Always equal to the classifier's own `predict`.
        """
        model = self._deployed()
        require_order(X, model.columns or model.input.names, exact=bool(model.columns))
        windows = windows_of(model.input, numbers(X))
        verdicts, self.latency_us = judge(self._client, model.input, windows)
        labels = [verdict.best for verdict in verdicts]
        if max(labels, default=0) >= len(model.classes):
            raise malformed("label")
        classes = np.array(model.classes) if model.values is None else model.values
        return np.asarray(classes[np.array(labels, dtype=int)])

    def follow(self, samples: ArrayLike) -> list[Reading]:
        """Run one stream through the board's own decisions. Nothing is added to its sums or log.

        Parameters
        ----------
        samples : array-like of shape (time, channels)
            At the rate and in the units that the model was taught in.

        Returns
        -------
        list of dict
            What `watch` would yield if the sensor gave these samples. If the model knows no
            rate, `time` counts samples.
        """
        deployed = Deployed.on(self._client, self._session.workspace)
        input = deployed.input
        require_order(samples, input.names)
        stream = numbers(samples)
        stream = stream[:, None] if stream.ndim == 1 else stream
        if stream.shape[1:] != (input.channels,):
            raise BitgistError(
                f"the samples have shape {stream.shape}, but (any, {input.channels}) is needed"
            )
        verdicts, times = self._client.follow(input.quantise(stream))
        self.latency_us = float(np.median(times)) if times else None
        timed = ((verdict, verdict.clock / (input.rate_hz or 1)) for verdict in verdicts)
        return list(deployed.readings(timed))

    def watch(self, count: int | None = None, *, replay: _Path | None = None) -> Iterator[Reading]:
        """Yield what the board decides from its own sensor, as it happens.

        Parameters
        ----------
        count : int or None, default=None
            Stop after this many. None goes on until the loop is left or the replay ends.
        replay : str, Path or None, default=None
            A file or folder for the virtual board's sensor to play.

        Yields
        ------
        dict
            One for each label, or with an events model for each event: `time`, `label`,
            `confidence`, `event`, `alarm` and `level`; with centroids `state` and `anomaly`.
        """
        require_positive(Integral, count=count)
        self._live.close()
        readings = deploy.watch(self._session, count, optional_path(replay)).readings
        with ExitStack() as self._live:  # which `close` ends, if a loop is left half way
            yield from self._live.enter_context(closing(readings))

    def evaluate(self, *paths: _Path, limit: int | None = None) -> Result:
        """Score the deployed model on labelled files, on the board and compared with the host.

        Parameters
        ----------
        *paths : str or Path
            Files or folders, as `bitgist import` reads them.
        limit : int or None, default=None
            At most this many windows, or takes of events, spread over the files.
        """
        require_positive(Integral, limit=limit)
        files, options = list(map(Path, paths)), ReadOptions(part="test")
        return evaluate(self._session, files, options, limit, self._deployed())

    def sketch(self, *, replay: _Path | None = None, disarm: bool = False) -> Sketch:
        """Pull the board's running sums, and keep them in the folder as a snapshot.

        Parameters
        ----------
        replay : str, Path or None, default=None
            A file or folder for the virtual board's sensor to play first.
        disarm : bool, default=False
            Go on even if that stops the board's alarm, which is otherwise refused.

        Returns
        -------
        sketch
            Its `to_bytes()` is a file for `bitgist merge`, `cluster` and `drift`.
        """
        from bitgist._commands.sketch import sketch

        with self._disarming(disarm):
            kept = sketch(self._session, replay=optional_path(replay))
        pulled: Sketch = read_stored(Path(kept["path"]))
        return pulled

    def cluster(
        self,
        k: int | None = None,
        *,
        deploy: bool = False,
        names: Sequence[str] | None = None,
        pin: str | int | None = None,
        disarm: bool = False,
    ) -> Result:
        """Find the states in the folder's latest snapshot, on the host.

        Parameters
        ----------
        k : int or None, default=None
            How many states. None lets the sketch suggest a number.
        deploy : bool, default=False
            Have the board report these states, and arm its alarm.
        names : sequence of str or None, default=None
            A name for each state, the commonest first.
        pin : str, int or None, default=None
            The pin that goes high during an alarm: a number, or a name such as "LED".
        disarm : bool, default=False
            Go on even if that stops the board's alarm, which is otherwise refused.
        """
        from bitgist._commands.cluster import ClusterFlags, cluster

        require_positive(Integral, k=k)
        session, pin = self._keeping("cluster"), None if pin is None else str(pin)
        with self._disarming(disarm):
            found = cluster(session, ClusterFlags(k=k, deploy=deploy, names=names, pin=pin))
        for warning in found["warnings"]:
            session.reporter.warn(warning)
        return found

    def alarms(self) -> Result:
        """Pull the board's log. Each of `alarms` has its `start`, `end`, `state` and `cause`."""
        from bitgist._commands.alarms import alarms

        return alarms(self._session)

    def accept(
        self, name: str | None = None, *, replay: _Path | None = None, undo: bool = False
    ) -> Result:
        """Take what the board has seen lately as healthy too.

        Parameters
        ----------
        name : str or None, default=None
            For the new state.
        replay : str, Path or None, default=None
            A recording to accept in place of what the board has seen.
        undo : bool, default=False
            Take back the last `accept` instead.
        """
        from bitgist._commands.alarms import accept

        if undo and (name or replay):
            raise BitgistError("undo takes neither a name nor a replay")
        return accept(self._keeping("accept"), name=name, replay=optional_path(replay), undo=undo)

    @property
    def _session(self) -> Session:
        if not self._open:
            raise BitgistError("this board has been closed; connect again")
        return self._open

    @property
    def _client(self) -> Client:
        return self._session.client

    @contextmanager
    def _disarming(self, disarm: bool) -> Iterator[None]:
        session = self._session
        session.disarm = disarm
        try:
            yield
        finally:
            session.disarm = False

    def _keeping(self, what: str) -> Session:
        if not self._keeps:
            raise BitgistError(f"{what} needs a working folder; use connect(..., folder=DIR)")
        return self._session

    def _deployed(self) -> Model:
        if self._model is None:
            blob = self._client.read("model")
            if blob is None:
                raise BitgistError("the board has no model; deploy one first")
            self._model = parsed_model(blob)
        if not self._client.holds("model", self._model):
            raise BitgistError("the board is not running its model; deploy it again")
        return self._model


class _Cued(Reporter):
    listener: Callable[[str], object] = print

    def cue(self, text: str) -> None:
        self.listener(text)
