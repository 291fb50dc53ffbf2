@ Samples to features.

kernel move
registers source, destination, count, value
    ldm r0, {source, destination, count}
    movs value, source
    orrs value, destination
    lsls value, #30
    beq 2f
    b 4f
1:  ldm source!, {r3-r6}
    stm destination!, {r3-r6}
2:  subs count, #8
    bpl 1b
    adds count, #8
    b 4f
3:  ldrh value, [source]
    strh value, [destination]
    adds source, #2
    adds destination, #2
4:  subs count, #1
    bpl 3b
    pop {pc}

@ The frame of `extract`. OUT is the next feature, LEFT counts channels, and WORDS are those of a
@ mask without the lag. A copy of the arguments follows, of which SAMPLES, MASKS and OUTLINE move on
@ to each channel's.
slots 0, MEAN, OUT, OCTAVE_OUT, LENGTH, RISES, LEFT, STRIDE, WORDS, VARIABLES
slots VARIABLES, SAMPLES, WINDOW, CHANNELS, FEATURES, WORK, MASKS, SPAN, LAG, POINTS, OUTLINE, FRAME

@ Add |the change in slope| to `total`. `slope` is the one before, and is overwritten.
.macro bend new_slope, slope
    subs \slope, \new_slope, \slope
    magnitude \slope
    add total, \slope
.endm

.macro finish_pair lower, higher
    keep_least least, \lower
    keep_most most, \higher
    bend slope, step_in
    adds first, last
    add sum, first
    asrs first, #1
    stm half!, {first}
    add offset, pair_bytes
    loop first_octave, offset, #0
.endm

