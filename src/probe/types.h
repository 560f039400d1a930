/* C types as probes see them, whether they are described in BTF or in DWARF. */
#pragma once

#include <elfutils/libdw.h>

#include "base/memory.h"

struct type_ref {
    const struct type_reader *reader; /* NULL when the type is not known */
    union {
        struct {
            const struct btf *btf;
            uint32_t id;
            unsigned stars; /* levels of pointer on top of that type */
        };
        Dwarf_Die die;
    };
};

enum c_kind {
    C_VOID, /* also functions, and what C does not have */
    C_INTEGER,
    C_FLOAT,
    C_POINTER,
    C_ARRAY,
    C_STRUCT, /* also unions and classes */
};

/* A type, less its typedefs and qualifiers. */
struct c_type {
    enum c_kind kind;
    const char *name; /* may be NULL */
    size_t size;
    bool is_signed;
    bool is_char;           /* what text is made of */
    struct type_ref target; /* of a pointer or an array; for a struct, its own definition */
};

/* Also a function's parameter, which has no offset. */
struct c_member {
    const char *name; /* empty when anonymous */
    struct type_ref type;
    uint64_t bit_offset;
    unsigned bits; /* zero unless it is a bit-field */
};

typedef ARRAY(struct c_member) c_members;

struct type_reader {
    struct c_type (*describe)(struct type_ref type);
    c_members (*members)(struct type_ref definition);
};

static inline struct c_type type_describe(struct type_ref type)
{
    return type.reader ? type.reader->describe(type) : (struct c_type){.kind = C_VOID};
}

static inline c_members type_members(const struct c_type *type)
{
    return type->target.reader->members(type->target);
}
