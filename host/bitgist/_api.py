"""`Folder`, `Board` and `connect`, whose methods call the commands of the same names.

docs/python-api.md describes their parameters.
"""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bitgist._board.client import Client, malformed
from bitgist._classify.sound_repeats import windows_of
from bitgist._cluster.baseline import Centroids
from bitgist._commands.deploy import send_model
from bitgist._commands.evaluate import judge
from bitgist._commands.session import ROLE_FLAGS, Reporter, Session
from bitgist._commands.slots import parsed
from bitgist._commands.watch import Deployed, Reading
from bitgist._core.arrays import Array
from bitgist._core.model import Model
from bitgist._core.sketch import Sketch
from bitgist._errors import LEAST, MOST, BitgistError
from bitgist._folder.workspace import read_stored
from bitgist_shared.container import FormatError

Result = dict[str, Any]
_Path = str | Path
_Names = Sequence[str]
_Cue = Callable[[str], object]

_READING = ("label", "rate", "columns", "units", "vectors", "windows", "decimal", "encoding")
_LABELLING = ("label_from", "group_from")

# What the command line's parser does for flags, by the name of the parameter.
_PATHS = ("replay", "image", "ca", "export", "output", "old", "new")
_LISTS = ("background", "healthy", "names", "columns", "units", "windows", *ROLE_FLAGS)
_WHOLE = ("takes", "budget", "count", "limit", "k")
_POSITIVE = (*_WHOLE, "seconds", "rate")
_CHOICES = {
    "features": ("summary", "motion", "sound", "vibration", "process"),
    "only": ("model", "centroids"),
    "decimal": ("point", "comma"),
}


def connect(port: str | None = None, *, folder: _Path | None = None) -> "Board":
    """Open a board. Use the result in a `with` block, or close it."""
    return Board(port, folder=folder)


