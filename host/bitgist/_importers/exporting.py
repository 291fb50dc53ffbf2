"""Takes as CSV that a spreadsheet will not compute, or as WAV with an Audacity label track."""

import csv
import io
import re
from collections.abc import Sequence

import numpy as np

from bitgist._classify.sound_repeats import find_repeats
from bitgist._core.model import is_background
from bitgist._errors import BitgistError
from bitgist._folder.channels import BASE_UNITS
from bitgist._folder.takes import FULL_SCALE, Take
from bitgist._importers.columns import Column
from bitgist._importers.table import Role

_LEADING = ["take", "label", "group"]
_FORMULA = re.compile(r"'*[-=+@]")


def to_csv(takes: Sequence[Take]) -> bytes:
    """One table. Its `take` column parts the takes; a `vector` column marks rows as vectors."""
    header = _header(takes[0])
    if any(_header(take) != header for take in takes):
        raise BitgistError("those takes have different columns; export them to a folder")
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    for number, take in enumerate(takes, 1):
        assert take.samples is not None
        lead = number, _as_text(take.label), _as_text(take.group)
        for at, row in enumerate(take.samples):
            writer.writerow([*lead, at / take.rate_hz if take.rate_hz else at, *row.tolist()])
    return text.getvalue().encode("utf-8-sig")  # the mark tells Excel that it is UTF-8


def to_wav(takes: Sequence[Take]) -> bytes:
    """The takes end to end. Sound keeps its level, and anything else fills the range."""
    import soundfile

    take = takes[0]
    if not take.rate_hz or not 1 <= take.rate_hz < 1e6:
        raise BitgistError(f"take {take.id[:8]} has no rate that a WAV file can; export it as CSV")
    if len({(one.names, one.units, round(one.rate_hz or 0)) for one in takes}) > 1:
        raise BitgistError("those takes differ in rate or channels; export them to a folder")
    samples = np.concatenate([np.asarray(one.samples) for one in takes])
    unit, size = BASE_UNITS.get(take.units[0], (take.units[0], 1.0))
    if take.is_sound and unit == "counts":
        counts = samples * size
    else:
        counts = samples - samples.mean(axis=0)
        counts *= (FULL_SCALE - 1) / (np.abs(counts).max() or 1)
    file = io.BytesIO()
    pcm = counts.round().clip(-FULL_SCALE, FULL_SCALE - 1).astype(np.int16)
    soundfile.write(file, pcm, round(take.rate_hz), format="WAV")
    return file.getvalue()


def to_track(takes: Sequence[Take]) -> bytes:
    """Audacity's labels for `to_wav`: a span for each take, or for each repeat of a sound."""
    lines, at, rate = [], 0, round(takes[0].rate_hz or 1)
    for take in takes:
        repeats = []
        if take.is_sound and not is_background(take.label):
            size = BASE_UNITS.get(take.units[0], ("", 1.0))[1]
            repeats = find_repeats(np.asarray(take.samples).mean(axis=1) * size, rate)
        for start, end in repeats if repeats[1:] else [(0, take.rows)]:
            lines.append(f"{(at + start) / rate:.6f}\t{(at + end) / rate:.6f}\t{take.label}\n")
        at += take.rows
    return "".join(lines).encode()


def export_roles(columns: list[Column]) -> bool:
    """If these are the columns of an export, give them their roles: nothing is to be guessed."""
    names = [one.name for one in columns[:4]]
    if names[:3] != _LEADING or names[3:] not in (["time"], ["row"], ["vector"]):
        return False
    roles: list[Role] = ["take", "label", "group", "time" if names[3] == "time" else "ignored"]
    for one in columns:
        one.role = roles[one.at] if one.at < 4 else "channel" if one.kind == "number" else ""
    return True


def file_name(take: Take) -> str:
    """A name that is safe on every system, whatever the label."""
    label = re.sub(r"[^A-Za-z0-9]+", "_", take.label)[:40]
    return f"{label}.{take.id[:8]}.wav" if take.is_sound else f"take-{label}-{take.id[:8]}.csv"


def _header(take: Take) -> list[str]:
    place = "vector" if take.vectors else "time (s)" if take.rate_hz else "row"
    channels = [
        _as_text(f"{name} ({unit})" if unit or name.endswith((")", "]")) else name)
        for name, unit in zip(take.names, take.units, strict=True)
    ]
    return [*_LEADING, place, *channels]


def _as_text(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) else cell
