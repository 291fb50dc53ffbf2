"""`cluster` and `merge`: from sketches to states, and from states to an armed board."""

import io
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bitgist._cluster import baseline as learning
from bitgist._cluster import decode, editing
from bitgist._cluster.baseline import Centroids
from bitgist._cluster.decode import Clustering
from bitgist._cluster.observation import Mixture
from bitgist._commands import baseline as baselines
from bitgist._commands import history
from bitgist._commands import sketch as snapshots
from bitgist._commands.session import Session
from bitgist._commands.sources import Healthy, Sources
from bitgist._core.merging import merge
from bitgist._core.sketch import Sketch
from bitgist._errors import BitgistError
from bitgist._fleet import ranking
from bitgist._folder.baselines import EVERY_BOARD, Record, Version, board_key
from bitgist._folder.takes import checked_label
from bitgist._folder.workspace import Output, holding_arrays, read_header, read_stored
from bitgist._words import Notify
from bitgist_shared.container import MAGIC

_MOST_NOTES = 5
_MACHINE_HZ = 200  # gestures are seldom sampled as fast
_MOST_NAMED = 10
_LONGEST_RISE = 60_000  # windows
_KEPT = "the sketch holds windows that raised or would raise the alarm, so the baseline stays"


def cluster(
    session: Session,
    paths: Sequence[Path] = (),
    *,
    k: int | None = None,
    method: str = "mixture",
    seed: int = 0,
    deploy: bool = False,
    names: Sequence[str] | None = None,
    pin: str | None = None,
    persist: float | None = None,
    alarm: bool = True,
    keep_odd: bool = False,
    mixture: Path | None = None,
    group: str | None = None,
    afresh: bool = False,
) -> dict[str, Any]:
    """Learn the baseline of a board or a group, from these sketches or else from its latest."""
    workspace, reporter = session.workspace, session.reporter
    earlier = holding_arrays("format_version", "weights", "means", "factors")
    output = mixture and Output(mixture, workspace.folder, "mixture", earlier)
    pin = baselines.free_pin(workspace.folder, pin) if pin else None
    if files := read_all(paths, "sketch"):
        merged(files, reporter.note)  # refuses what cannot be added, and notes what repeats
    board = board_key(session.client.status()["id"]) if deploy else None
    mine = baselines.on_board(session) if deploy else None
    if mine and mine.last_alarm and "alarms" in session.client.status()["slots"]:
        history.pull_alarms(workspace, session.client)
    sources = Sources(session, board, mine)
    owner = checked_label(group) if group else sources.owner(files)
    record = sources.store.named(owner) or Record(owner)
    if mine and mine.owner == owner:
        record = replace(record, boards=mine.boards, history=mine.history)

    found, settings = None, bool(names or persist or pin is not None)
    if settings and alarm and not (files or afresh) and _stands(session, record, k):
        reporter.note("The states stay as they are. `cluster` without these flags learns again.")
        version, warnings = record.current, list[str]()
    else:
        wanted = [owner] if not record.is_group else [] if owner == EVERY_BOARD else record.boards
        if record.is_group and wanted:
            wanted = [*wanted, *record.joining, *filter(None, [board])]
        parts = sources.of_files(files, keep_odd) if files else sources.of_boards(wanted, keep_odd)
        healthy = sources.healthy(parts, afresh, guarded=alarm)
        _check(session, sources, healthy, deploy, k)
        found = decode.solve(healthy.sketch, k, method, seed % 2**32) if healthy.sketch else None
        version, warnings = _learnt(session, record, sources, healthy, found, k, afresh)
    centroids = version.centroids
    centroids = editing.named(centroids, list(map(checked_label, names or centroids.names)))
    centroids = _alarming(centroids, pin, persist)
    data = _facts(version, centroids, found) | {
        "method": method,
        "alarm": alarm and bool(centroids.baseline),
    }
    if not alarm:
        centroids = replace(centroids, baseline=None)
        warnings = [text for text in warnings if text != learning.UNFIT]
    left_out = sorted([*sources.odd, *sources.alarmed, *sources.absent])
    data |= {"warnings": warnings, "left_out": left_out, "fleet": sources.fleet}
    data["group"] = (
        owner if record.is_group and (group or sources.boards[1:] or sources.fleet) else None
    )
    gaussians = _mixture(centroids, found) if output else None
    version = replace(version, blob=centroids.to_bytes(), facts=data)

    if group or not record.is_group:
        joining = {*record.joining, *(sources.boards if group else [owner])}
        record = replace(record, joining=sorted(joining - set(record.boards)))
    if learning.UNFIT not in warnings:
        record = replace(record, draft=version)
    elif deploy:
        raise BitgistError(learning.UNFIT)
    if deploy:  # first, so that a board's refusal changes nothing here
        record = baselines.arm(session, record, version)
    baselines.save(workspace, record, version)
    if (
        centroids.input.front_end.name == "summary"
        and (centroids.input.rate_hz or 0) >= _MACHINE_HZ
    ):
        reporter.note(
            "These states follow tilt and slow movement. To watch a machine, calibrate or sketch "
            "in a new folder with --features vibration."
        )
    if output and gaussians:
        np.savez_compressed(packed := io.BytesIO(), format_version=1, **vars(gaussians))
        output.write(packed.getvalue())
    return data


