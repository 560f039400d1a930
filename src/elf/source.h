/* What the source says of an address: its line, and the calls that were inlined there. */
#pragma once

#include "base/memory.h"

struct source_frame {
    const char *function;  /* as the linker would know it; NULL in the frame that is not inlined */
    const char *directory; /* that `file` is relative to; NULL if there is none */
    const char *file;      /* NULL when unknown */
    uint32_t line;         /* zero when unknown */
};

/* Innermost first. The last frame is the function that the others were inlined into. */
typedef ARRAY(struct source_frame) source_frames;
