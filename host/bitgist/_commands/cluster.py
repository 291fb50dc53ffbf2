"""`cluster`: from sketches to states, and from states to an armed board."""

import io
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bitgist._cluster import decode
from bitgist._cluster.baseline import Centroids
from bitgist._cluster.decode import Clustering
from bitgist._cluster.drift import compare
from bitgist._cluster.feature_spaces import feature_space
from bitgist._cluster.learning import UNFIT, learn
from bitgist._commands import baseline
from bitgist._commands.history import FEWEST_WINDOWS, History
from bitgist._commands.session import Session
from bitgist._commands.sources import Sources
from bitgist._core.sketch import Sketch
from bitgist._errors import BitgistError
from bitgist._folder.baselines import EVERY_BOARD, Record, Version
from bitgist._folder.takes import checked_label
from bitgist._folder.workspace import Output
from bitgist._words import counted, note

_WINDOWS_A_STATE = 10  # that show its edge
_LEARNT_ALONE = bytes(8).hex()  # what centroids name in place of a sketcher
_ARRAYS = {"format_version", "weights", "means", "factors"}  # of a mixture's file
_KEPT = "the sketch holds windows that raised or would raise the alarm, so the baseline stays"
_NO_MACHINE = (
    "no alarm is armed on `summary` features, which follow tilt and miss a machine's faults; to "
    "watch a machine, run `bitgist calibrate --features vibration` and sketch again, or sketch its "
    "files with --features vibration in a new folder; for the states alone, add --no-alarm"
)


@dataclass(frozen=True)
class ClusterFlags:
    paths: Sequence[Path] = ()
    k: int | None = None
    method: str = "mixture"
    seed: int = 0
    deploy: bool = False
    names: Sequence[str] | None = None
    pin: str | None = None
    danger_pin: str | None = None
    limit_mm_s: float | None = None
    persist: float | None = None
    alarm: bool = True
    keep_odd: bool = False
    mixture: Path | None = None
    group: str | None = None
    afresh: bool = False


def cluster(session: Session, flags: ClusterFlags) -> dict[str, Any]:
    """Learn the baseline of a board or a group, from some sketches or else from its latest."""
    workspace, alarm = session.workspace, flags.alarm
    output = flags.mixture and Output(flags.mixture, workspace.folder, "mixture", _is_mixture)
    settings = baseline.pins(workspace.folder, pin=flags.pin, danger_pin=flags.danger_pin)
    settings |= {"persist": flags.persist, "limit_mm_s": flags.limit_mm_s}
    sources = Sources(session, flags.paths, flags.deploy)
    store, owner = sources.store, checked_label(flags.group) if flags.group else sources.owner()
    record = store.records.get(owner, Record(owner))

    changes = flags.names or any(each is not None for each in settings.values())
    if changes and _stands(session, record, flags):
        note("The states stay as they are. `cluster` without these flags learns again.")
        version, found, warnings = record.current, None, list[str]()
    else:
        version, found, warnings = _learnt(session, record, sources, flags)
        if alarm and feature_space(version.centroids.input).summarised:
            # Refuse, unless the states are plainly wanted: so many, or those of what was taught.
            taught = workspace.takes.all() or workspace.find("model")
            if any(settings.values()) or (flags.deploy and not (flags.k or taught)):
                raise BitgistError(_NO_MACHINE)
            alarm, warnings = False, [*warnings, _NO_MACHINE]
    names = list(map(checked_label, flags.names or version.centroids.names))
    centroids = version.centroids.named(names).configured(**settings)
    warnings = [text for text in warnings if alarm or text != UNFIT]
    shared = record.is_group and (owner != EVERY_BOARD or sources.boards[1:] or sources.fleet)
    data = baseline.summary(version.changed(centroids)) | {
        "method": flags.method,
        "alarm": bool(alarm and centroids.baseline),
        "warnings": warnings,
        "left_out": sorted(sources.left_out),
        "fleet": sources.fleet,
        "group": owner if shared else None,
    }
    mixture = _mixture_file(centroids, found) if output else b""
    version = version.changed(centroids if alarm else replace(centroids, baseline=None))
    version = replace(version, facts=data)

    if UNFIT not in warnings:
        store.records[owner] = replace(record, draft=version)
        for board in sources.boards if flags.group else [] if record.is_group else [owner]:
            store.joining[board] = owner if store.armed.get(board) != owner else None
    elif flags.deploy:
        raise BitgistError(UNFIT)
    if flags.deploy:
        baseline.enforce(session, store, record, version, sources.board)
    else:
        baseline.save(workspace, store, version)
    if output:
        output.write(mixture)
    return data


def _stands(session: Session, record: Record, flags: ClusterFlags) -> bool:
    """Whether a baseline is in force that nothing has asked to learn again."""
    if flags.paths or flags.afresh or not flags.alarm or record.draft or not record.history:
        return False
    armed, sketcher = record.current.centroids, session.workspace.find("sketcher")
    current = not sketcher or armed.sketcher in (sketcher.hash, _LEARNT_ALONE)
    return bool(armed.baseline and current and flags.k in (None, len(armed.names)))


