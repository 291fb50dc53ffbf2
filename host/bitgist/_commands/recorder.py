"""Cutting what a board sends into takes, whether its sensor is real or replays recordings."""

import time
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import islice, takewhile
from typing import Any

import numpy as np

from bitgist._board.stream import Meter, RecordStream, for_sound, sample_stream
from bitgist._classify.examples import rate_of
from bitgist._classify.gesture import triples
from bitgist._commands.clips import learner_for
from bitgist._commands.session import Session
from bitgist._commands.slots import with_window_shape
from bitgist._core.arrays import Array
from bitgist._core.encoder import Encoder
from bitgist._core.input import Input
from bitgist._core.model import is_background
from bitgist._errors import BitgistError
from bitgist._folder.overlaps import recorded_now
from bitgist._folder.takes import Take
from bitgist._folder.windows import form_of
from bitgist_shared import messages

Blocks = Iterator[Array | None]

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
        """A take of this encoder's codes, or of the board's samples in the input's units again."""
        input = self.input
        take = Take(
            self.label, vectors=input.vectors, source=self.source, **form_of(input)._asdict()
        )
        if encoder:
            take = replace(take, codes=rows, encoder=encoder.hash)
        else:  # lost samples cut a raw take into pieces, too alike to test each other
            take = replace(take, samples=rows / input.scale + input.offset, group=self.source)
        if not self.played:
            return take
        origin = self.played[min(self._breaks, len(self.played) - 1)]
        return replace(take, source=origin.source, group=origin.group)


@dataclass
class RepeatRecorder(Recorder):
    """Cues the repeats of an event, and stores a take for each. It times by the sample clock."""

    outcomes: Counter[str] = field(default_factory=Counter)  # how many were kept, missed and cut

    def __post_init__(self) -> None:
        self._restart()
        self._is_sound = self.take_of(self._held).is_sound

    def record_repeats(self, repeats: int | None, seconds: float | None) -> list[Take]:
        """Store so many repeats, or `seconds` of a background. None is the usual, or a replay."""
        client, reporter, label = self.session.client, self.session.reporter, self.label
        resting, ideas = "hold still", "Handle it, move, put it down."
        if self._is_sound:
            resting, ideas = "keep quiet", "Talk, type, shut a door."
            self.input = for_sound(client, self.input)
        if not self.played:
            reporter.count_down(f"Next is {label!r}. Before and after each repeat, {resting}.")
        with with_window_shape(client, self.input):
            stream, finished = sample_stream(client, self.input), True
            if is_background(label):
                reporter.cue(f"{label}: now do whatever should not fire. {ideas}")
                rows = (seconds or (np.inf if self.played else _BACKGROUND_S)) * rate_of(self.input)
                self.record(stream, int(min(np.ceil(rows / self.input.hop), ENDLESS)))
            else:
                with closing(self.heard(stream)) as blocks:
                    finished = self._repeats(blocks, repeats or (None if self.played else _REPEATS))
        if not finished or not self.takes:
            raise BitgistError(
                f"no {'further ' * bool(self.takes)}repeat of {label!r} with a start and an end "
                f"came; {resting} until the cue, do it once, and {resting} again"
            )
        return self.takes

    def take_of(self, rows: Array, encoder: Encoder | None = None) -> Take:
        take = replace(super().take_of(rows), events=True)
        return take if self.played else replace(take, source=recorded_now(), group="")

    def _restart(self) -> None:
        self._held = np.empty((0, self.input.channels), np.int16)  # the samples not yet judged
        self._from_start = bool(self.played)  # they begin a replayed take

    def _repeats(self, blocks: Blocks, wanted: int | None) -> bool:
        """Cue and keep repeats, until there are enough or no more come. False if it gave up."""
        failed, cue = 0, self.session.reporter.cue
        while len(self.takes) != wanted:
            title = f"{self.label} {len(self.takes) + 1}" + f" of {wanted}" * bool(wanted)
            if not self.played:  # a recording heeds no cue
                self._get_ready(blocks)
                cue(f"{title}: now")
            if not (attempt := self._attempt(blocks)):
                break
            outcome, reason = attempt
            cue(f"{title}: {outcome}, {reason}")
            self.outcomes[outcome] += 1
            failed = 0 if outcome == "kept" else failed + 1
            if failed == _MOST_FAILURES and not self.played:
                return False
        return True

    def _get_ready(self, blocks: Blocks) -> None:
        """Let some time pass with no break, and hold the last of its samples."""
        count = max(1, self._rows(_READY_S) // self.input.hop)
        for _ in range(_MOST_BREAKS + 1):
            passed: list[Any] = list(takewhile(lambda it: it is not None, islice(blocks, count)))
            if len(passed) == count:
                self._held = np.concatenate(passed)[-self._rows(_REST_S) :]
                return
        raise BitgistError(
            "samples keep being lost, so no repeat could be recorded whole; close programs "
            "that keep this computer busy, and see what `bitgist doctor` says"
        )

    def _attempt(self, blocks: Blocks) -> tuple[str, str] | None:
        """The outcome of listening for one repeat, with its reason. None if the samples end."""
        looked, rest = 0, self._rows(_REST_S)
        for block in blocks:
            if block is None:
                found, looked = self._at_break(), 0
                self._restart()
                if found:
                    return found
                continue
            self._held = np.concatenate([self._held, block])
            if len(self._held) < looked + self._rows(_LOOK_S):
                continue
            looked = len(self._held)
            start, end = self._first_repeat() or (looked, looked)
            if start == 0 and end == looked:  # stillness and unending motion look alike
                start = looked
            if end + self._rows(_OVER_S) <= looked:
                found, used = self._judge(start, end), end + rest  # beyond the faint tail
            elif start == looked > self._rows(_PATIENCE_S):
                found, used = ("missed", "nothing began and ended"), looked - rest
            elif end - start > self._rows(_LONGEST_S):
                found, used = ("cut", f"it went on for over {_LONGEST_S} s"), looked
            else:
                continue
            self._held, self._from_start = self._held[used:], False
            return found
        return None

    def _at_break(self) -> tuple[str, str] | None:
        if not self.played:
            return "cut", "samples were lost"
        if not (found := self._first_repeat()):
            return ("missed", "the recording holds no repeat") if self._from_start else None
        start, end = found
        tight = self._from_start and start < self._rows(_OVER_S)
        if end < len(self._held) - self.input.hop or tight:
            return self._judge(start, end)
        return ("cut", "the recording ended before it did") if start else None

    def _first_repeat(self) -> tuple[int, int] | None:
        samples = self._held.astype(int)
        gravity = np.abs(samples[:1]).max(initial=0) if triples(self.input) else 0
        for start, end in learner_for(self._is_sound).repeats(self.input, self._held):
            # In a very still hand, the least wobble stands out.
            if np.ptp(samples[start:end], axis=0).max() >= _FAINTEST * gravity:
                return start, end
        return None

    def _judge(self, start: int, end: int) -> tuple[str, str]:
        if start == 0 and not self._from_start:
            return "cut", "it began before the cue"
        rest = self._rows(_REST_S)
        self.keep(self.take_of(self._held[max(0, start - rest) : end + rest]))
        return "kept", f"{(end - start) / rate_of(self.input):.1f} s"

    def _rows(self, seconds: float) -> int:
        return round(seconds * rate_of(self.input))