@ `load` reads the value at r2, which then moves on by r3.
.macro put_outline load
    ldr r1, [sp, #OUTLINE]
    ldr r4, [sp, #MEAN]
    movs r5, #0
98: \load r6, [r2, r5]
    subs r6, r4
    asrs r6, #1
    put r6, r1
    adds r5, r3
    count_down 98b, r0
    str r1, [sp, #OUTLINE]
.endm

kernel extract
    ldm r0!, {r1-r4}
    sub sp, #FRAME
    add r7, sp, #VARIABLES
    stm r7!, {r1-r4}
    str r3, [sp, #LEFT]
    lsls r3, #1
    str r3, [sp, #STRIDE]
    str r4, [sp, #OUT]
    ldm r0!, {r1-r6}
    lsls r6, #1
    ldr r0, [sp, #FEATURES]
    adds r6, r0
    stm r7!, {r1-r6}
    ldr r0, [sp, #WINDOW]
    subs r0, r4
    adds r0, #31
    lsrs r0, #5
    str r0, [sp, #WORDS]

@ One pass gives the sum, the range, the first octave's bends, and the second octave as words.
next_channel:
registers first, last, slope, step_in, evens, odds, offset, half, total, sum, least, most, pair_bytes
    ldr evens, [sp, #SAMPLES]
    ldr odds, [sp, #STRIDE]
    clear offset, total, sum
    ldrsh first, [evens, offset]
    mov least, first
    mov most, first
    ldrsh last, [evens, odds]
    subs slope, last, first         @ a sample before the first, in line, adds no bend
    subs last, first, slope
    lsls half, odds, #1
    mov pair_bytes, half
    ldr offset, [sp, #WINDOW]
    lsrs offset, #1
    muls offset, half
    adds evens, offset
    adds odds, evens
    negs offset, offset
    ldr half, [sp, #WORK]
first_octave:
    ldrsh first, [evens, offset]
    subs step_in, first, last
    bend step_in, slope
    ldrsh last, [odds, offset]
    subs slope, last, first
    bmi 1f
    finish_pair first, last
    b 2f
1:  finish_pair last, first
2:  ldr half, [sp, #WINDOW]
    lsrs first, half, #1
    bcc 3f
    ldrsh first, [evens, offset]
    subs step_in, first, last
    bend step_in, slope
    add sum, first
    keep_least least, first
    keep_most most, first

3:  movs r2, half
    lsls r1, half, #15              @ keeps the sum positive, so that the mean rounds down
    add r1, sum
    ldr r6, [sp, #OUT]
    mov r0, least
    strh r0, [r6, #2]
    mov r0, most
    strh r0, [r6, #4]
    bl divide
    shifted r1, 128, 8
    subs r0, r1
    strh r0, [r6, #0]
    str r0, [sp, #MEAN]
    adds r6, #16
    str r6, [sp, #OCTAVE_OUT]
    movs r0, #0
    mvns r0, r0
    str r0, [sp, #RISES]

    ldr r0, [sp, #POINTS]
    cmp r0, r7
    bne 4f
    ldr r2, [sp, #SAMPLES]
    ldr r3, [sp, #STRIDE]
    put_outline ldrsh
4:  str r7, [sp, #LENGTH]
    cmp r7, #4
    blo octaves_done

@ Each later octave is measured and halved in place.
next_octave:
registers first, last, slope, step_in, at, half, end, length, total
    mov r0, total
    bl ilog
    ldr r1, [sp, #OCTAVE_OUT]
    put r0, r1
    str r1, [sp, #OCTAVE_OUT]
    ldr length, [sp, #LENGTH]
    lsrs length, #1
    cmp length, #4
    blo octaves_done
    str length, [sp, #LENGTH]
    ldr r0, [sp, #POINTS]
    cmp r0, length
    bne 1f
    ldr r2, [sp, #WORK]
    movs r3, #4
    put_outline ldr
1:  ldr half, [sp, #WORK]
    ldr r0, [sp, #WINDOW]
    lsrs r0, #2
    cmp r0, length
    bne 3f
    lsls end, length, #2
    adds end, half
    movs at, half
    movs slope, #0
    ldm at!, {first}
2:  ldm at!, {last}
    subs first, last
    lsrs first, #31
    adds slope, first
    movs first, last
    loop 2b, at, end
    str slope, [sp, #RISES]

3:  clear at, total
    lsrs end, length, #1
    lsls end, #3
    adds end, half
    movs at, half
    ldr first, [at]
    ldr last, [at, #4]
    subs slope, last, first
    subs last, first, slope
4:  ldm at!, {first}
    subs step_in, first, last
    bend step_in, slope
    ldm at!, {last}
    subs slope, last, first
    bend slope, step_in
    adds first, last
    asrs first, #1
    stm half!, {first}
    loop 4b, at, end
    lsrs length, #1
    bcc next_octave
    ldr first, [at]
    subs step_in, first, last
    bend step_in, slope
    b next_octave
octaves_done:

@ The second pass has a loop for low samples and one for high, because the running sum turns
@ only where they change over. The mask of high samples ends with its last sample in bit 0; a 1
@ that is shifted ahead of the samples says when a word is full.
registers deviation, at, one, mean, running, mask, above, falls, stride, top, bottom, highs, word

.macro next_deviation
    ldrsh deviation, [at, one]
    add at, stride
    subs deviation, mean
.endm

.macro store_mask resume
    mov deviation, word
    subs deviation, #4
    str mask, [deviation]
    mov word, deviation
    movs mask, #1
    ldr deviation, [sp, #MASKS]
    loop \resume, deviation, word
.endm

    ldr at, [sp, #WINDOW]
    negs above, at
    movs mask, #31
    ands above, mask
    movs one, #1
    movs mask, #1
    lsls mask, above
    adds at, above
    lsrs at, #3
    ldr above, [sp, #MASKS]
    adds at, above
    mov word, at
    ldr at, [sp, #STRIDE]
    mov stride, at
    ldr at, [sp, #SAMPLES]
    subs at, #1
    ldr mean, [sp, #MEAN]
    ldrsh falls, [at, one]
    subs falls, mean, falls
    asrs falls, #31                 @ counts 2 a fall; a high start is no crossing
    movs running, #0
    clear above, top, bottom, highs
    b low

fall:
    keep_most top, running
    adds above, running
    adds falls, #2
    adds running, deviation
    lsls mask, #1
    bcs 1f
low:
    next_deviation
    bgt rise
    adds running, deviation
    lsls mask, #1
    bcc low
1:  store_mask low
    keep_least bottom, running
    b 3f

rise:
    keep_least bottom, running
    subs above, running
    b 2f
high:
    next_deviation
    ble fall
2:  adds running, deviation
    add highs, one
    lsls mask, #1
    orrs mask, one
    bcc high
    store_mask high
    keep_most top, running
    adds above, running
    adds falls, #1

3:  ldr r5, [sp, #OUT]
    mov r0, highs
    strh r0, [r5, #8]
    strh falls, [r5, #10]
    lsls r0, above, #1
    subs r0, running
    bl ilog
    strh r0, [r5, #6]
    mov r0, top
    bl ilog
    strh r0, [r5, #12]
    mov r0, bottom
    negs r0, r0
    bl ilog
    strh r0, [r5, #14]
    ldr r5, [sp, #OCTAVE_OUT]
    ldr r0, [sp, #RISES]
    cmp r0, #0
    blt 4f
    put r0, r5
4:  str r5, [sp, #OUT]

@ The mask as it was `lag` samples before is the mask shifted right.
registers lower, upper, from, to, right, left, count, mask
    ldr mask, [sp, #MASKS]
    ldr to, [sp, #SPAN]
    adds to, mask
    ldr right, [sp, #LAG]
    lsrs from, right, #5
    lsls from, #2
    adds from, mask
    movs left, #31
    ands right, left
    movs left, #32
    subs left, right
    ldr count, [sp, #WORDS]
1:  ldm from!, {lower}
    ldr upper, [from]
    lsrs lower, right
    lsls upper, left
    orrs lower, upper
    stm to!, {lower}
    count_down 1b, count
    ldr count, [sp, #SPAN]
    subs to, count
    subs to, #4
    ldr left, [sp, #LAG]
    ldr right, [sp, #WINDOW]
    subs left, right
    movs right, #31
    ands left, right
    ldr lower, [to]                 @ and the present mask loses its first `lag` samples
    lsls lower, left
    lsrs lower, left
    str lower, [to]

    lsls count, #1
    adds mask, count
    str mask, [sp, #MASKS]
    add_to_slot SAMPLES, 2, r0
    add_to_slot LEFT, -1, r0
    bne_far next_channel

@ Last, how the channels' masks differ, pair by pair.
    .equ PAIR_GROUP, 6
    .equ FIRST, MEAN                @ masks; these slots are free by now
    .equ SECOND, LENGTH
    .equ GROUP_END, RISES

registers bits, scratch, one, other, fives, threes, nibbles, bytes, total, end, mask_bytes

@ Of `one` channel's mask and the `other`'s, of which that named is taken as it was `lag` before.
.macro count_differing earlier
    ldr one, [sp, #FIRST]
    ldr other, [sp, #SECOND]
    .ifnb \earlier
        add \earlier, r12
    .endif
    bl differing
.endm

    every_byte fives, 0x55, scratch
    every_byte threes, 0x33, scratch
    every_byte nibbles, 0x0F, scratch
    every_byte bytes, 1, scratch
    ldr r0, [sp, #WORDS]
    lsls r0, #2
    mov mask_bytes, r0
    ldr r0, [sp, #SPAN]
    mov r12, r0
    ldr r1, [sp, #STRIDE]
    muls r0, r1
    ldr r2, [sp, #MASKS]
    subs r2, r0
next_group:
    movs r0, #2 * PAIR_GROUP
    mov r1, r12
    muls r0, r1
    adds r0, r2
    ldr r1, [sp, #MASKS]
    cmp r0, r1
    blo 1f
    movs r0, r1
1:  str r0, [sp, #GROUP_END]
next_first:
    str r2, [sp, #FIRST]
    movs r3, r2
    b 3f
2:  str r3, [sp, #SECOND]
    count_differing
    ldr r1, [sp, #OUT]
    strh r0, [r1]
    count_differing other
    str r0, [sp, #LEFT]
    count_differing one
    ldr r1, [sp, #LEFT]
    subs r0, r1, r0
    ldr r1, [sp, #OUT]
    strh r0, [r1, #2]
    adds r1, #4
    str r1, [sp, #OUT]
    ldr r3, [sp, #SECOND]
3:  add r3, r12
    add r3, r12
    ldr r0, [sp, #GROUP_END]
    loop 2b, r3, r0
    ldr r2, [sp, #FIRST]
    add r2, r12
    add r2, r12
    loop next_first, r2, r0
    ldr r0, [sp, #MASKS]
    loop next_group, r2, r0
    add sp, #FRAME
    pop {pc}

differing:
    clear bits, total
    mov end, one
    add end, mask_bytes
1:  ldm one!, {bits}
    ldm other!, {scratch}
    eors bits, scratch
    lsrs scratch, bits, #1
    ands scratch, fives
    subs bits, scratch
    lsrs scratch, bits, #2
    ands scratch, threes
    ands bits, threes
    adds bits, scratch
    lsrs scratch, bits, #4
    adds bits, scratch
    ands bits, nibbles
    muls bits, bytes
    lsrs bits, #24
    add total, bits
    loop 1b, one, end
    mov r0, total
    bx lr

@ r0 = ilog(r0). Changes r1 and r2.
ilog:
    cmp r0, #0
    beq 2f
    movs r1, #30
    normalise r0, r1, r2
    lsrs r0, #27
    lsls r1, #4
    adds r0, r1
2:  bx lr

@ r0 = min(r1 // r2, 65535), unsigned. Changes r1, r3 and r4.
divide:
    movs r0, #0
    movs r3, #15
1:  movs r4, r1
    lsrs r4, r3
    cmp r4, r2
    adcs r0, r0
    cmp r4, r2
    blo 2f
    movs r4, r2
    lsls r4, r3
    subs r1, r4
2:  subs r3, #1
    bpl 1b
    bx lr
