@ The thumb tier is ARMv6-M, which every Cortex-M runs. It holds no data and no absolute address,
@ so it runs from any even address. It leaves r9 alone, which a platform may reserve.
@ The portable tier says what each kernel computes, and in which order its arguments come.

    .syntax unified
    .cpu cortex-m0plus
    .thumb

@ Name r0 to r8, r10, r11, r12 and lr, in that order, until the next `registers`.
.macro registers a, b, c, d, e, f, g, h, i, j, k, l, m
    forget_registers
    .purgem forget_registers
    .macro forget_registers
        forget_each \a, \b, \c, \d, \e, \f, \g, \h, \i, \j, \k, \l, \m
    .endm
    name_register r0, \a
    name_register r1, \b
    name_register r2, \c
    name_register r3, \d
    name_register r4, \e
    name_register r5, \f
    name_register r6, \g
    name_register r7, \h
    name_register r8, \i
    name_register r10, \j
    name_register r11, \k
    name_register r12, \l
    name_register lr, \m
.endm

.macro forget_registers
.endm

.macro name_register register, name
    .ifnb \name
        \name .req \register
    .endif
.endm

.macro forget_each names:vararg
    .irp name, \names
        .ifnb \name
            .unreq \name
        .endif
    .endr
.endm

.macro save_high_registers
    mov r4, r8
    mov r5, r10
    mov r6, r11
    push {r4-r6}
.endm

.macro restore_high_registers
    pop {r4-r6}
    mov r8, r4
    mov r10, r5
    mov r11, r6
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

@ Only the low half of the result is meaningful.
.macro saturate value, scratch
    sxth \scratch, \value
    cmp \scratch, \value
    beq 99f
    asrs \scratch, \value, #31
    movs \value, #128
    lsls \value, #8
    subs \value, #1
    eors \value, \scratch
99:
.endm

.macro every_byte result, byte, scratch
    movs \result, #\byte
    lsls \scratch, \result, #8
    orrs \result, \scratch
    lsls \scratch, \result, #16
    orrs \result, \scratch
.endm
