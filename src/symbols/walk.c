#include "symbols/walk.h"

static struct location locate(const struct walk *walk, uint64_t context, uint64_t address,
                              bool is_return_address)
{
    bool in_kernel = context == PERF_CONTEXT_KERNEL;
    /* Nothing is known of the addresses of a hypervisor or a guest. */
    const struct space *space = in_kernel                      ? walk->kernel
                                : context == PERF_CONTEXT_USER ? walk->user
                                                               : NULL;
    struct location location = location_in(space, address, in_kernel);

    if (!location.dso && context == PERF_CONTEXT_USER && walk->look_ahead)
        location = location_in(walk->look_ahead(walk->context, address), address, false);
    location.is_return_address = is_return_address;
    symbolizer_date(walk->symbolizer, &location, walk->time);
    return location;
}

static uint64_t first_context(const struct walk *walk)
{
    return walk->starts_in_kernel ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER;
}

void walk_chain(const struct walk *walk, struct chain chain, location_list *locations)
{
    uint64_t context = first_context(walk);
    bool is_return_address = false; /* each context starts where it was interrupted */

    locations->count = 0;
    for (size_t i = 0; i < chain.length; i++) {
        uint64_t word = chain.words[i];

        if (word >= PERF_CONTEXT_MAX)
            context = word;
        else
            array_push(locations, locate(walk, context, word, is_return_address));
        is_return_address = word < PERF_CONTEXT_MAX;
    }
}

struct location walk_address(const struct walk *walk, uint64_t address)
{
    return locate(walk, first_context(walk), address, false);
}
