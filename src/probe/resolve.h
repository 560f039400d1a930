/* From the text of a probe to its sites, in all the files that its binary's name stands for. */
#pragma once

#include "probe/probe.h"

struct target_files;

/* Where to look. With a zeroed one, a name is the file that this machine's loader or shell takes.
 */
struct probe_search {
    struct target_files *files;
    /* Only the files from `first_file` on: the others were probed before. There may be no result.
     */
    bool is_for_new_files;
    size_t first_file;
    bool may_wait;        /* it can do without a result until the target maps another file */
    bool is_optional;     /* it does without whatever is missing or cannot be probed */
    bool is_for_everyone; /* it matters little whether the target maps the file */
};

/* Several texts of one search each take this first, so that all of them see the same files. */
void probe_search_prepare(const struct probe_search *search, const char *text);

/* Appends one probe, or for a glob one for each name. The caller frees them, even if this fails. */
int probes_resolve(const char *text, enum probe_use use, const struct probe_search *search,
                   probe_list *probes);

/*
 * What the probe of that text and name has in the files from `*seen` on, which is moved past them.
 * NULL for nothing.
 */
struct probe *probe_resolve_anew(const char *text, const char *name, enum probe_use use,
                                 struct probe_search search, size_t *seen);
