/* The names that a JIT runtime writes to /tmp/perf-PID.map: "START SIZE name", in hexadecimal. */
#pragma once

#include "elf/symtab.h"
#include "symbols/sources.h"

struct jit_map;

struct jit_map *jit_map_new(const struct symbol_sources *sources, int pid);
void jit_map_free(void *map);
/* The bytes that it holds. */
size_t jit_map_size(const void *map);

/* As the process itself would spell it. */
const char *jit_map_path(const struct jit_map *map);
/* While live, this keeps up with the file. Of lines that overlap, the last counts. */
struct name jit_map_name(struct jit_map *map, uint64_t address);
