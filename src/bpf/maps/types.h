/* Finding a type by its name. surface.h has the calls that describe one. */
#pragma once

#include <bpf/btf.h>

#include "base/text.h"

/* Where the types of an object are. Either may be NULL. */
struct type_sources {
    const struct btf *btf;
    void *image;
    size_t image_size;
};

/* `name` is as in C, where "struct" may be left out. The caller frees what `made` gets. */
const struct btf *types_find(const struct type_sources *sources, const char *name, uint32_t *id,
                             struct btf **made);
