#include "symbols/stacks.h"

#include <string.h>

#include "stream/decode.h"
#include "symbols/leaf.h"
#include "symbols/roots.h"
#include "symbols/unwind.h"

#define CACHE_LINE 64
#define USUALLY_UNWOUND 768 /* bytes */
#define FITS_THE_CACHE 2048 /* stacks */

/* A location that some kept stack has. It is named at once, while its process may still exist. */
struct site {
    struct location location;
    struct hp_frame frame;
    struct site *same_hash;
};

/* What a call chain's meaning depends on. */
struct setting {
    uint64_t user_version, kernel_version;
    uint32_t process; /* the serial, if generated code makes it matter */
    bool starts_in_kernel;
};

struct stack {
    struct stack *same_hash, *same_path_hash;
    struct setting setting; /* the last in which the chain stood for these sites */
    uint32_t id;
    uint32_t site_count;
    uint32_t chain_length;
    bool has_foreign_sites; /* with the addresses that another process had */
    struct site **sites;
    uint64_t chain[];
};

struct stacks {
    const struct event_set *events;
    const struct tasks *tasks;
    struct symbolizer *symbolizer;
    struct buffer unwound;
    location_list result;
    ARRAY(struct stack *) by_id;
    struct table by_hash;
    struct table by_path; /* by hash_path() */
    struct table sites;   /* by hash */
    struct table sites_by_place;
    uint32_t named_sites;
};

struct stacks *stacks_new(const struct event_set *events, const struct tasks *tasks,
                          struct symbolizer *symbolizer)
{
    struct stacks *stacks = xzalloc(sizeof(*stacks));

    stacks->events = events;
    stacks->tasks = tasks;
    stacks->symbolizer = symbolizer;
    return stacks;
}

void stacks_free(struct stacks *stacks)
{
    array_each (stack, &stacks->by_id)
        free(*stack);
    table_each (slot, &stacks->sites) {
        for (struct site *site = slot->value, *next; site; site = next) {
            next = site->same_hash;
            free(site);
        }
    }
    table_free(&stacks->sites);
    table_free(&stacks->sites_by_place);
    table_free(&stacks->by_hash);
    table_free(&stacks->by_path);
    array_free(&stacks->by_id);
    array_free(&stacks->result);
    buffer_free(&stacks->unwound);
    free(stacks);
}

static struct chain chain_of(struct stacks *stacks, const struct hp_sample *sample,
                             const struct space *space)
{
    struct chain chain = {sample->chain, sample->chain_length};
    const struct event *event = stacks->events->list.items[sample->event];
    struct user_state user;

    if (!event->attr.sample_regs_user)
        return chain;
    if (!user_state_decode(event, sample, &user) || chain_user_part(chain).length)
        return leaf_restore_caller(stacks->symbolizer, space, event, sample, &stacks->unwound);
    unwind(stacks->symbolizer, space, &user, chain, &stacks->unwound);
    return chain_in(&stacks->unwound);
}

int stacks_unwind_in_place(struct stacks *stacks, struct hp_sample *sample)
{
    const struct event *event = stacks->events->list.items[sample->event];
    struct user_state user;

    if (!user_state_decode_arrived(event, sample, &user))
        return fail("a sample of '%s' is too short for its copy of the stack", event->name);
    unwind(stacks->symbolizer, tasks_space(stacks->tasks, sample->pid), &user,
           (struct chain){sample->chain, sample->chain_length}, &stacks->unwound);
    user_state_replace(sample, &user, &stacks->unwound);
    return sample_decode(event, sample->record, sample);
}

