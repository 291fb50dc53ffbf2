"""What boards and hosts say through a broker. docs/formats/fleet.md has the tables."""

from binascii import crc32

VERSION = 1
ROOT = "bitgist"  # topics are ROOT/NAME/KIND
HEARTBEAT_S = 60  # a board that is connected publishes its state at least this often
LAST = 0x3FFFFFFF  # the number of a will, which comes after all else in its connection

# A board's message is one line of JSON that ends in CHECK; a file may follow it.
CHECK = ',"crc":"%08x"}'
CHECK_BYTES = 18

# An update is UPDATE_HEAD, its signature, and a container.
UPDATE_SLOTS = ("model", "centroids")
UPDATE_MAGIC = b"BGUP"
UPDATE_HEAD = "<4sIQII32s"  # magic, version, serial, length, proof, the container's SHA-256
UPDATE_HEAD_BYTES = 56
SIGNATURE_BYTES = 32
INSTALLED = "installed"  # an update's result; any other is the reason for a refusal
NO_UPDATES = "the broker refused its subscription to updates"  # one of a status's problems

_PLAIN = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-"


def prefix(name: str) -> str:
    """The start of a board's topics. Percent escapes keep /, + and # from meaning anything."""
    level = "".join(chr(c) if bytes((c,)) in _PLAIN else "%%%02X" % c for c in name.encode())
    return "%s/%s/" % (ROOT, level)


def checked(topic: str, text: bytes) -> bytes:
    """A JSON object with one more key, which ties it to its topic and shows any damage."""
    crc: int = crc32(text[:-1], crc32(topic.encode()))
    return text[:-1] + (CHECK % crc).encode()


def signed_part(topic: str, head: bytes) -> bytes:
    """With the topic signed too, an update serves for one slot of one board."""
    return topic.encode() + b"\0" + head
