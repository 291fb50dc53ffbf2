"""The log that a board keeps in its `alarms` slot. Times are in samples, since it has no clock."""

VERSION = 2
ENTRIES = 32
GAPS = 6  # the dimensions that were farthest out
RECENT_VALUES = 1536  # of the latest windows, for `accept`
NAME_BYTES = 24
CUT = b"\xff"  # never in UTF-8; it follows a name that is too long, and the state's number follows

# ALOG: the version, the board's id and a random number, power-ups, alarms so far, the sample clock.
HEAD = "<I12sIIQ"
# Then ENTRIES of: power-up, start, end, rate in mHz, the space, kind, how it ended, the highest
# score, the state's name, and (dimension, gap) pairs. Alarm number n is at place n % ENTRIES.
ENTRY = "<IQQIIBBH%ds%dh" % (NAME_BYTES, 2 * GAPS)
OPEN, CLEARED, ENDED = 0, 1, 2  # ENDED: by new centroids, or by an alarm of another kind

# LATE: the space, dimensions, windows between vectors, vectors so far; then a ring of int16.
RECENT_HEAD = "<IHHI"
