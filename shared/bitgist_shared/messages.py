"""Commands, statuses and payloads. The host asks and the board only answers."""

# Commands, with their payloads.
STATUS = 1  # -> JSON
BEGIN = 2  # UPLOAD -> OFFSET to write from, above 0 when an earlier upload can be resumed
WRITE = 3  # OFFSET, bytes
COMMIT = 4  # PROOF, DISARM or not: load the upload, and switch if the probes give this result
READ = 5  # PLACE -> bytes of a stored file
SNAPSHOT = 6  # slot -> FILE, of length 0 when there are none: save those sums for READ
LISTEN = 7  # one of the streams below -> OFFSET (the sample clock); empties the outbox
POLL = 8  # OFFSET of the first byte not yet received -> LEVELS, bytes of records
WINDOW = 9  # PIECE, bytes of int16 samples -> after the last piece, TIMING and a short verdict
TALLY = 10  # OFFSET (how many windows to count), label in UTF-8
DROP = 11  # slot, DISARM or not
FEED = 12  # PIECE (its flag marks the last), bytes of int16 samples -> TIMING, verdicts
EXAMINE = 13  # words in ASCII -> JSON: one test of `doctor --thorough`
LEARN = 14  # LESSON, DISARM or not: learn the machine, and then arm the alarm

# Statuses. Every one but OK carries a sentence.
OK = 0
REFUSED = 1
DAMAGED = 2  # a line arrived spoiled; sent with sequence 0, so that the host repeats at once
WORKING = 3  # the real reply will follow; with sequence 0, the board is still starting
FORGOTTEN = 4  # the board has restarted, or moved on, since this exchange began
DISARMS = 5  # refused, because it would stop the alarm and did not end in DISARM
TOO_LARGE = 6  # refused for lack of RAM or flash
LEFT_OUT = 7  # refused, because it needs a part of the firmware that this board has no room for

# In STATUS, the reasons of a sensor or a broker whose fault has a remedy of its own.
UNSUPERVISED = "unsupervised"
TWIN = "twin"
DEFECTIVE = "defective"
NO_PROGRAM = "no-program"
NO_RADIO = "no-radio"
NO_WIFI = "no-wifi"

ARMED = ("armed", "raised")  # a status has these for an alarm that runs
DISARM = b"\1"
DISARMING = "disarming"  # that same refusal, as the result of an update through a broker

# A slot travels as its position here: append only.
SLOTS: "tuple[str, ...]"
SLOTS = ("model", "encoder", "sketcher", "centroids", "tallier", "sketch", "tally", "alarms")
SLOTS += ("learning",)
UPLOADED = ("model", "encoder", "sketcher", "centroids", "tallier")  # the board writes the others
KINDS = {slot: slot if slot in UPLOADED else "sums" for slot in SLOTS}  # of each one's container
KINDS["tallier"] = "encoder"

OFFSET = "<I"
UPLOAD = "<BII"  # slot, length, the container's CRC
PROOF = "<I"
PLACE = "<BII"  # slot, the container's CRC, offset
FILE = "<II"  # length, the container's CRC
LEVELS = "<IIHB"  # samples missed and clipped so far, peak since the last poll, recording ended
PIECE = "<IB"  # offset, whether to add the window to the sketch
LESSON = "<I10s10s"  # seconds, or 0 to end it now; the pins for any alarm and for danger
TIMING = "<I"  # microseconds from window to label
REPLY_BYTES = 256  # of data; longer replies would seldom survive a noisy line

# Streams. A record is RECORD, then its content, padded to a multiple of 4 bytes.
NOTHING = 0  # the outbox is closed
FEATURES = 1  # int16 features
CODES = 2  # the encoder's code
SAMPLES = 3  # the window's first `hop` samples, so that records join up
TICKS = 5  # no content
VERDICTS = 6  # a whole verdict
FRAMES = 7  # the int16 frames of sound that a hop adds
NEWEST = 8  # the window's last `hop` samples, which are not a window late
STREAMS = (NOTHING, FEATURES, CODES, SAMPLES, TICKS, VERDICTS, FRAMES, NEWEST)

RECORD = "<IB3s"  # window number, breaks in the samples so far; both wrap
RECORD_BYTES = 8
COUNTER_MASK = 0x3FFFFFFF  # counts that the sampling loop keeps stay small integers
