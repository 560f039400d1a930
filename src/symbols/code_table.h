/* The functions that a JIT compiler has announced, by address and time. A zeroed table is empty. */
#pragma once

#include "base/table.h"

#define CODE_SCALES 4

struct code_place {
    uint64_t start, size;
    uint64_t time; /* from which it was there; zero when unknown */
};

struct code {
    struct code *older; /* in the same block */
    uint64_t start, size, time;
    uint32_t serial; /* from 1, in the order of adding */
    uint32_t hash;   /* of its name and start; never zero */
    char name[];
};

struct code_table {
    struct table blocks[CODE_SCALES];
    uint32_t added;
    size_t code_bytes;
};

/* Returns NULL for code that is empty, nameless or absurdly large. */
const struct code *code_table_add(struct code_table *table, struct code_place place,
                                  const char *name, size_t name_length);
/* Of the code that covered the address by that time, the last to be added. Or NULL. */
const struct code *code_table_find(const struct code_table *table, uint64_t address, uint64_t time);
/* The bytes that it holds. */
size_t code_table_size(const struct code_table *table);
void code_table_free(struct code_table *table);
