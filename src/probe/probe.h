/* A probe whose function and arguments have been found. The kernel knows nothing of it yet. */
#pragma once

#include "events/probe_spec.h"
#include "probe/site.h"

#define PROBE_SEMAPHORE_CAVEAT                                                                    \
    "the binary's layout keeps the kernel from setting the semaphore while a program starts, so " \
    "there the probe does not fire; record that program as the command or with -p, or link it "   \
    "with -z separate-loadable-segments"

/* What is left of that for a process which has loaded the binary. */
#define PROBE_SEMAPHORE_EXEC_CAVEAT                                                           \
    "if the target executes this binary again, the kernel will not set the semaphore there; " \
    "to see such programs too, link it with -z separate-loadable-segments"

/* Who gets the hits. It takes several to follow a tail call, or to tell a loop's turn from a call.
 */
enum probe_use {
    PROBE_FOR_ALL_HITS,
    PROBE_FOR_FILTERED_HITS, /* a filter drops some of those that are the event */
    PROBE_FOR_PROGRAM,       /* it takes each hit for the event */
};

struct probe {
    struct probe_spec spec; /* for a glob, with one of its functions in place of it */
    char *text;             /* as it was typed */
    char *symbol;           /* in the kernel; else NULL */
    enum probe_use use;
    size_t files_seen; /* how many the target had then; see target_files.h */
    bool is_by_glob;   /* in the kernel: it is one of several that its text has matched */
    bool is_in_go;
    bool repeats_returns; /* unless each is paired with its entry; see variants.h */
    /*
     * Never empty. The event is a hit at one that is SITE_OWN. There are others only if hits are
     * paired, or if the function never returns.
     */
    site_list sites;
    string_list caveats; /* what the user has to be told of a probe at those */
    /* Unless zero, the kernel sets this semaphore rightly only in a process that has loaded. */
    uint64_t shared_semaphore;
    const struct binary *semaphore_binary; /* that has it */
    size_t first_site; /* its number, if the sites join those of an event that is open already */
    struct probe_scopes *scopes;
};

typedef ARRAY(struct probe *) probe_list;

void probe_free(struct probe *probe);
/* Frees the probes too. */
void probe_list_free(probe_list *probes);
#define AUTO_PROBES __attribute__((cleanup(probe_list_free)))

/* Whether it is in one of the functions among which an IFUNC chooses. */
bool probe_site_is_in_variant(const struct probe *probe, const struct probe_site *site);

/* Whether its hits make sense only together: see stream/tail_calls.h and stream/turns.h. */
bool probe_pairs_hits(const struct probe *probe);

void probe_add_caveat(struct probe *probe, const char *format, ...) PRINTF_LIKE(2);
/* Gives the caveats as notices. It is for whoever attaches to the sites. */
void probe_tell_caveat(const struct probe *probe);

/*
 * These read the debugging information when they first need it. Variables and types last until
 * probe_free().
 */

/* All that has a name at the site: parameters and arg1 to arg6, or the results at a return. */
const variable_list *probe_variables(const struct probe *probe, const struct probe_site *site);
/* A type of the binary: "struct order", "shop::Till" or a typedef's name. */
const struct hp_type *probe_find_type(const struct probe *probe, const struct probe_site *site,
                                      const char *text);