class Folder:
    """A working folder, with the commands that need no running board.

    Each method returns what its command prints with `--json`. Notes go to the logger "bitgist",
    and warnings to Python's `warnings`. docs/python-api.md describes every parameter.
    """

    def __init__(self, folder: _Path = ".", *, port: str | None = None) -> None:
        self._reporter, self._keeps = _Cued(), True
        self._open: Session | None = Session(Path(folder), port, self._reporter)

    def flash(
        self,
        *,
        board: str | None = None,
        image: _Path | None = None,
        yes: bool = False,
        broker: str | None = None,
        name: str | None = None,
        wifi: str | None = None,
        ca: _Path | None = None,
        allow_plain_password: bool = False,
        new_key: bool = False,
        disarm: bool = False,
        **settings: Any,
    ) -> Result:
        """Install MicroPython if it is absent, then the firmware. What the board stored stays."""
        return self._run("flash:flash", locals(), stores=False)

    def doctor(self, *, thorough: bool = False) -> Result:
        """Check the port, firmware, kernels, sensor, achieved rate and memory."""
        return self._run("hardware:doctor", locals(), stores=thorough)

    def import_files(self, *paths: _Path, dry_run: bool = False, **reading: Any) -> Result:
        """Add takes from files or folders, as `bitgist import` does."""
        if unknown := set(reading) - {*_READING, *_LABELLING, *ROLE_FLAGS}:
            raise BitgistError(f"{min(unknown)} is not one of the options for reading files")
        return self._run("takes:import_files", {"paths": paths, "dry_run": dry_run, **reading})

    def takes(
        self,
        *which: str,
        relabel: str | None = None,
        remove: bool = False,
        export: _Path | None = None,
    ) -> Result:
        """List the takes with these labels or ids, or relabel, remove or export them."""
        if sum((relabel is not None, remove, export is not None)) > 1:
            raise BitgistError("takes does one of relabel, remove and export at a time")
        return self._run("takes:takes", locals())

    def train(
        self,
        *,
        budget: int | None = None,
        features: str | None = None,
        events: bool | None = None,
        background: _Names = (),
        seed: int = 0,
    ) -> Result:
        """Train the folder's model from its takes, on the host. `deploy` then sends it."""
        return self._warn_of(self._run("train:train", locals()))

    def tune(
        self, *paths: _Path, sensitivity: int | None = None, label: str | None = None
    ) -> Result:
        """List what fires at each sensitivity, or set one without training. `deploy` sends it."""
        return self._run("tune:tune", locals() | {"part": "test"})

    def evaluate_alarm(self, *paths: _Path, owner: str | None = None) -> Result:
        """Play files against the baseline. Each of `files` says when and how long it alarmed."""
        return self._run("scorecard:evaluate", locals() | {"part": "test"})

    def tune_alarm(
        self,
        *paths: _Path,
        sensitivity: int | None = None,
        healthy: _Names = (),
        owner: str | None = None,
    ) -> Result:
        """List faults caught against false alarms at each sensitivity, or set one."""
        return self._run("scorecard:tune", locals() | {"part": "test"})

    def drift(
        self, old: _Path | None = None, new: _Path | None = None, *, baseline: bool = True
    ) -> Result:
        """Test whether a stream has changed: between two sketches, or in the latest snapshot."""
        return self._run("drift:drift", locals())

    def fleet_collect(
        self,
        broker: str,
        *,
        seconds: float | None = None,
        ca: _Path | None = None,
        allow_plain_password: bool = False,
    ) -> Result:
        """Store what boards publish, until `seconds` have passed or Ctrl-C."""
        return self._run("fleet:collect", locals())

    def fleet_status(self, *, thorough: bool = False) -> Result:
        """Rank the collected boards, the most worrying first."""
        return self._run("fleet:status", locals())

    def fleet_deploy(
        self,
        broker: str,
        *,
        names: _Names = (),
        only: str | None = None,
        seconds: float = 30,
        ca: _Path | None = None,
        allow_plain_password: bool = False,
        disarm: bool = False,
    ) -> Result:
        """Send the folder's model and centroids to boards. Each of `boards` has its `result`."""
        return self._run("fleet:deploy", locals())

    def fleet_accept(
        self,
        name: str,
        broker: str | None = None,
        *,
        ca: _Path | None = None,
        allow_plain_password: bool = False,
    ) -> Result:
        """Have a board take the state that has raised its alarm as healthy."""
        return self._run("fleet:accept", locals())

    def fleet_export(self, output: _Path) -> Result:
        """Write each collected board's sketch as a file."""
        return self._run("fleet:export", locals())

    def fleet_forget(self, name: str) -> Result:
        """Retire a board, and drop what was collected from it."""
        return self._run("fleet:forget", locals())

    @property
    def _session(self) -> Session:
        if not self._open:
            raise BitgistError("this board has been closed; connect again")
        return self._open

    def _run(self, command: str, arguments: Mapping[str, Any], stores: bool = True) -> Result:
        """Run a command's function. One that `stores` anything needs a folder that lasts."""
        given = {name: _checked(name, value) for name, value in arguments.items()}
        if stores and not self._keeps:
            name = command.partition(":")[2]
            raise BitgistError(f"{name} needs a working folder; use connect(..., folder=DIR)")
        self._reporter.listener = given.get("cue", print)
        with self._disarming(given.get("disarm", False)) as session:
            result: Result = session.run(f"_commands.{command}", given)
        return result

    @contextmanager
    def _disarming(self, disarm: bool) -> Iterator[Session]:
        session = self._session
        session.disarm = disarm
        try:
            yield session
        finally:
            session.disarm = False

    def _warn_of(self, result: Result) -> Result:
        for warning in result["warnings"]:
            self._reporter.warn(warning)
        return result


