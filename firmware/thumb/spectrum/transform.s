@ transform(samples, channels, size, mean_every, taper, twiddles, work, mean)
@
@ Leaves in the first word of point k the power below bin k. From the middle up it is less
@ total + 1, which lets one pass sum from both ends. Point 0 holds total + 1, and the shift.

slots 8, SIZE, MEAN_EVERY, TAPER, TWIDDLES, WORK, MEAN    @ of the job

@ A twiddle is cos, sin - cos and sin + cos, which turn (r2, r3) in three products.
.macro turn re, im, shift
    ldm r1!, {r4-r6}
    muls r5, r3
    muls r6, r2
    adds r2, r3
    muls r4, r2
    adds r5, r4
    subs r4, r6
    asrs \im, r4, #\shift
    asrs \re, r5, #\shift
.endm

@ The same for one more cycle, with the results in r4 and r5, leaving r6 and r7 alone.
.macro turn_tightly
    ldm r1!, {r4, r5}
    muls r5, r3
    adds r3, r2
    muls r3, r4
    ldm r1!, {r4}
    muls r2, r4
    adds r4, r3, r5
    subs r5, r3, r2
    asrs r4, #12
    asrs r5, #12
.endm

kernel transform
    push {r0}
    registers samples, odd_samples, bytes, step, mean, at, value
    ldm r0, {r0-r3}
    lsls r1, #1
    muls bytes, r1
    muls step, r1
    adds odd_samples, samples
    movs mean, #0
    subs at, bytes, step
1:  ldrsh value, [samples, at]
    adds mean, value
    subs at, step
    bpl 1b
    b 2f
