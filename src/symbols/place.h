/* What is known of one offset in a binary besides its symbol, worded as frames have it. */
#pragma once

#include "base/intern.h"
#include "elf/source.h"

/* What is unknown is NULL or zero. */
struct place_frame {
    const char *symbol, *signature, *file;
    uint32_t line;
};

/* Release it with free(). */
struct place {
    const char *build_id;
    bool is_provisional; /* a download is under way that may tell more */
    bool has_unwind_range;
    uint64_t unwind_start; /* in the file */
    size_t count;
    struct place_frame frames[]; /* the inlined calls, innermost first, and then the function */
};

/* Where the strings of places are kept. It starts zeroed. */
struct wording {
    struct string_pool strings;
    struct table demangled; /* by the hash of a mangled name: most are inlined in many places */
};

void wording_free(struct wording *wording);

/* `frames` may be empty, and `function`, which is the mangled symbol there, NULL. */
struct place *place_new(const source_frames *frames, const char *function, struct wording *wording);
