@ run(program). A step is: where its kernel is, the bytes of its arguments, and those arguments.
@ Every run.s begins by including this, and ends with the label `the_end`.
@ A kernel gets their address in r0, may use every register but r9, and ends with `pop {pc}`.

    .include "macros.s"

.macro kernel name
    .global kernel_\name
    .set kernel_\name, . - first_kernel
.endm

    mov r4, r8
    mov r5, r10
    mov r6, r11
    push {r4-r6}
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
    movs r0, #0
1:  add sp, #8
    pop {r4-r6}
    mov r8, r4
    mov r10, r5
    mov r11, r6
    bl the_end

kernel locate                       @ ends the program, which returns where this code is
    mov r0, pc
    b 1b
