#include "symbols/stacks.h"

#include <string.h>

#include "stream/decode.h"
#include "symbols/leaf.h"
#include "symbols/roots.h"
#include "symbols/unwind.h"
#include "symbols/walk.h"

#define CACHE_LINE 64
#define USUALLY_UNWOUND 768 /* bytes */
#define FITS_THE_CACHE 2048 /* stacks */

/* A spot is a location that some kept stack has. It is named at once, while its process may still
 * exist. */
struct spot {
    struct location location;
    struct hp_frame frame;
    frame_list sources[HP_DETAILS - HP_SOURCE]; /* each empty until it is known for good */
    struct spot *same_hash;
};

/* What a call chain's meaning depends on. */
struct circumstances {
    uint64_t user_version, kernel_version;
    uint32_t process; /* the serial, if generated code makes it matter */
    bool starts_in_kernel;
};

struct stack {
    struct stack *same_hash, *same_path_hash;
    struct circumstances circumstances; /* the last in which the chain stood for these spots */
    uint32_t id;
    uint32_t spot_count;
    uint32_t chain_length;
    bool has_foreign_spots; /* with the addresses that another process had */
    struct spot **spots;
    uint64_t chain[];
};

struct stacks {
    const struct event_set *events;
    const struct tasks *tasks;
    struct symbolizer *symbolizer;
    struct buffer unwound;
    stack_amender *amend;
    void *amender_context;
    ARRAY(struct record *) moved;
    location_list result;
    ARRAY(struct stack *) by_id;
    struct table by_hash;
    struct table by_path; /* by hash_path() */
    struct table spots;   /* by hash */
    struct table spots_by_place;
    uint32_t named_spots, source_keys;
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
    table_each (slot, &stacks->spots) {
        for (struct spot *spot = slot->value, *next; spot; spot = next) {
            next = spot->same_hash;
            for (int detail = HP_SOURCE; detail < HP_DETAILS; detail++)
                array_free(&spot->sources[detail - HP_SOURCE]);
            free(spot);
        }
    }
    table_free(&stacks->spots);
    table_free(&stacks->spots_by_place);
    table_free(&stacks->by_hash);
    table_free(&stacks->by_path);
    array_free(&stacks->by_id);
    array_free(&stacks->result);
    buffer_free(&stacks->unwound);
    stacks_release(stacks);
    array_free(&stacks->moved);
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
    if (event->rider)
        stacks->amend(stacks->amender_context, event, sample, &stacks->unwound);

    struct record *record = user_state_replace(sample, &user, &stacks->unwound);
    if (record != (const void *)sample->record)
        array_push(&stacks->moved, record);
    return sample_decode(event, record, sample);
}

void stacks_release(struct stacks *stacks)
{
    while (stacks->moved.count)
        free(stacks->moved.items[--stacks->moved.count]);
}

void stacks_set_amender(struct stacks *stacks, stack_amender *amend, void *context)
{
    stacks->amend = amend;
    stacks->amender_context = context;
}

static struct walk walk_of(const struct stacks *stacks, const struct space *user,
                           const struct hp_sample *sample)
{
    return (struct walk){stacks->symbolizer, stacks->tasks->kernel, user, sample->time,
                         .starts_in_kernel = sample->kernel};
}

static const location_list *locate(struct stacks *stacks, struct chain chain,
                                   const struct space *user, const struct hp_sample *sample)
{
    struct walk walk = walk_of(stacks, user, sample);

    walk_chain(&walk, chain, &stacks->result);
    return &stacks->result;
}

struct location stacks_leaf(struct stacks *stacks, const struct hp_sample *sample)
{
    struct walk walk = walk_of(stacks, tasks_space(stacks->tasks, sample->pid), sample);

    return walk_address(&walk, sample->ip);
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
static void name_spot(struct stacks *stacks, struct spot *spot)
{
    struct hp_frame frame = symbolizer_name(stacks->symbolizer, &spot->location);

    if (!frame.symbol && symbolizer_may_learn_more(stacks->symbolizer, &spot->location))
        return;
    spot->frame = frame;
    spot->frame.key = ++stacks->named_spots;
    spot->location.known = &spot->frame;
}

static struct spot *intern_spot(struct stacks *stacks, const struct location *location)
{
    uint64_t hash =
        hash_mix(hash_mix(code_of(location), location->address), (uintptr_t)location->dso);
    struct spot *first = table_get(&stacks->spots, hash);

    for (struct spot *known = first; known; known = known->same_hash) {
        if (same_location(&known->location, location))
            return known;
    }

    struct spot *spot = xzalloc(sizeof(*spot));

    *spot = (struct spot){.location = *location, .same_hash = first};
    if (!symbolizer_postpone(stacks->symbolizer, location))
        name_spot(stacks, spot);
    table_put(&stacks->spots, hash, spot);
    return spot;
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

/* The first spot at that offset of that file, whichever process had it. */
static struct spot *share_spot(struct stacks *stacks, const struct location *location)
{
    uint64_t key = hash_mix(hash_mix(code_of(location), (uintptr_t)location->dso),
                            2 * place_of(location) + location->is_return_address);
    struct spot *spot = table_get(&stacks->spots_by_place, key);

