/* The types and variables of the kernel, and of the programs that scripts name. */
#pragma once

#include "probe/binary.h"
#include "types/kernel.h"

struct named_binary {
    char *name; /* as the script gave it */
    struct binary binary;
};

/* A zeroed one is ready. */
struct definitions {
    struct target_files *files; /* NULL without a kernel */
    struct kernel_types kernel;
    ARRAY(struct named_binary *) binaries;
};

void definitions_free(struct definitions *definitions);
