/*
 * A file of the kernel's BTF, read only as far as it is asked for. libbpf would read and index all
 * of it first, which takes longer than the rest of a short run.
 */
#pragma once

#include <bpf/btf.h>

#include "base/ctypes.h"

struct btf_file;

/* A module's file continues the ids and the strings of `base`. NULL if it cannot be read. */
struct btf_file *btf_file_open(const char *path, struct btf_file *base);
void btf_file_close(struct btf_file *file);

uint32_t btf_file_first_id(const struct btf_file *file);
/* NULL for an id that is not this file's. */
const struct btf_type *btf_file_type(struct btf_file *file, uint32_t id);
/* NULL if no string is there. */
const char *btf_file_name(struct btf_file *file, uint32_t offset);
