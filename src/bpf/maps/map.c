#include "bpf/maps/map.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file_limit.h"
#include "base/files.h"
#include "base/own_code.h"
#include "bpf/base/diagnose.h"
#include "bpf/buffers/poller.h"
#include "bpf/maps/map_state.h"
#include "bpf/maps/pin.h"

#define USUAL_STACK_DEPTH 127

static const struct {
    enum bpf_map_type type;
    enum hp_map_kind kind;
    bool per_cpu;
} kinds[] = {
    {BPF_MAP_TYPE_HASH, HP_MAP_HASH, false},
    {BPF_MAP_TYPE_PERCPU_HASH, HP_MAP_HASH, true},
    {BPF_MAP_TYPE_LRU_HASH, HP_MAP_HASH, false},
    {BPF_MAP_TYPE_LRU_PERCPU_HASH, HP_MAP_HASH, true},
    {BPF_MAP_TYPE_ARRAY, HP_MAP_ARRAY, false},
    {BPF_MAP_TYPE_PERCPU_ARRAY, HP_MAP_ARRAY, true},
    {BPF_MAP_TYPE_LPM_TRIE, HP_MAP_TRIE, false},
    {BPF_MAP_TYPE_STACK_TRACE, HP_MAP_TRACES, false},
    {BPF_MAP_TYPE_QUEUE, HP_MAP_QUEUE, false},
    {BPF_MAP_TYPE_STACK, HP_MAP_STACK, false},
    {BPF_MAP_TYPE_RINGBUF, HP_MAP_RING_BUFFER, false},
    {BPF_MAP_TYPE_PERF_EVENT_ARRAY, HP_MAP_PERF_BUFFER, false},
};

static bool has_keys(const struct hp_map *map)
{
    return map->kind == HP_MAP_HASH || map->kind == HP_MAP_ARRAY || map->kind == HP_MAP_TRIE ||
           map->kind == HP_MAP_TRACES;
}

static bool has_entries(const struct hp_map *map)
{
    return has_keys(map) || map->kind == HP_MAP_QUEUE || map->kind == HP_MAP_STACK;
}

bool map_is_for_scripts(const struct bpf_map *definition)
{
    return !bpf_map__is_internal(definition) || (bpf_map__btf_value_type_id(definition) &&
                                                 !ends_with(bpf_map__name(definition), ".kconfig"));
}

static struct map *map_from(const struct bpf_map_info *info, struct object_types *types)
{
    struct hp_map shape = {
        .type_name = libbpf_bpf_map_type_str(info->type) ?: "unknown",
        .kind = HP_MAP_OTHER,
        .key_type = object_types_get(types, info->btf_key_type_id),
        .value_type = object_types_get(types, info->btf_value_type_id),
        .key_size = info->key_size,
        .value_size = info->value_size,
        .max_entries = info->max_entries,
        .has_build_ids = info->map_flags & BPF_F_STACK_BUILD_ID,
    };

    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (kinds[i].type == info->type) {
            shape.kind = kinds[i].kind;
            shape.per_cpu = kinds[i].per_cpu;
        }
    }
    /* The kernel copies a value for each CPU that could ever be online, in units of 8 bytes. */
    int slots = shape.per_cpu ? libbpf_num_possible_cpus() : 1;
    if (slots < 1) {
        fail("cannot count the possible CPUs; is /sys mounted?");
        return NULL;
    }
    shape.slots = slots;
    shape.stride = shape.per_cpu ? ALIGN_UP(shape.value_size, 8) : shape.value_size;

    struct map *self = xzalloc(sizeof(*self));
    *self = (struct map){.shape = shape, .fd = -1, .types = types};
    return self;
}

