/*
 * The table with which Go's runtime prints tracebacks, known as pclntab. It survives stripping, and
 * has every function's name, lines and inlined calls. This reads those of Go 1.18 and later.
 */
#pragma once

#include "elf/file.h"
#include "elf/source.h"
#include "elf/symtab.h"

struct go_table;

bool go_built(const struct elf_file *file);
/* Its unwind table does not say so, but its frame pointer leads across. */
bool go_switches_stacks(const char *function);
/* It is the root of a goroutine, of a thread, or of the scheduler's work on one. */
bool go_starts_stack(const char *function);

/* NULL if the file has no such table. The file need not stay open. */
struct go_table *go_table_new(const struct elf_file *file);
void go_table_free(struct go_table *table);
size_t go_table_size(const struct go_table *table); /* in bytes; zero for NULL */

/* Adds each function, at the address that it was linked for. */
void go_table_add_symbols(const struct go_table *table, struct symtab *symtab);
/* Appends nothing for an address that is not Go's. The strings last as long as the table. */
void go_table_find(struct go_table *table, uint64_t address, source_frames *frames);