def _learnt(
    session: Session, record: Record, sources: Sources, flags: ClusterFlags
) -> tuple[Version, Clustering | None, list[str]]:
    """The new baseline with what it keeps of the one before, its solution, and any doubts."""
    sketch = sources.healthy(record, flags.keep_odd, flags.afresh, flags.alarm)
    _check(session, sources.last, sketch, flags)
    shared = sources.store.records.get(EVERY_BOARD, Record(EVERY_BOARD)).draft
    earlier = filter(None, [record.last_alarm, *map(sources.last_alarm, sources.boards), shared])
    before, found = next(earlier, None), None
    if sketch:
        found = decode.solve(sketch, flags.k, flags.method, flags.seed % 2**32)
        version = _solved(sketch, found, None if flags.afresh else before, sources.guards)
        warnings = [*found.warnings, *_unsettled(sources.history, sketch)]
    else:
        version, warnings = _unchanged(record, sources)
    if latest := record.draft if record.draft and record.draft.centroids.baseline else before:
        version = version.changed(version.centroids.inheriting(latest.centroids))
    return version, found, warnings


def _check(session: Session, last: Sketch, total: Sketch | None, flags: ClusterFlags) -> None:
    """Refuse to deploy from a sketch whose encoder is retired, or that is too small."""
    workspace, current = session.workspace, session.workspace.find("sketcher")
    retired = workspace.path(f"retired/sketcher-{last.hash}").exists()
    if retired and current and current.hash != last.hash:
        stale = (
            f"the sketch was made with encoder {last.hash}, which this folder has since retired; "
            "run `bitgist sketch` for one with the present encoder"
        )
        if flags.deploy:
            raise BitgistError(stale)
        session.reporter.warn(stale)
    needed = max(FEWEST_WINDOWS, _WINDOWS_A_STATE * (flags.k or 1))
    if flags.deploy and total and total.windows < needed:
        raise BitgistError(
            f"the sketch holds {counted(total.windows, 'window')}, too few to deploy: that takes "
            f"{needed} or more; let the board run longer, or sketch more data"
        )


def _solved(
    sketch: Sketch, found: Clustering, before: Version | None, guards: list[Version]
) -> Version:
    """The states that were found, and those of the baseline before that the sketch cannot give."""
    new, accepts = found.centroids, [0] * len(found.centroids.names)
    old = before and before.centroids
    if before and old and new.baseline and old.baseline and old.space_crc == new.space_crc:
        lost = before in guards  # what a board that was left out had taught it
        wanted = [state for state, accept in enumerate(before.accepts) if accept or lost]
        new, kept = new.keeping(old, wanted)
        accepts += [before.accepts[state] for state in kept]
    facts = {
        "centroids": found.centres.tolist(),
        "weights": found.weights.tolist(),
        "descriptions": found.descriptions,
        "samples": sketch.windows,
        "far_samples": len(sketch.sums.far),
        "false_alarm_share": found.false_alarm_share,
        "evidence": found.evidence,
        "structure": len(found.weights) > 1 if found.evidence else None,
    }
    unbroken = {name.hex(): stop for name, start, stop in sketch.provenance.records() if not start}
    return Version(Version.of(new).blob, accepts, unbroken, facts)


def _unsettled(history: History, sketch: Sketch) -> list[str]:
    """A warning, if what one machine's sketch gained since its last snapshot was new to it."""
    alone = len(sketch.provenance.streams) == 1 and feature_space(sketch.sketcher.input).is_machine
    if not (alone and (before := history.before(sketch)) and before.windows >= FEWEST_WINDOWS):
        return []
    if not (found := compare(learn(before)[0], sketch - before)).drifted:
        return []
    return [
        f"the baseline is still changing: {found.shifts[0].share:.0%} of the time since the "
        "snapshot before was unlike anything earlier; let it run until nothing new appears"
    ]


def _unchanged(record: Record, sources: Sources) -> tuple[Version, list[str]]:
    """The baseline that is armed, for when every sketch is left out."""
    guards, sketch = sources.guards, sources.last
    version = record.last_alarm or (guards[0] if len({g.blob for g in guards}) == 1 else None)
    if not (version and version.centroids.fits(sketch.sketcher)):
        raise BitgistError(
            "every machine is odd or has been in alarm, so its sketch may hold a fault; add "
            "--keep-odd for odd ones that are healthy, or --afresh if they have been healthy since "
            "the last `bitgist calibrate`"
        )
    remedy = "`bitgist accept` adds a healthy state while its alarm is raised"
    if sketch.hash != version.centroids.sketcher:
        remedy = "if the machine has been healthy since `bitgist calibrate`, add --afresh"
    return version.changed(replace(version.centroids, sketcher=sketch.hash)), [f"{_KEPT}; {remedy}"]


def _mixture_file(centroids: Centroids, found: Clustering | None) -> bytes:
    if found:
        mixture = found.mixture
    elif centroids.baseline and centroids.baseline.space.is_machine:
        mixture = centroids.baseline.mixture()
    else:
        raise BitgistError("no states are learnt, so there is no mixture; add --no-alarm for one")
    np.savez_compressed(packed := io.BytesIO(), format_version=1, **vars(mixture))
    return packed.getvalue()


def _is_mixture(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return {name.removesuffix(".npy") for name in archive.namelist()} == _ARRAYS
