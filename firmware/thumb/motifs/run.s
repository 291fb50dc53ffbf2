@ The motif kernels.

    .include "dispatch.s"
    .include "planes.s"
    .include "scores.s"
    .include "rows.s"

the_end:                            @ MicroPython's own epilogue follows
