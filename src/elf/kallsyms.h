/* A kernel's functions, as /proc/kallsyms lists them. A zeroed one is empty. */
#pragma once

#include "elf/symtab.h"

struct kallsyms {
    struct symtab image;
    struct symtab loaded; /* modules and BPF programs. A name is "function\t[module]" */
    uint64_t text, stext; /* the addresses of _text and _stext */
};

/* It stays empty where the kernel hides its addresses from this user. */
void kallsyms_load(struct kallsyms *kallsyms, const char *path);
void kallsyms_free(struct kallsyms *kallsyms);
