"""Frames and features of sound in plain Python, as the host's `sound` front end defines them."""

from bitgist_device.hints import Job


def smooth_frames(job: "Job") -> None:
    """A frame is its levels above the floor, each band mixed with its neighbours."""
    levels, count, bands, floor, frames = job
    for frame in range(count):
        at = frame * bands
        before = own = max(levels[at] - floor, 0)
        for band in range(bands):
            after = max(levels[at + min(band + 1, bands - 1)] - floor, 0)
            frames[at + band] = before + 2 * own + after >> 4
            before, own = own, after


def summarise_frames(job: "Job") -> None:
    """A share is 65536 over the number of values in a mean."""
    frames, count, bands, features, level_share, change_share = job
    changes = 0
    for band in range(bands):
        total = frames[band]
        for frame in range(1, count):
            at = frame * bands + band
            total += frames[at]
            changes += abs(frames[at] - frames[at - bands])
        features[band] = total * level_share >> 16
        if band & 3 == 3:
            features[bands + (band >> 2)] = changes * change_share >> 16
            changes = 0
