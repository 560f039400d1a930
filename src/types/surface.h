/* C types, from BTF or DWARF, as C and Lua both see them. This header is also ffi.cdef text. */
#pragma once

#include "base/ctypes.h"

/* It is read when it is first described, and lasts as long as its source. NULL is an unknown one.
 */
struct hp_type;

enum hp_type_kind {
    HP_TYPE_VOID,
    HP_TYPE_INTEGER,
    HP_TYPE_BOOL,
    HP_TYPE_ENUM,
    HP_TYPE_FLOAT,
    HP_TYPE_POINTER, /* also a reference */
    HP_TYPE_MEMBER_POINTER,
    HP_TYPE_ARRAY,
    HP_TYPE_STRUCT, /* also a union, a class, and a BPF object's section of variables */
    HP_TYPE_FUNCTION,
    HP_TYPE_OPAQUE, /* what C does not have, or a damaged file does not tell */
    /* hp_type_describe() looks through these two. */
    HP_TYPE_TYPEDEF,
    HP_TYPE_QUALIFIED,
};

struct hp_type_info {
    int32_t kind;        /* enum hp_type_kind */
    const char *name;    /* without its namespace; may be NULL */
    const char *keyword; /* such as "union", "const" or "&"; may be NULL */
    uint32_t size;
    uint32_t count; /* of an array's elements */
    bool is_signed;
    bool is_char;       /* plain char, which text is made of */
    bool is_incomplete; /* a struct that is only declared */
    bool is_ambiguous;  /* and that source files define in different ways */
    /* What it points to, holds, returns, names or qualifies. For an enum, it may be its integer. */
    const struct hp_type *target;
    const struct hp_type *owner; /* the class of a pointer to a member */
};

/* Also a base class, an enum's constant and a function's parameter. */
struct hp_member {
    const char *name; /* empty when anonymous */
    const struct hp_type *type;
    uint32_t bit_offset;
    uint32_t bits; /* zero unless it is a bit-field */
    int64_t value; /* of a constant */
    bool is_base;
    /*
     * Not zero for a virtual base. At its offset is then a pointer to a vtable, and at this offset
     * from that, how far the base is from the pointer.
     */
    int32_t vtable_offset;
    const struct hp_member *within; /* the virtual base that `bit_offset` counts from; or NULL */
};

struct hp_members {
    struct hp_member *items;
    size_t count, capacity;
};

/* Less its typedefs and qualifiers, and with the definition of a struct that is only declared. */
const struct hp_type_info *hp_type_describe(const struct hp_type *type);

/*
 * Those that have a name in it, with those of its anonymous members and its bases. One that is
 * hidden, or that two bases have, is named "Base::member". Of an enum, its constants.
 */
const struct hp_members *hp_type_members(const struct hp_type *type);
