#include "stream/mappings.h"

#include <string.h>

#include "base/text.h"

static bool is_anonymous(const struct dso *dso)
{
    static const char *const prefixes[] = {
        "//anon", "[anon", "[heap]", "[stack", "/dev/zero", "/anon_hugepage", "/SYSV", "/memfd:",
    };

    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (starts_with(dso->path, prefixes[i]))
            return !dso->kernel && !dso->build_id.size;
    }
    return false;
}

static bool same_dso(const struct dso *a, const struct dso *b)
{
    return a->kernel == b->kernel && a->inode == b->inode && a->generation == b->generation &&
           a->anchor_address == b->anchor_address && a->ksymbol_type == b->ksymbol_type &&
           build_id_equal(&a->build_id, &b->build_id) && strcmp(a->path, b->path) == 0;
}

static uint64_t key_of(const char *path)
{
    return hash_bytes(0, path, strlen(path));
}

void dso_set_list_id(struct dso_set *set, const char *path, const struct build_id *id)
{
    struct build_id *kept = table_get(&set->listed_ids, key_of(path)) ?: xzalloc(sizeof(*kept));

    *kept = *id;
    table_put(&set->listed_ids, key_of(path), kept);
}

const struct build_id *dso_set_listed_id(const struct dso_set *set, const char *path)
{
    return table_get(&set->listed_ids, key_of(path));
}

bool dso_set_has_path(const struct dso_set *set, const char *path)
{
    return table_get(&set->by_path, key_of(path));
}

struct dso *dso_set_intern(struct dso_set *set, const struct dso *described)
{
    uint64_t key = key_of(described->path);
    const struct build_id *listed = table_get(&set->listed_ids, key);
    struct dso *first = table_get(&set->by_path, key);
    struct dso wanted = *described;

    if (listed && !wanted.build_id.size)
        wanted.build_id = *listed;
    for (struct dso *dso = first; dso; dso = dso->same_path) {
        if (same_dso(dso, &wanted))
            return dso;
    }

    struct dso *dso = xzalloc(sizeof(*dso));
    *dso = wanted;
    dso->path = xstrdup(wanted.path);
    dso->anonymous = is_anonymous(dso);
    dso->index = set->list.count;
    dso->same_path = first;
    array_push(&set->list, dso);
    table_put(&set->by_path, key, dso);
    return dso;
}

void dso_set_free(struct dso_set *set)
{
    array_each (dso, &set->list) {
        free((*dso)->path);
        free(*dso);
    }
    array_free(&set->list);
    table_free(&set->by_path);
    table_free_values(&set->listed_ids);
}

struct space *space_new(const struct space *parent)
{
    static uint32_t last_serial;
    struct space *space = xzalloc(sizeof(*space));

    space->process.serial = ++last_serial;
    space->users = 1;
    if (parent) {
        space->version = parent->version;
        array_reserve(&space->mappings, parent->mappings.count);
        array_each (mapping, &parent->mappings)
            array_push(&space->mappings, *mapping);
    }
    return space;
}

struct space *space_share(struct space *space)
{
    space->users++;
    return space;
}

void space_release(struct space *space)
{
    while (space && --space->users == 0) {
        struct space *earlier = space->before_exec;

        array_free(&space->mappings);
        free(space);
        space = earlier;
    }
}

static size_t first_ending_after(const struct space *space, uint64_t address)
{
    return array_partition(mapping, &space->mappings, mapping->end <= address);
}

void space_map(struct space *space, struct mapping mapping)
{
    static uint64_t last_version;

    if (mapping.start >= mapping.end)
        return;
    array_reserve(&space->mappings, space->mappings.count + 2);

    struct mapping *all = space->mappings.items;
    size_t count = space->mappings.count;
    size_t first = first_ending_after(space, mapping.start);
    size_t past = first;

    while (past < count && all[past].start < mapping.end)
        past++;

    /* The overlapped mappings give way to the new one and what sticks out on either side. */
    struct mapping pieces[3];
    size_t kept = 0;

    if (first < past && all[first].start < mapping.start) {
        pieces[kept] = all[first];
        pieces[kept++].end = mapping.start;
    }
    if (mapping.dso)
        pieces[kept++] = mapping;
    if (first < past && all[past - 1].end > mapping.end) {
        pieces[kept] = all[past - 1];
        pieces[kept].offset += mapping.end - pieces[kept].start;
        pieces[kept++].start = mapping.end;
    }
    memmove(all + first + kept, all + past, (count - past) * sizeof(*all));
    memcpy(all + first, pieces, kept * sizeof(*all));
    space->mappings.count = count - (past - first) + kept;
    space->version = ++last_version;
}

const struct mapping *space_find(const struct space *space, uint64_t address)
{
    if (!space)
        return NULL;

    size_t at = first_ending_after(space, address);
    if (at == space->mappings.count || space->mappings.items[at].start > address)
        return NULL;
    return &space->mappings.items[at];
}
