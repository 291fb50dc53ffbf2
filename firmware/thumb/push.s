@ push(job, block, count)

    .include "macros.s"

slots 0, STATE, SAMPLES, ROUTES, CHANNELS, STRIDE, CLIP, CAPACITY, WINDOW    @ of the job
slots 0, HELD, CLIPPED, PEAK        @ of its state

registers job, block, left, out, route, value, scratch, peak, , , , routes_end, state
    ldr route, [job, #STATE]
    mov state, route
    ldr out, [route, #HELD]
    ldr value, [job, #CAPACITY]
    subs value, out
    keep_least left, value
    cmp left, #0
    ble done
    adds value, out, left
    str value, [route, #HELD]
    ldr value, [job, #CHANNELS]
    lsls value, #1
    muls out, value
    ldr scratch, [job, #SAMPLES]
    adds out, scratch
    lsls value, #2
    ldr route, [job, #ROUTES]
    set_end routes_end, route, value

    ldr value, [job, #STRIDE]       @ one little-endian channel at a gain of 1 is only copied
    cmp value, #2
    bne sample
    ldrh value, [route, #0]
    ldrh peak, [route, #4]
    ldrh scratch, [route, #6]
    cmp value, #0
    bne sample
    movs value, #1
    lsls value, scratch
    cmp value, peak
    bne sample
    ldr value, [job, #CHANNELS]
    cmp value, #1
    beq copy

sample:
    ldr route, [job, #ROUTES]
    movs peak, #0
channel:
    ldrh scratch, [route, #0]
    ldrh value, [route, #2]
    ldrb scratch, [block, scratch]
    ldrsb value, [block, value]
    lsls value, #8
    orrs value, scratch
    movs scratch, value
    magnitude scratch
    keep_most peak, scratch
    ldrh scratch, [route, #4]
    muls value, scratch
    ldrh scratch, [route, #6]
    adds route, #8
    lsls value, #1                  @ one more bit, to round by
    asrs value, scratch
    adds value, #1
    asrs value, #1
    saturate value, scratch
    put value, out
    loop channel, route, routes_end

    mov route, state
    ldr value, [route, #PEAK]
    keep_most value, peak
    str value, [route, #PEAK]
    ldr value, [job, #CLIP]
    cmp peak, value
    blt 2f
    ldr value, [route, #CLIPPED]
    adds value, #1
    lsrs scratch, value, #30
    bne 2f
    str value, [route, #CLIPPED]
2:  ldr value, [job, #STRIDE]
    adds block, value
    count_down sample, left
    b done

copy:
    ldr route, [job, #CLIP]
    movs peak, #0
    movs scratch, #0                @ samples clipped
    subs left, #1
    lsls left, #1
3:  ldrsh value, [block, left]
    strh value, [out, left]
    cmp value, #0
    magnitude value
    cmp value, peak
    bge 5f
4:  subs left, #2
    bpl 3b
    b 6f
5:  cmp value, route                @ `peak` stops at the clip, so that each clipped sample comes here
    bge 7f
    movs peak, value
    b 4b
7:  adds scratch, #1
    mov peak, state
    push {scratch}
    ldr scratch, [peak, #PEAK]
    keep_most scratch, value
    str scratch, [peak, #PEAK]
    pop {scratch}
    movs peak, route
    b 4b
6:  mov route, state
    ldr value, [route, #PEAK]
    keep_most value, peak
    str value, [route, #PEAK]
    ldr value, [route, #CLIPPED]
    adds value, scratch
    movs scratch, #0
    mvns scratch, scratch
    lsrs scratch, #2
    keep_least value, scratch
    str value, [route, #CLIPPED]

done:
    mov route, state
    ldr value, [route, #HELD]
    ldr scratch, [job, #WINDOW]
    movs r0, #0
    cmp value, scratch
    adcs r0, r0
