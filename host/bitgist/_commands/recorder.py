"""Cutting what a board sends into takes, whether its sensor is real or replays recordings."""

import time
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np

from bitgist._board.stream import Meter, RecordStream, for_sound, sample_stream
from bitgist._classify.examples import rate_of
from bitgist._classify.gesture import triples
from bitgist._commands.datasets import learner_for
from bitgist._commands.encoders import with_window_shape
from bitgist._commands.session import Session
from bitgist._core.arrays import Array
from bitgist._core.encoder import Encoder
from bitgist._core.input import Input
from bitgist._core.model import is_background
from bitgist._errors import BitgistError
from bitgist._folder.overlaps import recorded_now
from bitgist._folder.takes import Take
from bitgist._folder.windows import form_of
from bitgist_shared import messages

ENDLESS = messages.COUNTER_MASK  # records: until a replayed recording ends

_SAVE_S = 2
_BLOCK_S, _LARGEST_BLOCK = 0.08, 256  # of samples that the board sends at a time
_REPEATS = 10
_BACKGROUND_S = 30
_LOOK_S = 0.15  # between looks for a repeat
_READY_S = 1.5  # before a cue, for the hand to go back
_REST_S = 0.5  # kept before and after a repeat
_OVER_S = 0.8  # of rest, after which a repeat is over
_PATIENCE_S = 5  # for a repeat to begin
_LONGEST_S = 6  # of a repeat
_FAINTEST = 0.1  # of gravity
_MOST_FAILURES = 5  # in a row
_MOST_BREAKS = 20  # in the samples, before one cue


def in_blocks(input: Input) -> Input:
    """The same samples in short, plain windows, which a board sends with little delay."""
    rows = int(np.clip(round(_BLOCK_S * rate_of(input)), 2, _LARGEST_BLOCK))
    return input.suited("summary", rows, rows)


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

    def record(self, stream: RecordStream, most: int, encoder: Encoder | None = None) -> None:
        """Store so many records of samples, or of this encoder's codes.

        What a sensor has given is on disk within seconds, whatever happens. A replay's take is
        stored only once it has ended, or playing it again would store its start twice.
        """
        rows: list[bytes] = []

        def save(ended: bool) -> None:
            stored = bool(rows) and self.keep(self._parsed(rows, encoder))
            self._growing = stored and not ended
            if not self._growing:
                rows.clear()

        saved_at = time.monotonic()
        with self.session.meter(self.label) as show, closing(self.heard(stream, most, show)) as got:
            try:
                for content in got:
                    if content is not None:
                        rows.append(content)
                    if content is None and (self.played or not encoder):
                        save(ended=True)
                    elif not self.played and time.monotonic() > saved_at + _SAVE_S:
                        save(ended=False)
                        saved_at = time.monotonic()
            finally:
                if not self.played:
                    save(ended=True)

    def heard(
        self, stream: RecordStream, most: int = ENDLESS, show: Meter = lambda *_: None
    ) -> Generator[bytes | None, None, None]:
        """The content of each record, and None where some were lost or a recording ended."""
        count = 0
        with self.session.listening(stream):
            for records in stream:
                for record in records[: most - count]:
                    if count and not record.follows:
                        yield None
                        self._breaks += 1
                    count += 1
                    if stream.kind != messages.CODES:
                        self.session.reporter.samples(self.input, self._samples(record.content))
                    yield record.content
                show(count / most, stream)
                if count == most:
                    break
        yield None

    def keep(self, take: Take) -> bool:
        """Store a take, in place of its own start if that is stored. False if it is a copy."""
        store = self.session.workspace.takes
        if self._growing:
            store.replace(self.takes.pop(), take)
        elif not (new := store.add(take)):
            self.session.reporter.warn(
                f"a take of {self.label!r} is the same as one that is already stored"
            )
        self.takes.append(take)
        return self._growing or new

    def take_of(self, integers: Array | None) -> Take:
        """A take of samples as the board held them, in the input's units again."""
        input = self.input
        names, units, rate_hz = form_of(input)
        samples = None if integers is None else integers / np.array(input.scale) + input.offset
        take = Take(self.label, samples, None, "", (*names,), (*units,), rate_hz, input.vectors)
        if self.played:
            origin = self.played[min(self._breaks, len(self.played) - 1)]
            return replace(take, source=origin.source, group=origin.group)
        # Lost samples cut a raw take into pieces, too alike to test each other.
        return replace(take, source=self.source, group="" if samples is None else self.source)

    def _parsed(self, rows: list[bytes], encoder: Encoder | None) -> Take:
        data = b"".join(rows)
        if not encoder:
            return self.take_of(self._samples(data))
        codes = np.frombuffer(data, np.uint8).reshape(len(rows), -1)
        return replace(self.take_of(None), codes=codes, encoder=encoder.hash)

    def _samples(self, data: bytes) -> Array:
        return np.frombuffer(data, "<i2").reshape(-1, self.input.channels)


