"""`record`: takes from a board, as codes, samples, tallies or cued repeats."""

import time
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bitgist._board.client import Client
from bitgist._board.discovery import find_port, open_port
from bitgist._board.link import LostError
from bitgist._board.stream import Meter, RecordStream, for_sound, require_sensor, sample_stream
from bitgist._classify.codes import outside_calibration, tally_encoder
from bitgist._classify.examples import rate_of
from bitgist._classify.gesture import triples
from bitgist._commands import calibrate, encoders, slots
from bitgist._commands.calibrate import CalibrateFlags
from bitgist._commands.datasets import learner_for
from bitgist._commands.encoders import sensor_input, with_window_shape
from bitgist._commands.session import Session
from bitgist._commands.slots import ensure, fetch, parsed
from bitgist._commands.takes import describe
from bitgist._core.arrays import Array
from bitgist._core.encoder import Encoder
from bitgist._core.input import Input
from bitgist._core.model import BACKGROUND_NAMES
from bitgist._core.tally import Tally
from bitgist._errors import BitgistError
from bitgist._folder.overlaps import recorded_now
from bitgist._folder.takes import Take, TakeStore
from bitgist._folder.windows import Shape, fit_input
from bitgist._folder.workspace import Workspace
from bitgist._importers import listener
from bitgist._importers.admitting import admit
from bitgist._importers.table import ReadOptions
from bitgist._words import Notify
from bitgist_shared import messages

TAKE_S = 15
_SAVE_S = 2
_BLOCK_ROWS = 64
ENDLESS = messages.COUNTER_MASK  # windows: until a replayed recording ends


def raw_input(shape: Input) -> Input:
    """What a board sends samples with: plain windows, if this front end never holds a whole hop."""
    rows = min(shape.hop, _BLOCK_ROWS)
    return shape if shape.layout.step == shape.hop else shape.suited("summary", rows, rows)


REPEATS = 10
BACKGROUND_S = 30
_BLOCK_S = 0.08  # of samples that the board sends at a time
_LARGEST_BLOCK = 256
_LOOK_S = 0.15  # between looks for a repeat
_READY_S = 1.5  # before a cue, for the hand to go back
_REST_S = 0.5  # kept before and after a repeat
_OVER_S = 0.8  # of rest, after which a repeat is over
_PATIENCE_S = 5  # for a repeat to begin
_LONGEST_S = 6  # of a repeat
_FAINTEST = 0.1  # of gravity
_MOST_FAILURES = 5  # in a row
_MOST_BREAKS = 20  # in the samples, before one cue

Entries = list[dict[str, Any]]


@dataclass
class RecordFlags(CalibrateFlags):
    """The flags of `record`. Those of `calibrate` are for a folder that has no encoder yet."""

    takes: int | None = None
    way: str = "codes"  # or raw, tally, events, listen
    baud: int = 115200
    rate: float | None = None
    columns: tuple[str, ...] = ()
    units: tuple[str, ...] = ()

    @property
    def reading(self) -> ReadOptions:
        return ReadOptions(rate=self.rate, columns=self.columns, units=self.units)

    def shown(self, takes: list[Take]) -> dict[str, list[Take]]:
        """Each label gets the takes that carry it; a single label gets all, whatever they carry."""
        shown = {label: [take for take in takes if take.label == label] for label in self.labels}
        if missing := [label for label, own in shown.items() if not own]:
            if len(shown) > 1:
                raise BitgistError(
                    f"{self.replay} has no take labelled {missing[0]!r}; replay a folder with a "
                    "subfolder for each label, or record one label at a time"
                )
            shown = {self.labels[0]: takes}
        return shown

    def turns(self, session: Session) -> Iterator[str]:
        """Labels in rounds, so that no two takes of one are made in one breath.

        It goes on from where an interrupted run of the same plan stopped.
        """
        workspace = session.workspace
        rounds = self.takes or (1 if self.seconds or self.way == "tally" else 2)
        turns = list(self.labels) * rounds
        ways = [self.way == way for way in ("raw", "tally", "listen")]
        plan = {"labels": turns, "way": [self.seconds, *ways]}
        before = workspace.find_json("recording") or {}
        resumed = before.get("plan") == plan and before.get("done") in range(len(turns))
        start = int(before["done"]) if resumed else 0
        if start:
            session.reporter.note(
                f"Going on after the {start} takes that an interrupted run finished."
            )
        for turn in range(start, len(turns)):
            session.reporter.count_down(
                f"Take {turn // len(self.labels) + 1} of {rounds}: show {turns[turn]!r} "
                f"for {self.seconds or TAKE_S:g} s."
            )
            yield turns[turn]
            workspace.save_json("recording", {"plan": plan, "done": turn + 1})
        (workspace.folder / "recording.json").unlink()


