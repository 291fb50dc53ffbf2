"""What bitgist refuses to go beyond, on the board and on the host."""

from bitgist_shared.container import FormatError

CHANNELS = 16  # of a sensor window
WINDOW = 4096  # samples that a board holds at once
STREAMED_WINDOW = 1 << 22  # samples, for a front end that takes them a step at a time
FEATURES = 16384  # also the length of a vector
CLASSES = 255
BITS = 16384  # of an encoder
TUPLES = 4096  # keeps a sum of nibbles within 16 bits
LAYERED_TUPLES = 16383  # keeps a sum of 16-bit entries within MicroPython's small integers
LAYERS = 30  # a pattern is a small integer too
DIMENSIONS = 64  # of what is sketched, after projection
SUMS = 65536  # counters of a sketch
FAR = 1024  # samples in a far list
CENTROIDS = 255
LABEL_BYTES = 100  # UTF-8
BOARD_BYTES = 1 << 20  # of anything sent to a board
RATE_HZ = 4000  # of a board's sensor

BLOCK = 16  # samples that one read returns, unless the sensor has a `block` of its own

SPARE_PIECES = (1200,) * 3  # of heap, that a running board keeps for open files and messages
# An estimate of what TLS allocates: mbedTLS's two buffers, its state and the certificates.
TLS_PIECES = (17_000, 5000, 4000, 4000)


def check(count: int, least: int, most: int, things: str) -> None:
    if not least <= count <= most:
        raise FormatError("beyond the limit: %d %s, of %d to %d" % (count, things, least, most))
