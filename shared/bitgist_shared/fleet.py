"""What boards and hosts say through a broker. docs/formats/fleet.md has the tables."""

from binascii import hexlify

VERSION = 2  # of what a board publishes
ROOT = "bitgist"  # topics are ROOT/NAME/KIND
HEARTBEAT_S = 60  # a board that is connected publishes its state at least this often
LAST = 0x3FFFFFFF  # the number of a will, which comes after all else in its connection

# A board's message is one line of JSON whose last key signs it. A file may follow, and then
# the signature of all that.
LINE_END_BYTES = 74

# A run is a time of joining, a count of power-ups and a random number. In a REMINDER, the owner
# names the newest run that it has heard, so that a board whose count has fallen can pass it.
REMINDER = "update/run"
RUN = ">III"
RUN_BYTES = 12

# An update is UPDATE_HEAD, its signature, and a container.
UPDATE_SLOTS = ("model", "centroids")
ACCEPT = "accept"  # an update that has an ALARM in place of a container
ALARM = "<12sII"  # the log's origin, the power-up, and the alarm's number
UPDATES = ("model", "centroids", "accept")
UPDATE_MAGIC = b"BGUP"
UPDATE_VERSION = 1
# Magic, version, flags, serial, length, proof, and the container's SHA-256.
UPDATE_HEAD = "<4sHHQII32s"
DISARM = 1  # the flag that lets an update stop an alarm
UPDATE_HEAD_BYTES = 56
SIGNATURE_BYTES = 32
INSTALLED = "installed"  # an update's result; any other is the reason for a refusal
NO_UPDATES = "the broker refused its subscription to updates"  # one of a status's problems

_PLAIN = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-"


def prefix(name: str) -> str:
    """The start of a board's topics. Percent escapes keep /, + and # from meaning anything."""
    level = "".join(chr(c) if bytes((c,)) in _PLAIN else "%%%02X" % c for c in name.encode())
    return "%s/%s/" % (ROOT, level)


def signed_line(text: bytes, signature: bytes) -> bytes:
    """Returns a JSON object with its signature as one more key."""
    return text[:-1] + b',"mac":"' + hexlify(signature) + b'"}'


def signed_part(topic: str, head: bytes) -> bytes:
    """With the topic signed too, a message serves one purpose for one board."""
    return topic.encode() + b"\0" + head
