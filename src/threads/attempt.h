/* Tries at unwinding a blocked thread, with the registers that are known or supposed so far. */
#pragma once

#include "base/arch.h"
#include "stream/chain.h"
#include "symbols/symbolizer.h"
#include "threads/glimpse.h"

/* Zero would pass for the mark of a stack's root. */
#define REGISTER_UNKNOWN 1

struct attempt {
    const struct glimpse *glimpse;
    struct symbolizer *symbolizer;
    const struct space *space;
    uint64_t registers[ARCH_MAX_REGISTERS]; /* by their DWARF numbers */
    /* Frames that were found in another way. If there are any, the registers are their caller's. */
    uint64_t passed[2];
    size_t passed_count;

    /* What lies outside the glimpse's copy is read later, and is good only if the thread stayed. */
    bool may_read_on, has_read_on;
    struct {
        uint64_t start;
        size_t size;
        char bytes[4096];
    } page;

    struct buffer chain;
    ARRAY(uint64_t) frames; /* the native addresses in that */
    enum chain_end end;
};

/* It knows only the registers that /proc shows. */
struct attempt attempt_new(const struct glimpse *glimpse, struct symbolizer *symbolizer,
                           const struct space *space);
void attempt_free(struct attempt *attempt);

/* A word of the thread's memory. */
bool attempt_read(struct attempt *attempt, uint64_t address, uint64_t *value);
/* Unwinds afresh. Returns whether the stack is whole. */
bool attempt_unwind(struct attempt *attempt);
