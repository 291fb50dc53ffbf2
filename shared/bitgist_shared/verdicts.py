"""A verdict: what the stages made of the latest window, and what was decided from it."""

# Where each field is. Kernels write the first three, the state and the anomaly.
BEST = 0  # the class with the highest score
CONFIDENCE = 1  # in the best class, in percent
UNKNOWN = 2  # 1 if the window is like nothing that was taught
LABEL = 3  # the class that is shown, or NONE
STATE = 4  # the nearest centroid, or NONE
EVENT = 5  # the class that fires with this window, or NONE
ANOMALY = 6  # two bytes
LABEL_CONFIDENCE = 8  # in the class that is shown or fires, in percent
ALARM = 9  # 0, or the kind of alarm that is raised
NEAR = 10  # the event that leads the background, if NEARNESS is not 0
NEARNESS = 11  # the percent that it has of what it needs to fire, plus RIVALLED if that applies
CLOCK = 12  # four bytes: how many samples had come when the window ended; it wraps at 2**30

LAYOUT = "<BBBBBBHBBBBI"  # for the host
BYTES = 16
SHORT_BYTES = 8  # what the WINDOW command carries
NONE = 255
RIVALLED = 128  # another event holds it back more than the background does
LEVELS = ("ok", "warning", "warning", "warning", "warning", "danger")  # by the kind of alarm

BLANK = bytes((NONE, 0, 0, NONE, NONE, NONE)) + bytes(BYTES - 6)
