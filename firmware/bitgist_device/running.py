"""Running sums in RAM, laid out as the container that goes to flash."""

import os
import struct

from bitgist_shared import container
from bitgist_shared.sums import HASH_BYTES, STREAM_BYTES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bitgist_device.store import Store


class Running:
    def __init__(self, slot: str, blob: bytearray) -> None:
        self.slot, self._blob = slot, blob
        self.sections = container.Sections(container.split(blob))
        self._saved = self.windows()

    def windows(self) -> int:
        windows: int = struct.unpack_from("<I", self.sections[b"SUMS"])[0]
        return windows

    def save(self, store: "Store") -> None:
        if self.windows() != self._saved:
            store.save(self.slot, self._blob)
            self._saved = self.windows()


def resume(store: "Store", slot: str, encoder: memoryview) -> "Running | None":
    """The sums in flash, if this encoder made them."""
    if slot not in store.files:
        return None
    blob = store.files[slot].load()
    made_by = container.unpack(blob, "sums")[b"FROM"][:HASH_BYTES]
    return Running(slot, blob) if bytes(made_by) == bytes(encoder) else None


def begin(
    slot: str, encoder: memoryview, board_id: bytes, fields: "tuple[int, ...]", label: bytes = b""
) -> Running:
    container.require(len(encoder) == HASH_BYTES, "malformed (its hash)")
    stream = (bytes(8) + board_id)[-8:] + os.urandom(STREAM_BYTES - 8)
    layout = [
        (b"FROM", HASH_BYTES + STREAM_BYTES),
        (b"NAME", len(label)),
        (b"SUMS", sum(map(container.padded, fields))),
    ]
    running = Running(slot, container.allocate("sums", layout))
    running.sections[b"FROM"][:] = bytes(encoder) + stream
    running.sections[b"NAME"][:] = label
    return running
