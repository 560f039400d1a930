/* The names in an ELF file, at the addresses that it was linked for. */
#pragma once

#include "elf/debug_file.h"
#include "elf/symtab.h"

/* What has a binary's symbols besides the binary. Either may be closed. */
struct symbol_files {
    struct elf_file debug; /* with the .symtab that it has lost */
    struct elf_file mini;  /* else its MiniDebugInfo */
    bool lacks_symtab;     /* neither it nor a debug file has one */
};

struct symbol_files symbol_files_open(const struct elf_file *binary,
                                      const struct debug_places *places);
void symbol_files_close(struct symbol_files *files);

struct elf_symbol {
    const char *name; /* lasts while its file is open */
    GElf_Sym entry;
    bool is_code; /* a function, or a label or a table among the instructions */
};

typedef ARRAY(struct elf_symbol) elf_symbol_list;

/* Appends those that the table, ".symtab" or ".dynsym", defines. They keep their order. */
void elf_symbols_read(const struct elf_file *file, const char *table, elf_symbol_list *symbols);

/* Adds the code in .symtab and .dynsym. */
void elf_symbols_add(struct symtab *symtab, const struct elf_file *file);
/* Likewise the variables. */
void elf_symbols_add_variables(struct symtab *symtab, const struct elf_file *file);

/* Adds "name@plt" for each PLT entry. The file's own `functions` name those that lead to them. */
void elf_symbols_add_plt(struct symtab *plt, const struct elf_file *file, struct symtab *functions);

/* The address of the symbol in .symtab with that name; zero if there is none. */
uint64_t elf_symbol_address(const struct elf_file *file, const char *name);

/*
 * For the sorted symbols of a stripped file. One without a size is taken to reach the next, but
 * here functions without a symbol may lie between them. This shortens it to what is sure.
 */
void elf_symbols_limit(struct symtab *symtab, const struct elf_file *file);
