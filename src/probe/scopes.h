/* What can be fetched at each site of a probe, and the binary or the BTF that says so. */
#pragma once

#include "probe/probe.h"
#include "probe/usdt.h"
#include "types/kernel.h"

/* The probes of one glob share it. */
struct probe_target {
    unsigned users;
    struct binary binary;
    struct kernel_types kernel;
};

/* One function, one inlined call, or one place of a static probe. */
struct scope {
    struct probe_target *target;
    struct entry_point entry;
    struct usdt_note usdt;
    Dwarf_Die inlined; /* zeroed for the others */
    bool is_read;      /* the rest is there */
    bool is_described;
    variable_list variables;
    const char *note; /* why a name may be missing */
};

struct probe_scopes {
    ARRAY(struct scope) list;
};

struct probe_target *probe_target_new(void);
void probe_target_release(struct probe_target *target);

/* It becomes a user of its target. Returns its index. */
size_t scopes_add(struct probe_scopes *scopes, struct scope scope);
void scopes_truncate(struct probe_scopes *scopes, size_t count);
void scopes_free(struct probe_scopes *scopes);

const struct scope *scopes_read(const struct probe *probe, size_t index);

/* Gives every site the spec's arguments, and the fields that need no asking. */
int scopes_add_fields(struct probe *probe);
