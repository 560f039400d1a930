/* /proc/TID/stack has names and offsets, where the rest of hookperf wants addresses. */
#pragma once

#include "base/buffer.h"
#include "base/table.h"

/* The functions that some stacks pass through. A zeroed one is empty. */
struct kernel_functions {
    struct table by_name; /* by a hash */
};

/* `text` is that of such a file. The kernel lists its symbols slowly, so want all stacks first. */
void kernel_functions_want(struct kernel_functions *functions, const char *text);
void kernel_functions_find(struct kernel_functions *functions);
void kernel_functions_free(struct kernel_functions *functions);

/* Appends the frames of a stack that was wanted, with their context. */
void kernel_stack_append(const struct kernel_functions *functions, const char *text,
                         struct buffer *chain);
