/*
 * The kernel sets a static probe's semaphore in the first writable mapping of its page in the file.
 * lld and mold may put two writable segments on one page, of which the loader makes the first
 * read-only. So such a probe has to wait for the loader, and the command for the probe.
 */
#pragma once

#include "base/memory.h"

struct shared_page {
    char *path; /* without links */
    uint64_t offset;
};

typedef ARRAY(struct shared_page) shared_pages;

/* Call before the command's exec. */
int loader_attach(int pid);

enum loader_state {
    LOADER_SEALED, /* each page has one writable mapping */
    LOADER_DONE,   /* without that, so the command starts without one of the binaries */
    LOADER_ENDED,  /* the command is gone */
};

/* Lets the command run up to one of those states. It then stands still until loader_detach(). */
enum loader_state loader_await(int pid, const shared_pages *pages);
void loader_detach(int pid);
