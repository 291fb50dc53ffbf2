@ add_bands(work, table, bands, totals)
kernel add_bands
    registers work, table, runs, totals, sum, power, weight, scratch, wrap, own_exponent, end
    ldm r0, {r0-r3}
    set_end end, totals, r2, shift=3
    ldr scratch, [work]
    mov wrap, scratch
    ldr scratch, [work, #4]
    lsls scratch, #1
    mov own_exponent, scratch
1:  ldrh runs, [table]
    movs sum, #0
2:  ldrh scratch, [table, #2]
    ldrh power, [table, #4]
    ldrh weight, [table, #6]
    adds table, #6
    lsls scratch, #3
    lsls power, #3
    ldr scratch, [work, scratch]
    ldr power, [work, power]
    subs power, scratch
    bpl 3f
    add power, wrap                 @ the run crosses the middle
3:  lsrs scratch, power, #15
    muls scratch, weight
    adds sum, scratch
    lsls power, #17
    lsrs power, #17
    muls power, weight
    lsrs power, #15
    adds sum, power
    count_down 2b, runs
    adds table, #2

    registers , table, gap, totals, sum, exponent, old, old_exponent, , own_exponent, end
    mov exponent, own_exponent
    lsrs gap, sum, #29
    lsrs sum, gap
    adds exponent, gap
    ldr old, [totals]
    ldr old_exponent, [totals, #4]
    subs gap, exponent, old_exponent
    bpl 2f
    negs gap, gap
    lsrs sum, gap
    movs exponent, old_exponent
    b 3f
2:  lsrs old, gap
3:  adds sum, old
    lsrs gap, sum, #29
    lsrs sum, gap
    adds exponent, gap
    stm totals!, {sum, exponent}
    loop 1b, totals, end
    pop {pc}

@ band_levels(totals, bands, levels)
kernel band_levels
    registers totals, bands, levels, value, top, scratch, zero, zero_too
    ldm r0, {r0-r2}
    clear zero, zero_too
1:  ldr value, [totals]
    ldr top, [totals, #4]
    stm totals!, {zero, zero_too}
    adds value, #1
    adds top, #31
    normalise value, top, scratch
    lsls value, #1
    lsrs value, #24
    lsls top, #8
    adds top, value
    negs scratch, value
    uxtb scratch, scratch
    muls value, scratch
    movs scratch, #89
    muls value, scratch
    lsrs value, #16
    adds top, value
    put top, levels
    count_down 1b, bands
    pop {pc}
