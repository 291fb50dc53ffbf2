@ The end of `extract`: how the channels' masks differ, pair by pair.

    .equ PAIR_GROUP, 6
    .equ FIRST, MEAN                @ masks; these slots are free by now
    .equ SECOND, LENGTH
    .equ GROUP_END, RISES

registers bits, scratch, one, other, fives, threes, nibbles, bytes, total, end, mask_bytes

@ Of the first channel's mask and the second's; 1 picks the earlier one.
.macro count_differing first_earlier, second_earlier
    ldr one, [sp, #FIRST]
    ldr other, [sp, #SECOND]
    .if \first_earlier
        add one, r12
    .endif
    .if \second_earlier
        add other, r12
    .endif
    bl differing
.endm

pairs:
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
    count_differing 0, 0
    ldr r1, [sp, #OUT]
    strh r0, [r1]
    count_differing 0, 1
    str r0, [sp, #LEFT]
    count_differing 1, 0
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
