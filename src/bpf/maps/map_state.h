/* What lies behind a struct hp_map. Only map.c and map_entries.c see it. */
#pragma once

#include "bpf/maps/store.h"
#include "types/object.h"

struct map {
    struct hp_map shape;
    struct bpf_map *definition; /* NULL for a map of no object: it owns its name, fd and types */
    int fd;                     /* -1 without a kernel */
    struct object_types *types;
    struct btf *own_btf;
    struct store *store;      /* of a map with entries */
    struct entries collected; /* between hp_map_collect and hp_map_take */
    void *mapping;            /* of variables that are in the kernel */
    struct hp_poller *poller; /* which owns `reader` */
    struct buffer_reader *reader;
};

static inline struct map *self_of(const struct hp_map *map)
{
    return (struct map *)map;
}

static inline void discard_collected(struct map *self)
{
    buffer_free(&self->collected.keys);
    buffer_free(&self->collected.values);
    self->collected.count = 0;
}
