@ The ladder kernels.

kernel average_frames
registers samples, stride, total, value, frames, offset, first, shift, frames_end, row_end
    ldm r0, {r0-r5}                 @ samples, channels, step, shift, frames, their count
    movs shift, r3
    lsls stride, #1
    muls r5, stride
    set_end frames_end, frames, r5
    movs first, r2
    muls first, stride
    index_from_end samples, first
1:  adds value, frames, stride
    mov row_end, value
2:  movs total, #0
    movs offset, first
3:  ldrsh value, [samples, offset]
    adds total, value
    adds offset, stride
    bne 3b
    asrs total, shift
    put total, frames
    adds samples, #2
    loop 2b, frames, row_end
    subs samples, stride
    subs samples, first
    loop 1b, frames, frames_end
    pop {pc}

registers values, levels, value, centre, gain, shift, at, bands, scalings, levels_end, row_end

.macro load_scaling
    mov at, scalings
    ldrh centre, [at]
    sxth centre, centre
    ldrb gain, [at, #2]
    ldrb shift, [at, #3]
    adds at, #4
    mov scalings, at
.endm

@ Only the low byte of the level is meaningful. Changes `at`.
.macro scale
    subs value, centre
    muls value, gain
    asrs value, shift
    sxtb at, value
    cmp at, value
    beq 9f
    asrs at, value, #31
    movs value, #127
    eors value, at
9:
.endm

kernel scale_levels
    ldm r0, {r0-r5}                 @ values, bands, count, row, scalings, levels
    movs bands, r1
    movs levels, r5
    mov scalings, r4
    set_end levels_end, levels, r2
    cmp r3, #0
    bne pool_levels
    adds r2, levels, bands
    mov row_end, r2
1:  load_scaling                    @ band after band
    mov r12, levels
    mov lr, values
2:  ldrh value, [values]
    sxth value, value
    scale
    strb value, [levels]
    adds values, bands
    adds values, bands
    adds levels, bands
    cmp levels, levels_end
    blo 2b
    mov values, lr
    mov levels, r12
    adds values, #2
    loop 1b, levels, row_end, by=1
    pop {pc}

pool_levels:
    lsls r7, r3, #1
    mov r12, r7                     @ bytes a row
    load_scaling
    lsls centre, #2
1:  mov r7, r12
    set_end row_end, values, r7
2:  ldm values!, {value}            @ a row is even, so a word holds two values of a block
    asrs at, value, #16
    sxth value, value
    adds value, at
    ldm r7!, {at}
    mov lr, at
    sxth at, at
    adds value, at
    mov at, lr
    asrs at, #16
    adds value, at
    scale
    strb value, [levels]
    adds levels, #1
    loop 2b, values, row_end
    movs values, r7
    loop 1b, levels, levels_end
    pop {pc}

@ The next tap's factor. `nibbles` holds four of them.
.macro load_factor tap
    .if \tap % 4 == 0
        ldrh nibbles, [record, #2 + \tap / 2]
    .endif
    lsls factor, nibbles, #28 - 4 * (\tap % 4)
    asrs factor, #28
.endm

@ How many rungs a sum passes, if it is above the foot.
.macro count_rungs sum, gain
    muls \sum, \gain
    lsrs \sum, #8
    cmp \sum, #15
    bls 9f
    movs \sum, #15
9:
.endm

registers levels, record, total, level, values, factor, nibbles, lanes, values_end, start, eights

.macro end_unit bytes
    ldrh nibbles, [record]
    sxth level, nibbles
    asrs level, #6
    lsls level, #2
    movs factor, #0
    subs total, level
    ble 8f
    lsls nibbles, #26
    lsrs nibbles, #26
    count_rungs total, nibbles
    lsls factor, total, #2
8:  strb factor, [values]
    adds record, #\bytes
    loop 1b, values, values_end, by=1
.endm

kernel climb_features
    ldm r0, {r0-r4}                 @ levels, records, units, dense, values
    set_end values_end, values, r2
    cmp r3, #0
    bne dense_units
1:  .irp tap, 0, 1, 2, 3, 4, 5, 6, 7
        load_factor \tap
        ldrb level, [record, #6 + \tap]
        .if \tap == 0
            ldrsb total, [levels, level]
            muls total, factor
        .else
            ldrsb level, [levels, level]
            muls level, factor
            adds total, level
        .endif
    .endr
    end_unit 14
    pop {pc}

@ Levels n and n + 4 share a word, as their factors do, but the other way round. The high half of
@ the two words' product is then the sum of both terms. The factors are raised by 8.
dense_units:
    movs total, #0
    .irp first, 11, 10, 9, 8, 3, 2, 1, 0
        movs factor, #\first
        ldrsb level, [levels, factor]
        adds factor, #4
        ldrsb factor, [levels, factor]
        subs total, level
        subs total, factor
        lsls level, #16
        adds level, factor
        push {level}
    .endr
    lsls total, #4                  @ takes the 8s off again, and keeps the low half from borrowing
    adds total, #1
    lsls total, #15
    mov start, total
    every_byte level, 0x88, factor
    mov eights, level
    both_halves lanes, 15, level
1:  mov total, start
    .irp half, 0, 1
        ldrh nibbles, [record, #2 + 4 * \half]
        ldrh level, [record, #4 + 4 * \half]
        lsls level, #16
        orrs nibbles, level
        mov level, eights
        eors nibbles, level
        .irp pair, 0, 1, 2, 3
            .if \pair
                lsrs factor, nibbles, #4 * \pair
            .else
                movs factor, nibbles
            .endif
            ands factor, lanes
            ldr level, [sp, #16 * \half + 4 * \pair]
            muls level, factor
            adds total, level
        .endr
    .endr
    asrs total, #16
    end_unit 10
    add sp, #32
    pop {pc}

@ BLOCK_AT is the block's first level, and BLOCKS how many are left. SIGNS is 32768 in both lanes,
@ and FOOT_STEP is 4 in both.
slots 0, ARGUMENTS, BLOCK_AT, BLOCKS, UNITS, ROOTS, RECORDS_END, SIGNS, FOOT_STEP

@ A word holds two positions, so a tap's eight are four words, and one burst loads them. Sums start
@ from 32768 less the foot, so that a lane's top bit says whether it has reached the ladder.
registers w0, w1, w2, w3, factor, nibbles, record, values, sum0, sum1, sum2, sum3, lanes

.macro count_lane word, shift
    lsls r7, \word, #\shift
    bcc 8f
    lsrs r7, #17
    count_rungs r7, r4
    adds r5, r7
8:
.endm

kernel climb_frames
    sub sp, #32
    str r0, [sp, #ARGUMENTS]
    ldr r1, [r0, #24]
    ldrh r1, [r1]
    ldr r2, [r0, #28]
    ldr r3, [r0]
    movs r4, #2
    cmp r1, r2
    bne 1f
    ldr r1, [r0, #8]                @ the window before has done the first block
    lsls r1, #3
    adds r3, r1
    movs r4, #1
1:  ldr r5, [r0, #16]
    ldr r6, [r0, #36]
    movs r7, #14
    muls r7, r5
    ldr r1, [r0, #12]
    adds r7, r1
    add r1, sp, #BLOCK_AT
    stm r1!, {r3-r7}
    both_halves r3, 1, r2
    lsls r2, r3, #15
    lsls r3, #2
    stm r1!, {r2, r3}

next_block:
    ldr r0, [sp, #ARGUMENTS]
    ldr r1, [r0, #32]
    mov lanes, r1
    ldr r2, [r0, #8]                @ step
    ldr r3, [sp, #BLOCK_AT]
    lsls r4, r2, #3
    adds r4, r3
    str r4, [sp, #BLOCK_AT]
    ldr r4, [r0, #4]
    adds r4, r3
    mov r12, r4
1:  movs r0, #0
    .rept 4
        ldrsb r4, [r3, r0]
        adds r0, r2
        ldrsb r5, [r3, r0]
        adds r0, r2
        lsls r5, #16
        adds r4, r5
        stm r1!, {r4}
    .endr
    loop 1b, r3, r12, by=1
    ldr r0, [sp, #ARGUMENTS]
    ldr record, [r0, #12]
    ldr values, [r0, #20]

next_unit:
    movs w0, #0
    ldrsh w0, [record, w0]
    asrs w0, #6
    ldr w1, [sp, #FOOT_STEP]
    muls w0, w1
    ldr w1, [sp, #SIGNS]
    subs w1, w0
    .irp n, 0, 1, 2, 3
        mov sum\n, w1
    .endr
    .irp tap, 0, 1, 2, 3, 4, 5, 6, 7
        load_factor \tap
        ldrb w3, [record, #6 + \tap]
        lsls w3, #4
        add w3, lanes
        ldm w3, {w0-w3}
        .irp n, 0, 1, 2, 3
            muls w\n, factor
            .if \tap < 7
                add sum\n, w\n
            .else
                add w\n, sum\n
            .endif
        .endr
    .endr
    movs r4, w0
    orrs r4, w1
    orrs r4, w2
    orrs r4, w3
    lsls r5, r4, #16
    orrs r4, r5
    bmi 2f
    clear r5, w3                    @ no position has reached the ladder
    b 3f
2:  mov sum0, values
    ldrb r4, [record]
    movs r5, #63
    ands r4, r5
    movs r5, #0
    count_lane w3, 1
    count_lane w3, 17
    count_lane w2, 1
    count_lane w2, 17
    count_lane w1, 1
    movs w3, r5                     @ the next window shares these five
    count_lane w1, 17
    count_lane w0, 1
    count_lane w0, 17
    mov values, sum0
3:  ldr w0, [sp, #UNITS]
    ldrb w1, [values, w0]
    strb w3, [values, w0]
    adds r5, w1
    ldr w0, [sp, #ROOTS]
    ldrb w0, [w0, r5]
    strb w0, [values]
    adds values, #1
    adds record, #14
    ldr w0, [sp, #RECORDS_END]
    cmp record, w0
    bne_far next_unit
    add_to_slot BLOCKS, -1, r0
    bne_far next_block
    add sp, #32
    pop {pc}
