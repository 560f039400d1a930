/* What a probe in a program fetches for hookperf's own use, and where its raw data has that. */
#pragma once

#include "base/memory.h"

/* What a hit at a site means. One instruction can have several roles. */
enum site_role {
    SITE_OWN = 1 << 0,           /* the event itself: an entry, a static probe, a return */
    SITE_TAIL_CALL = 1 << 1,     /* the probed function may be about to jump to another */
    SITE_ONWARD_CALL = 1 << 2,   /* the same, in a function that it may have jumped to */
    SITE_SHARED_RETURN = 1 << 3, /* such a function returns, whoever has called it */
    SITE_ARRIVAL = 1 << 4,       /* any of these functions starts, after a call or a jump */
    SITE_HEADS_LOOP = 1 << 5,    /* an entry to which the function's own jumps lead too */
    SITE_LOOPS_BACK = 1 << 6,    /* a jump that may lead there */
    SITE_LEAVES_LOOP = 1 << 7,   /* no such jump is under way any more */
    SITE_UNREADABLE = 1 << 8, /* in place of SITE_OWN: an inlined call whose fields are not there */
};

/* With any of these, a hit makes sense only along with the others of its call. */
#define SITE_NEEDS_PAIRING (SITE_TAIL_CALL | SITE_HEADS_LOOP)

/* Of a string that is too long for the kernel, this much is kept, with the NUL. */
#define STRING_HEAD_SIZE 256

struct site_layout {
    unsigned role;
    int64_t into_function;
    int64_t stack_offset; /* what `call` lacks */
    bool uses_trampoline;
    bool precedes_trampoline; /* another site sets one at the same instruction */
    bool walk_lacks_caller;   /* the kernel's walk of the stack has been seen to */
};

struct string_layout {
    unsigned field;
    unsigned head;          /* zero if there is none */
    unsigned pointer_count; /* those that lead to the string come after the head */
    unsigned longest;       /* the size of its array; zero if it has none */
};

/* Numbers are offsets in the raw data, and zero for a field that is absent. */
struct probe_layout {
    unsigned shown_size; /* the format's fields end here, and its strings are to follow */
    unsigned function;   /* only a return has it */
    unsigned site;       /* the index in `sites` */
    unsigned call, goroutine, stack_top, caller;
    /* Every hit has to arrive, so the event's period or frequency is applied afterwards. */
    bool pairs_hits;
    uint64_t unsampled;  /* if so, how many events there have been since the last sample */
    uint64_t next_time;  /* with a frequency, when the next sample is due */
    int_list second_ids; /* of the other events, for the sites that use the trampoline */
    bool has_joiners;    /* events in new files, whose samples are to pass for this one's */
    ARRAY(struct site_layout) sites;
    ARRAY(struct string_layout) strings;
};

#define UNREADABLE_CAUSE                                                                      \
    "they were inlined, and an argument cannot be fetched there; leave it out, read it in a " \
    "kernel "                                                                                 \
    "hook, or build with -fno-inline"
