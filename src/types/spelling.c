#include "types/spelling.h"

#include "base/buffer.h"
#include "base/memory.h"

static char *spell(const struct hp_type *type, const char *qualifiers, const char *declarator,
                   int depth);

static char *joined(const char *left, const char *right)
{
    return xformat("%s%s%s", left, *left && *right ? " " : "", right);
}

static char *spell_named(const struct hp_type *type, const char *qualifiers, const char *declarator)
{
    const struct hp_type_info *info = type_as_declared(type);
    const char *unnamed = info->kind == HP_TYPE_VOID ? "void" : info->keyword ? "{...}" : "?";
    AUTO_FREE char *name = joined(info->keyword ?: "", type_full_name(type) ?: unnamed);
    AUTO_FREE char *qualified = joined(qualifiers, name);

    return joined(qualified, declarator);
}

/* NOLINTBEGIN(misc-no-recursion): types nest, as far as DEEPEST_TYPE. */
static char *spell_parameters(const struct hp_type *function, int depth)
{
    AUTO_BUFFER struct buffer list = {0};

    array_each (parameter, type_own_members(function)) {
        /* Each parameter may be a function's type again, so this goes less deep. */
        AUTO_FREE char *text = type_as_declared(parameter->type)->kind == HP_TYPE_VOID
                                   ? xstrdup("...")
                                   : spell(parameter->type, "", "", depth + DEEPEST_TYPE / 4);

        buffer_printf(&list, "%s%s", list.size ? ", " : "", text);
    }
    return xformat("(%s)", list.size ? list.bytes : "void");
}

/* A declarator is built from the name outwards. `qualifiers` wait for what they belong to. */
static char *spell(const struct hp_type *type, const char *qualifiers, const char *declarator,
                   int depth)
{
    const struct hp_type_info *info = type_as_declared(type);
    bool is_pointer = info->kind == HP_TYPE_POINTER || info->kind == HP_TYPE_MEMBER_POINTER;

    if (depth >= DEEPEST_TYPE)
        return joined("...", declarator);
    if (info->kind == HP_TYPE_QUALIFIED) {
        /* gcc qualifies both an array and its elements. */
        const char *added =
            info->keyword && !strstr(qualifiers, info->keyword) ? info->keyword : "";
        AUTO_FREE char *more = joined(qualifiers, added);

        return spell(info->target, more, declarator, depth + 1);
    }
    /* Go names a pointer as it writes it, which C does not. */
    if (is_pointer && (!info->name || *info->name == '*')) {
        AUTO_FREE char *inner = joined(qualifiers, declarator);
        AUTO_FREE char *outer = info->owner
                                    ? xformat("%s::*%s", type_full_name(info->owner) ?: "?", inner)
                                    : xformat("%s%s", info->keyword ?: "*", inner);
        int target = type_unqualified(info->target)->kind;
        AUTO_FREE char *bound =
            xformat(target == HP_TYPE_ARRAY || target == HP_TYPE_FUNCTION ? "(%s)" : "%s", outer);

        return spell(info->target, "", bound, depth + 1);
    }
    if (info->kind == HP_TYPE_ARRAY) {
        AUTO_FREE char *outer = xformat("%s[%.0u]", declarator, info->count);

        return spell(info->target, qualifiers, outer, depth + 1);
    }
    if (info->kind == HP_TYPE_FUNCTION && !info->name) {
        AUTO_FREE char *parameters = spell_parameters(type, depth);
        AUTO_FREE char *outer = xformat("%s%s", declarator, parameters);

        return spell(info->target, "", outer, depth + 1);
    }
    return spell_named(type, qualifiers, declarator);
}
/* NOLINTEND(misc-no-recursion) */

char *spell_declaration(const struct hp_type *type, const char *name)
{
    return spell(type, "", name, 0);
}