@dataclass
class RepeatRecorder(Recorder):
    """Cues the repeats of an event, and stores a take for each. It times by the sample clock."""

    failures: Counter[str] = field(default_factory=Counter)  # how many were missed, and cut

    def record_repeats(self, repeats: int | None, seconds: float | None) -> None:
        """Store so many repeats, or `seconds` of a background. None is the usual, or a replay."""
        client, reporter, label = self.session.client, self.session.reporter, self.label
        resting, ideas = "hold still", "Handle it, move, put it down."
        if self._is_sound:
            resting, ideas = "keep quiet", "Talk, type, shut a door."
            self.input = for_sound(client, self.input)
        if not self.played:
            advice = f"{resting.capitalize()} before and after each repeat."
            reporter.count_down(f"Next is {label!r}. {advice}")
        with with_window_shape(client, self.input):
            stream, finished = sample_stream(client, self.input), True
            if is_background(label):
                reporter.cue(f"{label}: now do whatever should not fire. {ideas}")
                rows = (seconds or (np.inf if self.played else _BACKGROUND_S)) * rate_of(self.input)
                self.record(stream, int(min(np.ceil(rows / self.input.hop), ENDLESS)))
            else:
                with closing(self.heard(stream)) as got:
                    blocks = (None if data is None else self._samples(data) for data in got)
                    finished = self._repeats(blocks, repeats or (None if self.played else _REPEATS))
        if not finished or not self.takes:
            raise BitgistError(
                f"no {'further ' * bool(self.takes)}repeat of {label!r} with a start and an end "
                f"came; {resting} until the cue, do it once, and {resting} again"
            )

    def take_of(self, integers: Array | None) -> Take:
        take = replace(super().take_of(integers), events=True)
        return take if self.played else replace(take, source=recorded_now(), group="")

    @property
    def _is_sound(self) -> bool:
        return self.take_of(None).is_sound

    def _repeats(self, blocks: Iterator[Array | None], wanted: int | None) -> bool:
        """Cue and keep repeats, until there are enough or no more come. False if it gave up."""
        failed, whole = 0, bool(self.played)
        samples = np.empty((0, self.input.channels), np.int16)
        while len(self.takes) != wanted:
            number = f"{len(self.takes) + 1}" + f" of {wanted}" * bool(wanted)
            if not self.played:  # a recording heeds no cue
                samples = self._get_ready(blocks)
                self.session.reporter.cue(f"{self.label} {number}: now")
            if not (attempt := self._attempt(blocks, samples, whole)):
                break
            outcome, words, samples, whole = attempt
            if outcome:
                self.session.reporter.cue(f"{self.label} {number}: {outcome}, {words}")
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
        self.keep(self.take_of(samples[max(0, start - rest) : end + rest]))
        return "kept", f"{(end - start) / rate_of(self.input):.1f} s"

    def _rows(self, seconds: float) -> int:
        return round(seconds * rate_of(self.input))