static const location_list *locate(struct stacks *stacks, struct chain chain,
                                   const struct space *user, const struct hp_sample *sample)
{
    bool kernel = sample->kernel;
    const struct space *space = kernel ? stacks->tasks->kernel : user;
    bool first_in_context = true;

    stacks->result.count = 0;
    for (size_t i = 0; i < chain.length; i++) {
        uint64_t word = chain.words[i];

        if (word >= PERF_CONTEXT_MAX) {
            kernel = word == PERF_CONTEXT_KERNEL;
            /* Nothing is known of the addresses of a hypervisor or a guest. */
            space = kernel ? stacks->tasks->kernel : word == PERF_CONTEXT_USER ? user : NULL;
            first_in_context = true;
            continue;
        }

        struct location location = location_in(space, word, kernel);
        location.is_return_address = !first_in_context;
        first_in_context = false;
        symbolizer_date(stacks->symbolizer, &location, sample->time);
        array_push(&stacks->result, location);
    }
    return &stacks->result;
}

struct location stacks_leaf(struct stacks *stacks, const struct hp_sample *sample)
{
    const struct space *space =
        sample->kernel ? stacks->tasks->kernel : tasks_space(stacks->tasks, sample->pid);
    struct location leaf = location_in(space, sample->ip, sample->kernel);

    symbolizer_date(stacks->symbolizer, &leaf, sample->time);
    return leaf;
}

const location_list *stacks_walk(struct stacks *stacks, const struct hp_sample *sample)
{
    const struct space *user = tasks_space(stacks->tasks, sample->pid);
    struct chain chain = chain_of(stacks, sample, user);

    return chain.words ? locate(stacks, chain, user, sample) : NULL;
}

const location_list *stacks_examine(struct stacks *stacks, const struct hp_sample *sample,
                                    enum stack_end *end)
{
    const struct space *user = tasks_space(stacks->tasks, sample->pid);
    const struct event *event = stacks->events->list.items[sample->event];
    struct chain chain = chain_of(stacks, sample, user);
    const location_list *locations = locate(stacks, chain, user, sample);

    *end = (enum stack_end)chain_end_of(chain);
    if (*end == STACK_WHOLE && !event->unwound_registers && !attr_copies_stack(&event->attr))
        *end = roots_judge_walk(stacks->symbolizer, locations, event->attr.sample_max_stack);
    return locations;
}

/* Generated code has the names that its own process gave it. Zero for other code. */
static uint32_t owner_of(const struct location *location)
{
    return location->dso && location->dso->anonymous ? location->process.serial : 0;
}

static uint64_t code_of(const struct location *location)
{
    return (uint64_t)location->version << 32 | owner_of(location);
}

static bool same_location(const struct location *a, const struct location *b)
{
    return a->address == b->address && a->dso == b->dso && a->file_offset == b->file_offset &&
           a->kernel == b->kernel && a->is_return_address == b->is_return_address &&
           code_of(a) == code_of(b);
}

/* One without a name is tried again when asked for: some runtimes write their map last. */
static void name_site(struct stacks *stacks, struct site *site)
{
    struct hp_frame frame = symbolizer_name(stacks->symbolizer, &site->location);

    if (!frame.symbol && symbolizer_may_learn_more(stacks->symbolizer, &site->location))
        return;
    site->frame = frame;
    site->frame.key = ++stacks->named_sites;
    site->location.known = &site->frame;
}

static struct site *intern_site(struct stacks *stacks, const struct location *location)
{
    uint64_t hash =
        hash_mix(hash_mix(code_of(location), location->address), (uintptr_t)location->dso);
    struct site *first = table_get(&stacks->sites, hash);

    for (struct site *known = first; known; known = known->same_hash) {
        if (same_location(&known->location, location))
            return known;
    }

    struct site *site = xzalloc(sizeof(*site));

    *site = (struct site){.location = *location, .same_hash = first};
    if (!symbolizer_postpone(stacks->symbolizer, location))
        name_site(stacks, site);
    table_put(&stacks->sites, hash, site);
    return site;
}

/* What is left of an address when it does not matter where its file was mapped. */
static uint64_t place_of(const struct location *location)
{
    return location->kernel ? location->address : location->file_offset;
}

static bool same_place(const struct location *a, const struct location *b)
{
    return a->dso == b->dso && place_of(a) == place_of(b) && code_of(a) == code_of(b);
}

