#include "bpf/map.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/own_code.h"
#include "base/text.h"
#include "bpf/store.h"

struct map {
    struct hp_map shape;
    struct bpf_map *definition;
    struct store *store;      /* of a hash or an array */
    struct entries collected; /* between hp_map_collect and hp_map_take */
    void *mapping;            /* of variables that are in the kernel */
};

static const struct {
    enum bpf_map_type type;
    enum hp_map_kind kind;
    bool per_cpu;
} kinds[] = {
    {BPF_MAP_TYPE_HASH, HP_MAP_HASH, false},     {BPF_MAP_TYPE_PERCPU_HASH, HP_MAP_HASH, true},
    {BPF_MAP_TYPE_LRU_HASH, HP_MAP_HASH, false}, {BPF_MAP_TYPE_LRU_PERCPU_HASH, HP_MAP_HASH, true},
    {BPF_MAP_TYPE_ARRAY, HP_MAP_ARRAY, false},   {BPF_MAP_TYPE_PERCPU_ARRAY, HP_MAP_ARRAY, true},
};

static struct map *self_of(const struct hp_map *map)
{
    return (struct map *)map;
}

static bool has_entries(const struct hp_map *map)
{
    return map->kind == HP_MAP_HASH || map->kind == HP_MAP_ARRAY;
}

bool map_is_for_scripts(const struct bpf_map *definition)
{
    return !bpf_map__is_internal(definition) || (bpf_map__btf_value_type_id(definition) &&
                                                 !ends_with(bpf_map__name(definition), ".kconfig"));
}

static void classify(struct hp_map *map, const struct bpf_map *definition)
{
    if (bpf_map__is_internal(definition)) {
        bool constant = bpf_map__map_flags(definition) & BPF_F_RDONLY_PROG;

        map->kind = constant ? HP_MAP_CONSTANTS : HP_MAP_VARIABLES;
        return;
    }
    map->kind = HP_MAP_OTHER;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (kinds[i].type == bpf_map__type(definition)) {
            map->kind = kinds[i].kind;
            map->per_cpu = kinds[i].per_cpu;
        }
    }
}

struct hp_map *map_new(struct bpf_map *definition)
{
    struct hp_map shape = {
        .name = bpf_map__name(definition),
        .type_name = libbpf_bpf_map_type_str(bpf_map__type(definition)) ?: "unknown",
        .key_type = bpf_map__btf_key_type_id(definition),
        .value_type = bpf_map__btf_value_type_id(definition),
        .key_size = bpf_map__key_size(definition),
        .value_size = bpf_map__value_size(definition),
        .max_entries = bpf_map__max_entries(definition),
    };

    classify(&shape, definition);
    /* The kernel copies a value for each CPU that could ever be online, in units of 8 bytes. */
    int slots = shape.per_cpu ? libbpf_num_possible_cpus() : 1;
    if (slots < 1) {
        fail("cannot count the possible CPUs; is /sys mounted?");
        return NULL;
    }
    shape.slots = slots;
    shape.stride = shape.per_cpu ? ALIGN_UP(shape.value_size, 8) : shape.value_size;
    /* libbpf leaves the flag off a section whose variables are all static. */
    if (shape.kind == HP_MAP_VARIABLES)
        bpf_map__set_map_flags(definition, bpf_map__map_flags(definition) | BPF_F_MMAPABLE);

    struct map *self = xzalloc(sizeof(*self));
    *self = (struct map){.shape = shape, .definition = definition};
    return &self->shape;
}

static void discard_collected(struct map *self)
{
    buffer_free(&self->collected.keys);
    buffer_free(&self->collected.values);
    self->collected.count = 0;
}

void map_free(struct hp_map *map)
{
    struct map *self = self_of(map);

    if (self->store)
        self->store->free(self->store);
    if (self->mapping)
        munmap(self->mapping, map->value_size);
    discard_collected(self);
    free(self);
}

