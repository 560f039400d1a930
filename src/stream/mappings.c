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

static uint64_t hash_identity(const struct dso *dso, uint64_t path_key)
{
    uint64_t hash = hash_mix(hash_mix(path_key, dso->inode), dso->generation);

    return hash_bytes(hash_mix(hash, dso->anchor_address), dso->build_id.bytes, dso->build_id.size);
}

struct dso *dso_set_intern(struct dso_set *set, const struct dso *described)
{
    uint64_t path_key = key_of(described->path);
    const struct build_id *listed = table_get(&set->listed_ids, path_key);
    struct dso wanted = *described;
    struct dso *dso;

    if (listed && !wanted.build_id.size)
        wanted.build_id = *listed;
    /* No file is ever read for these, and a JIT compiler may make a new memfd for each function. */
    wanted.anonymous = is_anonymous(&wanted);
    if (wanted.anonymous)
        wanted.inode = wanted.generation = 0;

    /* Of two dsos with one hash, the later takes the next free key. */
    uint64_t key = hash_identity(&wanted, path_key);
    for (; (dso = table_get(&set->by_identity, key)); key++) {
        if (same_dso(dso, &wanted))
            return dso;
    }
    dso = xzalloc(sizeof(*dso));
    *dso = wanted;
    dso->path = xstrdup(wanted.path);
    dso->index = set->list.count;
    array_push(&set->list, dso);
    table_put(&set->by_identity, key, dso);
    table_put(&set->by_path, path_key, dso);
    return dso;
}

void dso_set_free(struct dso_set *set)
{
    array_each (dso, &set->list) {
        free((*dso)->path);
        free(*dso);
    }
    array_free(&set->list);
    table_free(&set->by_identity);
    table_free(&set->by_path);
    table_free_values(&set->listed_ids);
}

bool path_is_jitdump(const char *path)
{
    return ends_with(path, ".dump") && starts_with(basename(path), "jit-");
}

struct space *space_new(const struct space *parent)
{
    static uint32_t last_serial;
    struct space *space = xzalloc(sizeof(*space));

    space->process.serial = ++last_serial;
    space->users = 1;
    if (parent) {
        space->version = parent->version;
        space->mappings = mapping_tree_share(parent->mappings);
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

        mapping_tree_release(space->mappings);
        free(space);
        space = earlier;
    }
}

void space_map(struct space *space, struct mapping mapping)
{
    static uint64_t last_version;

    if (mapping.start >= mapping.end)
        return;
    space->mappings = mapping_tree_put(space->mappings, mapping);
    space->changes++;
    space->version = ++last_version;
}

const struct mapping *space_find(const struct space *space, uint64_t address)
{
    const struct mapping *next = space ? mapping_tree_next(space->mappings, address) : NULL;

    return next && next->start <= address ? next : NULL;
}

bool space_is_32_bit(const struct space *space)
{
    if (!space || !space->mappings)
        return false;

    /* A 64-bit program has at least its vDSO up there. Any exec starts its stack there. */
    const struct mapping *high = mapping_tree_next(space->mappings, 1ULL << 32);
    while (high && high->dso->anonymous)
        high = mapping_tree_next(space->mappings, high->end);
    return !high;
}
