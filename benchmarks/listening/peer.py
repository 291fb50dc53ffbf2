"""The int8 network on clips and streams. It is given bitgist's event decision."""

import numpy as np
from cnn.log_mel import log_mel
from cnn.network import Network
from numpy.lib.stride_tricks import sliding_window_view

from bitgist._classify.scoring import Fire, fires_of
from bitgist._core.front_ends import Observed, Scan
from bitgist._core.model import Timing, Verdict, decide, event_rule

FRAMES, HOP = 49, 10  # of 20 ms
_UNIT = 1 / 1024  # log-odds, in the integers that the decision takes


def frames_of(clips: list[np.ndarray], rate: int) -> np.ndarray:
    """Each clip in the middle of one second."""
    cut = [clip[:rate] for clip in clips]
    padded = [np.pad(c, ((rate - len(c)) // 2, (rate - len(c) + 1) // 2)) for c in cut]
    return log_mel(np.array(padded), rate)


def fires(
    network: Network, samples: np.ndarray, rate: int, background: list[bool], timing: Timing
) -> list[Fire]:
    windows = sliding_window_view(log_mel(samples[:, 0], rate), FRAMES, axis=0)[::HOP]
    scores = np.rint(network.scores(windows.transpose(0, 2, 1)) / _UNIT).astype(int)
    ends = rate + rate * HOP // 50 * np.arange(len(scores))
    scan = Scan(ends, np.full(len(ends), rate), Observed(np.empty(0)))
    decision = event_rule(timing, background, _UNIT, rate).start(len(background))
    return fires_of(decide(decision, map(Verdict, scores.argmax(axis=1).tolist()), scores, scan))
