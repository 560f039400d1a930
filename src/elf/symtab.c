#include "elf/symtab.h"

#include <string.h>

#include "elf/demangle.h"

#define PAGE 4096

static uint32_t add_name(struct symtab *symtab, const char *name)
{
    uint32_t at = symtab->names.size;

    buffer_append(&symtab->names, name, strlen(name) + 1);
    return at;
}

void symtab_add(struct symtab *symtab, const char *name, struct symbol symbol)
{
    if (symtab->names.size > INT32_MAX)
        return;
    symbol.name = add_name(symtab, name);
    array_push(&symtab->symbols, symbol);
}

/* Aliases stay in the order in which they were added. */
static int compare_symbols(const void *left, const void *right)
{
    const struct symbol *a = left;
    const struct symbol *b = right;

    return COMPARE(a->start, b->start) ?: COMPARE(a->name, b->name);
}

static bool is_sorted(const struct symbol *all, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        if (all[i - 1].start > all[i].start)
            return false;
    }
    return true;
}

void symtab_sort(struct symtab *symtab, uint64_t reach)
{
    struct symbol *all = symtab->symbols.items;
    size_t count = symtab->symbols.count;

    if (!is_sorted(all, count)) /* which the kernel's are */
        array_sort(&symtab->symbols, compare_symbols);
    /* As in perf, only the last of several aliases gains a size, and is preferred for it. */
    for (size_t i = 0; i < count; i++) {
        uint64_t next = i + 1 < count ? all[i + 1].start : ALIGN_UP(all[i].start, PAGE) + PAGE;

        all[i].is_size_guessed = !all[i].size;
        if (!all[i].size)
            all[i].size = MIN(next - all[i].start, reach);
    }
}

/* The mangled name is kept, after the plain one. */
static void demangle(struct symtab *symtab, struct symbol *symbol)
{
    AUTO_FREE char *plain = demangle_name(symtab->names.bytes + symbol->name);

    if (plain) {
        AUTO_FREE char *mangled = xstrdup(symtab->names.bytes + symbol->name);

        symbol->name = add_name(symtab, plain);
        symbol->was_mangled = true;
        add_name(symtab, mangled);
    }
}

/* Among aliases perf prefers a sized, then a well bound, a plain and a long name. */
static uint64_t rank_of(const struct symtab *symtab, const struct symbol *symbol)
{
    const char *name = symtab->names.bytes + symbol->name;
    uint64_t underscores = MIN(strspn(name, "_"), 255);

    return (uint64_t)(symbol->size != 0) << 48 | (uint64_t)symbol->binding << 40 |
           (255 - underscores) << 32 | strlen(name);
}

/* Makes the last symbol at an address the best one there. Few are ever asked for, so it waits. */
static void resolve_aliases(struct symtab *symtab, struct symbol *last)
{
    struct symbol best = {0};
    uint64_t best_rank = 0;

    for (size_t i = last - symtab->symbols.items + 1;
         i-- && symtab->symbols.items[i].start == last->start;) {
        struct symbol alias = symtab->symbols.items[i];

        demangle(symtab, &alias);
        if (rank_of(symtab, &alias) >= best_rank) {
            best = alias;
            best_rank = rank_of(symtab, &alias);
        }
    }
    *last = best;
    last->is_resolved = true;
}

const struct symbol *symtab_symbol(struct symtab *symtab, uint64_t address)
{
    size_t low = array_partition(symbol, &symtab->symbols, symbol->start <= address);

    if (low == 0)
        return NULL;

    struct symbol *symbol = &symtab->symbols.items[low - 1];
    if (!symbol->is_resolved)
        resolve_aliases(symtab, symbol);
    return address - symbol->start < symbol->size ? symbol : NULL;
}

struct name symtab_find(struct symtab *symtab, uint64_t address)
{
    const struct symbol *symbol = symtab_symbol(symtab, address);

    return symbol ? (struct name){symtab->names.bytes + symbol->name, address - symbol->start}
                  : (struct name){0};
}

const char *symtab_mangled_name(const struct symtab *symtab, const struct symbol *symbol)
{
    const char *name = symtab->names.bytes + symbol->name;

    return symbol->was_mangled ? name + strlen(name) + 1 : name;
}

size_t symtab_size(const struct symtab *symtab)
{
    return symtab->symbols.count * sizeof(struct symbol) + symtab->names.size;
}

void symtab_free(struct symtab *symtab)
{
    array_free(&symtab->symbols);
    buffer_free(&symtab->names);
}
