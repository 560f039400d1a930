/* What a reader of BTF or DWARF gives the model. Only this folder sees it. */
#pragma once

#include "base/memory.h"
#include "base/table.h"
#include "types/type.h"

struct hp_type {
    struct type_source *source;
    uint64_t key;  /* by which the source knows it */
    void *context; /* likewise the source's */

    bool is_read, is_being_resolved, has_own_members, has_members;
    struct hp_type_info info;
    struct hp_type *resolved;
    struct hp_members own_members, members;
    const char *full_name;
};

struct type_reader {
    struct hp_type_info (*read)(const struct hp_type *type);
    void (*add_members)(const struct hp_type *type, struct hp_members *members);
    /* For a struct that is only declared. NULL if there is none, or several that differ. */
    const struct hp_type *(*find_definition)(const struct hp_type *type, bool *is_ambiguous);
    /* The caller frees it. This is NULL in a reader whose types have no namespaces. */
    char *(*full_name)(const struct hp_type *type);
};

struct type_source {
    const struct type_reader *reader;
    struct table types;  /* by their key */
    ARRAY(void *) owned; /* what is freed with them */
};

const struct hp_type *source_type(struct type_source *source, uint64_t key, void *context);
/* A type that the file need not have. */
const struct hp_type *source_pointer_to(struct type_source *source, const struct hp_type *target);
/* Returns `memory`, which is from malloc() and now lasts as long as the types. */
void *source_keep(struct type_source *source, void *memory);
void source_free(struct type_source *source);

/* The one that hp_type_describe() tells of. */
struct hp_type *type_resolve(const struct hp_type *type);
/* Whether two definitions of one name have the same members in the same places. */
bool types_agree(const struct hp_type *one, const struct hp_type *other);
