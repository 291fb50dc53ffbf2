@ Pattern bytes to a verdict.

@ Enter a loop of 2**`log` turns, `turn_bytes` each, at the turn that leaves whole rounds. The
@ turns read from `code`, which is moved back to match. The loop must follow at once.
.macro enter_unrolled log, turn_bytes, count, scratch
    negs \count, \count
    lsls \count, #32 - \log
    lsrs \count, #32 - \log
    subs code, \count
    movs \scratch, #\turn_bytes
    muls \count, \scratch
    movs \scratch, #0
    add pc, \count
    nop
.endm

@ A round adds 16 rows. `odd` gets the high nibbles, a byte apart. `all` gets the rows as they
@ are, which less 16 * odd is the low nibbles. The same step then takes bytes to halfwords.
registers code, row, all, table, odd, step, nibbles, bytes, even_all, even_high, odd_all, odd_high, code_end

.macro add_rows load, shift, turn_bytes
    lsls step, #\shift
    enter_unrolled 4, \turn_bytes, row, all
1:  .irp turn, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
        ldrb row, [code, #\turn]
        .if \shift
            lsls row, #\shift
        .endif
        \load row, [table, row]
        adds table, step
        adds all, row
        lsrs row, #4
        .if \shift
            ands row, nibbles
        .endif
        adds odd, row
    .endr
    lsls row, odd, #4
    subs all, row
    add even_all, all
    lsrs all, #8
    ands all, bytes
    add even_high, all
    add odd_all, odd
    lsrs odd, #8
    ands odd, bytes
    add odd_high, odd
    movs all, #0
    movs odd, #0
    adds code, #16
    cmp code, code_end
    bne_far 1b
    b put_scores
.endm

slots 0, CODE, GROUPS, WIDTH, CLASSES, SCORES    @ CLASSES counts those that are left

kernel score
    ldm r0, {r0-r5}
    push {r0-r2, r4, r5}
next_plane:
    every_byte nibbles, 0x0F, row
    both_halves bytes, 255, row
    clear odd, even_all, even_high, odd_all, odd_high
    ldr row, [sp, #WIDTH]
    movs step, #1
    lsls step, row
    ldr code, [sp, #CODE]
    ldr row, [sp, #GROUPS]
    adds all, code, row
    mov code_end, all
    ldr all, [sp, #CLASSES]
    cmp all, #2
    bls 3f
    cmp all, #6
    bhi 4f
    b 5f
4:  b 6f
3:  add_rows ldrb, 0, 12
5:  add_rows ldrh, 1, 16
6:  add_rows ldr, 2, 16

@ A plane holds 8 classes if more than 6 are left, else 4 if more than 2 are left, else 2.
put_scores:
    ldr r6, [sp, #CLASSES]
    movs r7, #8
    cmp r6, #6
    bhi 1f
    movs r7, #4
1:  keep_least r7, r6
    subs r6, r7
    str r6, [sp, #CLASSES]
    mov r2, even_high
    mov r4, odd_high
    mov r0, even_all
    lsls r5, r2, #8
    subs r0, r5
    mov r1, odd_all
    lsls r5, r4, #8
    subs r1, r5
    ldr r6, [sp, #SCORES]
2:  .irp lanes, r0, r1, r2, r4
        uxth r5, \lanes
        lsrs \lanes, #16
        stm r6!, {r5}
        subs r7, #1
        beq 3f
    .endr
    b 2b
3:  str r6, [sp, #SCORES]
    ldr r6, [sp, #CLASSES]
    cmp r6, #0
    bne_far next_plane
    add sp, #20
    pop {pc}

kernel judge
registers scores, classes, second, value, best, confidences, verdict, index, label, margin_step
    ldm r0, {r0-r2, r5, r6}
    mov margin_step, r2
    movs second, #0
    clear index, label
    ldm scores!, {best}
    b 3f
1:  ldm scores!, {value}
    cmp value, best
    ble 2f
    movs second, best
    movs best, value
    mov label, index
    b 3f
2:  keep_most second, value
3:  loop 1b, index, classes, by=1
    subs r1, best, second
    mov r2, margin_step
    bl divide
    movs r1, #31
    keep_least r1, r0
    ldrb r1, [confidences, r1]
    strb r1, [verdict, #1]
    mov r0, label
    strb r0, [verdict, #0]
    movs r0, #0
    strb r0, [verdict, #2]
    pop {pc}

kernel check_novelty
registers code, groups, step, table, shift, limit, entry, nibble, verdict, code_end
    ldm r0, {r0-r6}
    mov verdict, r6
    adds r7, code, groups
    mov code_end, r7
    ldrb r6, [r6]
    adds r4, #1
    eors r4, r6                     @ its top bit says how wide the winner's plane is
    lsrs shift, r4, #2
    movs r7, #2
    keep_least shift, r7
    lsrs r7, r6, #1                 @ the winner's byte, were the planes side by side
    adds table, r7
    lsrs r7, shift
    lsls r7, shift
    subs table, r7
    muls r7, groups
    lsls r7, r2
    adds table, r7
    adds r7, r2, shift
    movs step, #1
    lsls step, r7
    movs nibble, #15
    lsrs r6, #1
    bcc 1f
    movs nibble, #240
1:  enter_unrolled 3, 12, groups, entry
2:  .irp turn, 0, 1, 2, 3, 4, 5, 6, 7
        ldrb entry, [code, #\turn]
        lsls entry, shift
        ldrb entry, [table, entry]
        adds table, step
        tst entry, nibble
        beq unseen\turn
resume\turn:
    .endr
    loop 2b, code, code_end, by=8
    pop {pc}
    .irp turn, 0, 1, 2, 3, 4, 5, 6, 7
unseen\turn:
        subs limit, #1
        bpl resume\turn
        b unknown
    .endr

unknown:
    mov r0, verdict
    movs r1, #1
    strb r1, [r0, #2]
    pop {pc}

kernel check_guard
registers features, offset, guard, limit, value, range, edge, , verdict
    ldm r0, {r0-r4}
    mov verdict, r4
    lsls offset, #1
    index_from_end features, offset
1:  ldrsh value, [features, offset]
    ldm guard!, {range}
    sxth edge, range
    cmp value, edge
    blt 3f
    asrs range, #16
    cmp value, range
    bgt 3f
2:  adds offset, #2
    bne 1b
    pop {pc}
3:  subs limit, #1
    bpl 2b
    b unknown

kernel check_floor
registers scores, classes, short, best, value, , , , verdict
    ldm r0, {r0-r3}
    mov verdict, r3
    ldrb value, [r3]
    lsls value, #2
    ldr short, [r2, value]
    ldr best, [scores, value]
1:  ldm scores!, {value}
    subs value, best, value
    subs short, value
    ble 2f
    count_down 1b, classes
    b unknown
2:  pop {pc}
