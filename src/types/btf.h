/* The types in BTF: that of a BPF object, or a file of the kernel's. */
#pragma once

#include <bpf/btf.h>

#include "base/text.h"
#include "types/type.h"

struct btf_types;

/* `btf` outlives them. It may be NULL, and then has no types. */
struct btf_types *btf_types_new(const struct btf *btf);
/* `base` is that of the kernel, for the file of a module. NULL if the file cannot be read. */
struct btf_types *btf_types_open(const char *path, struct btf_types *base);
void btf_types_free(struct btf_types *types);

/* The id 0 is void. For a function's id, this is its signature, and for a variable's its type. */
const struct hp_type *btf_types_get(struct btf_types *types, uint32_t id);
const struct hp_type *btf_types_pointer_to(struct btf_types *types, const struct hp_type *target);

#define BTF_KINDS(kind) (1U << BTF_KIND_##kind)
#define BTF_NAMED_TYPES                                                           \
    (BTF_KINDS(STRUCT) | BTF_KINDS(UNION) | BTF_KINDS(ENUM) | BTF_KINDS(ENUM64) | \
     BTF_KINDS(TYPEDEF) | BTF_KINDS(INT) | BTF_KINDS(FLOAT))

/* The first id above `after` that is of one of those kinds, with its name; else zero. */
uint32_t btf_types_next(struct btf_types *types, uint32_t after, unsigned kinds, const char **name);
/* Zero if there is none. Those of a module's base are left out. */
uint32_t btf_types_find(struct btf_types *types, const char *name, unsigned kinds);
/* The kinds that `text` can mean, by the keyword that it starts with. */
unsigned btf_kinds_of(const char *text);
