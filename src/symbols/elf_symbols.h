/* The functions in an ELF file. */
#pragma once

#include "stream/mappings.h"
#include "symbols/symtab.h"

/*
 * Symbols are placed by file offset, which is what a mapping turns an address into. The table
 * stays empty if the file at the dso's path is not the one that was recorded.
 */
void elf_symbols_load(struct symtab *symtab, const struct dso *dso);
