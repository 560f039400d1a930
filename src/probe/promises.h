/* What the standards promise of functions whose code has too many pointers to show it. */
#pragma once

#include "probe/libraries.h"

enum promise {
    PROMISE_NONE,
    PROMISE_OF_EXITS,         /* nothing unwinds through its tail calls, but the rest is unsafe */
    PROMISE_UNLESS_CANCELLED, /* only the cancelling of its thread unwinds through it */
    PROMISE_NEVER_UNWINDS,
};

/* For whoever defines a function of that name. */
enum promise promise_of_name(const char *symbol);
/* For the function at that address, by any of its names. The library's binary is open. */
enum promise promise_at(const struct library *library, uint64_t address);

/* Whether a program that imports this symbol may do that. */
bool import_may_cancel(const char *symbol);
bool import_may_unwind(const char *symbol);
bool import_may_interrupt(const char *symbol);
