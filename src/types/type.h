/* What C asks of a type beyond surface.h. */
#pragma once

#include "types/surface.h"

/* Debugging information that loops stops here. */
#define DEEPEST_TYPE 64

/* As it is written, so it may be a typedef or have a qualifier. */
const struct hp_type_info *type_as_declared(const struct hp_type *type);
/* The same less its qualifiers. */
const struct hp_type_info *type_unqualified(const struct hp_type *type);

/* The members and bases that it declares itself, an enum's constants or a function's parameters. */
const struct hp_members *type_own_members(const struct hp_type *type);
/* One of hp_type_members(); else NULL. */
const struct hp_member *type_find_member(const struct hp_type *type, const char *name);

/* With its namespaces and classes, as in "shop::Till". NULL if it has no name. */
const char *type_full_name(const struct hp_type *type);

static inline bool type_is_integer(const struct hp_type_info *info)
{
    return info->kind == HP_TYPE_INTEGER || info->kind == HP_TYPE_BOOL ||
           info->kind == HP_TYPE_ENUM;
}

/* "struct order" as "order". */
const char *type_without_keyword(const char *text);
