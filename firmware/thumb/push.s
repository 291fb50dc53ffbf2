@ push(job, block, count)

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
    bne sample
    lsls scratch, left, #1
    subs scratch, #2
    movs peak, #0
1:  ldrsh value, [block, scratch]
    strh value, [out, scratch]
    cmp value, #0
    magnitude value
    keep_most peak, value
    subs scratch, #2
    bpl 1b
    ldr value, [job, #CLIP]
    cmp peak, value
    bge sample                      @ again, to count the samples that clip
    movs left, #1
    b note_peak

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

note_peak:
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

done:
    mov route, state
    ldr value, [route, #HELD]
    ldr scratch, [job, #WINDOW]
    movs r0, #0
    cmp value, scratch
    adcs r0, r0
