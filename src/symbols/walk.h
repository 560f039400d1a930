/* The one way from a chain of addresses to locations, whoever took the chain. */
#pragma once

#include "stream/chain.h"
#include "symbols/roots.h"

struct walk {
    struct symbolizer *symbolizer;
    const struct space *kernel, *user; /* the second may be NULL */
    uint64_t time;
    bool starts_in_kernel; /* if the chain does not start with a context */
    /* Optional. A space that has an address which `user` lacks so far; or NULL. */
    const struct space *(*look_ahead)(void *context, uint64_t address);
    void *context;
};

/* Replaces the contents of `locations`. */
void walk_chain(const struct walk *walk, struct chain chain, location_list *locations);
/* For a chain of one address. */
struct location walk_address(const struct walk *walk, uint64_t address);