class Board(Folder):
    """A connected board, as `connect` gives it, with all the methods of its `Folder`.

    `latency_us` is its median time from window to label in the last `predict` or `follow`.
    """

    def __init__(self, port: str | None = None, *, folder: _Path | None = None) -> None:
        self.latency_us: float | None = None
        self._model: Model | None = None
        self._live = ExitStack()
        with ExitStack() as stack:
            if not (keeps := folder is not None):
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="bitgist-"))
            super().__init__(folder or ".", port=port)
            stack.enter_context(closing(self._session))
            _ = self._client  # so that a board that is not there fails here
            self._keeps, self._resources = keeps, stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the port. A real board goes on alone."""
        self._open = None
        with self._resources:
            self._live.close()

    def calibrate(
        self,
        *labels: str,
        seconds: float | None = None,
        features: str | None = None,
        again: bool = False,
        replay: _Path | None = None,
        cue: _Cue = print,
        disarm: bool = False,
    ) -> Result:
        """Design the folder's encoders from a short look at every class, or at a machine."""
        return self._run("calibrate:calibrate", locals())

    def record(
        self,
        *labels: str,
        seconds: float | None = None,
        takes: int | None = None,
        events: bool = False,
        raw: bool = False,
        tally: bool = False,
        replay: _Path | None = None,
        cue: _Cue = print,
        disarm: bool = False,
    ) -> Result:
        """Record takes into the folder, calibrating first if it must."""
        ways = [way for way, on in {"events": events, "raw": raw, "tally": tally}.items() if on]
        if not labels or len(ways) > 1:
            raise BitgistError("record takes a label or more, and one of events, raw and tally")
        return self._run("record:record", locals() | {"way": ways[0] if ways else "codes"})

    def deploy(
        self,
        model: Model | Centroids | bytes | None = None,
        *,
        undo: bool = False,
        disarm: bool = False,
    ) -> None:
        """Send a model, by default the folder's. The board proves it before it switches."""
        if model is None:
            self._model = None
            self._run("deploy:deploy", {"undo": undo, "disarm": disarm}, stores=not undo)
            return
        if undo:
            raise BitgistError("undo goes back to the model before, so it takes no model")
        try:
            model = Model.from_bytes(model) if isinstance(model, bytes) else model
        except FormatError as error:
            raise BitgistError(f"the model is {error}") from None
        if not isinstance(model, Model | Centroids):
            raise BitgistError("deploy takes a fitted classifier's model_, or its bytes")
        with self._disarming(disarm) as session:
            if isinstance(model, Model):
                send_model(session, model)
                self._model = model
            else:
                self._client.install("centroids", model)

    def predict(self, X: ArrayLike) -> Array:
        """Classify each vector or window on the board, exactly as the classifier does."""
        model = self._deployed()
        rows = _numbers(X, model.columns or model.input.names, exact=bool(model.columns))
        windows = windows_of(model.input, rows)
        verdicts, self.latency_us = judge(self._client, model.input, windows)
        labels = [verdict.best for verdict in verdicts]
        if max(labels, default=0) >= len(model.classes):
            raise malformed("label")
        classes = np.array(model.classes) if model.values is None else model.values
        return np.asarray(classes[np.array(labels, dtype=int)])

    def follow(self, samples: ArrayLike) -> list[Reading]:
        """Run one stream through the board's decisions, and return what `watch` would yield."""
        deployed = Deployed.on(self._client, self._session.workspace)
        input = deployed.input
        stream = _numbers(samples, input.names)
        stream = stream[:, None] if stream.ndim == 1 else stream
        if stream.shape[1:] != (input.channels,):
            raise BitgistError(
                f"the samples have shape {stream.shape}, but (any, {input.channels}) is needed"
            )
        verdicts, times = self._client.follow(input.quantise(stream))
        self.latency_us = float(np.median(times)) if times else None
        timed = ((verdict, verdict.clock / (input.rate_hz or 1)) for verdict in verdicts)
        return list(deployed.readings(timed))

    def watch(
        self, count: int | None = None, *, replay: _Path | None = None, near: bool = False
    ) -> Iterator[Reading]:
        """Yield each label or event that the board finds with its own sensor, as it happens."""
        self._live.close()
        watch: Any = self._run("watch:watch", locals(), stores=False)
        with ExitStack() as self._live:  # which `close` ends, if a loop is left half way
            yield from self._live.enter_context(closing(watch.readings))

    def evaluate(self, *paths: _Path, limit: int | None = None) -> Result:
        """Score the deployed model on labelled files, on the board and compared with the host."""
        given = {"paths": paths, "limit": limit, "part": "test", "deployed": self._deployed()}
        return self._run("evaluate:evaluate", given, stores=False)

    def sketch(self, *, replay: _Path | None = None, disarm: bool = False) -> Sketch:
        """Pull the board's running sums, and keep them in the folder as a snapshot."""
        kept = self._run("sketch:sketch", locals(), stores=False)
        pulled: Sketch = read_stored(Path(kept["path"]))
        return pulled

    def cluster(
        self,
        k: int | None = None,
        *,
        deploy: bool = False,
        names: _Names | None = None,
        pin: str | int | None = None,
        disarm: bool = False,
    ) -> Result:
        """Find the states in the folder's latest snapshot, on the host."""
        pin = None if pin is None else str(pin)
        return self._warn_of(self._run("cluster:cluster", locals()))

    def alarms(self) -> Result:
        """Pull the board's log. Each of `alarms` has its `start`, `end`, `state` and `cause`."""
        return self._run("alarms:alarms", {}, stores=False)

    def learn(
        self,
        minutes: float,
        *,
        pin: str | int | None = None,
        danger_pin: str | int | None = None,
        replay: _Path | None = None,
        disarm: bool = False,
    ) -> Result:
        """Have the board learn its machine by itself and arm its alarm, and wait for that."""
        pin, danger_pin = (None if each is None else str(each) for each in (pin, danger_pin))
        return self._run("alarms:learn", locals())

    def accept(
        self, name: str | None = None, *, replay: _Path | None = None, undo: bool = False
    ) -> Result:
        """Take what the board has seen lately as healthy too."""
        return self._run("alarms:accept", locals())

    @property
    def _client(self) -> Client:
        return self._session.client

    def _deployed(self) -> Model:
        if self._model is None:
            blob = self._client.read("model")
            if blob is None:
                raise BitgistError("the board has no model; deploy one first")
            self._model = parsed("model", Model.from_bytes, blob)
        if not self._client.holds("model", self._model):
            raise BitgistError("the board is not running its model; deploy it again")
        return self._model


