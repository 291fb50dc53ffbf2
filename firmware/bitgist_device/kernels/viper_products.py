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
def _multiply(job: object, first: int) -> object:
    """Fill _PRODUCTS with those of the rows from `first` on."""
    value = 0
    values = int(ptr16(job[0]))
    count = int(job[1])
    end = values + 2 * count
    matrix = int(ptr8(job[2])) + first * count
    left = int(job[3]) - first
    if left > _BATCH:
        left = _BATCH
    out = ptr32(_PRODUCTS)
    flip = 32768
    bias = 0  # what the 128 in every weight adds
    for index in range(count):
        bias += (ptr16(values)[index] ^ flip) - flip << 7
    # Multiplying by a shifted word, unmasked, also adds 256 times the next row's product.
    while left > 3:
        a = b = c = d = 0
        at = values
        while at - end:
            value = (ptr16(at)[0] ^ flip) - flip
            word = uint(ptr32(matrix)[0])
            a += value * word
            b += value * (word >> 8)
            c += value * (word >> 16)
            d += value * (word >> 24)
            at += 2
            matrix += 4
        out[0] = a - (b << 8) - bias
        out[1] = b - (c << 8) - bias
        out[2] = c - (d << 8) - bias
        out[3] = d - bias
        out = ptr32(int(out) + 16)
        left -= 4
    for row in range(left):
        a = 0
        for index in range(count):
            a += ((ptr16(values)[index] ^ flip) - flip) * ptr8(matrix)[index * left + row]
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
            _multiply(job, row)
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
    _multiply(job, 0)  # there are at most _BATCH dimensions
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
            _multiply(job, row)
        turn = products[row & _BATCH - 1] + (dithers[row] << spread) >> shift - 1
        counts[0] += turn >> 1 & 1
        counts[1] += turn + 1 >> 1 & 1
        counts = ptr32(int(counts) + 8)
