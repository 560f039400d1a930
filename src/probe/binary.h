/* An executable or a library that is to be probed, with its separate debug file if it has one. */
#pragma once

#include "base/buffer.h"
#include "elf/debug_frame.h"
#include "elf/symbols.h"
#include "elf/unwind_ranges.h"
#include "types/dwarf.h"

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
    char *path; /* for messages. It may lead to another file, or to none */
    char *root; /* of the process that has it; see root.h */
    struct elf_file file;
    ARRAY(GElf_Phdr) code_segments;
    struct debug_places places;
    struct symbol_files symbol_files;
    elf_symbol_list symbols;
    ARRAY(struct function) functions; /* by address */
    struct symtab others;             /* holds the names that no table of symbols has */
    unwind_ranges ranges;             /* read when they are first needed */
    ARRAY(GElf_Rela) relocations;     /* likewise, by address */
    bool is_go;
    bool has_go_registers; /* Go passes arguments in registers, and keeps the goroutine in one */

    /* These too are read when they are first needed. */
    bool has_read_debug_frame, has_read_dwarf;
    Dwarf_CFI *eh_frame;
    struct debug_frame debug_frame;
    struct debug_info *debug_info;
    struct dwarf_types *types;
    struct {
        bool is_read;
        struct address_range extent;
        uint8_t *bits; /* one for each of those addresses; NULL if they are not known */
    } landings;        /* see landings.h */
};

struct entry_point {
    uint64_t address;
    const struct function *function; /* NULL unless one starts there */
    bool is_variant;                 /* one of those among which an IFUNC chooses */
};

typedef ARRAY(struct entry_point) entry_points;

/* `name` is as for search_by_name(). The caller closes it whether or not these fail. */
int binary_open(struct binary *binary, const char *name);
int binary_open_by_route(struct binary *binary, const char *route, const char *path,
                         const char *root);
void binary_close(struct binary *binary);

/* A path without blanks by which the kernel finds this very file, while it is open. To be freed. */
char *binary_route(const struct binary *binary);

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

/* The rules for the frame at that address, which the caller frees; NULL if there are none. */
Dwarf_Frame *binary_frame_rules(struct binary *binary, uint64_t address);

/* NULL if there is none. Otherwise `types` is there from now on. */
struct debug_info *binary_debug_info(struct binary *binary);
/*
 * The type that `text` names, as in "struct order" or "shop::Till". Where source files differ about
 * it, it is that of the function at `user`, which may be zero.
 */
const struct hp_type *binary_find_type(struct binary *binary, const char *text, uint64_t user,
                                       bool *is_ambiguous);
