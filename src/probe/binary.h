/* An executable or a library that is to be probed, with its separate debug file if it has one. */
#pragma once

#include <elfutils/libdwfl.h>

#include "base/memory.h"

/* Addresses are those that the file was linked for. */
struct binary {
    char *path;
    Dwfl *session;
    Dwfl_Module *module;
    Elf *elf;
};

struct entry_point {
    uint64_t address;
    bool is_clone;
};

typedef ARRAY(struct entry_point) entry_points;

/* `name` is as for binary_search_path(). The caller closes it whether or not this fails. */
int binary_open(struct binary *binary, const char *name);
void binary_close(struct binary *binary);

/* Every function of that name, or the one at that address. Fails if there is none. */
int binary_find_function(const struct binary *binary, const char *name, entry_points *found);
/* Zero unless exactly one variable has that name. */
uint64_t binary_find_variable(const struct binary *binary, const char *name);

int binary_file_offset(const struct binary *binary, uint64_t address, uint64_t *offset);

/* NULL if there is none. `bias` is what its addresses lack. */
Dwarf *binary_dwarf(const struct binary *binary, uint64_t *bias);

/*
 * A name with a slash is a path. "libc" and "libc.so.6" are looked up as the loader would, and
 * other names as the shell would. The caller frees the result.
 */
char *binary_search_path(const char *name);