/* Objects that come with a loader of their own leave the depth of their stacks to it. */
static void choose_stack_depth(struct bpf_map *definition)
{
    long most = file_read_number("/proc/sys/kernel/perf_event_max_stack", USUAL_STACK_DEPTH);
    bool has_build_ids = bpf_map__map_flags(definition) & BPF_F_STACK_BUILD_ID;
    size_t frame_size = has_build_ids ? sizeof(struct bpf_stack_build_id) : sizeof(uint64_t);

    bpf_map__set_value_size(definition, MIN(most, USUAL_STACK_DEPTH) * frame_size);
}

struct hp_map *map_new(struct bpf_map *definition, struct object_types *types)
{
    if (bpf_map__type(definition) == BPF_MAP_TYPE_STACK_TRACE && !bpf_map__value_size(definition))
        choose_stack_depth(definition);

    const struct bpf_map_info info = {
        .type = bpf_map__type(definition),
        .btf_key_type_id = bpf_map__btf_key_type_id(definition),
        .btf_value_type_id = bpf_map__btf_value_type_id(definition),
        .key_size = bpf_map__key_size(definition),
        .value_size = bpf_map__value_size(definition),
        .max_entries = bpf_map__max_entries(definition),
        .map_flags = bpf_map__map_flags(definition),
    };
    struct map *self = map_from(&info, types);

    if (!self)
        return NULL;
    self->definition = definition;
    self->shape.name = bpf_map__name(definition);
    if (bpf_map__is_internal(definition))
        self->shape.kind = info.map_flags & BPF_F_RDONLY_PROG ? HP_MAP_CONSTANTS : HP_MAP_VARIABLES;
    /* libbpf leaves the flag off a section whose variables are all static. */
    if (self->shape.kind == HP_MAP_VARIABLES)
        bpf_map__set_map_flags(definition, info.map_flags | BPF_F_MMAPABLE);
    return &self->shape;
}

void map_free(struct hp_map *map)
{
    struct map *self = self_of(map);

    if (self->reader)
        poller_remove(self->poller, self->reader);
    if (self->store)
        self->store->free(self->store);
    if (self->mapping)
        munmap(self->mapping, (size_t)map->value_size * map->max_entries);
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
    bool is_numbered = map->kind == HP_MAP_ARRAY || map->kind == HP_MAP_TRACES;

    if (!map->max_entries && (has_entries(map) || map->kind == HP_MAP_RING_BUFFER))
        return fail("map '%s' has room for no entries; give it __uint(max_entries, N), or load it "
                    "with max_entries = { %s = N }",
                    map->name, map->name);
    if (has_keys(map) && (!map->key_size || !map->value_size))
        return fail("map '%s' needs both __type(key, ...) and __type(value, ...)", map->name);
    if (has_entries(map) && !has_keys(map) && (map->key_size || !map->value_size))
        return fail("map '%s' is a %s, so it needs __type(value, ...) and no key", map->name,
                    map->type_name);
    if (is_numbered && map->key_size != sizeof(uint32_t))
        return fail("map '%s' is %s, so its key must be a __u32", map->name,
                    map->kind == HP_MAP_ARRAY ? "an array" : "for stack traces");
    if (map->kind == HP_MAP_TRIE &&
        (map->key_size <= sizeof(uint32_t) ||
         !(bpf_map__map_flags(self_of(map)->definition) & BPF_F_NO_PREALLOC)))
        return fail("map '%s' is a trie, so it needs __uint(map_flags, BPF_F_NO_PREALLOC), and a "
                    "key that is a __u32 prefix length followed by the data",
                    map->name);
    return 0;
}

static int map_memory(struct map *self)
{
    size_t size = (size_t)self->shape.value_size * self->shape.max_entries;
    void *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, self->fd, 0);

    if (mapping == MAP_FAILED)
        return fail_errno("cannot map the global variables");
    self->mapping = mapping;
    return 0;
}