def _stands(session: Session, record: Record, k: int | None) -> bool:
    """Whether a baseline is in force that nothing has asked to learn again."""
    armed, sketcher = record.armed, session.workspace.find("sketcher")
    if record.draft or not (armed and armed.baseline) or k not in (None, len(armed.names)):
        return False
    return not sketcher or sketcher.hash == armed.sketcher


def _check(
    session: Session, sources: Sources, healthy: Healthy, deploy: bool, k: int | None
) -> None:
    """Say what is learnt from, and refuse to deploy from a sketch that cannot serve."""
    reporter, count = session.reporter, len(healthy.names)
    if sources.fleet and count:
        reporter.note(f"Learning from the fleet that was collected; boards: {count:,}.")
    if sources.odd:
        reporter.say(
            f"Left out, as unlike the other machines: {_some(sources.odd)}. Look at them; "
            "if they are healthy, add --keep-odd."
        )
    if sources.alarmed and count:
        reporter.say(f"Left out, as they have been in alarm: {_some(sources.alarmed)}.")
    if sources.absent:
        reporter.say(
            f"Left out, with no sketch by this folder's encoder: {_some(sorted(sources.absent))}. "
            "`bitgist flash --broker` gives a board the encoder."
        )
    if sources.last and (stale := snapshots.staleness(session.workspace, sources.last)):
        if deploy:
            raise BitgistError(stale)
        reporter.warn(stale)
    if deploy and healthy.sketch:
        snapshots.require_enough(healthy.sketch, k or 1)


def _learnt(
    session: Session,
    record: Record,
    sources: Sources,
    healthy: Healthy,
    found: Clustering | None,
    k: int | None,
    afresh: bool,
) -> tuple[Version, list[str]]:
    """The new baseline, with what it keeps of the one before, and the doubts about it."""
    armed = [each.last_alarm for each in filter(None, map(sources.armed_on, sources.boards))]
    shared = sources.store.named(EVERY_BOARD)
    before = record.last_alarm or next(filter(None, armed), None) or (shared and shared.draft)
    latest = record.draft if record.draft and record.draft.centroids.baseline else before
    if found and healthy.sketch:
        new, accepts = found.centroids, [0] * len(found.centroids.names)
        if (
            before
            and not afresh
            and new.baseline
            and before.centroids.baseline
            and before.centroids.space_crc == new.space_crc
        ):
            lost = before.blob in sources.guards  # what a board that was left out had taught it
            wanted = [state for state, accept in enumerate(before.accepts) if accept or lost]
            new, kept = editing.keeping(new, before.centroids, wanted)
            accepts += [before.accepts[state] for state in kept]
        sketch = healthy.sketch
        facts = {"samples": sketch.windows, "far_samples": len(sketch.sums.far)}
        version = Version(new.to_bytes(), accepts, healthy.streams, facts)
        warnings = [*found.warnings, *snapshots.unsettled(session.workspace, sketch)]
    else:
        version, warnings = _unchanged(record, sources, k)
    new = editing.inheriting(version.centroids, latest.centroids) if latest else version.centroids
    return replace(version, blob=new.to_bytes()), warnings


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
    return replace(version, blob=centroids.to_bytes(), accepts=accepts), [
        f"{_KEPT}; {remedy}",
        *warnings,
    ]


def _mixture(centroids: Centroids, found: Clustering | None) -> Mixture:
    if centroids.baseline and centroids.baseline.space.is_machine and not found:
        return decode.mixture_of(centroids.baseline)
    if not found:
        raise BitgistError("no states are learnt, so there is no mixture; add --no-alarm for one")
    return found.mixture