1:  asrs mean, #1
2:  lsls step, #1
    cmp step, bytes
    bls 1b

    registers samples, odd_samples, taper, point, mean, re, im, entry, energy, , , , end
    ldr entry, [sp]
    ldr re, [entry, #MEAN]
    strh mean, [re]
    ldr taper, [entry, #TAPER]
    ldr point, [entry, #WORK]
    ldr entry, [entry, #SIZE]
    set_end end, point, entry, shift=2
    clear entry, energy
1:
    .irp at, 0, 6, 12, 18
    ldrh entry, [taper, #\at]
    ldrsh re, [samples, entry]
    ldrsh im, [odd_samples, entry]
    subs re, mean
    subs im, mean
    ldrh entry, [taper, #\at + 2]
    muls re, entry
    ldrh entry, [taper, #\at + 4]
    muls im, entry
    stm point!, {re, im}
    asrs re, #18
    muls re, re
    add energy, re
    asrs im, #18
    muls im, im
    add energy, im
    .endr
    adds taper, #24
    loop 1b, point, end

    registers point, shift, size, bound, scratch, , , , energy
    ldr point, [sp]
    ldr size, [point, #SIZE]
    ldr point, [point, #WORK]
    mov bound, energy
    lsrs scratch, bound, #2
    adds bound, scratch
    lsls scratch, size, #3
    adds bound, scratch
    lsrs bound, #8                  @ it has at least 9 bits, and the size at least 6
    lsrs size, #5
    movs shift, #8 + 5 - 3
1:  adds shift, #1
    lsrs bound, #1
    bne 1b
    movs scratch, #0
1:  adds scratch, #1
    lsrs size, #1
    bne 1b
    adds shift, scratch
    lsrs shift, #1
    push {shift}
    movs r7, #1
    lsls r7, shift
    lsrs r7, #1
    lsrs scratch, #1
    bcs first_fours

    registers point, shift, a_re, a_im, b_re, b_im, , half, , , , , end
1:  ldr a_re, [point]
    ldr b_re, [point, #8]
    ldr a_im, [point, #4]
    ldr b_im, [point, #12]
    adds r6, a_re, half
    adds a_re, r6, b_re
    subs b_re, r6, b_re
    adds r6, a_im, half
    adds a_im, r6, b_im
    subs b_im, r6, b_im
    .irp part, a_re, a_im, b_re, b_im
    asrs \part, shift
    .endr
    stm point!, {a_re, a_im, b_re, b_im}
    loop 1b, point, end
    movs r2, #16
    b passes

first_fours:
    registers point, , , , , , , , half, shift, less_re, less_im, end
    mov half, r7
    mov shift, r1
1:  ldm point!, {r2-r5}
    add r2, half
    add r3, half
    adds r6, r2, r4                 @ the even legs' sum
    adds r7, r3, r5
    subs r2, r4
    subs r3, r5
    mov less_re, r2
    mov less_im, r3
    ldm point!, {r2-r5}
    subs point, #32
    subs r1, r2, r4                 @ the odd legs' difference is (r1, r4)
    adds r2, r4
    subs r4, r3, r5
    adds r3, r5
    subs r5, r6, r2
    adds r2, r6
    subs r6, r7, r3
    adds r3, r7
    mov r7, shift
    .irp part, r2, r3, r5, r6
    asrs \part, r7
    .endr
    stm point!, {r2, r3}
    mov r2, less_re
    mov r3, less_im
    adds r2, r4
    subs r3, r1
    asrs r2, r7
    asrs r3, r7
    stm point!, {r2, r3, r5, r6}
    mov r2, less_re
    subs r2, r4
    add r1, less_im
    asrs r2, r7
    asrs r1, r7
    movs r3, r1
    stm point!, {r2, r3}
    loop 1b, point, end
    movs r2, #32

@ r2 is the bytes between a butterfly's legs. They are read from the last down, and written going up.
passes:
    registers point, twiddle, , , , , , , cross_re, cross_im, up, down, last_twiddle
    mov r3, lr
    ldr twiddle, [sp, #4]
    ldr twiddle, [twiddle, #TWIDDLES]
    push {r3}                       @ the end of the points, then the shift and the job
next_pass:
    subs r2, #8
    mov up, r2
    adds r2, #16
    negs r3, r2
    mov down, r3
    subs r2, #8
    lsrs r3, r2, #1
    lsls r4, r2, #2
    adds r3, r4                     @ 36 bytes of twiddles to each 8 between legs
    set_end last_twiddle, twiddle, r3
    ldr point, [sp, #8]
    ldr point, [point, #WORK]
    push {twiddle}
next_group:
    ldr twiddle, [sp]
    add point, up
    add point, up
    add point, up
    adds point, #24
1:  ldm point!, {r2, r3}
    add point, down
    turn r6, r7, 12
    ldm point!, {r2, r3}
    add point, down
    turn_tightly
    subs r2, r6, r4
    mov cross_re, r2                @ negated, as it is used
    subs r2, r5, r7
    mov cross_im, r2
    adds r6, r4
    adds r7, r5
    ldm point!, {r2, r3}
    add point, down
    turn_tightly
    ldr r2, [point]
    subs r3, r2, r4
    adds r4, r2
    subs r2, r4, r6
    adds r4, r6
    stm point!, {r4}
    ldr r4, [point]
    subs r6, r4, r5
    adds r5, r4
    subs r4, r5, r7
    adds r5, r7
    stm point!, {r5}
    adds r5, r3, r3
    add r3, cross_im
    subs r5, r3
    adds r7, r6, r6
    add r6, cross_re
    subs r7, r6
    add point, up
    stm point!, {r3, r6}
    add point, up
    stm point!, {r2, r4}
    add point, up
    stm point!, {r5, r7}
    loop 1b, twiddle, last_twiddle
    ldr r3, [sp, #4]
    loop next_group, point, r3
    add sp, #4
    mov r2, up
    adds r2, #8
    lsls r2, #2
    ldr point, [sp, #8]
    ldr point, [point, #WORK]
    subs r4, r3, point
    loop next_pass, r2, r4

    registers low, twiddle, , , , , , high, even_re, even_im, below, above
    pop {high}
    clear r2, below, above
    mvns r2, r2
    str r2, [high]
1:  adds low, #8
    subs high, #8
    ldr r4, [low]
    ldr r5, [high]
    subs r3, r5, r4
    adds r4, r5
    asrs r4, #5
    mov even_re, r4
    ldr r4, [low, #4]
    ldr r5, [high, #4]
    adds r2, r4, r5
    subs r4, r5
    asrs r4, #5
    mov even_im, r4
    asrs r2, #2
    asrs r3, #2
    turn r2, r3, 15
    mov r4, even_re
    mov r5, even_im
    subs r6, r4, r2
    adds r4, r2
    subs r2, r5, r3
    adds r5, r3
    muls r4, r4
    muls r5, r5
    mov r3, below
    str r3, [low]
    add below, r4
    add below, r5
    muls r6, r6
    muls r2, r2
    adds r2, r6
    add r2, above
    mov above, r2
    mvns r2, r2
    str r2, [high]
    loop 1b, low, high
    subs r3, r2
    pop {r4, r5}
    ldr r5, [r5, #WORK]
    stm r5!, {r3, r4}
    pop {pc}
