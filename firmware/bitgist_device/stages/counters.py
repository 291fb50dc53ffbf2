"""Beginning running sums, or going on with those in flash."""

import os

from bitgist_device.hints import Pipeline
from bitgist_device.sums import Sums
from bitgist_shared import container, sums


def resume(pipeline: "Pipeline", slot: str, encoder: container.Sections) -> "Sums | None":
    """The sums in flash, if this encoder made them."""
    if slot not in pipeline.store.files:
        return None
    blob = pipeline.store.files[slot].load()
    made_by = container.unpack(blob, "sums")[b"FROM"][: sums.HASH_BYTES]
    return Sums(slot, blob) if bytes(made_by) == bytes(encoder[b"HASH"]) else None


def begin(
    pipeline: "Pipeline",
    slot: str,
    encoder: container.Sections,
    fields: "tuple[int, ...]",
    label: bytes = b"",
    seen_bytes: int = 0,
) -> Sums:
    origin = bytes(encoder[b"HASH"])
    container.require(len(origin) == sums.HASH_BYTES, "malformed (its hash)")
    origin += (bytes(8) + pipeline.board_id)[-8:] + os.urandom(sums.STREAM_BYTES - 8)
    size = sum(map(container.padded, fields))
    layout = [(b"FROM", len(origin)), (b"NAME", len(label)), (b"SUMS", size)]
    if seen_bytes:
        layout.append((b"SEEN", seen_bytes))
    begun = Sums(slot, container.allocate("sums", layout))
    begun.sections[b"FROM"][:] = origin
    begun.sections[b"NAME"][:] = label
    return begun