/* The first site at that offset of that file, whichever process had it. */
static struct site *share_site(struct stacks *stacks, const struct location *location)
{
    uint64_t key = hash_mix(hash_mix(code_of(location), (uintptr_t)location->dso),
                            2 * place_of(location) + location->is_return_address);
    struct site *site = table_get(&stacks->sites_by_place, key);

    if (!site || !same_place(&site->location, location) ||
        site->location.is_return_address != location->is_return_address) {
        site = intern_site(stacks, location);
        table_put(&stacks->sites_by_place, key, site);
    }
    return site;
}

static bool has_locations(const struct stack *stack, const location_list *locations)
{
    if (stack->site_count != locations->count)
        return false;
    for (size_t i = 0; i < locations->count; i++) {
        if (!same_location(&stack->sites[i]->location, &locations->items[i]))
            return false;
    }
    return true;
}

static struct stack *add_stack(struct stacks *stacks, uint64_t hash, struct chain chain,
                               const location_list *locations, bool shares_sites)
{
    size_t chain_size = chain.length * sizeof(uint64_t);
    struct stack *stack = xzalloc(sizeof(*stack) + chain_size + locations->count * sizeof(void *));

    memcpy(stack->chain, chain.words, chain_size);
    stack->chain_length = chain.length;
    stack->sites = (void *)(stack->chain + chain.length);
    array_each (location, locations) {
        struct site *site = shares_sites && !location->kernel ? share_site(stacks, location)
                                                              : intern_site(stacks, location);

        stack->has_foreign_sites |= !same_location(&site->location, location);
        stack->sites[stack->site_count++] = site;
    }
    array_push(&stacks->by_id, stack);
    stack->id = stacks->by_id.count;
    stack->same_hash = table_get(&stacks->by_hash, hash);
    table_put(&stacks->by_hash, hash, stack);
    return stack;
}

static uint64_t hash_path(const location_list *locations)
{
    uint64_t hash = 0;

    array_each (location, locations)
        hash = hash_mix(hash_mix(hash, (uintptr_t)location->dso + code_of(location)),
                        place_of(location));
    return hash;
}

static bool has_path(const struct stack *stack, const location_list *locations)
{
    if (stack->site_count != locations->count)
        return false;
    for (size_t i = 0; i < locations->count; i++) {
        if (!same_place(&stack->sites[i]->location, &locations->items[i]))
            return false;
    }
    return true;
}

static bool has_chain(const struct stack *stack, struct chain chain)
{
    return stack->chain_length == chain.length &&
           memcmp(stack->chain, chain.words, chain.length * sizeof(uint64_t)) == 0;
}

static bool was_seen_as(const struct stack *stack, struct chain chain, const struct setting *now)
{
    const struct setting *then = &stack->setting;

    return then->user_version == now->user_version && then->kernel_version == now->kernel_version &&
           (!then->process || then->process == now->process) &&
           then->starts_in_kernel == now->starts_in_kernel && has_chain(stack, chain);
}

static uint64_t hash_chain(struct chain chain)
{
    return hash_bytes(0, chain.words, chain.length * sizeof(uint64_t));
}

/* The registers, the top of the stack, and the size that follows the copy. */
static void prefetch_copy(const struct hp_sample *sample)
{
    const char *start = sample->rest, *end = (const char *)record_after(sample->record);

    for (ptrdiff_t at = 0; at < MIN(end - start, USUALLY_UNWOUND); at += CACHE_LINE)
        __builtin_prefetch(start + at);
    __builtin_prefetch(end - CACHE_LINE / 2);
}

