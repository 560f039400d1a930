/* From BPF C to an object file, through the cache. */
#pragma once

#include "base/buffer.h"

struct compilation {
    const char *directory; /* what relative paths, in the flags too, start from */
    const char *path;
    const char **cflags;
    int cflag_count;
};

/* Replaces the contents of `object`. */
int compile(const struct compilation *source, struct buffer *object);

/* `path`, made absolute if it is relative to `directory`. */
char *path_from(const char *directory, const char *path);

/* Where `cache` has hookperf.bpf.h and vmlinux.h. Its name changes with the kernel's types. */
char *headers_directory(const char *cache);
