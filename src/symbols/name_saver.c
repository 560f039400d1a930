#include "symbols/name_saver.h"

#include "stream/blocked.h"
#include "stream/decode.h"
#include "stream/saved_stacks.h"
#include "symbols/saved_format.h"
#include "symbols/stacks.h"
#include "symbols/walk.h"

/* Words nearer to zero are mere numbers. */
#define LOWEST_CODE ((uint64_t)1 << 16)

/*
 * An address is named when it is first seen, while its process and file are likely to exist. Its
 * lines wait until the end, since reading DWARF could hold up a recording for seconds.
 */
struct seen {
    struct location location;
    struct hp_frame frame;
};

struct name_saver {
    const struct event_set *events;
    const struct tasks *tasks;
    struct tasks *own_tasks; /* NULL unless it lags */
    struct symbolizer *symbolizer;
    struct stacks *stacks;
    ARRAY(struct seen *) seen;
    struct table latest; /* of those, by a hash of their origin and offset */
};

/* The tables of the section, while they grow. */
struct tables {
    struct buffer origins, frames, strings;
    ARRAY(struct saved_place) places;
    struct table origin_numbers, string_offsets; /* both hold the value plus one */
};

struct name_saver *name_saver_new(const struct event_set *events, const struct tasks *tasks,
                                  bool lags, struct symbolizer *symbolizer)
{
    struct name_saver *saver = xzalloc(sizeof(*saver));

    saver->events = events;
    saver->own_tasks = lags ? tasks_new(tasks->dsos) : NULL;
    saver->tasks = saver->own_tasks ?: tasks;
    saver->symbolizer = symbolizer;
    saver->stacks = stacks_new(events, saver->tasks, symbolizer);
    return saver;
}

void name_saver_free(struct name_saver *saver)
{
    if (!saver)
        return;
    stacks_free(saver->stacks);
    if (saver->own_tasks)
        tasks_free(saver->own_tasks);
    array_each (seen, &saver->seen)
        free(*seen);
    array_free(&saver->seen);
    table_free(&saver->latest);
    free(saver);
}

static uint64_t origin_key(const struct location *location)
{
    enum origin_kind kind = origin_kind_of(location);

    return hash_mix(hash_mix(0, kind), kind == ORIGIN_GENERATED ? (uintptr_t)location->process.pid
                                                                : (uintptr_t)location->dso);
}

static void see(struct name_saver *saver, const struct location *location)
{
    uint64_t key = hash_mix(origin_key(location), location_offset(location));
    const struct seen *earlier = table_get(&saver->latest, key);

    if ((!location->dso && !location->kernel) ||
        (earlier && earlier->location.version == location->version &&
         (!location->time || earlier->location.process.serial == location->process.serial)))
        return;

    struct seen *seen = xzalloc(sizeof(*seen));

    *seen = (struct seen){*location, symbolizer_name(saver->symbolizer, location)};
    seen->location.known = seen->frame.symbol ? &seen->frame : NULL;
    table_put(&saver->latest, key, seen);
    array_push(&saver->seen, seen);
}

static void add_sample(struct name_saver *saver, const struct record *record)
{
    const struct event *event = event_set_owner(saver->events, record);
    struct hp_sample sample;

    if (!event || sample_decode(event, record, &sample))
        return;

    struct location leaf = stacks_leaf(saver->stacks, &sample);
    const location_list *stack = stacks_walk(saver->stacks, &sample);

    see(saver, &leaf);
    for (size_t i = 0; stack && i < stack->count; i++)
        see(saver, &stack->items[i]);
}

static struct walk walk_in(const struct name_saver *saver, const struct space *user, uint64_t time)
{
    return (struct walk){.symbolizer = saver->symbolizer,
                         .kernel = saver->tasks->kernel,
                         .user = user,
                         .time = time};
}

static void add_chain(struct name_saver *saver, struct chain chain, const struct space *user,
                      uint64_t time)
{
    struct walk walk = walk_in(saver, user, time);
    AUTO_ARRAY location_list locations = {0};

    walk_chain(&walk, chain, &locations);
    array_each (location, &locations)
        see(saver, location);
}

static void add_blocked(struct name_saver *saver, const struct blocked_record *blocked)
{
    struct stamp stamp = record_stamp(saver->events, &blocked->header);

    add_chain(saver, blocked_chain(blocked), tasks_space(saver->tasks, stamp.pid), stamp.time);
}

static void add_hook_stack(struct name_saver *saver, const struct record *record)
{
    struct hook_stack stack = saved_stack_decode(record);
    struct space *space = saved_stack_space(record, saver->tasks);

    add_chain(saver, stack.chain, space, stack.time);
    space_release(space);
}

/* A script may give hp.symbolize any address of code that a kernel hook has read. */
static void add_saved_event(struct name_saver *saver, const struct record *record)
{
    const struct hp_saved_event *event = (const void *)record;
    struct walk walk = walk_in(saver, tasks_space(saver->tasks, event->pid), event->time);
    struct chain words = saved_event_words(record);

    for (size_t i = 0; i < words.length; i++) {
        uint64_t word = words.words[i];

        walk.starts_in_kernel = (int64_t)word < 0;
        if (word < LOWEST_CODE || word > -LOWEST_CODE ||
            !space_find(walk.starts_in_kernel ? walk.kernel : walk.user, word))
            continue;

        struct location location = walk_address(&walk, word);
        see(saver, &location);
    }
}

