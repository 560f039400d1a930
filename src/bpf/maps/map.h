/* A map of an object: its shape, and the store or the memory behind it. */
#pragma once

#include <bpf/libbpf.h>

#include "bpf/base/surface.h"
#include "types/object.h"

/* False for the sections that hold only string literals or the kernel's configuration. */
bool map_is_for_scripts(const struct bpf_map *definition);

/* `types` outlive the map. */
struct hp_map *map_new(struct bpf_map *definition, struct object_types *types);
void map_free(struct hp_map *map);

/* Says what the kernel would refuse with a bare EINVAL. */
int map_check(const struct hp_map *map);

/* One of these makes the map usable: the first after loading, the second in place of it. */
int map_connect(struct hp_map *map);
void map_simulate(struct hp_map *map);
