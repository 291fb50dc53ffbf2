@ Features to pattern bytes. Each number of taps and size of index has a loop of its own.

registers features, code, rest, pattern, thresholds, indices, value, pair, code_end, marker

@ Take the taps from `rest`, the threshold. It ends negative if the bit is 1.
.macro subtract_taps taps, size, bit
    .set tap, 0
    .rept \taps
        .if \size == 1
            ldrb value, [indices, #\bit * \taps + tap]
            lsls value, #1
        .else
            ldrh value, [indices, #2 * (\bit * \taps + tap)]
        .endif
        ldrsh value, [features, value]
        .if tap & 1
            adds rest, value
        .else
            subs rest, value
        .endif
        .set tap, tap + 1
    .endr
.endm

.macro append_bit
    lsls rest, #1
    adcs pattern, pattern
.endm

.macro store_pattern again
    strb pattern, [code]
    loop \again, code, code_end, by=1
    pop {pc}
.endm

@ The quick loop for a model's patterns, which have 4 bits of 4 taps.
.macro fours size
    cmp pattern, #4
    bne 1f
3:  .irp bit, 0, 1, 2, 3
        .if \bit & 1
            asrs rest, pair, #16
        .else
            ldm thresholds!, {pair}
            sxth rest, pair
        .endif
        subtract_taps 4, \size, \bit
        .if \bit
            append_bit
        .else
            lsrs pattern, rest, #31
        .endif
    .endr
    adds indices, #16 * \size
    store_pattern 3b
.endm

@ On entry `rest` holds 2 * taps + size, and `pattern` the width.
.macro loops taps, size
    cmp rest, #2 * \taps + \size
    bne 4f
    .if \taps == 4
        fours \size
    .endif
1:  mov pattern, marker             @ its 1 is carried out when the pattern is whole
2:  take rest, thresholds
    subtract_taps \taps, \size, 0
    adds indices, #\taps * \size
    append_bit
    bcc 2b
    store_pattern 1b
4:
.endm

kernel tap_bits
    ldm r0, {r0-r7}
    set_end code_end, code, r2
    movs r2, #1
    rors r2, pattern
    mov marker, r2
    lsls rest, r6, #1
    adds rest, r7
    .irp taps, 4, 3, 2, 1
        loops \taps, 2
        loops \taps, 1
    .endr
