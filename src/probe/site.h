/* One address to trap at. A function or a static probe can be in a binary more than once. */
#pragma once

#include "probe/fetch.h"
#include "stream/probe_layout.h"

struct binary;

/*
 * What tells a call from all others that are under way in its process, and is the same at its entry
 * and its return: `stack_pointer` plus `stack_offset`. Go moves stacks, so there it is the pair of
 * `goroutine` and the depth, which is `stack_top` less that sum.
 */
struct call_key {
    struct place stack_pointer;
    int64_t stack_offset;
    bool has_goroutine;
    struct place goroutine, stack_top;
};

struct probe_site {
    const struct binary *binary; /* NULL in the kernel */
    uint64_t offset;             /* in the binary's file, or from the kernel's symbol */
    uint64_t semaphore;          /* its offset in the file; zero if there is none */
    unsigned role;               /* of enum site_role */
    /*
     * It is a return probe to the kernel, which hits at the return. All sites agree on this, unless
     * tail calls are followed; then the first has none.
     */
    bool uses_trampoline;
    /* It is at a function's entry or return, so `call` holds, and so does the return address. */
    bool has_call;
    bool is_inlined; /* it is at the start of an inlined call */
    struct call_key call;
    int64_t into_function; /* from the probed function's first instruction */
    size_t scope;          /* which of the probe's functions or notes it belongs to */
    /* The spec's arguments, then those that need no asking. All sites have the same fields. */
    fetch_list fetches;
};

typedef ARRAY(struct probe_site) site_list;

/* Whether one hit is at both. A path may have come to lead to another file. */
bool probe_sites_coincide(const struct probe_site *a, const struct probe_site *b);
