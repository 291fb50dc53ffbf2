@ Planes to the motifs' values.

@ VALID_LOW and VALID_HIGH are the bits of a plane that are positions.
slots 0, VALID_LOW, VALID_HIGH, COUNTS, ROOTS, VALUES

registers planes, literal, low, word, item, roots, values, high, fives, threes, fifteens, ones, values_end

@ Each nibble becomes the count of its ones.
.macro count_in_nibbles bits
    lsrs word, \bits, #1
    mov item, fives
    ands word, item
    subs \bits, word
    mov item, threes
    lsrs word, \bits, #2
    ands word, item
    ands \bits, item
    adds \bits, word
.endm

@ From a count in each byte of `low` to the root of their sum.
.macro root_of_bytes
    mov item, ones
    muls low, item
    lsrs low, #24
    ldrb low, [roots, low]
.endm

@ Leave out the loop that follows, up to the label 3, if no motif has this many literals.
.macro begin_motifs length
    ldr word, [sp, #COUNTS]
    ldrh word, [word, #2 * \length - 2]
    cmp word, #0
    bne 4f
    b 3f
4:  set_end values_end, values, word
.endm

@ Planes of one word. `high` holds the mask of a lag.
.macro narrow_motifs length
    begin_motifs \length
1:  ldr low, [sp, #VALID_LOW]
    .set at, 0
    .rept \length
        ldrh item, [literal, #at]
        lsrs word, item, #5
        lsls word, #2
        ldr word, [planes, word]
        ands item, high
        lsls word, item
        ands low, word
        .set at, at + 2
    .endr
    beq 2f
    count_in_nibbles low
    lsrs word, low, #4
    adds low, word
    mov item, fifteens
    ands low, item
    root_of_bytes
2:  strb low, [values]
    adds literal, #2 * \length
    loop 1b, values, values_end, by=1
3:
.endm

@ Planes of two words. `roots` and `values` are lent out, and wait on the stack.
.macro wide_motifs length
    begin_motifs \length
1:  str values, [sp, #VALUES]
    movs low, #0
    mvns low, low
    ldr high, [sp, #VALID_HIGH]
    .set at, 0
    .rept \length
        ldrh item, [literal, #at]
        lsrs word, item, #5
        lsls roots, word, #5
        subs item, roots
        lsls word, #3
        adds word, planes
        ldm word, {word, roots}
        lsls roots, item
        movs values, word
        lsls values, item
        ands low, values
        movs values, #32
        subs values, item
        lsrs word, values
        orrs roots, word
        ands high, roots
        .set at, at + 2
    .endr
    movs word, low
    orrs word, high
    beq 2f
    count_in_nibbles low
    count_in_nibbles high
    adds low, high
    mov item, fifteens
    lsrs word, low, #4
    ands word, item
    ands low, item
    adds low, word
    ldr roots, [sp, #ROOTS]
    root_of_bytes
2:  ldr values, [sp, #VALUES]
    strb low, [values]
    adds literal, #2 * \length
    adds values, #1
    cmp values, values_end
    bne_far 1b
3:
.endm

.macro repeat_byte to, byte
    movs item, #\byte
    muls item, word
    mov \to, item
.endm

kernel count_motifs
    ldm r0, {r0-r5}                 @ planes, literals, positions, counts, roots, values
    movs values, r5
    movs roots, r4
    push {r3, roots, values}
    every_byte word, 1, item
    mov ones, word
    repeat_byte fives, 0x55
    repeat_byte threes, 0x33
    repeat_byte fifteens, 0x0F
    movs word, #1
    lsls word, low
    subs word, #1
    movs item, #1
    subs low, #32
    lsls item, low
    subs item, #1
    push {word, item}
    movs high, #31
    cmp low, #0
    ble 5f
    b wide_planes
5:  .irp length, 1, 2, 3, 4, 5, 6
        narrow_motifs \length
    .endr
    add sp, #20
    pop {pc}
wide_planes:
    .irp length, 1, 2, 3, 4, 5, 6
        wide_motifs \length
    .endr
    add sp, #20
    pop {pc}
