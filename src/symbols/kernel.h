/* Names for the recorded kernel's addresses: its image, its modules and its BPF programs. */
#pragma once

#include "elf/symtab.h"
#include "symbols/sources.h"

struct kernel;

struct kernel_name {
    struct name function;
    const char *dso; /* as perf shows it; NULL when unknown. It lasts as long as `function` */
};

/* In replay it reads the symbols in the background, and the first lookup waits for them. */
struct kernel *kernel_new(const struct symbol_sources *sources);
void kernel_free(struct kernel *kernel);

/* Whether its kallsyms could be read. */
bool kernel_has_symbols(struct kernel *kernel);

/* `dso`, which may be NULL, was mapped there, with the address at `offset` in it. */
struct kernel_name kernel_name(struct kernel *kernel, uint64_t address, const struct dso *dso,
                               uint64_t offset);
/*
 * While live: where the function of that name starts, or zero. The size tells apart the static
 * functions of one name. This goes through all the symbols.
 */
uint64_t kernel_function(struct kernel *kernel, const char *name, uint64_t size);
