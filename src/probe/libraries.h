/* A binary and the libraries that it needs, in the order in which the loader searches them. */
#pragma once

#include "probe/binary.h"

struct library {
    char *name; /* as it is asked for */
    const char *root;
    struct elf_file file;
    bool is_program;
    struct binary *binary; /* NULL until library_binary() has opened it */
};

struct libraries {
    ARRAY(struct library) list; /* the binary itself is the first */
    bool is_complete;           /* each was found */
};

/* The binary has to outlast them. */
struct libraries libraries_find(struct binary *binary);
/* For a program in our root, under that LD_LIBRARY_PATH. The first has no `binary`. */
struct libraries libraries_of_program(const struct elf_file *file, const char *library_path);
void libraries_free(struct libraries *libraries);

/* NULL if it cannot be read. */
struct binary *library_binary(struct library *library);
/* Whether it is a part of the C library, or the loader. */
bool library_is_system(const struct library *library);
