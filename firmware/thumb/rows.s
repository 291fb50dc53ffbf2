@ Values to scores, for motifs and for ladders.

    .equ SCORES, 0
    .equ CLASSES, 4                 @ that are left
    .equ FIRST_VALUE, 8
    .equ LAST_VALUE, 12

@ Sums are halfwords, two to a register: classes 0 and 4, 1 and 5, and so on. They hold 64 values.
registers values, rows, value, row, lanes, product, sum0, sum1, sum2, sum3, round_end

.macro add_lanes sum, shift
    lsrs product, row, #\shift
    ands product, lanes
    muls product, value
    add \sum, product
.endm

.macro add_last_lanes
    ands row, lanes
    muls row, value
    adds sum0, row
.endm

.macro begin_round
    movs sum0, #0
    movs sum1, #0
    mov sum2, sum0
    mov sum3, sum0
    ldr value, [sp, #LAST_VALUE]
    movs row, #64
    adds row, values
    keep_least value, row
    mov round_end, value
.endm

@ Add the low halves of these sums to the next scores, while there are classes for them.
.macro bank sums:vararg
    .irp sum, \sums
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
.endm

.macro end_round most, sums:vararg
    ldr row, [sp, #SCORES]
    ldr product, [sp, #CLASSES]
    movs value, #\most
    keep_least value, product
7:  bank \sums
    b 7b
8:  movs lanes, #15
    lsls product, lanes, #16
    orrs lanes, product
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
    subs r6, #1
    bne 1b
    movs lanes, #15
    lsls product, lanes, #16
    orrs lanes, product

next_classes:
    ldr values, [sp, #FIRST_VALUE]
    ldr value, [sp, #CLASSES]
    cmp value, #4
    ble four_classes
1:  begin_round
2:  ldrb value, [values]
    ldm rows!, {row}
    cmp value, #0
    beq 3f
    add_lanes sum1, 4
    add_lanes sum2, 8
    add_lanes sum3, 12
    add_last_lanes
3:  adds values, #1
    cmp values, round_end
    bne 2b
    end_round 8, sum0, sum1, sum2, sum3
    bne 1b
    ldr row, [sp, #SCORES]
    adds row, #32
    str row, [sp, #SCORES]
    ldr value, [sp, #CLASSES]
    subs value, #8
    str value, [sp, #CLASSES]
    bgt next_classes
    b 9f

four_classes:
1:  begin_round
2:  ldrb value, [values]
    ldrh row, [rows]
    lsls product, row, #8
    orrs row, product
    add_lanes sum1, 4
    add_last_lanes
    adds rows, #2
    adds values, #1
    cmp values, round_end
    bne 2b
    end_round 4, sum0, sum1
    bne 1b
9:  add sp, #16
    pop {pc}
