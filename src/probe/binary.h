/* An executable or a library that is to be probed, with its separate debug file if it has one. */
#pragma once

#include <elfutils/libdwfl.h>

#include "base/buffer.h"
#include "elf/symtab.h"
#include "elf/unwind_ranges.h"

struct function {
    const char *name; /* of its symbol */
    uint64_t address;
    uint64_t size; /* may be zero */
    bool is_global;
    bool is_chooser; /* an IFUNC */
    bool is_go;
};

/* Addresses are those that the file was linked for. */
struct binary {
    char *path;
    Dwfl *session;
    Dwfl_Module *module;
    Elf *elf;
    struct elf_file file;
    ARRAY(struct function) functions; /* by address */
    struct symtab others;             /* holds the names that no table of symbols has */
    unwind_ranges ranges;             /* read when they are first needed */
    ARRAY(GElf_Rela) relocations;     /* likewise, by address */
    bool is_go;
    bool has_go_registers; /* Go passes arguments in registers, and keeps the goroutine in one */
};

struct entry_point {
    uint64_t address;
    const struct function *function; /* NULL unless one starts there */
};

typedef ARRAY(struct entry_point) entry_points;

/* `name` is as for binary_search_path(). The caller closes it whether or not this fails. */
int binary_open(struct binary *binary, const char *name);
void binary_close(struct binary *binary);

/* The function that covers the address; else NULL. */
const struct function *binary_function_at(const struct binary *binary, uint64_t address);
/* Those of the function around the address, by its symbol or its unwind table; else zeros. */
struct address_range binary_bounds(struct binary *binary, uint64_t address);
/* Whether the code there was compiled by Go, and not by the C compiler of cgo. */
bool binary_is_go_at(const struct binary *binary, uint64_t address);

/* It is no function, but a part of one that seldom runs. */
bool function_is_cold(const struct function *function);

/* Zero unless one variable has that name, or one in the source file of the function at `user`. */
uint64_t binary_find_variable(const struct binary *binary, const char *name, uint64_t user);

int binary_file_offset(const struct binary *binary, uint64_t address, uint64_t *offset);
/* Whether an earlier writable segment is also mapped from the page that holds this variable. */
bool binary_maps_twice(const struct binary *binary, uint64_t address);
/* Appends the file's bytes for those addresses. False if it does not have them all. */
bool binary_read(const struct binary *binary, struct address_range range, struct buffer *bytes);

/* NULL if there is none. `bias` is what its addresses lack. */
Dwarf *binary_dwarf(const struct binary *binary, uint64_t *bias);

/*
 * A name with a slash is a path. "libc" and "libc.so.6" are looked up as the loader would, and
 * other names as the shell would. The caller frees the result.
 */
char *binary_search_path(const char *name);
