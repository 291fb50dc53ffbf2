@ Frames to planes of bits.

@ LEFT counts projections. FRESH counts positions, and PASS those of this pass, which are at most 32.
@ START is ROWS, moved on by the passes before, and SPARE is a row for sums of taps.
slots 0, TAPS, THRESHOLDS, LEFT, PLANES, ROWS, ROW_BYTES, BANDS, FRESH, PASS, START, SPARE
slots SPARE+4, PLANE_BYTES, ARGUMENTS, MEASURE_BYTES

@ Where a tap reads at the pass's first position. Changes r6.
.macro locate tap, at
    ldrb \tap, [r7, #\at + 1]
    muls \tap, r5
    ldrb r6, [r7, #\at]
    lsls r6, #2
    adds \tap, r6
    adds \tap, r4
.endm

@ A threshold, raised as the sums are, and by one more: the carry is then "greater than".
.macro load_threshold to, at
    movs r3, #\at
    ldrsh r3, [r2, r3]
    adds r3, r4
    mov \to, r3
.endm

kernel measure_frames
    sub sp, #MEASURE_BYTES
    str r0, [sp, #ARGUMENTS]
    ldm r0, {r0-r5}                 @ frames, their count, bands, span, fresh frames, rows
    str r2, [sp, #BANDS]
    str r5, [sp, #ROWS]
    ldrh r4, [r4]
    subs r3, #1
    subs r6, r1, r3
    movs r7, #31
    adds r7, r6
    lsrs r7, #5
    lsls r7, #2
    str r7, [sp, #PLANE_BYTES]
    keep_least r4, r6
    str r4, [sp, #FRESH]
    lsls r7, r1, #2
    str r7, [sp, #ROW_BYTES]
    mov r12, r7

    @ The frames that fresh positions read become a row of words for each band.
    adds r4, r3
    lsls r3, r2, #1
    muls r1, r3
    adds r0, r1
    muls r4, r3
    negs r4, r4
1:  movs r1, r4
    movs r6, r5
2:  ldrsh r7, [r0, r1]
    stm r6!, {r7}
    adds r1, r3
    bne 2b
    adds r0, #2
    add r5, r12
    count_down 1b, r2
    add r5, r12                     @ past the band of zeros
    str r5, [sp, #SPARE]

next_pass:
    ldr r0, [sp, #ARGUMENTS]
    adds r0, #24
    ldm r0, {r0-r3}                 @ taps, thresholds, projections, planes
    mov r4, sp
    stm r4!, {r0-r3}
    ldr r0, [sp, #FRESH]
    movs r1, #32
    keep_least r1, r0
    subs r0, r1
    str r0, [sp, #FRESH]
    str r1, [sp, #PASS]
    ldr r0, [sp, #ROWS]
    str r0, [sp, #START]
    adds r0, #128
    str r0, [sp, #ROWS]
    shifted r0, 1, 18
    mov lr, r0                      @ makes every sum positive

next_projection:
    ldr r7, [sp, #TAPS]
    ldr r5, [sp, #ROW_BYTES]
    ldr r4, [sp, #START]
    locate r0, 0
    locate r1, 2
    ldrb r2, [r7, #5]
    ldrb r3, [r7, #7]
    adds r2, r3
    lsrs r2, #1
    ldr r3, [sp, #BANDS]
    cmp r2, r3
    beq 2f

    @ Four taps become two: the second is replaced by a row of second - third + fourth.
    locate r2, 4
    locate r3, 6
    mov r8, r0
    ldr r0, [sp, #SPARE]
    ldr r4, [sp, #PASS]
    lsls r4, #2
    adds r4, r0
    mov r12, r4
1:  ldm r1!, {r4, r5}
    ldm r2!, {r6, r7}
    subs r4, r6
    subs r5, r7
    ldm r3!, {r6, r7}
    adds r4, r6
    adds r5, r7
    stm r0!, {r4, r5}
    cmp r0, r12
    blo 1b
    mov r0, r8
    ldr r1, [sp, #SPARE]
    ldr r7, [sp, #TAPS]

2:  adds r7, #8
    str r7, [sp, #TAPS]
    ldr r2, [sp, #THRESHOLDS]
    mov r4, lr
    adds r4, #1
    load_threshold r8, 0
    load_threshold r10, 2
    load_threshold r11, 4
    load_threshold r12, 6
    adds r2, #8
    str r2, [sp, #THRESHOLDS]

    ldr r2, [sp, #PLANES]
    ldr r3, [sp, #PLANE_BYTES]
    cmp r3, #4
    beq 3f
    @ The high words take what the low ones are about to lose.
    ldr r3, [sp, #PASS]
    movs r7, #32
    subs r7, r3
    .irp at, 0, 16, 32, 48
        ldr r4, [r2, #\at]
        ldr r5, [r2, #\at + 4]
        lsrs r4, r7
        lsls r5, r3
        orrs r5, r4
        str r5, [r2, #\at + 4]
        mvns r5, r5
        str r5, [r2, #\at + 12]
    .endr
    movs r3, #8
3:  lsls r3, #1                     @ each plane's inverse follows it
    ldr r4, [r2]
    ldr r5, [r2, r3]
    adds r2, r3
    ldr r6, [r2, r3]
    adds r2, r3
    ldr r7, [r2, r3]

    @ Enter the 32 turns, of 24 bytes each, at the one that leaves a turn for each position.
    ldr r2, [sp, #PASS]
    movs r3, #32
    subs r3, r2
    movs r2, #24
    muls r3, r2
    add pc, r3
    nop
    .rept 32
        ldm r0!, {r2}
        ldm r1!, {r3}
        subs r2, r3
        add r2, lr
        cmp r2, r8
        adcs r4, r4
        cmp r2, r10
        adcs r5, r5
        cmp r2, r11
        adcs r6, r6
        cmp r2, r12
        adcs r7, r7
    .endr

    ldr r0, [sp, #PLANES]
    ldr r3, [sp, #PLANE_BYTES]
    lsls r2, r3, #1
    .irp plane, r4, r5, r6, r7
        str \plane, [r0]
        mvns \plane, \plane
        str \plane, [r0, r3]
        adds r0, r2
    .endr
    str r0, [sp, #PLANES]
    add_to_slot LEFT, -1, r0
    bne_far next_projection
    ldr r0, [sp, #FRESH]
    cmp r0, #0
    bne_far next_pass
    add sp, #MEASURE_BYTES
    pop {pc}
