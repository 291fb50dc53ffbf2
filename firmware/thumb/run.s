@ run(program). A step is: where its kernel is, the bytes of its arguments, and those arguments.
@ A kernel gets their address in r0, may use every register but r9, and ends with `pop {pc}`.

    .include "macros.s"

.macro kernel name
    .global kernel_\name
    .set kernel_\name, . - first_kernel
.endm

    save_high_registers
1:  ldm r0!, {r1, r2}
    adds r2, r0
    push {r2}
    bl 2f
    pop {r0}
    b 1b
2:  push {lr}
    add pc, r1                      @ pc reads as first_kernel
    nop
first_kernel:

kernel stop
stop:
    add sp, #8
    restore_high_registers
    movs r0, #0
    bl the_end

@ Count a window, or stop if the counter is full.
kernel admit
    ldr r0, [r0]
    ldr r1, [r0]
    adds r1, #1
    beq stop
    str r1, [r0]
    pop {pc}

@ r0 = min(r1 // r2, 65535), unsigned. Changes r1, r3 and r4.
divide:
    movs r0, #0
    movs r3, #15
1:  movs r4, r1
    lsrs r4, r3
    cmp r4, r2
    adcs r0, r0
    cmp r4, r2
    blo 2f
    movs r4, r2
    lsls r4, r3
    subs r1, r4
2:  subs r3, #1
    bpl 1b
    bx lr

    .include "window.s"
    .include "bits.s"
    .include "tables.s"
    .include "products.s"
    .include "sums.s"

the_end:                            @ MicroPython's own epilogue follows
