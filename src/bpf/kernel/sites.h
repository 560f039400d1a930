/* What lies behind a struct hp_sites. sites.c finds them, and carriers.c attaches to them. */
#pragma once

#include "bpf/kernel/surface.h"
#include "bpf/load/attach.h"
#include "capture/event_spec.h"
#include "probe/safety.h"

struct site {
    struct event_spec *event;
    const struct probe *probe; /* NULL for other events */
    ARRAY(const struct probe_site *) traps;
    ARRAY(struct hp_variable) variables;
    ARRAY(struct hp_trap) offsets; /* as its description has them */

    /* From hp_site_prepare() on. */
    bool is_for_everyone;
    int runs_fd;                     /* or zero */
    struct chain_of_gates *chain;    /* or NULL */
    struct probe_event *probe_event; /* its carrier's, which later hooks may share */
    uint64_t probe_event_id;
};

struct sites {
    struct hp_sites shared;
    ARRAY(struct hp_site) descriptions;
    ARRAY(struct site) list; /* in the same order */
    struct probe_search search;
    event_specs events;
    probe_list counterparts; /* the returns of those that are entries, and the other way round */
    struct safety safety;    /* of the binary that hp_site_shortcut() was last asked about */

    int_list links, tracepoints; /* descriptors that keep programs attached */
    struct attachments carriers; /* the same for probes and sampling events */

    /* Where the functions of surface.h put what they return. */
    struct hp_fetch fetch;
};

static inline struct sites *sites_of(struct hp_sites *shared)
{
    return (struct sites *)shared;
}

struct machine;

void sites_detach(struct machine *machine, struct hp_sites **list, size_t count);

/* Fills in the site's description from its traps. */
void site_describe_probe(struct site *site, struct hp_site *description);