@dataclass
class Recorder:
    client: Client
    workspace: Workspace
    encoder: Encoder
    warn: Notify
    played: Sequence[Take] = ()  # what a replay plays: a break in the samples starts the next

    def takes(self, label: str, windows: int, raw: bool, progress: Meter) -> list[Take]:
        """Record this many windows. What has come is on disk within seconds, whatever happens."""
        shape = self.encoder.input
        if not raw:
            stream = RecordStream(self.client, messages.CODES, self.encoder.groups, shape)
        elif (blocks := raw_input(shape)) is shape:
            stream = sample_stream(self.client, shape)
        else:
            with with_window_shape(self.client, blocks):
                count = min(windows * shape.hop // blocks.hop, ENDLESS)
                return self._heard(sample_stream(self.client, blocks), label, count, raw, progress)
        return self._heard(stream, label, windows, raw, progress)

    def _heard(
        self, stream: RecordStream, label: str, windows: int, raw: bool, progress: Meter
    ) -> list[Take]:
        source = recorded_now()
        done: list[Take] = []
        rows: list[bytes] = []
        saved: Take | None = None

        def save(finish: bool) -> None:
            nonlocal saved
            if rows:
                take = self._take(label, rows, raw)
                if self.played:
                    origin = self.played[min(len(done), len(self.played) - 1)]
                    take = replace(take, source=origin.source, group=origin.group)
                else:
                    # Lost samples cut a raw take into pieces, too alike to test each other.
                    take = replace(take, source=source, group=source if raw else "")
                if saved:
                    self.workspace.takes.replace(saved, take)
                elif not self.workspace.takes.add(take):
                    self.warn(f"a take of {label!r} is the same as one that is already stored")
                    finish = True
                saved = take
                if finish:
                    done.append(take)
                    rows.clear()
                    saved = None

        heard, saved_at = 0, time.monotonic()
        try:
            with stream:
                for records in stream:
                    for record in records[: windows - heard]:
                        if not record.follows and (raw or self.played):
                            save(finish=True)
                        rows.append(record.content)
                        heard += 1
                    progress(heard / windows, stream)
                    if heard == windows:
                        break
                    if not self.played and time.monotonic() > saved_at + _SAVE_S:
                        save(finish=False)
                        saved_at = time.monotonic()
            save(finish=True)
        finally:
            # A replay can be played again, and its start would then be stored twice.
            if not self.played:
                save(finish=True)
            self._report(stream)
        return done

    def tally(self, label: str, windows: int, progress: Meter) -> int:
        """Have the board count this many windows, and return how many it did."""
        self.collect_tally()
        ensure(self.client, "tallier", tally_encoder(self.encoder))
        counted, ended = 0, False
        while counted < windows and not ended:
            stream = RecordStream(self.client, messages.TICKS, 0, self.encoder.input)
            self.client.start_tally(label, windows - counted)
            try:
                ended = self._follow(stream, counted, windows, progress)
            except LostError:
                raise  # the tally waits on the board for the next run
            except BaseException:
                self.collect_tally()
                raise
            counted += self.collect_tally()
            self._report(stream)
        return counted

    def collect_tally(self) -> int:
        """Move the board's tally, if it has one, into the folder. Returns its windows."""
        windows = 0
        if blob := self.client.read("tally"):
            tallier = fetch(self.client, self.workspace, "tallier", Encoder.from_bytes)
            if tallier:
                tally = parsed("tally", lambda blob: Tally.from_board(tallier, blob), blob)
                windows = int(tally.windows.sum())
                if tallier.hash == tally_encoder(self.encoder).hash:
                    self.workspace.add_tally(tally)
                else:
                    path = self.workspace.retire(f"tally-{tallier.hash}-{windows}", tally)
                    self.warn(f"the board held a tally of another encoder; it is kept as {path}")
        self.client.drop("tally")
        return windows

    def _follow(self, stream: RecordStream, counted: int, windows: int, progress: Meter) -> bool:
        """Wait while the board counts. True when a replayed recording has ended."""
        with stream:
            for records in stream:
                counted += len(records)
                progress(min(1, counted / windows), stream)
                if counted + stream.lost >= windows or stream.restarts:
                    stream.lost = 0  # only the news of them was lost
                    return False
        return True

    def _take(self, label: str, rows: list[bytes], raw: bool) -> Take:
        shape, data = self.encoder.input, b"".join(rows)
        if raw:
            return take_of(label, shape, np.frombuffer(data, "<i2").reshape(-1, shape.channels))
        codes = np.frombuffer(data, np.uint8).reshape(len(rows), -1)
        return replace(take_of(label, shape, None), codes=codes, encoder=self.encoder.hash)

    def _report(self, stream: RecordStream) -> None:
        for trouble in stream.troubles():
            self.warn(trouble)


def take_of(label: str, input: Input, integers: Array | None) -> Take:
    """A take of samples as a board held them, in the input's units again."""
    return Take(
        label,
        None if integers is None else integers / np.array(input.scale) + np.array(input.offset),
        names=input.names or ("",) * input.channels,
        units=input.units,
        rate_hz=input.rate_hz,
        vectors=input.vectors,
    )


def in_blocks(input: Input) -> Input:
    """The same samples, as a board is to send them for `RepeatRecorder`."""
    if input.vectors or not input.rate_hz:
        raise BitgistError("events need samples at a known rate; replay files with a time column")
    block = int(np.clip(round(_BLOCK_S * rate_of(input)), 2, _LARGEST_BLOCK))
    return input.suited("summary", block, block)


@dataclass
class RepeatRecorder:
    """Stores a take for each repeat as it ends. All timing is by the sample clock."""

    client: Client
    store: TakeStore
    input: Input  # from `in_blocks`
    tell: Notify  # cues, and how each repeat went
    warn: Notify
    played: Sequence[Take] = ()  # what a replay plays: a break in the samples starts the next
    failures: Counter[str] = field(default_factory=Counter)  # how many were missed, and cut

    @property
    def _is_sound(self) -> bool:
        return take_of("", self.input, None).is_sound

    @property
    def resting(self) -> str:
        """What a person is to do between repeats."""
        return "keep quiet" if self._is_sound else "hold still"

    def record(self, label: str, repeats: int | None, seconds: float | None) -> list[Take]:
        """A background is recorded for `seconds`. None means the usual, or all that is replayed."""
        self._label, self._takes, self._origin = label, list[Take](), 0
        if self._is_sound:
            self.input = for_sound(self.client, self.input)
        with with_window_shape(self.client, self.input), closing(self._blocks()) as blocks:
            if label.lower() in BACKGROUND_NAMES:
                self._background(blocks, seconds or (np.inf if self.played else BACKGROUND_S))
                finished = True
            else:
                finished = self._repeats(blocks, repeats or (None if self.played else REPEATS))
        if not finished or not self._takes:
            raise BitgistError(
                f"no {'further ' * bool(self._takes)}repeat of {label!r} with a start and an end "
                f"came; {self.resting} until the cue, do it once, and {self.resting} again"
            )
        return self._takes

    def _blocks(self) -> Generator[Array | None, None, None]:
        """Samples as they come, and None where some were lost or a replayed take ended."""
        input, first = self.input, True
        stream = sample_stream(self.client, input)
        try:
            with stream:
                for record in (record for records in stream for record in records):
                    if not record.follows and not first:
                        yield None
                        self._origin += 1
                    first = False
                    yield np.frombuffer(record.content, "<i2").reshape(-1, input.channels)
            yield None
        finally:
            for trouble in stream.troubles():
                self.warn(trouble)

    def _background(self, blocks: Iterator[Array | None], seconds: float) -> None:
        ideas = "Talk, type, shut a door." if self._is_sound else "Handle it, move, put it down."
        self.tell(f"{self._label}: now do whatever should not fire. {ideas}")
        held: list[Array] = []
        left = seconds * rate_of(self.input)
        try:
            for block in blocks:
                if block is not None:
                    held.append(block)
                    if (left := left - len(block)) <= 0:
                        break
                elif held:
                    self._keep(np.concatenate(held))
                    held = []
        finally:
            if held:
                self._keep(np.concatenate(held))

    def _repeats(self, blocks: Iterator[Array | None], wanted: int | None) -> bool:
        """False if it gave up."""
        failed, whole = 0, bool(self.played)
        samples = np.empty((0, self.input.channels), np.int16)
        while len(self._takes) != wanted:
            if not self.played:  # a recording heeds no cue
                samples = self._get_ready(blocks)
            number = f"{len(self._takes) + 1}" + f" of {wanted}" * bool(wanted)
            if not self.played:
                self.tell(f"{self._label} {number}: now")
            if not (attempt := self._attempt(blocks, samples, whole)):
                break
            outcome, words, samples, whole = attempt
            if outcome:
                self.tell(f"{self._label} {number}: {outcome}, {words}")
                failed = 0 if outcome == "kept" else failed + 1
                self.failures[outcome] += outcome != "kept"
            if failed == _MOST_FAILURES and not self.played:
                return False
        return True

    def _get_ready(self, blocks: Iterator[Array | None]) -> Array:
        """Let some time pass, and return the last of its samples."""
        held = [np.empty((0, self.input.channels), np.int16)]
        breaks = 0
        for block in blocks:
            if (breaks := breaks + (block is None)) > _MOST_BREAKS:
                raise BitgistError(
                    "samples keep being lost, so no repeat could be recorded whole; close programs "
                    "that keep this computer busy, and see what `bitgist doctor` says"
                )
            held = held[:1] if block is None else [*held, block]
            if len(held) * self.input.hop > self._rows(_READY_S):
                break
        return np.concatenate(held)[-self._rows(_REST_S) :]

    def _attempt(
        self, blocks: Iterator[Array | None], samples: Array, whole: bool
    ) -> tuple[str, str, Array, bool] | None:
        """Listen for one repeat. `whole` says that these samples begin a replayed take.

        Gives the outcome and its reason, and `samples` and `whole` for the next attempt.
        """
        looked = 0
        for block in blocks:
            if block is None:
                return *self._at_break(samples, whole), samples[:0], bool(self.played)
            samples = np.concatenate([samples, block])
            if len(samples) < looked + self._rows(_LOOK_S):
                continue
            looked = len(samples)
            start, end = self._first_repeat(samples) or (looked, looked)
            if start == 0 and end == looked:  # stillness and unending motion look alike
                start = looked
            if end + self._rows(_OVER_S) <= looked:
                after = samples[end + self._rows(_REST_S) :]  # beyond the repeat's faint tail
                return *self._judge(samples, start, end, whole), after, False
            if start == looked > self._rows(_PATIENCE_S):
                return "missed", "nothing began and ended", samples[-self._rows(_REST_S) :], False
            if end - start > self._rows(_LONGEST_S):
                return "cut", f"it went on for over {_LONGEST_S} s", samples[:0], False
        return None

    def _at_break(self, samples: Array, whole: bool) -> tuple[str, str]:
        if not self.played:
            return "cut", "samples were lost"
        if not (found := self._first_repeat(samples)):
            return ("missed", "the recording holds no repeat") if whole else ("", "")
        start, end = found
        tight = whole and start < self._rows(_OVER_S)
        if end < len(samples) - self.input.hop or tight:
            return self._judge(samples, start, end, whole)
        return ("cut", "the recording ended before it did") if start else ("", "")

    def _first_repeat(self, samples: Array) -> tuple[int, int] | None:
        found = learner_for(None, self._is_sound).repeats(self.input, samples)
        # In a very still hand, the least wobble stands out.
        least = (
            _FAINTEST * np.abs(samples[:1], dtype=int).max(initial=0) * bool(triples(self.input))
        )
        sizes = (np.ptp(samples[start:end].astype(int), axis=0).max() for start, end in found)
        return next((each for each, size in zip(found, sizes, strict=True) if size >= least), None)

    def _judge(self, samples: Array, start: int, end: int, whole: bool) -> tuple[str, str]:
        if start == 0 and not whole:
            return "cut", "it began before the cue"
        rest = self._rows(_REST_S)
        self._keep(samples[max(0, start - rest) : end + rest])
        return "kept", f"{(end - start) / rate_of(self.input):.1f} s"

    def _keep(self, samples: Array) -> None:
        take = replace(
            take_of(self._label, self.input, samples), events=True, source=recorded_now()
        )
        if self.played:
            origin = self.played[min(self._origin, len(self.played) - 1)]
            take = replace(take, source=origin.source, group=origin.group)
        if not self.store.add(take):
            self.warn(f"a take of {self._label!r} is the same as one that is already stored")
        self._takes.append(take)

    def _rows(self, seconds: float) -> int:
        return round(seconds * rate_of(self.input))


def record(session: Session, flags: RecordFlags) -> dict[str, Any]:
    """What `record --json` prints. A folder that has no encoder yet is calibrated first."""
    if flags.way == "listen":
        return {"takes": list(map(describe, listen(session, flags)))}
    if flags.way == "events":
        return record_events(session, flags)
    if encoder := session.workspace.find("encoder"):
        Shape(flags.window, flags.hop).require_fits(encoder.input)
    replayed = session.replayed(flags.replay, flags.reading)
    if encoder:
        session.keep_alarm(raw_input(encoder.input) if flags.way == "raw" else encoder)
    if replayed:
        return {"takes": _from_replay(session, flags, encoder, replayed)}
    return {"takes": _from_sensor(session, flags, encoder)}


def _from_sensor(session: Session, flags: RecordFlags, encoder: Encoder | None) -> Entries:
    rate_hz = require_sensor(session.client.status())["rate_hz"]
    encoder = encoder or calibrate.from_sensor(session, flags, None)
    _prepare(session, session.client, encoder)
    windows = _windows(flags, encoder, flags.seconds or TAKE_S, rate_hz)
    recorder = Recorder(session.client, session.workspace, encoder, session.reporter.warn)
    entries = []
    for label in flags.turns(session):
        entries += _one(session, flags, recorder, label, windows)
    return entries


def _from_replay(
    session: Session, flags: RecordFlags, encoder: Encoder | None, takes: list[Take]
) -> Entries:
    shown = flags.shown(takes)
    encoder = encoder or calibrate.from_replay(session, flags, takes)
    windows = ENDLESS
    if flags.seconds:
        windows = _windows(flags, encoder, flags.seconds, encoder.input.rate_hz or 100)
    entries = []
    for label, own in shown.items():
        replay = session.replay_of(own, encoder.input)
        assert replay
        lengths = map(len, replay.takes)
        played = [t for t, rows in zip(own, lengths, strict=True) if rows >= encoder.input.window]
        with session.playing(replay) as client:
            _prepare(session, client, encoder)
            recorder = Recorder(client, session.workspace, encoder, session.reporter.warn, played)
            entries += _one(session, flags, recorder, label, windows)
    return entries


def _prepare(session: Session, client: Client, encoder: Encoder) -> None:
    workspace, note = session.workspace, session.reporter.note
    if sketcher := encoders.sketcher_for(workspace, encoder.input, note):
        slots.start_sketching(client, workspace, sketcher, note)
    with session.reporter.progress("Sending the encoder") as update:
        slots.ensure(client, "encoder", encoder, update)


def _windows(flags: RecordFlags, encoder: Encoder, seconds: float, rate_hz: float) -> int:
    shape = encoder.input
    # A raw record holds one hop of samples, where a code stands for a whole window.
    first = shape.hop if flags.way == "raw" else shape.window
    if seconds * rate_hz < shape.window:
        raise BitgistError(
            f"a window takes {shape.window / rate_hz:.3g} s; record for longer with --seconds"
        )
    return min(int((seconds * rate_hz - first) // shape.hop) + 1, ENDLESS)


def _one(
    session: Session, flags: RecordFlags, recorder: Recorder, label: str, most: int
) -> Entries:
    tally = flags.way == "tally"
    with session.meter(label) as show:
        takes = [] if tally else recorder.takes(label, most, flags.way == "raw", show)
        counts = [recorder.tally(label, most, show)] if tally else []
    encoder, warnings = recorder.encoder, set()
    for take in takes:
        codes = take.codes
        if codes is None:
            windows = encoder.input.windows(take.samples)  # type: ignore[arg-type]
            codes = encoder.encode(encoder.input.features(windows))
        counts.append(len(codes))
        warnings.add(outside_calibration(encoder, codes) if len(codes) else None)
    if not sum(counts):
        raise BitgistError(
            f"no window of {label!r} came: a take needs {encoder.input.window} samples in a row"
        )
    for warning in sorted(filter(None, warnings))[:1]:
        session.reporter.warn(f"{label!r}: {warning}")
    where = "a tally" if tally else f"{len(takes)} take{'s' * (len(takes) > 1)}"
    session.reporter.say(f"{label}: {sum(counts)} windows in {where}")
    return [{"label": label, "windows": count} for count in counts]


def record_events(session: Session, flags: RecordFlags) -> dict[str, Any]:
    reporter, entries = session.reporter, list[dict[str, Any]]()
    failures: Counter[str] = Counter()

    def record(client: Client, input: Input, label: str, played: list[Take]) -> None:
        recorder = RepeatRecorder(
            client, session.workspace.takes, input, reporter.cue, reporter.warn, played, failures
        )
        if not played:
            advice = f"{recorder.resting.capitalize()} before and after each repeat."
            reporter.count_down(f"Next is {label!r}. {advice}")
        takes = recorder.record(label, flags.takes, flags.seconds)
        reporter.say(f"{label}: {len(takes)} take{'s' * (len(takes) > 1)}")
        entries.extend({"label": label, "windows": 1, "rows": take.rows} for take in takes)

    if replayed := session.replayed(flags.replay, flags.reading):
        with session.notes() as notify:
            input = in_blocks(fit_input(replayed, Shape(), notify))
        session.keep_alarm(input)
        for label, own in flags.shown(replayed).items():
            with session.playing(session.replay_of(own, input)) as client:
                record(client, input, label, own)
    else:
        input = in_blocks(sensor_input(require_sensor(session.client.status()), Shape()))
        session.keep_alarm(input)
        for label in flags.labels:
            record(session.client, input, label, [])
    return {"takes": entries, "missed": failures["missed"], "cut": failures["cut"]}


def listen(session: Session, flags: RecordFlags) -> list[Take]:
    if session.port == "virtual" or flags.replay:
        raise BitgistError("--listen is for a device that prints numbers; name its --port")
    kept: list[Take] = []
    with open_port(session.port or find_port()) as port, session.notes() as notify:
        port.baudrate = flags.baud
        for label in flags.turns(session):
            with session.reporter.progress(label) as update:
                takes, ending = listener.listen(
                    port, label, flags.seconds or TAKE_S, flags.reading, notify, update
                )
            if takes:
                takes, _ = admit(session.workspace.takes, takes, flags.reading, notify)
                session.reporter.say(f"{label}: {sum(take.rows for take in takes)} rows")
                kept += takes
            if ending == "interrupted":
                raise KeyboardInterrupt
            if ending != "done":
                raise BitgistError(
                    f"the device {'fell silent' if ending == 'silent' else 'was unplugged'}; what "
                    "came is kept, so reconnect it and run the command again"
                )
    return kept
