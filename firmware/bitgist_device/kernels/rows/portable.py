"""What the kernel computes."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bitgist_device.kernels import Job


def weigh_rows(job: "Job") -> None:
    """Each score becomes itself times `gain`, plus its bias, plus the values times its nibbles."""
    values, weights, count, biases, gain, scores, classes = job
    for label in range(classes):
        row_bytes = 4 if classes - (label & ~7) > 4 else 2
        at, shift = (label >> 3) * 4 * count + (label >> 1 & 3), 4 * (label & 1)
        total = biases[4 * label] | biases[4 * label + 1] << 8 | biases[4 * label + 2] << 16
        for index in range(count):
            total += values[index] * (weights[at] >> shift & 15)
            at += row_bytes
        scores[label] = scores[label] * gain + total
