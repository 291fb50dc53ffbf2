"""Recording takes from a board: as codes, as samples, or as a tally kept on the board."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bitgist._board.client import Client
from bitgist._board.link import LostError
from bitgist._board.samples import sample_stream
from bitgist._board.stream import Meter, Stream
from bitgist._files.takes import Take
from bitgist._files.workspace import Workspace
from bitgist._learn.arrays import Array
from bitgist._learn.encoder import Encoder
from bitgist._learn.input import Input
from bitgist._learn.tally import Tally
from bitgist._learn.training import tally_encoder
from bitgist._workflow.boards import ensure, fetch, parsed
from bitgist._workflow.calibrating import windows_shaped
from bitgist._workflow.sittings import recorded_now
from bitgist._workflow.windowing import Notify
from bitgist_shared import messages

_SAVE_S = 2
_BLOCK_ROWS = 64
ENDLESS = messages.COUNTER_MASK  # windows: until a replayed recording ends


def raw_input(shape: Input) -> Input:
    """What a board sends samples with: plain windows, if this front end never holds a whole hop."""
    rows = min(shape.hop, _BLOCK_ROWS)
    return shape if shape.layout.step == shape.hop else shape.suited("summary", rows, rows)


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
            stream = Stream(self.client, messages.CODES, self.encoder.groups, shape)
        elif (blocks := raw_input(shape)) is shape:
            stream = sample_stream(self.client, shape)
        else:
            with windows_shaped(self.client, blocks):
                count = min(windows * shape.hop // blocks.hop, ENDLESS)
                return self._heard(sample_stream(self.client, blocks), label, count, raw, progress)
        return self._heard(stream, label, windows, raw, progress)

    def _heard(
        self, stream: Stream, label: str, windows: int, raw: bool, progress: Meter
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
            stream = Stream(self.client, messages.TICKS, 0, self.encoder.input)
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

    def _follow(self, stream: Stream, counted: int, windows: int, progress: Meter) -> bool:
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

    def _report(self, stream: Stream) -> None:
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
