"""The kernel for the viper compiler."""

import micropython

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bitgist_device.kernels.viper_types import object, ptr8, ptr16, ptr32


@micropython.viper
def weigh_rows(job: object) -> object:
    """Sums are halfwords, two to a word, which hold 64 values."""
    row = value = 0
    table = int(ptr8(job[1]))
    scores = ptr32(job[5])
    left = int(job[6])
    for label in range(left):
        scores[label] = scores[label] * int(job[4]) + ptr32(job[3])[label]
    lanes = 0x000F000F
    while left > 0:
        at = int(ptr8(job[0]))
        end = at + int(job[2])
        wide = left + 3 >> 3
        row_bytes = 4 if wide else 2
        while at - end:
            stop = at + 64 if end - at > 64 else end
            sum0 = sum1 = sum2 = sum3 = 0
            while at - stop:
                value = ptr8(at)[0]
                if value:
                    row = ptr32(table)[0] if wide else ptr16(table)[0]
                    sum0 = (row & lanes) * value + sum0
                    sum1 = (row >> 4 & lanes) * value + sum1
                    sum2 = (row >> 8 & lanes) * value + sum2
                    sum3 = (row >> 12 & lanes) * value + sum3
                table += row_bytes
                at += 1
            for label in range(left if left < 8 else 8):
                scores[label] = (sum0 & 65535) + scores[label]
                row = sum0 >> 16
                sum0 = sum1
                sum1 = sum2
                sum2 = sum3
                sum3 = row
        scores = ptr32(int(scores) + 32)
        left -= 8