void stacks_prefetch(struct stacks *stacks, const struct hp_sample *samples, int count)
{
    uint64_t hashes[STACKS_PREFETCHED];

    if (count && attr_copies_stack(&stacks->events->list.items[samples->event]->attr)) {
        for (int i = 0; i < count; i++)
            prefetch_copy(&samples[i]);
        return;
    }
    if (stacks->by_id.count < FITS_THE_CACHE)
        return;
    for (int i = 0; i < count; i++) {
        hashes[i] = hash_chain((struct chain){samples[i].chain, samples[i].chain_length});
        __builtin_prefetch(table_home(&stacks->by_hash, hashes[i]));
    }
    for (int i = 0; i < count; i++) {
        const char *stack = table_get(&stacks->by_hash, hashes[i]);
        size_t size = sizeof(struct stack) + samples[i].chain_length * sizeof(uint64_t);

        for (size_t at = 0; stack && at < size; at += CACHE_LINE)
            __builtin_prefetch(stack + at);
    }
}

/* Which stacks are one. */
enum likeness {
    SAME_ADDRESSES,
    SAME_PATH,
    SAME_PATH_AND_SITES, /* the same, and a new one takes its frames from earlier ones */
};

static uint32_t intern(struct stacks *stacks, struct chain chain, const struct space *user,
                       const struct hp_sample *sample, enum likeness likeness)
{
    struct setting setting = {
        .user_version = user ? user->version : 0,
        .kernel_version = stacks->tasks->kernel->version,
        .process = user ? user->process.serial : 0,
        .starts_in_kernel = sample->kernel,
    };
    uint64_t hash = hash_chain(chain);
    struct stack *stack = table_get(&stacks->by_hash, hash);
    bool has_versions = user && symbolizer_has_versions(stacks->symbolizer, &user->process);

    /* The usual case, which looks at no mapping. */
    for (const struct stack *known = stack; known && !has_versions; known = known->same_hash) {
        if (was_seen_as(known, chain, &setting) &&
            (!known->has_foreign_sites || likeness == SAME_PATH_AND_SITES))
            return known->id;
    }

    const location_list *locations = locate(stacks, chain, user, sample);
    while (stack && !has_locations(stack, locations))
        stack = stack->same_hash;
    if (!stack && likeness != SAME_ADDRESSES) {
        uint64_t path_hash = hash_path(locations);
        struct stack *first = table_get(&stacks->by_path, path_hash);

        for (stack = first; stack && !has_path(stack, locations);)
            stack = stack->same_path_hash;
        /* Only a stack with foreign sites gets here with its own chain. */
        if (stack && !(stack->has_foreign_sites && has_chain(stack, chain)))
            return stack->id;
        if (!stack) {
            stack = add_stack(stacks, hash, chain, locations, likeness == SAME_PATH_AND_SITES);
            stack->same_path_hash = first;
            table_put(&stacks->by_path, path_hash, stack);
        }
    }
    stack = stack ?: add_stack(stacks, hash, chain, locations, false);
    setting.process = 0;
    array_each (location, locations)
        setting.process |= owner_of(location);
    stack->setting = setting;
    return stack->id;
}

uint32_t stacks_intern(struct stacks *stacks, const struct hp_sample *sample, bool by_path)
{
    const struct space *user = tasks_space(stacks->tasks, sample->pid);
    struct chain chain = chain_of(stacks, sample, user);

    return chain.words
               ? intern(stacks, chain, user, sample, by_path ? SAME_PATH_AND_SITES : SAME_ADDRESSES)
               : 0;
}

uint32_t stacks_intern_chain(struct stacks *stacks, struct chain chain, int pid, uint64_t time)
{
    return intern(stacks, chain, tasks_space(stacks->tasks, pid), &(struct hp_sample){.time = time},
                  SAME_PATH);
}

const location_list *stacks_get(struct stacks *stacks, uint32_t id)
{
    if (id < 1 || id > stacks->by_id.count)
        return NULL;

    const struct stack *stack = stacks->by_id.items[id - 1];
    stacks->result.count = 0;
    for (uint32_t i = 0; i < stack->site_count; i++) {
        struct site *site = stack->sites[i];

        if (!site->location.known)
            name_site(stacks, site);
        array_push(&stacks->result, site->location);
    }
    return &stacks->result;
}
