/*
 * Downloads from the servers in DEBUGINFOD_URLS, made by a thread of their own. The client library
 * brings in curl and TLS, so it is loaded only for the first of them.
 */
#pragma once

#include "elf/build_id.h"

enum download_kind {
    DOWNLOAD_EXECUTABLE,
    DOWNLOAD_DEBUG_FILE,
};

struct download {
    const char *path; /* in the library's cache, if it is there; NULL after a failure, or for now */
    bool is_pending;
};

struct debuginfod;

/*
 * NULL unless the user has named a server; the other functions accept that. A request waits for its
 * answer, except while `*must_not_wait` is set.
 */
struct debuginfod *debuginfod_new(const bool *must_not_wait);
void debuginfod_free(struct debuginfod *client);

/* Each file is requested once, so asking again is cheap. Messages call the file `name`. */
struct download debuginfod_get(struct debuginfod *client, enum download_kind kind,
                               const struct build_id *id, const char *name);
/* For a download that is not the file: says so, and takes it out of the cache. */
void debuginfod_reject(struct debuginfod *client, enum download_kind kind,
                       const struct build_id *id);
