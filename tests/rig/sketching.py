"""Windows for a board's sketch, from the host."""

import struct

from bitgist_shared import frame, messages


def add_to_sketch(board, window):
    data, size = window.astype("<i2").tobytes(), frame.REQUEST_BYTES - 6
    for at in range(0, len(data), size):
        piece = struct.pack(messages.PIECE, at, True) + data[at : at + size]
        board._client.link.request(messages.WINDOW, piece)
