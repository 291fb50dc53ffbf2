"""`cluster`: from sketches to states, and from states to an armed board."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bitgist._cluster import baseline as learning
from bitgist._cluster import decode, editing
from bitgist._cluster.baseline import Centroids
from bitgist._cluster.decode import Clustering
from bitgist._cluster.drift import compare
from bitgist._cluster.feature_spaces import feature_space
from bitgist._commands import baseline as baselines
from bitgist._commands.alarms import pull_alarms
from bitgist._commands.history import FEWEST_WINDOWS, History
from bitgist._commands.session import Session
from bitgist._commands.sketch import merged, read_all
from bitgist._commands.sources import Healthy, Sources
from bitgist._core.sketch import Sketch
from bitgist._errors import BitgistError
from bitgist._folder.baselines import EVERY_BOARD, Record, Version, board_key
from bitgist._folder.takes import checked_label
from bitgist._folder.workspace import Output, holding_arrays
from bitgist._words import counted

_WINDOWS_A_STATE = 10  # that show its edge
_LEARNT_ALONE = bytes(8).hex()  # what centroids name in place of a sketcher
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
    workspace, reporter, group = session.workspace, session.reporter, flags.group
    earlier = holding_arrays("format_version", "weights", "means", "factors")
    output = flags.mixture and Output(flags.mixture, workspace.folder, "mixture", earlier)
    settings: dict[str, Any] = {"persist": flags.persist, "limit_mm_s": flags.limit_mm_s}
    for key, pin in ("pin", flags.pin), ("danger_pin", flags.danger_pin):
        settings[key] = baselines.free_pin(workspace.folder, pin) if pin else None
    if files := read_all(flags.paths, "sketch"):
        merged(files, reporter.note)  # refuses what cannot be added, and notes what repeats
    board = board_key(session.client.status()["id"]) if flags.deploy else None
    mine = baselines.on_board(session) if flags.deploy else None
    if mine and mine.last_alarm and "alarms" in session.client.status()["slots"]:
        pull_alarms(workspace, session.client)
    sources = Sources(session, board, mine)
    owner = checked_label(group) if group else sources.owner(files)
    record = sources.store.named(owner) or Record(owner)
    if mine and mine.owner == owner:
        record = replace(record, boards=mine.boards, history=mine.history)

    found, changes = None, flags.names or any(each is not None for each in settings.values())
    if stands := changes and _stands(session, record, flags):
        reporter.note("The states stay as they are. `cluster` without these flags learns again.")
        version, warnings = record.current, list[str]()
    else:
        wanted = [owner] if not record.is_group else [] if owner == EVERY_BOARD else record.boards
        if record.is_group and wanted:
            wanted = [*wanted, *record.joining, *filter(None, [board])]
        healthy = sources.gather(files, wanted, flags.keep_odd, flags.afresh, flags.alarm)
        _check(session, sources.last, healthy.sketch, flags)
        if healthy.sketch:
            found = decode.solve(healthy.sketch, flags.k, flags.method, flags.seed % 2**32)
        version, warnings = _learnt(record, sources, healthy, found, flags)
    if flags.alarm and not stands and feature_space(version.centroids.input).summarised:
        _refuse_alarm(session, flags, settings)
        flags, warnings = replace(flags, alarm=False), [*warnings, _NO_MACHINE]
    names = list(map(checked_label, flags.names or version.centroids.names))
    centroids = editing.configured(editing.named(version.centroids, names), **settings)
    data = _facts(version, centroids, found)
    if not flags.alarm:
        centroids = replace(centroids, baseline=None)
        warnings = [text for text in warnings if text != learning.UNFIT]
    shared = record.is_group and (group or sources.boards[1:] or sources.fleet)
    data |= {
        "method": flags.method,
        "alarm": bool(centroids.baseline),
        "warnings": warnings,
        "left_out": sorted([*sources.odd, *sources.alarmed, *sources.absent]),
        "fleet": sources.fleet,
        "group": owner if shared else None,
    }
    mixture = _mixture_file(centroids, found) if output else b""
    version = replace(version, blob=centroids.to_bytes(), facts=data)

    if group or not record.is_group:
        joining = {*record.joining, *(sources.boards if group else [owner])}
        record = replace(record, joining=sorted(joining - set(record.boards)))
    if learning.UNFIT not in warnings:
        record = replace(record, draft=version)
    elif flags.deploy:
        raise BitgistError(learning.UNFIT)
    if flags.deploy:  # first, so that a board's refusal changes nothing here
        record = baselines.arm(session, record, version)
    baselines.save(workspace, record, version)
    if output:
        output.write(mixture)
    return data


def _refuse_alarm(session: Session, flags: ClusterFlags, settings: dict[str, Any]) -> None:
    """Refuse, unless what is wanted is plainly the states: so many, or those of what was taught."""
    taught = session.workspace.takes.all() or session.workspace.find("model")
    if any(settings.values()) or (flags.deploy and not (flags.k or taught)):
        raise BitgistError(_NO_MACHINE)


def _stands(session: Session, record: Record, flags: ClusterFlags) -> bool:
    """Whether a baseline is in force that nothing has asked to learn again."""
    armed, sketcher = record.armed, session.workspace.find("sketcher")
    if flags.paths or flags.afresh or not flags.alarm or record.draft:
        return False
    if not (armed and armed.baseline) or flags.k not in (None, len(armed.names)):
        return False
    return not sketcher or armed.sketcher in (sketcher.hash, _LEARNT_ALONE)


def _check(
    session: Session, last: Sketch | None, total: Sketch | None, flags: ClusterFlags
) -> None:
    """Refuse to deploy from a sketch whose encoder is retired, or that is too small."""
    workspace, current = session.workspace, session.workspace.find("sketcher")
    replaced = last and current and current.hash != last.hash
    if last and replaced and workspace.path(f"retired/sketcher-{last.hash}").exists():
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


def _learnt(
    record: Record,
    sources: Sources,
    healthy: Healthy,
    found: Clustering | None,
    flags: ClusterFlags,
) -> tuple[Version, list[str]]:
    """The new baseline, with what it keeps of the one before, and the doubts about it."""
    armed = [each.last_alarm for each in filter(None, map(sources.armed_on, sources.boards))]
    shared = sources.store.named(EVERY_BOARD)
    before = record.last_alarm or next(filter(None, armed), None) or (shared and shared.draft)
    latest = record.draft if record.draft and record.draft.centroids.baseline else before
    if found and healthy.sketch:
        new, accepts = found.centroids, [0] * len(found.centroids.names)
        old = before.centroids if before and new.baseline and not flags.afresh else None
        if before and old and old.baseline and old.space_crc == new.space_crc:
            lost = before.blob in sources.guards  # what a board that was left out had taught it
            wanted = [state for state, accept in enumerate(before.accepts) if accept or lost]
            new, kept = editing.keeping(new, old, wanted)
            accepts += [before.accepts[state] for state in kept]
        sketch = healthy.sketch
        facts: dict[str, Any] = {"samples": sketch.windows, "far_samples": len(sketch.sums.far)}
        facts["false_alarm_share"] = found.false_alarm_share
        version = Version(new.to_bytes(), accepts, healthy.streams, facts)
        warnings = [*found.warnings, *_unsettled(sources.history, sketch)]
    else:
        version, warnings = _unchanged(record, sources, flags.k)
    new = editing.inheriting(version.centroids, latest.centroids) if latest else version.centroids
    return version.changed(new), warnings


def _unsettled(history: History, sketch: Sketch) -> list[str]:
    """A warning, if what a machine's sketch gained since its last snapshot was new to it."""
    is_machine = feature_space(sketch.sketcher.input, sketch.sketcher.projection).is_machine
    if not (is_machine and (before := history.before(sketch)) and before.windows >= FEWEST_WINDOWS):
        return []
    if not (found := compare(learning.learn(before)[0], sketch - before)).drifted:
        return []
    return [
        f"the baseline is still changing: {found.shifts[0].share:.0%} of the time since the "
        "snapshot before was unlike anything earlier; let it run until nothing new appears"
    ]


