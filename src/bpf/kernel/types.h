/* To Lua, a reference to a type is so many bytes that it only passes back. */
#pragma once

#include "bpf/kernel/surface.h"
#include "probe/types.h"

_Static_assert(sizeof(struct hp_type_ref) == sizeof(struct type_ref), "one holds the other");

static inline struct hp_type_ref type_export(struct type_ref type)
{
    struct hp_type_ref exported;

    memcpy(&exported, &type, sizeof(type));
    return exported;
}
