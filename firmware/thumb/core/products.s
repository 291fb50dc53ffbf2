@ The kernels that multiply by a matrix. Their arguments begin: values, count, matrix, rows.
@ Each calls `open_products` once, then `next_products` for every batch of rows.

    .equ BATCH, 32                  @ products, which lie at the start of the frame
@ DONE counts rows. BIAS is what the 128 in every weight adds. The second row is for dense_bits.
slots 4*BATCH, ARGUMENTS, DONE, BIAS, OUT_AT, ROWS_LEFT, RETURN, VALUES, BAND_BYTES
slots BAND_BYTES+4, PATTERN, CODE_AT, PRODUCTS_FRAME

open_products:
    sub sp, #PRODUCTS_FRAME
    str r0, [sp, #ARGUMENTS]
    ldr r1, [r0]
    ldr r2, [r0, #4]
    str r1, [sp, #VALUES]
    lsls r2, #2
    str r2, [sp, #BAND_BYTES]
    lsrs r2, #1
    movs r3, #0
    str r3, [sp, #DONE]
    subs r2, #2
1:  ldrsh r4, [r1, r2]
    adds r3, r4
    subs r2, #2
    bpl 1b
    lsls r3, #7
    str r3, [sp, #BIAS]
    bx lr

registers values, matrix, value, pair, weights, later_weights, part, sum0, sum1, sum2, sum3, fours_end, band_end

@ Multiplying by a shifted word, unmasked, also adds 256 times the next row's product. That is
@ taken away once, at the end of the band.
.macro column word
    .irp row, 3, 2, 1
        lsrs part, \word, #8 * \row
        muls part, value
        add sum\row, part
    .endr
    muls \word, value
    adds sum0, \word
.endm

@ Returns r0 = the kernel's own arguments, r1 = the batch's first row, r2 = its products and
@ r12 = their end. When no row is left, it returns from the kernel instead.
next_products:
    ldr r0, [sp, #ARGUMENTS]
    ldr r2, [r0, #12]
    ldr r3, [sp, #DONE]
    subs r2, r3
    bgt 1f
    add sp, #PRODUCTS_FRAME
    pop {pc}
1:  mov r4, lr
    str r4, [sp, #RETURN]
    movs r4, #BATCH
    keep_least r2, r4
    mov r4, sp
    str r4, [sp, #OUT_AT]
    ldr r4, [r0, #4]
    muls r3, r4
    ldr matrix, [r0, #8]
    adds matrix, r3

next_band:                          @ r2 = the batch's rows that are left
    clear sum0, sum1, sum2, sum3
    ldr values, [sp, #VALUES]
    ldr r3, [sp, #BAND_BYTES]
    subs r2, #4
    str r2, [sp, #ROWS_LEFT]
    bpl 1f
    b narrow_band
1:  adds r4, matrix, r3
    mov band_end, r4
    lsrs r3, #4
    beq 3f
    set_end fours_end, matrix, r3, shift=4
2:  .rept 2
        ldm values!, {pair}
        ldm matrix!, {weights, later_weights}
        sxth value, pair
        column weights
        asrs value, pair, #16
        column later_weights
    .endr
    loop 2b, matrix, fours_end
    cmp matrix, band_end
    beq band_done
3:  take value, values
    ldm matrix!, {weights}
    column weights
    loop 3b, matrix, band_end

band_done:
    mov r6, sum3
    mov r5, sum2
    mov r4, sum1
    lsls r2, r4, #8
    subs r3, sum0, r2
    lsls r2, r5, #8
    subs r4, r2
    lsls r2, r6, #8
    subs r5, r2
put_band:
    ldr r0, [sp, #BIAS]
    .irp product, r3, r4, r5, r6
        subs \product, r0
    .endr
    ldr r0, [sp, #OUT_AT]
    stm r0!, {r3-r6}
    str r0, [sp, #OUT_AT]
    ldr r2, [sp, #ROWS_LEFT]
    cmp r2, #0
    ble 4f
    b next_band
4:  lsls r2, #2
    adds r0, r2
    mov r12, r0
    ldr r1, [sp, #DONE]
    movs r2, #BATCH
    adds r2, r1
    str r2, [sp, #DONE]
    ldr r0, [sp, #ARGUMENTS]
    adds r0, #16
    mov r2, sp
    ldr r3, [sp, #RETURN]
    bx r3

@ The weights of a band of 1 to 3 rows are not whole words, so they are taken a byte at a time.
.macro narrow_columns sums:vararg
    .set row, 0
5:  ldrsh value, [values, pair]
    .irp sum, \sums
        ldrb part, [matrix, #row]
        muls part, value
        adds \sum, part
        .set row, row + 1
    .endr
    adds matrix, #row
    adds pair, #2
    bne 5b
    movs r3, sum0
    b put_band
.endm

narrow_band:
    lsrs pair, #1
    index_from_end values, pair
    clear r4, r5
    adds r2, #2
    bmi 6f
    beq 7f
    narrow_columns sum0, r4, r5
6:  narrow_columns sum0
7:  narrow_columns sum0, r4

kernel dense_bits
registers marker, thresholds, products, product, threshold, pattern, code
    bl open_products
    ldr code, [r0, #24]
    ldr r1, [r0, #20]
    movs pattern, #1
    rors pattern, r1
1:  str pattern, [sp, #PATTERN]
    str code, [sp, #CODE_AT]
    bl next_products
    lsls r1, #2
    ldm r0!, {r3, r4}
    adds thresholds, r3
    movs marker, #1
    rors marker, r4
    ldr pattern, [sp, #PATTERN]
    ldr code, [sp, #CODE_AT]
2:  ldm products!, {product}
    ldm thresholds!, {threshold}
    movs r7, #0
    cmp product, threshold
    ble 3f
    movs r7, #1
3:  lsls pattern, #1
    orrs pattern, r7
    bcc 4f
    strb pattern, [code]
    adds code, #1
    movs pattern, marker
4:  loop 2b, products, r12
    b 1b

kernel project
registers scratch, first, products, bias, post, reduced, product
    bl open_products
1:  bl next_products
    ldm r0!, {bias, post, reduced}
    lsls first, #1
    adds reduced, first
    lsls first, #1
    adds bias, first
2:  ldm products!, {product}
    ldm bias!, {scratch}
    adds product, scratch
    asrs product, post
    saturate product, scratch
    put product, reduced
    loop 2b, products, r12
    b 1b

@ Product and dither are shifted up until the counted bit is the top one.
kernel count_bits
registers count, turn, products, dithers, up, counts, dither_up, later, quarter
    bl open_products
1:  bl next_products
    ldm r0!, {dithers, up, counts}
    lsls r1, #1
    adds dithers, r1
    lsls r1, #2
    adds counts, r1
    movs r0, #31
    subs up, r0, up
    movs dither_up, #16
    keep_most dither_up, up
    shifted r0, 1, 30
    mov quarter, r0
2:  ldm products!, {turn}
    lsls turn, up
    ldrh later, [dithers]
    adds dithers, #2
    lsls later, dither_up
    adds turn, later
    ldr count, [counts]
    lsrs later, turn, #31
    adds count, later
    add turn, quarter
    lsrs turn, #31
    ldr later, [counts, #4]
    adds later, turn
    stm counts!, {count, later}
    loop 2b, products, r12
    b 1b