int map_connect(struct hp_map *map)
{
    struct map *self = self_of(map);
    int fd = bpf_map__fd(self->definition);

    self->fd = fd;
    /* libbpf sizes a perf buffer that names no size. */
    map->max_entries = bpf_map__max_entries(self->definition);
    if (has_entries(map))
        self->store = kernel_store_new(map, fd);
    return map->kind == HP_MAP_VARIABLES ? map_memory(self) : 0;
}

void map_simulate(struct hp_map *map)
{
    if (has_entries(map))
        self_of(map)->store = has_keys(map) ? memory_store_new(map) : memory_queue_new(map);
}

uint8_t *hp_map_memory(const struct hp_map *map)
{
    OWN_CODE;
    const struct map *self = self_of(map);
    size_t size;

    return self->mapping ?: (void *)bpf_map__initial_value(self->definition, &size);
}

int32_t hp_map_listen(struct hp_map *map, struct hp_poller *poller)
{
    OWN_CODE;
    struct map *self = self_of(map);

    if (!self->reader) {
        diagnose_begin();

        struct buffer_reader *reader = map->kind == HP_MAP_RING_BUFFER
                                           ? ring_reader_new(self->fd, map->max_entries)
                                           : perf_reader_new(self->fd, map->max_entries);
        if (!reader || poller_add(poller, reader))
            return -1;
        self->poller = poller;
        self->reader = reader;
    }
    return (int32_t)self->reader->buffer_id;
}

const struct hp_type *hp_map_find_type(struct hp_map *map, const char *name)
{
    OWN_CODE;
    return object_types_find(self_of(map)->types, name);
}

int hp_map_pin(struct hp_map *map, const char *path)
{
    OWN_CODE;
    return self_of(map)->fd < 0 ? 0 : pin_create(self_of(map)->fd, path);
}

/* Takes over `fd` and `btf`. */
static struct hp_map *adopt(int fd, const struct bpf_map_info *info, const char *name,
                            struct btf *btf)
{
    struct object_types *types = object_types_new(btf, NULL, 0);
    struct map *self = map_from(info, types);

    if (!self) {
        object_types_free(types);
        btf__free(btf);
        close(fd);
        return NULL;
    }
    self->own_btf = btf;
    self->fd = fd;
    self->shape.name = xstrdup(name);
    if (has_entries(&self->shape))
        self->store = kernel_store_new(&self->shape, fd);
    return &self->shape;
}

struct hp_map *hp_map_open_pinned(const char *path)
{
    OWN_CODE;
    struct bpf_map_info info;
    int fd = pin_open(path, &info);

    if (fd < 0)
        return NULL;
    return adopt(fd, &info, path, info.btf_id ? btf__load_from_kernel_by_id(info.btf_id) : NULL);
}

struct hp_map *hp_map_create(const struct hp_map_request *request)
{
    OWN_CODE;
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = request->flags);
    const struct bpf_map_info info = {
        .type = request->type,
        .key_size = request->key_size,
        .value_size = request->value_size,
        .max_entries = request->max_entries,
    };
    int fd = file_limit_admit(bpf_map_create(info.type, request->name, info.key_size,
                                             info.value_size, info.max_entries, &options));

    if (fd < 0 && errno == EPERM)
        diagnose_refused_memory();
    else if (fd < 0)
        fail_errno("the kernel cannot make a map of %u entries", info.max_entries);

    struct hp_map *map = fd < 0 ? NULL : adopt(fd, &info, request->name, NULL);
    if (map && (request->flags & BPF_F_MMAPABLE) && map_memory(self_of(map))) {
        hp_map_close(map);
        return NULL;
    }
    return map;
}

int32_t hp_map_fd(const struct hp_map *map)
{
    OWN_CODE;
    return self_of(map)->fd;
}

void hp_map_close(struct hp_map *map)
{
    OWN_CODE;
    int fd = self_of(map)->fd;

    object_types_free(self_of(map)->types);
    btf__free(self_of(map)->own_btf);
    free((char *)map->name);
    map_free(map);
    close(fd);
}
