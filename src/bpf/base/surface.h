/*
 * BPF as lua/hookperf/bpf sees it; this header is also ffi.cdef text. Everything here is raw
 * bytes and trusts its caller: checking sizes and lifetimes is the Lua side's job.
 */
#pragma once

#include "types/surface.h"

struct hp_bpf;
struct hp_poller;
struct hp_object;

enum hp_map_kind {
    HP_MAP_HASH,
    HP_MAP_ARRAY,
    HP_MAP_TRIE,
    HP_MAP_TRACES, /* of stacks, by id */
    HP_MAP_QUEUE,
    HP_MAP_STACK,
    HP_MAP_RING_BUFFER,
    HP_MAP_PERF_BUFFER,
    HP_MAP_VARIABLES, /* a section of global variables */
    HP_MAP_CONSTANTS, /* the same, but fixed once the object is loaded */
    HP_MAP_OTHER,     /* only programs can use it */
};

struct hp_map {
    const char *name;
    const char *type_name;
    int32_t kind;                                /* enum hp_map_kind */
    const struct hp_type *key_type, *value_type; /* NULL when unknown */
    uint32_t key_size, value_size;
    uint32_t max_entries;
    bool per_cpu;
    bool has_build_ids;     /* its traces hold those in place of addresses */
    uint32_t slots, stride; /* an entry holds `slots` values, `stride` bytes apart */
};

enum hp_map_flag {
    HP_MAP_ANY,
    HP_MAP_CREATE,
    HP_MAP_REPLACE,
};

/*
 * An object is opened, adjusted, loaded, and at last closed, by the caller or with its session.
 * A path that ends in .c is compiled. It and any path in `cflags` are relative to `directory`.
 */
struct hp_object *hp_bpf_open(struct hp_bpf *session, const char *directory, const char *path,
                              const char **cflags, int cflag_count);
int hp_bpf_load(struct hp_bpf *session, struct hp_object *object);
void hp_bpf_close(struct hp_bpf *session, struct hp_object *object);

/* The objects that -e loaded, oldest first; NULL past the last. They last as long as the session.
 */
struct hp_object *hp_bpf_filter(const struct hp_bpf *session, uint32_t index);
const char *hp_object_name(const struct hp_object *object);

/* Succeeds if a program could be given that target, and always without a kernel. */
int hp_bpf_try_target(const struct hp_bpf *session, const char *target);

/* These give NULL past the last one. Maps and names last as long as their object. */
struct hp_map *hp_object_map(const struct hp_object *object, uint32_t index);
const char *hp_object_program(const struct hp_object *object, uint32_t index);

/* Only before loading. A program is chosen once; `target` is NULL to go by its section. */
void hp_object_choose_program(struct hp_object *object, uint32_t index, bool wanted,
                              const char *target);
void hp_object_keep_to_target(struct hp_object *object);
int hp_map_resize(struct hp_map *map, uint32_t max_entries);

/* For maps with keys, once loaded. hp_map_get returns how many it found, or -1. */
int hp_map_get(struct hp_map *map, const void *key, void *values);
int hp_map_set(struct hp_map *map, const void *key, const void *values, int flag);
int hp_map_delete(struct hp_map *map, const void *key);
int hp_map_clear(struct hp_map *map);

/* Sets every entry aside and returns their number, or -1; hp_map_take then hands them over. */
int64_t hp_map_collect(struct hp_map *map, bool remove);
void hp_map_take(struct hp_map *map, void *keys, void *values);

/* For queues and stacks. hp_map_pop returns how many it found, or -1. */
int hp_map_push(struct hp_map *map, const void *value);
int hp_map_pop(struct hp_map *map, void *value);

int hp_map_pin(struct hp_map *map, const char *path);
/* Such a map belongs to no object. The caller closes it. */
struct hp_map *hp_map_open_pinned(const char *path);

/* As the kernel takes them. */
struct hp_map_request {
    const char *name;
    uint32_t type, key_size, value_size, max_entries, flags;
};

/* Nor does this one. If it can be mapped, hp_map_memory() gives all its values. */
struct hp_map *hp_map_create(const struct hp_map_request *request);
void hp_map_close(struct hp_map *map);
int32_t hp_map_fd(const struct hp_map *map);

/* A record from a buffer. Its `size` bytes follow, and then padding to a multiple of 8. */
struct hp_bpf_record {
    uint32_t buffer_id; /* zero for a record that is not for Lua */
    uint32_t size;
};

struct hp_bpf_records {
    const uint8_t *bytes;
    size_t size;
    size_t next; /* the offset of the first that has not been delivered */
};

/* Has the poller empty a buffer from now on. Returns the id that its records will carry, or -1. */
int32_t hp_map_listen(struct hp_map *map, struct hp_poller *poller);
/* Finds a type of the map's object by name. */
const struct hp_type *hp_map_find_type(struct hp_map *map, const char *name);

/* The `value_size` bytes of a section of variables or constants. Loading moves them. */
uint8_t *hp_map_memory(const struct hp_map *map);
