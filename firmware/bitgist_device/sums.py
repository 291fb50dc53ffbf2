"""Running sums in RAM, laid out as the container that goes to flash."""

import struct

from bitgist_device.hints import Store
from bitgist_shared import container


class Sums:
    def __init__(self, slot: str, blob: bytearray) -> None:
        self.slot, self._blob, self.size = slot, blob, len(blob)
        self.sections = container.Sections(container.split(blob))
        self._saved = self.windows()

    def windows(self) -> int:
        windows: int = struct.unpack_from("<I", self.sections[b"SUMS"])[0]
        return windows

    def save(self, store: "Store") -> None:
        if self.windows() != self._saved:
            store.save(self.slot, self._blob)
            self._saved = self.windows()
