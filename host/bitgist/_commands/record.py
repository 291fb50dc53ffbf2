"""`record`: takes from a board, as codes, samples, tallies or cued repeats."""

import time
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, replace
from itertools import islice, takewhile
from typing import Any

import numpy as np

from bitgist._board.discovery import find_port, open_port
from bitgist._board.link import LostError
from bitgist._board.stream import Meter, RecordStream, for_sound, require_sensor, sample_stream
from bitgist._classify.codes import outside_calibration, tally_encoder
from bitgist._classify.examples import rate_of
from bitgist._classify.gesture_augment import triples
from bitgist._commands import encoders, slots
from bitgist._commands.calibrate import CalibrateFlags, calibrated
from bitgist._commands.clips import learner_for
from bitgist._commands.live import Monitor, keep
from bitgist._commands.session import Session
from bitgist._commands.takes import describe
from bitgist._commands.watch import Deployed
from bitgist._core.arrays import Array
from bitgist._core.encoder import Encoder
from bitgist._core.input import Input
from bitgist._core.model import is_background
from bitgist._core.tally import Tally
from bitgist._errors import BitgistError
from bitgist._folder.inputs import Shape, fit_input, in_blocks, sensor_input
from bitgist._folder.overlaps import recorded_now
from bitgist._folder.takes import Take
from bitgist._folder.windows import take_of
from bitgist._importers import listener
from bitgist._importers.admitting import admit
from bitgist._importers.table import ReadOptions
from bitgist._words import counted, note
from bitgist_shared import messages

Blocks = Iterator[Array | None]  # the rows of each record, and None at each break

ENDLESS = messages.COUNTER_MASK  # records: until a replayed recording ends

_TAKE_S, _BACKGROUND_S, _REPEATS = 15, 30, 10  # unless flags say otherwise
_BLOCK_ROWS = 64  # of samples that the board sends at a time, where a hop is too many
_SAVE_S = 2
_LOOK_S = 0.15  # between looks for a repeat
_READY_S = 1.5  # before a cue, for the hand to go back
_REST_S = 0.5  # kept before and after a repeat
_OVER_S = 0.8  # of rest, after which a repeat is over
_PATIENCE_S = 5  # for a repeat to begin
_LONGEST_S = 6  # of a repeat
_FAINTEST = 0.1  # of gravity
_MOST_FAILURES = 5  # in a row
_MOST_BREAKS = 20  # in the samples, before one cue


@dataclass
class RecordFlags(CalibrateFlags):
    """The flags of `record`. Those of `calibrate` are for a folder that has no encoder yet."""

    takes: int | None = None
    way: str = "codes"  # or raw, tally, events, fires, listen
    baud: int = 115200


def record(session: Session, flags: RecordFlags, options: ReadOptions) -> dict[str, Any]:
    """Record takes into the folder. One that has no encoder yet is calibrated first."""
    if flags.way == "listen":
        return {"takes": list(map(describe, _listen(session, flags, options)))}
    replayed = session.replayed(flags.replay, options)
    labels = {take.label for take in replayed}
    if replayed and flags.labels[1:] and (missing := set(flags.labels) - labels):
        raise BitgistError(
            f"{flags.replay} has no take labelled {min(missing)!r}; replay a folder with a "
            "subfolder for each label, or record one label at a time"
        )
    return {"events": _events, "fires": _fires}.get(flags.way, _steady)(session, flags, replayed)


def _fires(session: Session, flags: RecordFlags, replayed: list[Take]) -> dict[str, Any]:
    """Store the signal of each fire, for so many takes or seconds, or until a replay ends."""
    deployed, entries = Deployed.on(session.client, session.workspace), []
    if len(flags.labels) > 1 or not deployed.fires:
        raise BitgistError("--fires takes one label, and a board that runs a model of events")
    with session.playing(session.replay_of(replayed, deployed.input)):
        monitor = Monitor(session)
        with closing(monitor.listen()) as readings:
            for reading in (each for each in readings if "time" in each):
                if reading["event"]:
                    entries += keep(session, monitor.stretch(), flags.labels[0])["takes"]
                    session.reporter.say(f"{reading['event']} fired: kept as {flags.labels[0]}")
                if len(entries) == flags.takes or reading["time"] > (flags.seconds or ENDLESS):
                    break
    return {"takes": entries}


