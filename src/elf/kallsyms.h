/* A kernel's functions, as /proc/kallsyms lists them. A zeroed one is empty. */
#pragma once

#include <stdio.h>

#include "elf/symtab.h"

#define RUNNING_KALLSYMS "/proc/kallsyms"

/* Goes through the functions in turn. The kernel lists them slowly, so stop as soon as you can. */
struct kallsyms_reader {
    FILE *file;
    bool with_data;   /* set it to get the variables too */
    uint64_t address; /* zero where the kernel hides it from this user */
    char *name;       /* "function", or "function\t[module]" */
    char line[1024];
};

/* A file that cannot be read has no functions. */
struct kallsyms_reader kallsyms_open(const char *path);
bool kallsyms_next(struct kallsyms_reader *reader);
void kallsyms_close(struct kallsyms_reader *reader);

#define AUTO_KALLSYMS __attribute__((cleanup(kallsyms_close)))

/* The cause and the remedy, for when the running kernel lists no addresses. */
const char *kallsyms_why_hidden(void);

/* A line of /proc/modules. */
struct kernel_module {
    char name[64];
    uint64_t address, size;
};

typedef ARRAY(struct kernel_module) kernel_modules;

/* In order of address. None reaches into the next. */
kernel_modules kernel_modules_list(void);

struct kallsyms {
    struct symtab image;
    struct symtab loaded; /* modules and BPF programs. A name is "function\t[module]" */
    uint64_t text, stext; /* the addresses of _text and _stext */
};

/* It stays empty where the kernel hides its addresses from this user. */
void kallsyms_load(struct kallsyms *kallsyms, const char *path);
void kallsyms_free(struct kallsyms *kallsyms);