int hp_map_resize(struct hp_map *map, uint32_t max_entries)
{
    OWN_CODE;
    if (bpf_map__set_max_entries(self_of(map)->definition, max_entries))
        return fail_errno("cannot resize map '%s'", map->name);
    map->max_entries = bpf_map__max_entries(self_of(map)->definition);
    return 0;
}

int map_check(const struct hp_map *map)
{
    if (!has_entries(map))
        return 0;
    if (!map->max_entries)
        return fail("map '%s' has room for no entries; give it __uint(max_entries, N), or load it "
                    "with max_entries = { %s = N }",
                    map->name, map->name);
    if (!map->key_size || !map->value_size)
        return fail("map '%s' needs both __type(key, ...) and __type(value, ...)", map->name);
    if (map->kind == HP_MAP_ARRAY && map->key_size != sizeof(uint32_t))
        return fail("map '%s' is an array, so its key must be a __u32", map->name);
    return 0;
}

int map_connect(struct hp_map *map)
{
    struct map *self = self_of(map);
    int fd = bpf_map__fd(self->definition);

    if (has_entries(map))
        self->store = kernel_store_new(map, fd);
    if (map->kind == HP_MAP_VARIABLES) {
        void *mapping = mmap(NULL, map->value_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

        if (mapping == MAP_FAILED)
            return fail_errno("cannot map the global variables");
        self->mapping = mapping;
    }
    return 0;
}

void map_simulate(struct hp_map *map)
{
    if (has_entries(map))
        self_of(map)->store = memory_store_new(map);
}

uint8_t *hp_map_memory(const struct hp_map *map)
{
    OWN_CODE;
    const struct map *self = self_of(map);
    size_t size;

    return self->mapping ?: (void *)bpf_map__initial_value(self->definition, &size);
}

static int outcome(int error)
{
    return error ? fail("%s", strerror(-error)) : 0;
}

int hp_map_get(struct hp_map *map, const void *key, void *values)
{
    OWN_CODE;
    struct store *store = self_of(map)->store;
    int error = store->get(store, key, values);

    return error && error != -ENOENT ? outcome(error) : !error;
}

int hp_map_set(struct hp_map *map, const void *key, const void *values, int flag)
{
    OWN_CODE;
    struct store *store = self_of(map)->store;

    return outcome(store->set(store, key, values, flag));
}

int hp_map_delete(struct hp_map *map, const void *key)
{
    OWN_CODE;
    struct store *store = self_of(map)->store;

    return outcome(store->remove(store, key));
}

/* An array's entries cannot go away, so removing one means making it zero. */
static int zero_collected(const struct map *self)
{
    const struct entries *entries = &self->collected;
    size_t size = values_size(&self->shape);
    AUTO_FREE void *zeros = xzalloc(size);
    int error = 0;

    for (size_t i = 0; i < entries->count && !error; i++) {
        const char *key = entries->keys.bytes + i * self->shape.key_size;

        if (memcmp(entries->values.bytes + i * size, zeros, size) != 0)
            error = self->store->set(self->store, key, zeros, HP_MAP_ANY);
    }
    return error;
}

int64_t hp_map_collect(struct hp_map *map, bool remove)
{
    OWN_CODE;
    struct map *self = self_of(map);
    bool is_array = map->kind == HP_MAP_ARRAY;

    discard_collected(self);

    int error = self->store->collect(self->store, &self->collected, remove && !is_array);
    if (!error && remove && is_array)
        error = zero_collected(self);
    return error ? outcome(error) : (int64_t)self->collected.count;
}

void hp_map_take(struct hp_map *map, void *keys, void *values)
{
    OWN_CODE;
    const struct entries *entries = &self_of(map)->collected;

    memcpy(keys, buffer_text(&entries->keys), entries->keys.size);
    memcpy(values, buffer_text(&entries->values), entries->values.size);
    discard_collected(self_of(map));
}

int hp_map_clear(struct hp_map *map)
{
    OWN_CODE;
    int64_t count = hp_map_collect(map, true);

    discard_collected(self_of(map));
    return count < 0 ? -1 : 0;
}
