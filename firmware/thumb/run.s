@ run(program). A step is the address of its kernel, the bytes of its arguments, and those arguments.
@ A kernel gets their address in r0, may use every register but r9, and ends with `pop {pc}`.

    mov r4, r8
    mov r5, r10
    mov r6, r11
    push {r4-r6}
1:  ldm r0!, {r1, r2}
    adds r2, r0
    push {r2}                       @ the next step, which the kernel `stop` makes 0
    blx r1
    pop {r0}
    loop 1b, r0, #0
    pop {r4-r6}
    mov r8, r4
    mov r10, r5
    mov r11, r6
