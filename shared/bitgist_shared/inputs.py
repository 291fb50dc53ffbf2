"""The INPT and FRNT sections: what samples look like, and which front end takes them."""

import struct

from bitgist_shared import front_ends
from bitgist_shared.container import Reader, Sections, expect, require, text

HEAD = "<HHHHII"  # channels, window, hop, scales, rate in mHz, bytes of channel names


class InputView:
    def __init__(self, sections: Sections) -> None:
        reader = Reader(sections, b"INPT")
        self.channels, self.window, self.hop, scales, millihertz, named = reader.numbers(HEAD)
        self.rate_hz = millihertz / 1000
        expect(scales in (1, self.channels), "its scaling does not fit its channels")
        self.scales = reader.take(4 * scales)  # float32: one for all channels, or one each
        self.offsets = reader.take(4 * scales)
        self._described = reader.last(named)
        self.front_end = front_ends.implied(self.window)
        if b"FRNT" in sections:
            reader = Reader(sections, b"FRNT")
            self.front_end, version = reader.named(front_ends.HEAD)
            known = self.front_end in front_ends.NAMES and version == front_ends.VERSION
            require(known, "made by a newer bitgist (its front end)")
            self.window, self.hop = reader.numbers(front_ends.WINDOWS)
        kind = front_ends.layout_class(self.front_end)
        self.layout = kind(self.channels, self.window, self.hop, reader)
        self.features = self.layout.features

    def scaling(self, channel: int) -> "tuple[float, float]":
        """(scale, offset): a value v becomes the integer nearest to (v - offset) * scale."""
        at = 4 * channel % len(self.scales)
        scale = struct.unpack_from("<f", self.scales, at)[0]
        offset = struct.unpack_from("<f", self.offsets, at)[0]
        expect(0 < scale < 3e38 and abs(offset) < 3e38, "its scaling is not finite")
        return scale, offset

    def described(self) -> "list[list[str]]":
        """[name, unit] of each channel, or nothing where channels are nameless."""
        lines = text(self._described).split("\n") if len(self._described) else []
        pairs = [line.split("\t") for line in lines]
        fit = len(pairs) in (0, self.channels) and all(len(pair) == 2 for pair in pairs)
        expect(fit, "its channel names do not fit its channels")
        return pairs
