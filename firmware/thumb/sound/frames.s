@ From band levels to the frames and features of sound.

.macro read_above_floor level
    ldrh \level, [levels]
    adds levels, #2
    subs \level, floor
    bpl 99f
    movs \level, #0
99:
.endm

@ smooth_frames(levels, count, bands, floor, frames)
kernel smooth_frames
    registers levels, fresh, sum, floor, out, pair, own, after, last_band, , , last
    ldm r0, {r0-r4}
    subs r2, #1
    lsls r2, #1
    mov last_band, r2
1:  mov last, out
    add last, last_band
    read_above_floor own
    adds pair, own, own             @ a band and the one before it
2:  read_above_floor after
    adds sum, pair, own
    adds sum, after
    lsrs sum, #4
    put sum, out
    adds pair, own, after
    movs own, after
    loop 2b, out, last
    adds pair, own
    adds pair, own
    lsrs pair, #4
    put pair, out
    count_down 1b, fresh
    pop {pc}

@ summarise_frames(frames, count, bands, features, level_share, change_share)
kernel summarise_frames
    registers column, at, row, total, changes, value, other, scratch, features, groups, job, last_row, end
    mov job, r0
    ldm r0, {r0-r3}
    mov features, r3
    lsls row, #1
    adds r3, row
    mov groups, r3
    mov end, r3
    subs r1, #1
    muls r1, row
    mov last_row, r1
1:  movs changes, #0
    movs scratch, #4
2:  push {scratch}
    mov at, last_row
    ldrh other, [column, at]
    movs total, other
    subs at, row
3:  ldrh value, [column, at]
    adds total, value
    subs other, value
    magnitude other
    adds changes, other
    movs other, value
    subs at, row
    bpl 3b
    mov other, job
    ldr value, [other, #16]
    muls total, value
    lsrs total, #16
    mov at, features
    put total, at
    mov features, at
    adds column, #2
    pop {scratch}
    count_down 2b, scratch
    ldr value, [other, #20]
    muls changes, value
    lsrs changes, #16
    mov value, groups
    put changes, value
    mov groups, value
    loop 1b, at, end
    pop {pc}
