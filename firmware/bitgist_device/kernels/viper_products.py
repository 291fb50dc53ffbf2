"""The kernels that multiply by a matrix. Their jobs begin: values, count, matrix, rows."""

from array import array

import micropython
from micropython import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bitgist_device.kernels.viper_types import object, ptr8, ptr16, ptr32, uint

_BATCH = const(64)
_PRODUCTS = array("i", bytes(4 * _BATCH))


@micropython.viper
def _multiply(values: ptr16, matrix: ptr8, job: object, first: int) -> object:
    """Fill _PRODUCTS with those of the rows from `first` on."""
    start = int(values)
    count = int(job[1])
    end = start + 2 * count
    matrix = ptr8(int(matrix) + first * count)
    left = int(job[3]) - first
    if left > _BATCH:
        left = _BATCH
    out = ptr32(_PRODUCTS)
    bias = 0  # what the 128 in every weight adds
    while int(values) - end:
        bias = ((values[0] ^ 32768) - 32768 << 7) + bias
        values = ptr16(int(values) + 2)
    while left > 3:
        a = b = c = d = 0
        values = ptr16(start)
        while int(values) - end:
            value = (values[0] ^ 32768) - 32768
            a = value * matrix[0] + a
            b = value * matrix[1] + b
            c = value * matrix[2] + c
            d = value * matrix[3] + d
            values = ptr16(int(values) + 2)
            matrix = ptr8(int(matrix) + 4)
        out[0] = a - bias
        out[1] = b - bias
        out[2] = c - bias
        out[3] = d - bias
        out = ptr32(int(out) + 16)
        left -= 4
    band = int(matrix)
    for row in range(left):
        a = 0
        values = ptr16(start)
        matrix = ptr8(band + row)
        while int(values) - end:
            a = ((values[0] ^ 32768) - 32768) * matrix[0] + a
            values = ptr16(int(values) + 2)
            matrix = ptr8(int(matrix) + left)
        out[row] = a - bias


@micropython.viper
def dense_bits(job: object) -> object:
    products = ptr32(_PRODUCTS)
    thresholds = ptr32(job[4])
    left = width = int(job[5])
    code = int(ptr8(job[6]))
    sign = 1
    sign <<= 31
    pattern = 0
    for row in range(int(job[3])):
        if not row & _BATCH - 1:
            _multiply(job[0], job[2], job, row)
        pattern += pattern
        if uint(products[row & _BATCH - 1] ^ sign) > uint(thresholds[row] ^ sign):
            pattern += 1
        left -= 1
        if not left:
            ptr8(code)[0] = pattern
            code += 1
            left = width
            pattern = 0


@micropython.viper
def project(job: object) -> object:
    _multiply(job[0], job[2], job, 0)  # there are at most _BATCH dimensions
    products = ptr32(_PRODUCTS)
    bias = ptr32(job[4])
    post = int(job[5])
    reduced = ptr16(job[6])
    sign = 1
    sign <<= 31
    for row in range(int(job[3])):
        products[row] += bias[row]  # through memory, so that it wraps on 64 bits too
        value = (products[row] ^ sign) - sign >> post
        reduced[row] = 32767 ^ value >> 31 if value + 32768 >> 16 else value


@micropython.viper
def count_bits(job: object) -> object:
    counts = ptr32(job[6])
    turn = 0
    products = ptr32(_PRODUCTS)
    dithers = ptr16(job[4])
    shift = int(job[5])
    spread = shift - 15 if shift > 15 else 0
    for row in range(int(job[3])):
        if not row & _BATCH - 1:
            _multiply(job[0], job[2], job, row)
        turn = products[row & _BATCH - 1] + (dithers[row] << spread) >> shift - 1
        counts[0] += turn >> 1 & 1
        counts[1] += turn + 1 >> 1 & 1
        counts = ptr32(int(counts) + 8)