def _steady(session: Session, flags: RecordFlags, replayed: list[Take]) -> dict[str, Any]:
    workspace, raw, entries = session.workspace, flags.way == "raw", []
    if encoder := encoders.settled(workspace, "encoder"):
        flags.asked.require_fits(encoder.input)
        session.client.keep_alarm(_raw_input(encoder.input) if raw else encoder)
    else:
        encoder = calibrated(session, replace(flags, seconds=None), replayed)
    input, most = encoder.input, _most_records(session, flags, encoder.input)
    if sketcher := encoders.sketcher_for(workspace, input):
        slots.start_sketching(session.client, workspace, sketcher)
    with session.reporter.progress("Sending the encoder") as update:
        slots.ensure(session.client, "encoder", encoder, update)
    labels = flags.labels if replayed else _rounds(session, flags)
    with closing(_turns(session, input, replayed, labels)) as turns:
        for label, played in turns:
            if flags.way == "tally":
                counts, where = [_tally(session, encoder, label, most)], "a tally"
            else:
                counts = Recorder(session, input, label, played).windows(encoder, raw, most)
                where = counted(len(counts), "take")
            if not sum(counts):
                raise BitgistError(
                    f"no window of {label!r} came: a take needs {input.window} samples in a row"
                )
            session.reporter.say(f"{label}: {sum(counts)} windows in {where}")
            entries += [{"label": label, "windows": count} for count in counts]
    return {"takes": entries}


def _events(session: Session, flags: RecordFlags, replayed: list[Take]) -> dict[str, Any]:
    if replayed:
        input = fit_input(replayed, Shape())
    else:
        input = sensor_input(require_sensor(session.client.status()), Shape())
    if input.vectors or not input.rate_hz:
        raise BitgistError("events need samples at a known rate; replay files with a time column")
    input, entries, found = in_blocks(input), [], Counter[str]()
    wanted = flags.takes or (None if replayed else _REPEATS)
    session.client.keep_alarm(input)
    with closing(_turns(session, input, replayed, flags.labels)) as turns:
        for label, played in turns:
            recorder = RepeatRecorder(session, input, label, played, outcomes=found, wanted=wanted)
            takes = recorder.record_repeats(flags.seconds)
            session.reporter.say(f"{label}: {counted(len(takes), 'take')}")
            entries += [{"label": label, "windows": 1, "rows": take.rows} for take in takes]
    return {"takes": entries, "missed": found["missed"], "cut": found["cut"]}


def _turns(
    session: Session, input: Input, replayed: list[Take], labels: Iterable[str]
) -> Generator[tuple[str, list[Take]], None, None]:
    """Each label, and what the board then replays: the takes that carry it, or else all."""
    for label in labels:
        own = [take for take in replayed if take.label == label] or replayed
        replay = session.replay_of(own, input)
        pairs = zip(own, replay.takes if replay else (), strict=True)
        with session.playing(replay):
            yield label, [take for take, samples in pairs if len(samples) >= input.window]


def _rounds(session: Session, flags: RecordFlags) -> Iterator[str]:
    """The labels in rounds, each after its cue, going on from where an interrupted run stopped."""
    workspace = session.workspace
    rounds = flags.takes or (1 if flags.seconds or flags.way == "tally" else 2)
    turns = list(flags.labels) * rounds
    ways = [flags.way == way for way in ("raw", "tally", "listen")]
    plan = {"labels": turns, "way": [flags.seconds, *ways]}
    before = workspace.find_json("recording") or {}
    resumed = before.get("plan") == plan and before.get("done") in range(len(turns))
    if start := int(before["done"]) if resumed else 0:
        note(f"Going on after the {start} takes that an interrupted run finished.")
    for turn in range(start, len(turns)):
        session.reporter.count_down(
            f"Take {turn // len(flags.labels) + 1} of {rounds}: show {turns[turn]!r} "
            f"for {flags.seconds or _TAKE_S:g} s."
        )
        yield turns[turn]
        workspace.save_json("recording", {"plan": plan, "done": turn + 1})
    (workspace.folder / "recording.json").unlink()


