/* The types of a BPF object. clang leaves out of its BTF those that only local variables have. */
#pragma once

#include "types/btf.h"

struct object_types;

/* What they point to outlives the result. Either may be NULL. `image` is the object's file. */
struct object_types *object_types_new(const struct btf *btf, const void *image, size_t size);
void object_types_free(struct object_types *types);

/* NULL for the id 0, with which a map says that it has no type. */
const struct hp_type *object_types_get(struct object_types *types, uint32_t id);
/* `text` is as in C, where "struct" may be left out. */
const struct hp_type *object_types_find(struct object_types *types, const char *text);