void name_saver_add(struct name_saver *saver, const void *records, size_t size)
{
    record_each (record, records, size) {
        if (record->type == PERF_RECORD_SAMPLE)
            add_sample(saver, record);
        else if (blocked_record_of(record))
            add_blocked(saver, blocked_record_of(record));
        else if (record_is_saved_as(record, HP_SAVED_EVENT))
            add_saved_event(saver, record);
        else if (record_is_saved_as(record, HP_SAVED_STACK))
            add_hook_stack(saver, record);
        else if (saver->own_tasks)
            tasks_apply(saver->own_tasks, record);
    }
}

static uint32_t number_in(const struct table *table, uint64_t key)
{
    return (uint32_t)(uintptr_t)table_get(table, key) - 1;
}

static void put_number(struct table *table, uint64_t key, uintptr_t number)
{
    table_put(table, key, (void *)(number + 1)); /* NOLINT(performance-no-int-to-ptr) */
}

static uint32_t add_string(struct tables *tables, const char *text)
{
    if (!text || !*text)
        return 0;

    uint64_t hash = hash_bytes(0, text, strlen(text));
    uint32_t offset = number_in(&tables->string_offsets, hash);

    if (offset == UINT32_MAX || strcmp(tables->strings.bytes + offset, text) != 0) {
        offset = tables->strings.size;
        put_number(&tables->string_offsets, hash, offset);
        buffer_append(&tables->strings, text, strlen(text) + 1);
    }
    return offset;
}

static uint32_t add_origin(struct tables *tables, const struct location *location)
{
    const struct dso *dso = location->dso;
    struct saved_origin origin = {.kind = origin_kind_of(location)};
    uint32_t number = number_in(&tables->origin_numbers, origin_key(location));

    if (number != UINT32_MAX)
        return number;
    if (origin.kind == ORIGIN_GENERATED) {
        origin.pid = location->process.pid;
    } else if (dso) {
        origin.path = add_string(tables, dso->path);
        origin.build_id = add_string(tables, build_id_text(&dso->build_id).text);
        origin.inode = dso->inode;
        origin.generation = dso->generation;
    }
    number = tables->origins.size / sizeof(origin);
    put_number(&tables->origin_numbers, origin_key(location), number);
    buffer_append(&tables->origins, &origin, sizeof(origin));
    return number;
}

static void add_place(struct tables *tables, const struct location *location,
                      const frame_list *frames)
{
    const struct hp_frame *own = &frames->items[frames->count - 1];
    struct saved_place place = {
        .origin = add_origin(tables, location),
        .offset = location_offset(location),
        .time = origin_kind_of(location) == ORIGIN_GENERATED ? location->time : 0,
        .function_start = own->has_function_start ? own->function_start : SAVED_UNKNOWN,
        .dso = add_string(tables, own->dso),
        .build_id = add_string(tables, own->build_id),
        .first_frame = tables->frames.size / sizeof(struct saved_frame),
        .frame_count = frames->count,
    };

    if (own->symbol)
        place.function_start = place.offset + location->is_return_address - own->offset;
    array_push(&tables->places, place);
    array_each (frame, frames) {
        struct saved_frame saved = {.symbol = add_string(tables, frame->symbol),
                                    .line = frame->line};

        saved.signature = add_string(tables, frame->signature);
        saved.file = add_string(tables, frame->file);
        buffer_append(&tables->frames, &saved, sizeof(saved));
    }
}

static int compare_places(const void *a, const void *b)
{
    return saved_place_compare(a, b);
}

/* One binary after another, so that the DWARF of each is read once however many there are. */
static int compare_seen(const void *a, const void *b)
{
    const struct location *left = &(*(struct seen *const *)a)->location;
    const struct location *right = &(*(struct seen *const *)b)->location;

    return COMPARE(left->dso ? left->dso->index + 1 : 0, right->dso ? right->dso->index + 1 : 0)
               ?: COMPARE(left->process.pid, right->process.pid)
                      ?: COMPARE(location_offset(left), location_offset(right));
}

void name_saver_encode(struct name_saver *saver, struct buffer *section)
{
    AUTO_ARRAY frame_list frames = {0};
    struct tables tables = {0};

    array_sort(&saver->seen, compare_seen);
    buffer_append_zeros(&tables.strings, 1);
    array_each (seen, &saver->seen) {
        frames.count = 0;
        symbolizer_add_frames(saver->symbolizer, &(*seen)->location, HP_SOURCE, &frames);
        add_place(&tables, &(*seen)->location, &frames);
    }
    array_sort(&tables.places, compare_places);

    struct saved_header header = {
        .origins = tables.origins.size / sizeof(struct saved_origin),
        .places = tables.places.count,
        .frames = tables.frames.size / sizeof(struct saved_frame),
        .string_bytes = tables.strings.size,
    };
    buffer_append(section, &header, sizeof(header));
    buffer_append(section, tables.origins.bytes, tables.origins.size);
    buffer_append(section, tables.places.items, header.places * sizeof(struct saved_place));
    buffer_append(section, tables.frames.bytes, tables.frames.size);
    buffer_append(section, tables.strings.bytes, tables.strings.size);

    buffer_free(&tables.origins);
    buffer_free(&tables.frames);
    buffer_free(&tables.strings);
    array_free(&tables.places);
    table_free(&tables.origin_numbers);
    table_free(&tables.string_offsets);
}
