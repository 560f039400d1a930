/* The names in an ELF file, at the addresses that it was linked for. */
#pragma once

#include "elf/file.h"
#include "elf/symtab.h"

/* Adds the code in .symtab and .dynsym. */
void elf_symbols_add(struct symtab *symtab, const struct elf_file *file);

/* Adds "name@plt" for each PLT entry. The file's own `functions` name those that lead to them. */
void elf_symbols_add_plt(struct symtab *plt, const struct elf_file *file, struct symtab *functions);

/* The address of the symbol in .symtab with that name; zero if there is none. */
uint64_t elf_symbol_address(const struct elf_file *file, const char *name);

/*
 * For the sorted symbols of a stripped file. One without a size is taken to reach the next, but
 * here functions without a symbol may lie between them. This shortens it to what is sure.
 */
void elf_symbols_limit(struct symtab *symtab, const struct elf_file *file);
