/* The hash that a linker stamps into a binary: what tells two files at one path apart. */
#pragma once

#include "base/ctypes.h"

#define BUILD_ID_MAX 20

struct build_id {
    uint8_t size; /* zero when unknown */
    uint8_t bytes[BUILD_ID_MAX];
};

struct build_id build_id_from(const void *bytes, size_t size);
/* For a file of ELF notes, as /sys/kernel/notes. */
struct build_id build_id_of_notes_file(const char *path);
struct build_id build_id_of_running_kernel(void);
bool build_id_equal(const struct build_id *a, const struct build_id *b);

struct build_id_text {
    char text[2 * BUILD_ID_MAX + 1];
};

/* In hexadecimal. */
struct build_id_text build_id_text(const struct build_id *id);

struct build_id_path {
    char text[sizeof(".build-id//") + 2UL * BUILD_ID_MAX];
};

/* As ".build-id/ab/cdef", the name that debug directories and perf's cache file it under. */
struct build_id_path build_id_path(const struct build_id *id);
/* The path of a member, such as "/elf", of an entry in perf's build-id cache. To be freed. */
char *build_id_cache_path(const struct build_id *id, const char *member);
