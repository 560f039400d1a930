/* The user frames of a sample that holds registers and a copy of the stack. */
#pragma once

#include "base/buffer.h"
#include "stream/user_state.h"
#include "symbols/cfi.h"
#include "symbols/symbolizer.h"

/*
 * Fills `chain` with the kernel frames of `recorded` and then the user frames, and marks its end.
 * PERF_CONTEXT_USER comes before each address that is not a return address: the first, those around
 * a signal, and a fiber's root. User frames in `recorded` serve to go on beyond the copy.
 */
void unwind(struct symbolizer *symbolizer, const struct space *space, const struct user_state *user,
            struct chain recorded, struct buffer *chain);

/* A frame that a runtime's module has been asked about. */
struct stepped_frame {
    struct thread_state thread;
    bool is_in_call;
};

typedef ARRAY(struct stepped_frame) stepped_frames;

/* Where unwinding is to begin. */
struct unwind_start {
    struct thread_state thread;
    bool is_in_call;  /* its address is a return address */
    bool is_at_entry; /* or else perhaps this: its function has no frame yet, or no longer */
    bool is_32_bit;
    bool wants_positions; /* see interleave.h */
    bool is_cut;          /* the stack may go on beyond the copy */
    struct chain walked;  /* the frames that the kernel found from there by frame pointers */
    bool walk_was_cut;
    stepped_frames *stepped; /* optional; it gains those */
};

/* Appends the user frames to `chain`, in the same way. */
void unwind_from(struct symbolizer *symbolizer, const struct space *space,
                 const struct unwind_start *start, struct buffer *chain);

/* What is assumed of code that has no unwind table. */
enum unwind_guess {
    GUESS_FRAME_POINTER,
    GUESS_NO_FRAME,
    GUESS_ROOT,
};

enum unwind_guess unwind_guess(struct symbolizer *symbolizer, const struct location *location);
/* Whether it may be one of Python's stubs, which the guess does not hold for. */
bool unwind_may_be_python_stub(struct symbolizer *symbolizer, const struct location *location);
