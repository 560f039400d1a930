/* The graph of calls in a binary and its libraries, which is read as far as it is asked for. */
#pragma once

#include "base/table.h"
#include "probe/exits.h"
#include "probe/promises.h"

typedef ARRAY(struct routine *) routine_list;

struct routine {
    struct library *library;
    uint64_t address;
    enum promise promise;
    /* The rest is there after routine_read(). */
    bool is_read;
    bool reads_return_address;
    const char *hazard; /* what it does that may let something unwind through it; else NULL */
    routine_list callees, tail_callees;
};

struct routines {
    struct libraries libraries;
    struct table by_place;
    bool is_strict; /* it takes no promise, and trusts no function that a file could replace */
};

struct routine *routine_at(struct routines *routines, struct library *library, uint64_t address);
void routine_read(struct routines *routines, struct routine *routine);
/* The caller frees it. */
char *routine_name(const struct routine *routine);

/* Adds where an exit in `from` leads to `callees`. Gives a hazard if that is not known. */
const char *routines_after(struct routines *routines, struct library *from, const struct exit *exit,
                           routine_list *callees);
void routines_free(struct routines *routines);
