/* The functions of one binary, by address. A zeroed table is empty. */
#pragma once

#include "base/buffer.h"
#include "base/memory.h"

struct symbol {
    uint64_t start;
    uint64_t size; /* zero: up to the next symbol */
    uint32_t name; /* an offset in `names` */
    uint32_t rank; /* of several at one address, the highest is kept */
};

struct symtab {
    ARRAY(struct symbol) symbols;
    struct buffer names;
};

void symtab_add(struct symtab *symtab, const char *name, struct symbol symbol);
/* Call once, after the last symtab_add(). */
void symtab_sort(struct symtab *symtab);
const struct symbol *symtab_find(const struct symtab *symtab, uint64_t address);
void symtab_free(struct symtab *symtab);

static inline const char *symtab_name(const struct symtab *symtab, const struct symbol *symbol)
{
    return symtab->names.bytes + symbol->name;
}
