/* The part of a recording that a replay is to see: --pid, --comm and --time. */
#pragma once

#include "base/memory.h"
#include "stream/tasks.h"

/* A zeroed one lets everything through. */
struct narrowing {
    int_list pids;
    string_list comms;
    uint64_t from, until; /* zero for an open end */
    bool is_relative;     /* whether those count from the start of the file, or are raw times */
};

/* Each fills in a struct narrowing, and has the form that a table of flags wants. */
int narrowing_parse_pids(void *narrowing, const char *text);
int narrowing_parse_comms(void *narrowing, const char *text);
int narrowing_parse_times(void *narrowing, const char *text);
void narrowing_free(struct narrowing *narrowing);

static inline bool narrowing_is_set(const struct narrowing *narrowing)
{
    return narrowing->pids.count || narrowing->comms.count || narrowing->from || narrowing->until;
}

/* Makes the times raw ones, for a file that begins at `start`. The functions below need that. */
void narrowing_settle(struct narrowing *narrowing, uint64_t start);
bool narrowing_has_time(const struct narrowing *narrowing, uint64_t time);
bool narrowing_has_task(const struct narrowing *narrowing, const struct tasks *tasks, int pid,
                        int tid);
