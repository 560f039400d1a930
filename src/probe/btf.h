/* The types of the running kernel and its modules. */
#pragma once

#include "probe/types.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

struct kernel_types {
    struct btf *base;
    struct btf *module; /* that of the name, if it is in one */
    char module_name[64];
};

/* A zeroed struct is ready to look for one name, and reads the types when they are needed. */
void kernel_types_free(struct kernel_types *types);

/* NULL if the kernel has no BTF. */
struct btf *kernel_types_base(struct kernel_types *types);

/* Its id, in `module` if that is set and else in `base`. Not above zero if there is none. */
int kernel_types_find_function(struct kernel_types *types, const char *name);
int kernel_types_find_typedef(struct kernel_types *types, const char *name);
/* It may be unknown. */
struct type_ref kernel_types_find_struct(struct kernel_types *types, const char *name);

/* False if the kernel does not describe the function. */
bool kernel_types_function(struct kernel_types *types, const char *name, c_members *parameters,
                           struct type_ref *result);

/* The type that C writes as `text`, such as "const struct iovec *"; it may be unknown. */
struct type_ref kernel_types_parse(struct kernel_types *types, const char *text);
