/* clang leaves out of BTF the types that only local variables have, as most records do. */
#pragma once

#include <bpf/btf.h>

#include "base/text.h"

/*
 * Adds to `btf` the type that the object file's DWARF has under the name `wanted->typed`. Returns
 * its id, or zero. `wanted` is shown the other names. `has_dwarf` says whether there were any.
 */
uint32_t dwarf_types_import(void *image, size_t size, struct suggestion *wanted, struct btf *btf,
                            bool *has_dwarf);
