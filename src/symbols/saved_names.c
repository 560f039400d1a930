#include "symbols/saved_names.h"

#include "stream/cursor.h"

/* Stands in the table of origins for code that has none. */
static struct saved_origin no_origin;

struct saved_names {
    struct buffer section;
    ARRAY(const struct saved_origin) origins;
    ARRAY(const struct saved_place) places;
    ARRAY(const struct saved_frame) frames;
    ARRAY(const char) strings;
    struct table origin_by_dso; /* by its index plus one; zero is for kernel code without a dso */
    struct table origin_by_pid;
    bool has_versions;
};

#define take_array(array, cursor, wanted)                                   \
    ((array)->items = cursor_take(cursor, wanted, sizeof(*(array)->items)), \
     (array)->count = (wanted))

static int check_references(const struct saved_names *names)
{
    uint32_t last_string = 0;

    array_each (origin, &names->origins)
        last_string = MAX(last_string, MAX(origin->path, origin->build_id));
    array_each (frame, &names->frames)
        last_string = MAX(MAX(last_string, frame->symbol), MAX(frame->signature, frame->file));
    array_each (place, &names->places) {
        last_string = MAX(last_string, MAX(place->dso, place->build_id));
        if (place->origin >= names->origins.count || !place->frame_count ||
            (uint64_t)place->first_frame + place->frame_count > names->frames.count)
            return fail("an address refers to what is not there");
        if (place > names->places.items && saved_place_compare(place - 1, place) > 0)
            return fail("the addresses are out of order");
    }
    if (last_string >= names->strings.count || names->strings.items[names->strings.count - 1])
        return fail("a name runs past the end");
    return 0;
}

static int find_tables(struct saved_names *names)
{
    struct cursor cursor = cursor_over(names->section.bytes, names->section.size);
    const struct saved_header *header = cursor_take(&cursor, 1, sizeof(*header));

    if (header) {
        take_array(&names->origins, &cursor, header->origins);
        take_array(&names->places, &cursor, header->places);
        take_array(&names->frames, &cursor, header->frames);
        take_array(&names->strings, &cursor, header->string_bytes);
    }
    return cursor.overrun ? fail("their tables run past the end") : check_references(names);
}

struct saved_names *saved_names_open(struct buffer *section)
{
    struct saved_names *names = xzalloc(sizeof(*names));

    names->section = *section;
    *section = (struct buffer){0};
    if (find_tables(names)) {
        saved_names_free(names);
        return NULL;
    }
    array_each (origin, &names->origins) {
        if (origin->kind == ORIGIN_GENERATED)
            table_put(&names->origin_by_pid, (uint32_t)origin->pid, (void *)origin);
    }
    array_each (place, &names->places)
        names->has_versions |= place > names->places.items && place[-1].origin == place->origin &&
                               place[-1].offset == place->offset;
    return names;
}

void saved_names_free(struct saved_names *names)
{
    if (!names)
        return;
    table_free(&names->origin_by_dso);
    table_free(&names->origin_by_pid);
    buffer_free(&names->section);
    free(names);
}

static const char *string_at(const struct saved_names *names, uint32_t offset)
{
    return offset ? names->strings.items + offset : NULL;
}

/* A reader may know a build id that the writer did not, from the list at the end of the file. */
static bool is_origin_of(const struct saved_names *names, const struct saved_origin *origin,
                         const struct location *location)
{
    const struct dso *dso = location->dso;
    const char *build_id = string_at(names, origin->build_id);

    if (origin->kind != origin_kind_of(location) ||
        strcmp(string_at(names, origin->path) ?: "", dso ? dso->path : "") != 0)
        return false;
    if (!dso)
        return true;
    if (build_id && dso->build_id.size)
        return strcmp(build_id, build_id_text(&dso->build_id).text) == 0;
    return origin->inode == dso->inode && origin->generation == dso->generation;
}

static const struct saved_origin *origin_of(struct saved_names *names,
                                            const struct location *location)
{
    uint64_t key = location->dso ? location->dso->index + 1 : 0;

    if (origin_kind_of(location) == ORIGIN_GENERATED)
        return table_get(&names->origin_by_pid, (uint32_t)location->process.pid);

    const struct saved_origin *found = table_get(&names->origin_by_dso, key);
    if (!found) {
        found = &no_origin;
        array_each (origin, &names->origins)
            found = is_origin_of(names, origin, location) ? origin : found;
        table_put(&names->origin_by_dso, key, (void *)found);
    }
    return found == &no_origin ? NULL : found;
}

const struct saved_place *saved_names_find(struct saved_names *names,
                                           const struct location *location)
{
    const struct saved_origin *origin =
        names && (location->dso || location->kernel) ? origin_of(names, location) : NULL;

    if (!origin)
        return NULL;

    struct saved_place wanted = {
        .origin = origin - names->origins.items,
        .offset = location_offset(location),
        .time = location->time ?: UINT64_MAX,
    };
    size_t before = array_partition(at, &names->places, saved_place_compare(at, &wanted) <= 0);
    const struct saved_place *place = before ? &names->places.items[before - 1] : NULL;

    return place && place->origin == wanted.origin && place->offset == wanted.offset ? place : NULL;
}

bool saved_names_have_versions(const struct saved_names *names)
{
    return names && names->has_versions;
}

static const struct saved_frame *function_of(const struct saved_names *names,
                                             const struct saved_place *place)
{
    return &names->frames.items[place->first_frame + place->frame_count - 1];
}

void saved_names_name(const struct saved_names *names, const struct saved_place *place,
                      const struct location *location, struct hp_frame *frame)
{
    frame->symbol = string_at(names, function_of(names, place)->symbol);
    frame->dso = string_at(names, place->dso);
    frame->offset = frame->symbol
                        ? place->offset + location->is_return_address - place->function_start
                        : location->file_offset;
}

void saved_names_source(const struct saved_names *names, const struct saved_place *place,
                        struct hp_frame own, bool with_lines, frame_list *frames)
{
    own.build_id = own.build_id ?: string_at(names, place->build_id);
    if (!own.symbol && place->function_start != SAVED_UNKNOWN) {
        own.has_function_start = true;
        own.function_start = place->function_start;
    }
    for (uint32_t i = with_lines ? 0 : place->frame_count - 1; i < place->frame_count; i++) {
        const struct saved_frame *saved = &names->frames.items[place->first_frame + i];
        struct hp_frame frame = own;

        frame.inlined = i + 1 < place->frame_count;
        frame.symbol = frame.inlined ? string_at(names, saved->symbol) : own.symbol;
        frame.signature = string_at(names, saved->signature);
        frame.file = with_lines ? string_at(names, saved->file) : NULL;
        frame.line = with_lines ? saved->line : 0;
        array_push(frames, frame);
    }
}

bool saved_names_have_lines(const struct saved_names *names, const struct saved_place *place)
{
    return place->frame_count > 1 || function_of(names, place)->file;
}
