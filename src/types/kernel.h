/* The types of the running kernel and its modules. */
#pragma once

#include "types/btf.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

struct kernel_module_types {
    char *name;
    struct btf_types *types;
};

/* A zeroed one is ready, and opens the files when they are needed. */
struct kernel_types {
    struct btf_types *base;
    ARRAY(struct kernel_module_types) modules; /* in which something was found */
};

void kernel_types_free(struct kernel_types *types);

#define AUTO_KERNEL_TYPES __attribute__((cleanup(kernel_types_free)))

/* Fails if the kernel has no BTF. */
struct btf_types *kernel_types_base(struct kernel_types *types);

struct kernel_entry {
    const struct hp_type *type; /* NULL if there is none */
    uint32_t id;
    const char *module; /* NULL for the kernel itself */
};

/* `kinds` is a set of BTF_KINDS(). */
struct kernel_entry kernel_types_find(struct kernel_types *types, const char *name, unsigned kinds);

/* The type that C writes as `text`, such as "const struct iovec *". "struct" may be left out. */
const struct hp_type *kernel_types_parse(struct kernel_types *types, const char *text);