def _unchanged(record: Record, sources: Sources, k: int | None) -> tuple[Version, list[str]]:
    """The modes that are armed, for when every sketch holds an alarm."""
    guards, sketch = list(sources.guards.values()), sources.last
    version = record.last_alarm or (guards[0] if len(guards) == 1 else None)
    if not (version and sketch and editing.fits(version.centroids, sketch)):
        raise BitgistError(
            "every machine is odd or has been in alarm, so its sketch may hold a fault; add "
            "--keep-odd for odd ones that are healthy, or --afresh if they have been healthy since "
            "the last `bitgist calibrate`"
        )
    centroids, warnings = replace(version.centroids, sketcher=sketch.hash), list[str]()
    old, accepts = centroids.baseline, version.accepts
    assert old
    if k not in (None, len(old.names)):
        if not old.space.is_machine:
            raise BitgistError(f"{_KEPT}; so leave out -k, or add --no-alarm")
        baseline, warnings = learning.arranged(old, k)
        centroids, accepts = decode.centroids_of(baseline, sketch.hash), [0] * len(baseline.names)
    remedy = "`bitgist accept` adds a healthy state while its alarm is raised"
    if sketch.hash != version.centroids.sketcher:
        remedy = "if the machine has been healthy since `bitgist calibrate`, add --afresh"
    warnings.insert(0, f"{_KEPT}; {remedy}")
    return version.changed(centroids, accepts), warnings


def _mixture_file(centroids: Centroids, found: Clustering | None) -> bytes:
    if found:
        mixture = found.mixture
    elif centroids.baseline and centroids.baseline.space.is_machine:
        mixture = decode.mixture_of(centroids.baseline)
    else:
        raise BitgistError("no states are learnt, so there is no mixture; add --no-alarm for one")
    np.savez_compressed(packed := io.BytesIO(), format_version=1, **vars(mixture))
    return packed.getvalue()


def _facts(version: Version, centroids: Centroids, found: Clustering | None) -> dict[str, Any]:
    input, baseline = centroids.input, centroids.baseline
    samples = round(baseline.windows().sum()) if baseline else 0
    data: dict[str, Any] = {"centroids": [], "samples": samples, "false_alarm_share": None}
    data |= version.facts
    data |= {"evidence": [], "structure": None, "far_samples": 0}
    if found:
        data |= version.facts | {
            "centroids": found.centres.tolist(),
            "descriptions": found.descriptions,
            "k": len(found.weights),
            "structure": len(found.weights) > 1 if found.evidence else None,
            "evidence": found.evidence,
        }
    data |= {"names": list(centroids.names), "features": input.feature_names()}
    data["encoder"] = centroids.sketcher
    data |= baselines.summary(baseline, data) if baseline else {}
    if found and len(found.weights) == len(centroids.names):
        windows = found.weights * version.facts["samples"]
        hours = input.rate_hz and (windows * input.hop / input.rate_hz / 3600).tolist()
        data |= {"weights": found.weights.tolist(), "hours": hours}
    return data
