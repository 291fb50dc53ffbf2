@ Values to scores, for motifs and for ladders.

slots 0, SCORES, CLASSES, FIRST_VALUE, LAST_VALUE    @ CLASSES counts those that are left

@ Sums are halfwords, two to a register: classes 0 and 4, 1 and 5, and so on. They hold 64 values.
registers values, rows, value, row, lanes, product, sum0, at, sum1, sum2, sum3

.macro add_lanes sum, shift
    lsrs product, row, #\shift
    ands product, lanes
    muls product, value
    add \sum, product
.endm

@ A round's values and rows lie at negative offsets from its end. A value of 0 skips its row.
.macro round shift
    clear sum0, sum1, sum2, sum3
    ldr at, [sp, #LAST_VALUE]
    subs at, values
    movs row, #64
    keep_least at, row
    adds values, at
    lsls row, at, #\shift
    adds rows, row
    negs at, at
2:  ldrb value, [values, at]
    cmp value, #0
    beq 3f
    lsls row, at, #\shift
    .if \shift == 2
        ldr row, [rows, row]
        add_lanes sum2, 8
        add_lanes sum3, 12
    .else
        ldrh row, [rows, row]
        lsls product, row, #8
        orrs row, product
    .endif
    add_lanes sum1, 4
    ands row, lanes
    muls row, value
    adds sum0, row
3:  adds at, #1
    bne 2b
.endm

@ Add the halves of these sums to the next scores, the low ones first, while there are classes.
.macro end_round most, sums:vararg
    ldr row, [sp, #SCORES]
    ldr product, [sp, #CLASSES]
    movs value, #\most
    keep_least value, product
7:  .irp sum, \sums
        mov product, \sum
        lsrs lanes, product, #16
        mov \sum, lanes
        uxth product, product
        ldr lanes, [row]
        adds product, lanes
        stm row!, {product}
        subs value, #1
        beq 8f
    .endr
    b 7b
8:  both_halves lanes, 15, product
    ldr value, [sp, #LAST_VALUE]
    cmp values, value
.endm

kernel weigh_rows
    ldm r0, {r0-r6}                 @ values, weights, count, biases, gain, scores, classes
    adds r2, values
    push {values, r2}
    push {r5, r6}
1:  ldm r3!, {r2}
    ldr r7, [r5]
    muls r7, r4
    adds r7, r2
    stm r5!, {r7}
    count_down 1b, r6
    both_halves lanes, 15, product

next_classes:
    ldr values, [sp, #FIRST_VALUE]
    ldr value, [sp, #CLASSES]
    cmp value, #4
    ble four_classes
1:  round 2
    end_round 8, sum0, sum1, sum2, sum3
    bne 1b
    add_to_slot SCORES, 32, row
    add_to_slot CLASSES, -8, value
    bgt next_classes
    b 9f

four_classes:
1:  round 1
    end_round 4, sum0, sum1
    bne 1b
9:  add sp, #16
    pop {pc}
