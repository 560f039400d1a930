/* A probe whose function and arguments have been found. The kernel knows nothing of it yet. */
#pragma once

#include "events/probe_spec.h"
#include "probe/fetch.h"

/* One address to trap at. A function or a static probe can be in a binary more than once. */
struct probe_site {
    uint64_t offset;    /* in the binary's file, or from the kernel's symbol */
    uint64_t semaphore; /* its offset in the file; zero if there is none */
    /* The spec's arguments, then those that need no asking. All sites have the same fields. */
    fetch_list fetches;
};

struct probe {
    struct probe_spec spec;
    char *text;  /* as it was typed */
    char *where; /* the binary's path, or the kernel's symbol */
    ARRAY(struct probe_site) sites;
};

struct probe *probe_resolve(const char *text);
void probe_free(struct probe *probe);
