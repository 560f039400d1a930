/*
 * The names that one process gives its generated code: in a jitdump file, and in the lines
 * "START SIZE name" of /tmp/perf-PID.map. While live, this keeps up with both files.
 */
#pragma once

#include "elf/symtab.h"
#include "symbols/sources.h"

struct jit_map;

struct jit_name {
    struct name function;
    const char *path; /* of the file that names it, or should, as the process would spell it */
    /* Two answers for one address are the same if this is. */
    uint32_t version;
};

struct jit_map *jit_map_new(const struct symbol_sources *sources, int pid);
void jit_map_free(void *map);
/* The bytes that it holds. */
size_t jit_map_size(const void *map);

/* `jitdump` is the file that the process had mapped, or NULL. A time of zero is the latest. */
struct jit_name jit_map_name(struct jit_map *map, const struct dso *jitdump, uint64_t address,
                             uint64_t time);
