@ The thumb tier is ARMv6-M, which every Cortex-M runs. It holds no data and no absolute address,
@ so it runs from any even address. It leaves r9 alone, which a platform may reserve.
@ The portable tier says what each kernel computes, and in which order its arguments come.

    .syntax unified
    .cpu cortex-m0plus
    .thumb

@ A pack's kernels lie within one function, which skips them and returns where it is.
.macro pack
    mov r0, pc
    .set origin, . + 2              @ which is what pc reads as
    bl the_end
.endm

.macro kernel name
    .global kernel_\name
    .set kernel_\name, . - origin + 1    @ an address of Thumb code is odd
    push {lr}
.endm

@ Name r0 to r8, r10, r11, r12 and lr, in that order, until the next `registers`.
.macro registers a, b, c, d, e, f, g, h, i, j, k, l, m
    forget_registers
    .purgem forget_registers
    .macro forget_registers
        forget_each \a, \b, \c, \d, \e, \f, \g, \h, \i, \j, \k, \l, \m
    .endm
    name_each \a, r0, \b, r1, \c, r2, \d, r3, \e, r4, \f, r5, \g, r6, \h, r7
    name_each \i, r8, \j, r10, \k, r11, \l, r12, \m, lr
.endm

.macro forget_registers
.endm

.macro name_each name, register, others:vararg
    .ifnb \name
        \name .req \register
    .endif
    .ifnb \others
        name_each \others
    .endif
.endm

.macro forget_each names:vararg
    .irp name, \names
        .ifnb \name
            .unreq \name
        .endif
    .endr
.endm

@ Name the offsets of words that follow each other, the first of which is at `start`.
.macro slots start, names:vararg
    .set slot, \start
    .irp name, \names
        .set \name, slot
        .set slot, slot + 4
    .endr
.endm

.macro add_to_slot slot, amount, scratch
    ldr \scratch, [sp, #\slot]
    adds \scratch, #\amount
    str \scratch, [sp, #\slot]
.endm

@ Move `at` on by `by`, and go back to `again` unless it has reached `end`.
.macro loop again, at, end, by=0
    .if \by
        adds \at, #\by
    .endif
    cmp \at, \end
    bne \again
.endm

.macro count_down again, left
    subs \left, #1
    bne \again
.endm

@ As `bne`, which itself reaches only 256 bytes.
.macro bne_far label
    beq 99f
    b \label
99:
.endm

@ `end` = `start` + (`count` << `shift`). Changes `count`.
.macro set_end end, start, count, shift=0
    .if \shift
        lsls \count, #\shift
    .endif
    adds \count, \start
    mov \end, \count
.endm

@ Point `at` past these bytes and make them an offset from there, which a loop then raises to 0.
.macro index_from_end at, bytes
    adds \at, \bytes
    negs \bytes, \bytes
.endm

@ `take` loads an int16 and `put` stores one. Both move on to the next.
.macro take value, at
    ldrh \value, [\at]
    adds \at, #2
    sxth \value, \value
.endm

.macro put value, at
    strh \value, [\at]
    adds \at, #2
.endm

@ The magnitude of the value that the flags were just set from.
.macro magnitude value
    bpl 99f
    negs \value, \value
99:
.endm

.macro keep_least least, value
    cmp \value, \least
    bge 99f
    mov \least, \value
99:
.endm

.macro keep_most most, value
    cmp \value, \most
    ble 99f
    mov \most, \value
99:
.endm

@ Hold a value within an int16. Only the low half of the result is meaningful.
.macro saturate value, scratch
    sxth \scratch, \value
    cmp \scratch, \value
    beq 99f
    asrs \scratch, \value, #31
    shifted \value, 128, 8
    subs \value, #1
    eors \value, \scratch
99:
.endm

@ Shift a value up until its top bit is set, and take those steps from `exponent`.
.macro normalise value, exponent, scratch
    .irp bits, 16, 8, 4, 2, 1
        lsrs \scratch, \value, #32 - \bits
        bne 99f
        lsls \value, #\bits
        subs \exponent, #\bits
99:
    .endr
.endm

@ Constants. The first register that `clear` is given must be a low one.
.macro clear first, others:vararg
    movs \first, #0
    .irp other, \others
        mov \other, \first
    .endr
.endm

.macro shifted result, byte, shift
    movs \result, #\byte
    lsls \result, #\shift
.endm

.macro both_halves result, byte, scratch
    movs \result, #\byte
    lsls \scratch, \result, #16
    orrs \result, \scratch
.endm

.macro every_byte result, byte, scratch
    movs \result, #\byte
    lsls \scratch, \result, #8
    orrs \result, \scratch
    lsls \scratch, \result, #16
    orrs \result, \scratch
.endm
