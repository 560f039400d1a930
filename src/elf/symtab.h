/* The functions of one binary, by address. A zeroed table is empty. */
#pragma once

#include "base/buffer.h"
#include "base/memory.h"

/* From the least to the most wanted, among names for one address. */
enum binding {
    BINDING_WEAK,
    BINDING_LOCAL,
    BINDING_GLOBAL,
};

struct symbol {
    uint64_t start;
    uint64_t size;    /* zero: up to the next symbol */
    uint32_t name;    /* an offset in `names` */
    uint8_t binding;  /* enum binding */
    bool is_resolved; /* it has been chosen among its aliases, and demangled */
    bool was_mangled, is_size_guessed;
};

struct symtab {
    ARRAY(struct symbol) symbols;
    struct buffer names;
};

/* What an address is called. */
struct name {
    const char *text; /* NULL when unknown; valid until its source is next asked */
    uint64_t offset;
};

void symtab_add(struct symtab *symtab, const char *name, struct symbol symbol);
/* Call once, after the last symtab_add(). No symbol without a size gets more than `reach`. */
void symtab_sort(struct symtab *symtab, uint64_t reach);
struct name symtab_find(struct symtab *symtab, uint64_t address);
/* NULL if none covers the address. */
const struct symbol *symtab_symbol(struct symtab *symtab, uint64_t address);
const char *symtab_mangled_name(const struct symtab *symtab, const struct symbol *symbol);
size_t symtab_size(const struct symtab *symtab); /* in bytes */
void symtab_free(struct symtab *symtab);
