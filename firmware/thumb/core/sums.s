@ Running sums, and the nearest centroid.

kernel admit                        @ counts a window, or stops if the counter is full
    ldr r0, [r0]
    ldr r1, [r0]
    adds r1, #1
    beq 1f
    str r1, [r0]
    pop {pc}

kernel stop
1:  movs r0, #0
    str r0, [sp, #4]
    pop {pc}

kernel tally
registers code, offset, step, counts, pattern, count
    ldm r0, {r0-r3}
    movs count, #4
    lsls count, r2
    movs step, count
    index_from_end code, offset
1:  ldrb pattern, [code, offset]
    lsls pattern, #2
    ldr count, [counts, pattern]
    adds count, #1
    str count, [counts, pattern]
    adds counts, step
    adds offset, #1
    bne 1b
    pop {pc}

kernel scale_down
registers features, index, shifts, scaled, offset, value, shift
    ldm r0, {r0-r3}
    subs index, #1
1:  lsls offset, index, #1
    ldrsh value, [features, offset]
    ldrb shift, [shifts, index]
    asrs value, shift
    strh value, [scaled, offset]
    subs index, #1
    bpl 1b
    pop {pc}

.macro add_64 sums, low, high
    ldr r7, [\sums]
    adds \low, r7
    ldr r7, [\sums, #4]
    adcs \high, r7
    stm \sums!, {\low, \high}
.endm

.macro raise_to offset, value
    ldrh r7, [ranges, #\offset]
    cmp \value, r7
    bls 99f
    strh \value, [ranges, #\offset]
99:
.endm

kernel add_moments
registers values, value, totals, squares, ranges, low, high, , values_end, middle
    ldm r0, {r0-r4}
    set_end values_end, values, r1, shift=1
    shifted r1, 128, 8
    mov middle, r1
1:  take value, values
    movs low, value
    asrs high, value, #31
    add_64 totals, low, high
    movs low, value
    muls low, value
    movs high, #0
    add_64 squares, low, high
    mvns low, value
    add low, middle
    raise_to 0, low
    add value, middle
    raise_to 2, value
    adds ranges, #4
    loop 1b, values, values_end
    pop {pc}

kernel keep_far
registers values, bytes, least, length, used, distances, one, other, distance, samples, slot, nearest, end
    ldm r0, {r0-r6}
    mov samples, r6
    lsls bytes, #1
    push {length, used}
    subs length, bytes, #2
    movs used, #0
1:  ldrsh one, [values, length]
    ldrsh other, [r2, length]
    subs one, other
    magnitude one
    adds used, one
    subs length, #2
    bpl 1b
    mov distance, used
    pop {length, used}
    ldr one, [used]
    cmp one, length
    bhs 2f
    adds other, one, #1
    str other, [used]
    b store_far

2:  mov least, distance             @ the new sample stands as the nearest until one is nearer
    mov nearest, values
    movs r4, distances
    set_end end, distances, length, shift=2
3:  ldm r4!, {one}
    cmp one, least
    bls 5f
4:  loop 3b, r4, end
    cmp nearest, values
    mov one, slot
    bne store_far
    pop {pc}

5:  subs other, r4, distances
    lsrs other, #2
    subs other, #1
    movs length, bytes
    muls length, other
    add length, samples
    cmp one, least
    bne 8f
    push {r0, r2, r4, other}
    mov r0, nearest
    movs r2, #0
6:  ldrsh r4, [length, r2]
    ldrsh other, [r0, r2]
    cmp r4, other
    bne 7f
    loop 6b, r2, bytes, by=2
7:  pop {r0, r2, r4, other}
    bge 4b
8:  movs least, one
    mov slot, other
    mov nearest, length
    b 4b

store_far:                          @ in slot `one`
    lsls other, one, #2
    mov least, distance
    str least, [distances, other]
    muls one, bytes
    add one, samples
    subs bytes, #2
9:  ldrh other, [values, bytes]
    strh other, [one, bytes]
    subs bytes, #2
    bpl 9b
    pop {pc}

kernel nearest
registers values, offset, centres, index, shift, gap, centre, distance, start, largest_gap, least, state, states
    ldm r0, {r0-r6}
    push {r5, r6}
    mov states, r3
    lsls offset, #1
    index_from_end values, offset
    mov start, offset
    movs index, #0
    mvns gap, index
    mov least, gap
    lsrs gap, #20
    mov largest_gap, gap
1:  mov offset, start
    movs distance, #0
2:  ldrsh gap, [values, offset]
    ldm centres!, {centre}
    lsls gap, #4
    subs gap, centre
    magnitude gap
    lsrs gap, shift
    keep_least gap, largest_gap
    muls gap, gap
    adds distance, gap
    adds offset, #2
    bne 2b
    cmp distance, least
    bhs 3f
    mov least, distance
    mov state, index
3:  loop 1b, index, states, by=1
    pop {r5, r6}
    mov r7, state
    lsls r2, r7, #2
    ldr r2, [r5, r2]
    mov r1, least
    bl divide
    strb r7, [r6, #4]
    strb r0, [r6, #6]
    lsrs r0, #8
    strb r0, [r6, #7]
    pop {pc}
