/* An address with its names. Lua reads these in place, so this header is also ffi.cdef text. */
#pragma once

#include "base/ctypes.h"

/* How much frames tell. The first two are also false and true. */
enum hp_detail {
    HP_NAMES,
    HP_SOURCE,    /* all that is known, with a frame for each inlined call */
    HP_FUNCTIONS, /* the same less lines and inlined calls, which take reading DWARF */
    HP_CALLS,     /* the same with inlined calls. It has lines only where those cost nothing */
    HP_DETAILS,
};

enum hp_frame_kind {
    HP_FRAME_NATIVE,
    HP_FRAME_KERNEL,
    HP_FRAME_GENERATED, /* by a JIT compiler */
    HP_FRAME_RUNTIME,   /* a function of a language, which always has its source */
};

/* Of a runtime's attempt to unwind a frame. */
enum hp_step_outcome {
    HP_STEP_DECLINED,
    HP_STEP_TAKEN,
    HP_STEP_IS_ROOT,
    HP_STEP_IS_LOST, /* the frame is the runtime's, but its caller cannot be found */
};

/* What makes the stacks of two samples one. */
enum hp_stack_identity {
    HP_BY_ADDRESSES,
    HP_BY_PATH, /* the same offsets of the same files, wherever those are mapped */
    HP_BY_LEAF, /* the same, of a stack that has only the sample's own address */
};

/* The strings last as long as the run. */
struct hp_frame {
    uint64_t addr;
    uint64_t offset;    /* in the symbol; without one, in the dso's file */
    const char *symbol; /* NULL when unknown */
    const char *dso;    /* likewise */
    uint32_t key; /* equal in equal frames of one table of stacks; zero where that is not known */
    uint8_t kind; /* enum hp_frame_kind */

    /* Only in frames that were asked for with their source. What is unknown is zero. */
    bool inlined; /* into the next frame, whose address and offsets it has */
    bool has_function_start;
    bool is_stepped; /* a runtime's frame that lies on the native stack */
    uint32_t line;
    const char *file;
    const char *runtime;
    const char *signature;   /* of a C++ function: the symbol with its parameters */
    const char *build_id;    /* in hexadecimal */
    uint64_t file_offset;    /* of `addr`, in the dso */
    uint64_t function_start; /* likewise */
    uint64_t map_start, map_end, map_offset;
};

struct hp_frames {
    const struct hp_frame *items;
    int32_t count;
};