class _Cued(Reporter):
    listener: _Cue = print

    def cue(self, text: str) -> None:
        self.listener(text)


def _checked(name: str, value: Any) -> Any:
    """An argument as the command line would pass it. Refuses what that would refuse."""
    if value is None:
        return None
    if name in _POSITIVE:
        kind, whole = (Integral, "whole ") if name in _WHOLE else (Real, "")
        if not (isinstance(value, kind) and LEAST <= value <= MOST):  # type: ignore[operator]
            raise BitgistError(
                f"{name} must be a {whole}number above 0, up to {MOST:g}, not {value!r}"
            )
        return value if whole else float(value)
    if name in _CHOICES and value not in _CHOICES[name]:
        raise BitgistError(f"{name} must be one of {_CHOICES[name]}, not {value!r}")
    if name in _LISTS:
        return (str(value),) if isinstance(value, str | int) else tuple(map(str, value))
    if name == "paths":
        return list(map(Path, value))
    return Path(value) if name in _PATHS else value


def _numbers(X: ArrayLike, taught: _Names, exact: bool = False) -> Array:
    """X as an array. Unless `exact`, its columns may have any names that were not taught."""
    columns = list(getattr(X, "columns", taught))
    named = all(isinstance(name, str) for name in columns)
    if columns != list(taught) and ((exact and named) or set(columns) & set(taught)):
        raise BitgistError(
            f"the columns must be those that the model was fitted on, in their order: "
            f"{', '.join(taught[:9])}{', ...' * (len(taught) > 9)}"
        )
    array = np.asarray(X)
    return array if array.dtype.kind in "iubf" else array.astype(float)
