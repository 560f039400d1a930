/* Where a jump through the tables of the dynamic linker leads. */
#pragma once

#include "probe/binary.h"

/* With neither a symbol nor an address, it is not known. */
struct link {
    const char *symbol; /* by which the loader binds it, perhaps to another file's; else NULL */
    uint64_t address;   /* of the file's own function; else zero */
    bool is_chooser;    /* that function only picks the real one */
};

bool linkage_is_stub(const struct binary *binary, uint64_t address);
/* The slot that an entry of the PLT jumps through; else zero. */
uint64_t linkage_slot_of_stub(const struct binary *binary, uint64_t address);
struct link linkage_follow(struct binary *binary, uint64_t slot);
/* The slot through which the file reaches its own variable, which the loader binds; else zero. */
uint64_t linkage_slot_of_variable(struct binary *binary, uint64_t address);

/* The symbols that a file imports and exports. */
struct link_table {
    Elf *elf;
    Elf_Data *symbols;
    size_t names;
};

struct link_table link_table_of(const struct elf_file *file);
/* False past the end. */
bool link_table_get(const struct link_table *table, size_t index, struct link *link);
