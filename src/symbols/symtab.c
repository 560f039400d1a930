#include "symbols/symtab.h"

void symtab_add(struct symtab *symtab, const char *name, struct symbol symbol)
{
    symbol.name = symtab->names.size;
    buffer_append_padded(&symtab->names, name, 1);
    array_push(&symtab->symbols, symbol);
}

static int compare_symbols(const void *left, const void *right)
{
    const struct symbol *a = left;
    const struct symbol *b = right;

    return COMPARE(a->start, b->start) ?: COMPARE(b->rank, a->rank) ?: COMPARE(a->name, b->name);
}

void symtab_sort(struct symtab *symtab)
{
    struct symbol *all = symtab->symbols.items;
    size_t kept = 0;

    array_sort(&symtab->symbols, compare_symbols);
    array_each (symbol, &symtab->symbols) {
        if (!kept || symbol->start != all[kept - 1].start)
            all[kept++] = *symbol;
    }
    symtab->symbols.count = kept;
    for (size_t i = 0; i + 1 < kept; i++) {
        if (!all[i].size)
            all[i].size = all[i + 1].start - all[i].start;
    }
}

const struct symbol *symtab_find(const struct symtab *symtab, uint64_t address)
{
    size_t low = 0;
    size_t high = symtab->symbols.count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (symtab->symbols.items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0)
        return NULL;

    const struct symbol *symbol = &symtab->symbols.items[low - 1];
    return address - symbol->start < symbol->size ? symbol : NULL;
}

void symtab_free(struct symtab *symtab)
{
    array_free(&symtab->symbols);
    buffer_free(&symtab->names);
}