def _most_records(session: Session, flags: RecordFlags, input: Input) -> int:
    if flags.replay and not flags.seconds:
        return ENDLESS
    sensor = {} if flags.replay else require_sensor(session.client.status())
    rate_hz = sensor.get("rate_hz") or input.rate_hz or 100
    if (samples := (flags.seconds or _TAKE_S) * rate_hz) < input.window:
        raise BitgistError(
            f"a window takes {input.window / rate_hz:.3g} s; record for longer with --seconds"
        )
    # A raw record holds one hop of samples, where a code stands for a whole window.
    first = input.hop if flags.way == "raw" else input.window
    return min(int((samples - first) // input.hop) + 1, ENDLESS)


def _raw_input(input: Input) -> Input:
    """What a board sends samples with: plain windows, if this front end never holds a whole hop."""
    rows = min(input.hop, _BLOCK_ROWS)
    return input if input.layout.step == input.hop else input.suited("summary", rows, rows)


def _tally(session: Session, encoder: Encoder, label: str, windows: int) -> int:
    """Have the board count this many windows, and return how many it did."""
    client, done, ended = session.client, 0, False
    _collect_tally(session, encoder)
    slots.ensure(client, "tallier", tally_encoder(encoder))
    with session.meter(label) as show:
        while done < windows and not ended:
            stream, heard = RecordStream(client, messages.TICKS, 0, encoder.input), done
            client.start_tally(label, windows - done)
            try:
                with session.listening(stream):
                    for records in stream:
                        heard += len(records)
                        show(min(1, heard / windows), stream)
                        if heard + stream.lost >= windows or stream.restarts:
                            stream.lost = 0  # only the news of them was lost
                            break
                    else:
                        ended = True  # a replayed recording has
            except BaseException as error:
                if not isinstance(error, LostError):  # or else it waits for the next run
                    _collect_tally(session, encoder)
                raise
            done += _collect_tally(session, encoder)
    return done


def _collect_tally(session: Session, encoder: Encoder) -> int:
    """Move the board's tally, if it has one, into the folder, and return its windows."""
    client, workspace, windows = session.client, session.workspace, 0
    blob = client.read("tally")
    if blob and (tallier := slots.fetch(client, workspace, "tallier")):
        tally = slots.parsed("tally", lambda blob: Tally.from_board(tallier, blob), blob)
        windows = int(tally.windows.sum())
        if tallier.hash == tally_encoder(encoder).hash:
            workspace.add_tally(tally)
        else:
            path = workspace.retire(f"tally-{tallier.hash}-{windows}", tally)
            session.reporter.warn(f"the board's tally was of another encoder; it is kept as {path}")
    client.drop("tally")
    return windows


def _listen(session: Session, flags: RecordFlags, options: ReadOptions) -> Iterator[Take]:
    """Takes from a device that prints lines of numbers."""
    if session.port == "virtual" or flags.replay:
        raise BitgistError("--listen is for a device that prints numbers; name its --port")
    with open_port(session.port or find_port()) as port:
        port.baudrate, seconds = flags.baud, flags.seconds or _TAKE_S
        for label in _rounds(session, flags):
            with session.reporter.progress(label) as update:
                takes, ending = listener.listen(port, label, seconds, options, update)
            if takes:
                stored = [one for one, _ in admit(session.workspace.takes, takes, options)]
                session.reporter.say(f"{label}: {sum(one.take.rows for one in stored)} rows")
                yield from (one.whole() for one in stored)
            if ending == "interrupted":
                raise KeyboardInterrupt
            if ending != "done":
                raise BitgistError(
                    f"the device {'fell silent' if ending == 'silent' else 'was unplugged'}; what "
                    "came is kept, so reconnect it and run the command again"
                )


@dataclass
class Recorder:
    """Stores the takes of one turn of one label."""

    session: Session
    input: Input
    label: str
    played: Sequence[Take] = ()  # what a replay plays: a break in the samples starts the next
    takes: list[Take] = field(default_factory=list)
    source: str = field(default_factory=recorded_now)
    _breaks: int = 0
    _growing: bool = False  # the last take is stored, and has not ended

    def windows(self, encoder: Encoder, raw: bool, most: int) -> list[int]:
        """Record so many windows, as samples or as codes, and return how many each take has."""
        client, input, blocks = self.session.client, self.input, _raw_input(self.input)
        if raw:
            with nullcontext() if blocks is input else slots.with_window_shape(client, blocks):
                self.record(sample_stream(client, blocks), most * input.hop // blocks.hop)
        else:
            self.record(RecordStream(client, messages.CODES, encoder.groups, input), most, encoder)
        codes = [encoders.codes_of(take, encoder) for take in self.takes]
        if doubts := [*filter(None, (outside_calibration(encoder, own) for own in codes))]:
            self.session.reporter.warn(f"{self.label!r}: {min(doubts)}")
        return list(map(len, codes))

    def record(self, stream: RecordStream, most: int, encoder: Encoder | None = None) -> None:
        """Store so many records of samples, or of this encoder's codes.

        What a sensor has given is on disk within seconds, whatever happens. A replay's take is
        stored only once it has ended, or playing it again would store its start twice.
        """
        blocks: list[Array] = []

        def save(ended: bool) -> None:
            stored = bool(blocks) and self.keep(self.take_of(np.concatenate(blocks), encoder))
            self._growing = stored and not ended
            if not self._growing:
                blocks.clear()

        saved_at = time.monotonic()
        with self.session.meter(self.label) as show, closing(self.heard(stream, most, show)) as got:
            try:
                for block in got:
                    if block is not None:
                        blocks.append(block)
                    if block is None and (self.played or not encoder):
                        save(ended=True)
                    elif not self.played and time.monotonic() > saved_at + _SAVE_S:
                        save(ended=False)
                        saved_at = time.monotonic()
            finally:
                if not self.played:
                    save(ended=True)

    def heard(
        self, stream: RecordStream, most: int = ENDLESS, show: Meter = lambda *_: None
    ) -> Generator[Array | None, None, None]:
        """Each record's rows, and None where some were lost or a recording ended."""
        count = 0
        with self.session.listening(stream):
            for records in stream:
                for content, follows in records[: most - count]:
                    if count and not follows:
                        yield None
                        self._breaks += 1
                    count += 1
                    if stream.kind == messages.CODES:
                        yield np.frombuffer(content, np.uint8)[None]
                    else:
                        samples = np.frombuffer(content, "<i2").reshape(-1, self.input.channels)
                        self.session.reporter.samples(self.input, samples)
                        yield samples
                show(count / most, stream)
                if count == most:
                    break
        yield None

    def keep(self, take: Take) -> bool:
        """Store a take, in place of its own start if that is stored. False if it is a copy."""
        store = self.session.workspace.takes
        if self._growing:
            store.replace(self.takes[-1], take)  # which may be interrupted, and then done again
            self.takes.pop()
        elif not (new := store.add(take)):
            self.session.reporter.warn(
                f"a take of {self.label!r} is the same as one already stored"
            )
        self.takes.append(take)
        return self._growing or new

    def take_of(self, rows: Array, encoder: Encoder | None = None) -> Take:
        """A take of samples, or of this encoder's codes."""
        take = take_of(self.label, self.input, None if encoder else rows)
        if encoder:
            take = replace(take, codes=rows, encoder=encoder.hash)
        if not self.played:  # lost samples cut a raw take into pieces, too alike to test each other
            return replace(take, source=self.source, group="" if encoder else self.source)
        origin = self.played[min(self._breaks, len(self.played) - 1)]
        return replace(take, source=origin.source, group=origin.group)


@dataclass
class RepeatRecorder(Recorder):
    """Stores a take for each repeat of an event. It times its cues by the sample clock."""

    outcomes: Counter[str] = field(default_factory=Counter)  # how many were kept, missed and cut
    wanted: int | None = None  # repeats; of a replay, None takes all
    _failed: int = 0  # in a row

    def record_repeats(self, seconds: float | None = None) -> list[Take]:
        """Store the repeats, or `seconds` of a background."""
        client, reporter, label = self.session.client, self.session.reporter, self.label
        resting, ideas = "hold still", "Handle it, move, put it down."
        if take_of(label, self.input).is_sound:
            resting, ideas = "keep quiet", "Talk, type, shut a door."
            self.input = for_sound(client, self.input)
        if not self.played:
            reporter.count_down(f"Next is {label!r}. Before and after each repeat, {resting}.")
        with slots.with_window_shape(client, self.input):
            stream = sample_stream(client, self.input)
            if is_background(label):
                reporter.cue(f"{label}: now do whatever should not fire. {ideas}")
                rows = (seconds or (np.inf if self.played else _BACKGROUND_S)) * rate_of(self.input)
                self.record(stream, int(min(np.ceil(rows / self.input.hop), ENDLESS)))
            else:
                with closing(self.heard(stream)) as blocks:
                    (self._split if self.played else self._cue)(blocks)
        if not self.takes or (self._failed == _MOST_FAILURES and not self.played):
            raise BitgistError(
                f"no {'further ' * bool(self.takes)}repeat of {label!r} with a start and an end "
                f"came; {resting} until the cue, do it once, and {resting} again"
            )
        return self.takes

    def take_of(self, rows: Array, encoder: Encoder | None = None) -> Take:
        take = replace(super().take_of(rows), events=True)
        return take if self.played else replace(take, source=recorded_now(), group="")

    def _split(self, blocks: Blocks) -> None:
        """Keep the repeats of each replayed recording, which heeds no cue."""
        while len(self.takes) != self.wanted and (parts := _until_break(blocks)):
            samples = np.concatenate(parts)
            if not (found := self._repeats(samples)):
                self._tell("missed", "the recording holds no repeat")
            for start, end in takewhile(lambda _: len(self.takes) != self.wanted, found):
                if start >= self._rows(_OVER_S) and end >= len(samples) - self.input.hop:
                    self._tell("cut", "the recording ended before it did")
                else:
                    self._keep_repeat(samples, start, end)

    def _cue(self, blocks: Blocks) -> None:
        """Ask for repeats, until there are enough or too many fail in a row."""
        while len(self.takes) != self.wanted and self._failed < _MOST_FAILURES:
            before = self._get_ready(blocks)
            self.session.reporter.cue(f"{self.label} {len(self.takes) + 1} of {self.wanted}: now")
            self._attempt(blocks, before)

    def _get_ready(self, blocks: Blocks) -> Array:
        """Let some time pass with no break, and return the last of its samples."""
        count = max(1, self._rows(_READY_S) // self.input.hop)
        for _ in range(_MOST_BREAKS + 1):
            if len(passed := _until_break(islice(blocks, count))) == count:
                return np.concatenate(passed)[-self._rows(_REST_S) :]
        raise BitgistError(
            "samples keep being lost, so no repeat could be recorded whole; close programs "
            "that keep this computer busy, and see what `bitgist doctor` says"
        )

    def _attempt(self, blocks: Blocks, samples: Array) -> None:
        """Listen for the one repeat that should follow these samples."""
        count = -(-self._rows(_LOOK_S) // self.input.hop)
        while len(more := _until_break(islice(blocks, count))) == count:
            samples = np.concatenate([samples, *more])
            now = len(samples)
            start, end = next(iter(self._repeats(samples)), (now, now))
            if start == 0 and end == now:  # stillness and unending motion look alike
                start = now
            if end + self._rows(_OVER_S) <= now and start:
                return self._keep_repeat(samples, start, end)
            if end + self._rows(_OVER_S) <= now:
                return self._tell("cut", "it began before the cue")
            if start == now > self._rows(_PATIENCE_S):
                return self._tell("missed", "nothing began and ended")
            if end - start > self._rows(_LONGEST_S):
                return self._tell("cut", f"it went on for over {_LONGEST_S} s")
        return self._tell("cut", "samples were lost")

    def _repeats(self, samples: Array) -> list[tuple[int, int]]:
        found = learner_for(take_of(self.label, self.input).is_sound).repeats(self.input, samples)
        wide = samples.astype(int)
        # In a very still hand, the least wobble stands out.
        least = _FAINTEST * np.abs(wide[0]).max() if triples(self.input) else 0
        return [(a, b) for a, b in found if np.ptp(wide[a:b], axis=0).max() >= least]

    def _keep_repeat(self, samples: Array, start: int, end: int) -> None:
        rest = self._rows(_REST_S)
        self.keep(self.take_of(samples[max(0, start - rest) : end + rest]))
        self._tell("kept", f"{(end - start) / rate_of(self.input):.1f} s")

    def _tell(self, outcome: str, reason: str) -> None:
        self.outcomes[outcome] += 1
        self._failed = 0 if outcome == "kept" else self._failed + 1
        number, of = len(self.takes) + (outcome != "kept"), f" of {self.wanted}" * bool(self.wanted)
        self.session.reporter.cue(f"{self.label} {number}{of}: {outcome}, {reason}")

    def _rows(self, seconds: float) -> int:
        return round(seconds * rate_of(self.input))


def _until_break(blocks: Blocks) -> list[Any]:
    return list(takewhile(lambda block: block is not None, blocks))
