/* Gives a probe its sites in one binary. After a failure it may have some of them. */
#pragma once

#include "elf/debug_sites.h"
#include "probe/lookup.h"
#include "probe/safety.h"
#include "probe/scopes.h"

/* What all that is added from that binary shares. */
struct trapper {
    struct probe_target *target;
    enum probe_use use;
    struct safety safety;
};

int traps_add_function(struct probe *probe, struct trapper *trapper,
                       struct named_function *function, const inlined_calls *inlined);
int traps_add_note(struct probe *probe, const struct trapper *trapper,
                   const struct usdt_note *note);
