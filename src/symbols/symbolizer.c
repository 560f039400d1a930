#include "symbols/symbolizer.h"

#include "stream/records.h"
#include "symbols/elf_symbols.h"
#include "symbols/kallsyms.h"

struct symbolizer {
    const struct symbol_sources *sources;
    struct table by_dso; /* of struct symtab, by the dso's index */
    struct symtab *kernel;
};

struct location location_in(const struct space *space, uint64_t address, bool kernel)
{
    const struct mapping *mapping = space_find(space, address);
    struct location location = {.address = address, .kernel = kernel};

    if (mapping) {
        location.dso = mapping->dso;
        location.file_offset = address - mapping->start + mapping->offset;
    }
    return location;
}

struct symbolizer *symbolizer_new(const struct symbol_sources *sources)
{
    struct symbolizer *symbolizer = xzalloc(sizeof(*symbolizer));

    symbolizer->sources = sources;
    return symbolizer;
}

static void discard(struct symtab *symtab)
{
    if (symtab)
        symtab_free(symtab);
    free(symtab);
}

void symbolizer_free(struct symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    table_each (slot, &symbolizer->by_dso)
        discard(slot->value);
    table_free(&symbolizer->by_dso);
    discard(symbolizer->kernel);
    free(symbolizer);
}

static const struct symtab *kernel_symbols(struct symbolizer *symbolizer)
{
    if (!symbolizer->kernel) {
        symbolizer->kernel = xzalloc(sizeof(struct symtab));
        kallsyms_load(symbolizer->kernel);
    }
    return symbolizer->kernel;
}

static const struct symtab *dso_symbols(struct symbolizer *symbolizer, const struct dso *dso)
{
    struct symtab *symtab = table_get(&symbolizer->by_dso, dso->index);

    if (!symtab) {
        symtab = xzalloc(sizeof(*symtab));
        elf_symbols_load(symtab, dso);
        table_put(&symbolizer->by_dso, dso->index, symtab);
    }
    return symtab;
}

struct hp_frame symbolizer_name(struct symbolizer *symbolizer, const struct location *location)
{
    const struct dso *dso = location->dso;
    struct hp_frame frame = {
        .addr = location->address,
        .offset = location->file_offset,
        .dso = dso ? dso->path : NULL,
        .kernel = location->kernel,
    };

    if (!dso && !location->kernel)
        return frame;

    const struct symtab *symtab =
        location->kernel ? kernel_symbols(symbolizer) : dso_symbols(symbolizer, dso);
    uint64_t position = location->kernel ? location->address : location->file_offset;
    const struct symbol *symbol = symtab_find(symtab, position - location->is_return_address);

    if (symbol) {
        frame.symbol = symtab_name(symtab, symbol);
        frame.offset = position - symbol->start;
        frame.dso = frame.dso ?: KERNEL_DSO_NAME;
    }
    return frame;
}