def odd_among(found: Sequence[tuple[str, Any]]) -> str | None:
    """A warning for a sum of sketches, in which a faulty machine would pass for normal."""
    names, items = zip(*found, strict=True)
    if not isinstance(items[0], Sketch) or not (odd := ranking.odd_ones(items, names)):
        return None
    return (
        f"unlike the other machines: {_some([names[index] for index in sorted(odd)])}; to leave "
        "them out, give the files themselves to `bitgist cluster`"
    )


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + ", ..." * (len(names) > _MOST_NAMED)


def _alarming(centroids: Centroids, pin: str | None, persist: float | None) -> Centroids:
    if not (baseline := centroids.baseline):
        return centroids
    if pin is not None:
        baseline = replace(baseline, pin=pin)
    if persist is not None:
        if not (hop_s := baseline.space.hop_s):
            raise BitgistError("--persist needs data with a rate; give `bitgist sketch` its --rate")
        if not 0 < persist / hop_s <= _LONGEST_RISE:
            raise BitgistError(f"--persist is above 0, and at most {_LONGEST_RISE * hop_s:,.0f} s")
        baseline = replace(baseline, rise=math.ceil(persist / hop_s))
    return replace(centroids, baseline=baseline)


def _facts(version: Version, centroids: Centroids, found: Clustering | None) -> dict[str, Any]:
    input, baseline = centroids.input, centroids.baseline
    data: dict[str, Any] = {
        "centroids": [],
        "samples": round(baseline.windows().sum()) if baseline else 0,
    }
    data |= version.facts | {"evidence": [], "structure": None, "far_samples": 0}
    if found:
        data |= version.facts | {
            "centroids": found.centres.tolist(),
            "descriptions": found.descriptions,
            "k": len(found.weights),
            "structure": len(found.weights) > 1 if found.evidence else None,
            "evidence": found.evidence,
        }
    data |= {"names": list(centroids.names), "features": input.feature_names()}
    data |= {"encoder": centroids.sketcher} | (
        baselines.summary(baseline, data) if baseline else {}
    )
    if found and len(found.weights) == len(centroids.names):
        windows = found.weights * version.facts["samples"]
        hours = input.rate_hz and (windows * input.hop / input.rate_hz / 3600).tolist()
        data |= {"weights": found.weights.tolist(), "hours": hours}
    return data


def read_all(paths: Sequence[Path], *kinds: str) -> list[tuple[str, Any]]:
    """Names and contents of these files, and of the files of these kinds below these folders."""

    def wanted(path: Path) -> bool:
        if path.name.startswith(".") or not path.is_file():
            return False
        with path.open("rb") as file:
            ours = file.read(len(MAGIC)) == MAGIC or path.suffix == ".bitgist"
        return ours and read_header(path)[0] in kinds

    found = []
    for path in paths:
        files = sorted(filter(wanted, path.rglob("*"))) if path.is_dir() else [path]
        if not files:
            raise BitgistError(f"{path} holds no {' or '.join(kinds)}; `bitgist sketch` makes one")
        found += [(str(file), read_stored(file, *kinds)) for file in files]
    return found


def merged(found: Sequence[tuple[str, Any]], notify: Notify) -> Any:
    """The sum of what `read_all` gave."""
    total, notes = merge([item for _, item in found], [name for name, _ in found])
    if isinstance(total, Sketch):
        _require_one_past(found)
    for text in notes[:_MOST_NOTES]:
        notify(f"{text}.")
    if len(notes) > _MOST_NOTES:
        notify(f"The same goes for {len(notes) - _MOST_NOTES:,} more.")
    return total


def _require_one_past(found: Sequence[tuple[str, Sketch]]) -> None:
    """A snapshot adds nothing to a later one of its stream only if that one really holds it."""
    latest: dict[tuple[bytes, ...], tuple[str, Sketch]] = {}
    for name, sketch in sorted(found, key=lambda each: -each[1].windows):
        other, later = latest.setdefault(tuple(sorted(sketch.provenance.streams)), (name, sketch))
        if later.follows(sketch) and not later.sums.without(sketch.sums).possible:
            raise BitgistError(
                f"{name} and {other} come from copies of one board's flash that then counted "
                "different windows, and sums cannot be taken apart; leave one of them out"
            )
