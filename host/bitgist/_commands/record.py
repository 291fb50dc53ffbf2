"""`record`: takes from a board, as codes, samples, tallies or cued repeats."""

from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from typing import Any

from bitgist._board.discovery import find_port, open_port
from bitgist._board.link import LostError
from bitgist._board.stream import RecordStream, require_sensor, sample_stream
from bitgist._classify.codes import outside_calibration, tally_encoder
from bitgist._commands import encoders, slots
from bitgist._commands.calibrate import CalibrateFlags, calibrated
from bitgist._commands.live import Monitor, keep
from bitgist._commands.recorder import ENDLESS, Recorder, RepeatRecorder, in_blocks
from bitgist._commands.session import Session
from bitgist._commands.takes import describe
from bitgist._commands.watch import Deployed
from bitgist._core.encoder import Encoder
from bitgist._core.input import Input
from bitgist._core.tally import Tally
from bitgist._errors import BitgistError
from bitgist._folder.inputs import Shape, fit_input, sensor_input
from bitgist._folder.takes import Take
from bitgist._importers import listener
from bitgist._importers.admitting import admit
from bitgist._importers.table import ReadOptions
from bitgist._words import counted, note
from bitgist_shared import messages

_TAKE_S = 15
_BLOCK_ROWS = 64  # of samples that the board sends at a time, where a hop is too many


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
    workspace, entries = session.workspace, []
    if encoder := encoders.settled(workspace, "encoder"):
        flags.asked.require_fits(encoder.input)
        session.keep_alarm(_raw_input(encoder.input) if flags.way == "raw" else encoder)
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
                counts = _takes(Recorder(session, input, label, played), encoder, flags.way, most)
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
    input, entries, outcomes = in_blocks(input), [], Counter[str]()
    session.keep_alarm(input)
    with closing(_turns(session, input, replayed, flags.labels)) as turns:
        for label, played in turns:
            recorder = RepeatRecorder(session, input, label, played, outcomes=outcomes)
            takes = recorder.record_repeats(flags.takes, flags.seconds)
            session.reporter.say(f"{label}: {counted(len(takes), 'take')}")
            entries += [{"label": label, "windows": 1, "rows": take.rows} for take in takes]
    return {"takes": entries, "missed": outcomes["missed"], "cut": outcomes["cut"]}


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


def _takes(recorder: Recorder, encoder: Encoder, way: str, most: int) -> list[int]:
    """Record one turn as samples or as codes, and return how many windows each take has."""
    client, input = recorder.session.client, encoder.input
    if way == "raw":
        blocks = _raw_input(input)
        with nullcontext() if blocks is input else slots.with_window_shape(client, blocks):
            most = min(most * input.hop // blocks.hop, ENDLESS)
            recorder.record(sample_stream(client, blocks), most)
    else:
        recorder.record(RecordStream(client, messages.CODES, encoder.groups, input), most, encoder)
    codes = [encoders.codes_of(take, encoder) for take in recorder.takes]
    if doubts := [*filter(None, (outside_calibration(encoder, own) for own in codes))]:
        recorder.session.reporter.warn(f"{recorder.label!r}: {min(doubts)}")
    return list(map(len, codes))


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