    if (!spot || !same_place(&spot->location, location) ||
        spot->location.is_return_address != location->is_return_address) {
        spot = intern_spot(stacks, location);
        table_put(&stacks->spots_by_place, key, spot);
    }
    return spot;
}

static bool has_locations(const struct stack *stack, const location_list *locations)
{
    if (stack->spot_count != locations->count)
        return false;
    for (size_t i = 0; i < locations->count; i++) {
        if (!same_location(&stack->spots[i]->location, &locations->items[i]))
            return false;
    }
    return true;
}

static struct stack *add_stack(struct stacks *stacks, uint64_t hash, struct chain chain,
                               const location_list *locations, bool shares_spots)
{
    size_t chain_size = chain.length * sizeof(uint64_t);
    struct stack *stack = xzalloc(sizeof(*stack) + chain_size + locations->count * sizeof(void *));

    memcpy(stack->chain, chain.words, chain_size);
    stack->chain_length = chain.length;
    stack->spots = (void *)(stack->chain + chain.length);
    array_each (location, locations) {
        struct spot *spot = shares_spots && !location->kernel ? share_spot(stacks, location)
                                                              : intern_spot(stacks, location);

        stack->has_foreign_spots |= !same_location(&spot->location, location);
        stack->spots[stack->spot_count++] = spot;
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
    if (stack->spot_count != locations->count)
        return false;
    for (size_t i = 0; i < locations->count; i++) {
        if (!same_place(&stack->spots[i]->location, &locations->items[i]))
            return false;
    }
    return true;
}

static bool has_chain(const struct stack *stack, struct chain chain)
{
    return stack->chain_length == chain.length &&
           memcmp(stack->chain, chain.words, chain.length * sizeof(uint64_t)) == 0;
}

static bool was_seen_as(const struct stack *stack, struct chain chain,
                        const struct circumstances *now)
{
    const struct circumstances *then = &stack->circumstances;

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
    SAME_PATH_AND_SPOTS, /* the same, and a new one takes its frames from earlier ones */
};

static uint32_t intern(struct stacks *stacks, struct chain chain, const struct space *user,
                       const struct hp_sample *sample, enum likeness likeness)
{
    struct circumstances circumstances = {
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
        if (was_seen_as(known, chain, &circumstances) &&
            (!known->has_foreign_spots || likeness == SAME_PATH_AND_SPOTS))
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
        /* Only a stack with foreign spots gets here with its own chain. */
        if (stack && !(stack->has_foreign_spots && has_chain(stack, chain)))
            return stack->id;
        if (!stack) {
            stack = add_stack(stacks, hash, chain, locations, likeness == SAME_PATH_AND_SPOTS);
            stack->same_path_hash = first;
            table_put(&stacks->by_path, path_hash, stack);
        }
    }
    stack = stack ?: add_stack(stacks, hash, chain, locations, false);
    circumstances.process = 0;
    array_each (location, locations)
        circumstances.process |= owner_of(location);
    stack->circumstances = circumstances;
    return stack->id;
}

uint32_t stacks_intern(struct stacks *stacks, const struct hp_sample *sample, bool by_path)
{
    const struct space *user = tasks_space(stacks->tasks, sample->pid);
    struct chain chain = chain_of(stacks, sample, user);

    return chain.words
               ? intern(stacks, chain, user, sample, by_path ? SAME_PATH_AND_SPOTS : SAME_ADDRESSES)
               : 0;
}

uint32_t stacks_intern_chain(struct stacks *stacks, struct chain chain, const struct space *space,
                             uint64_t time)
{
    return intern(stacks, chain, space, &(struct hp_sample){.time = time}, SAME_PATH);
}

uint32_t stacks_intern_leaf(struct stacks *stacks, const struct hp_sample *sample)
{
    return intern(stacks, (struct chain){&sample->ip, 1}, tasks_space(stacks->tasks, sample->pid),
                  sample, SAME_PATH_AND_SPOTS);
}

/* A spot is in many stacks, so its source is kept too, under keys of its own. */
static void add_frames(struct stacks *stacks, struct spot *spot, enum hp_detail detail,
                       frame_list *frames)
{
    frame_list *kept = &spot->sources[MAX(detail, HP_SOURCE) - HP_SOURCE];
    size_t first = frames->count;

    if (!spot->location.known)
        name_spot(stacks, spot);
    if (detail != HP_NAMES && kept->count) {
        array_each (frame, kept)
            array_push(frames, *frame);
        return;
    }

    bool is_final = symbolizer_add_frames(stacks->symbolizer, &spot->location, detail, frames);
    if (detail == HP_NAMES || !is_final || !spot->location.known)
        return;
    kept->count = kept->capacity = frames->count - first;
    kept->items = xzalloc(kept->count * sizeof(*kept->items));
    for (size_t i = 0; i < kept->count; i++) {
        frames->items[first + i].key = ++stacks->source_keys;
        kept->items[i] = frames->items[first + i];
    }
}

bool stacks_add_frames(struct stacks *stacks, uint32_t id, enum hp_detail detail,
                       frame_list *frames)
{
    if (id < 1 || id > stacks->by_id.count)
        return false;

    const struct stack *stack = stacks->by_id.items[id - 1];
    for (uint32_t i = 0; i < stack->spot_count; i++)
        add_frames(stacks, stack->spots[i], detail, frames);
    return true;
}
