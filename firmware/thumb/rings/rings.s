@ From the words in a ring to samples.

kernel amplify
registers value, word, out, offset, spread, shift, left, scratch, state, , , stride
    ldm r0!, {r1-r6}                @ state, words, out, stride, spread, shift
    mov state, r1
    mov stride, r4
    movs spread, r5
    movs shift, r6
    movs r7, r3
    ldm r1!, {r0, r6}               @ the first word's byte, and `left`
    ldr offset, [r1]
    adds word, r2, r0
    movs out, r7
    cmp left, #0
    beq 3f
1:  ldr value, [word]
    add word, stride
    muls value, spread
    asrs value, #10
    asrs scratch, offset, #8
    subs value, scratch
    adds offset, value
    asrs value, shift
    sxth scratch, value
    cmp scratch, value
    bne 4f
2:  put value, out
    count_down 1b, left
3:  mov scratch, state
    str offset, [scratch, #8]
    pop {pc}

4:  push {value}
    mov scratch, state
    ldr value, [scratch, #12]
    adds value, #1
    lsls value, #2
    lsrs value, #2
    str value, [scratch, #12]
    pop {value}
    asrs value, #31
    shifted scratch, 1, 15
    subs scratch, #1
    eors value, scratch
    b 2b

kernel copy
registers value, state, ring, out, at, left, size
    ldm r0!, {r1-r3, size}
    ldm state!, {at, left}
    adds ring, at
    muls left, size
    b 2f
1:  ldrh value, [ring, left]
    strh value, [out, left]
2:  subs left, #2
    bpl 1b
    pop {pc}
