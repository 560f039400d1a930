#include "cli/list_types.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "base/printable.h"
#include "probe/binary.h"
#include "types/kernel.h"
#include "types/spelling.h"

#define COMMENT_COLUMN 56

/* Frees `text`. */
static int print_text(char *text)
{
    AUTO_FREE char *shown = printable_copy(text);

    free(text);
    return printf("%s", shown);
}

static void print_offset(const struct hp_member *member, int column)
{
    printf("%*s /* at %u", MAX(COMMENT_COLUMN - column, 0), "", member->bit_offset / 8);
    if (member->bits)
        printf(", bit %u", member->bit_offset % 8);
    if (member->within)
        print_text(xformat(" in virtual %s", type_full_name(member->within->type) ?: "base"));
    fputs(" */", stdout);
}

static void print_members(const struct hp_type *type, bool with_layout)
{
    array_each (member, hp_type_members(type)) {
        int column = printf("    ");

        column += print_text(spell_declaration(member->type, member->name));
        column += member->bits ? printf(" : %u;", member->bits) : printf(";");
        if (with_layout)
            print_offset(member, column);
        putchar('\n');
    }
}

static void print_constants(const struct hp_type *type)
{
    array_each (constant, type_own_members(type)) {
        print_text(xformat("    %s", constant->name));
        printf(hp_type_describe(type)->is_signed ? " = %" PRId64 ",\n" : " = %" PRIu64 ",\n",
               constant->value);
    }
}

static int print_type(const struct hp_type *type, const char *text, bool with_layout)
{
    const struct hp_type_info *info = hp_type_describe(type);

    if (!type)
        return -1;
    if (info->is_incomplete)
        return fail("'%s' is only declared, or is defined in several ways, so it has no members",
                    text);
    if (info->kind == HP_TYPE_STRUCT || info->kind == HP_TYPE_ENUM) {
        print_text(xformat("%s {", text));
        putchar('\n');
        if (info->kind == HP_TYPE_STRUCT)
            print_members(type, with_layout);
        else
            print_constants(type);
        putchar('}');
    } else if (type_as_declared(type)->kind == HP_TYPE_TYPEDEF) {
        fputs("typedef ", stdout);
        print_text(spell_declaration(type_as_declared(type)->target, text));
        putchar(';');
    } else {
        print_text(spell_declaration(type, ""));
    }
    if (with_layout)
        printf(" /* size %u */", info->size);
    putchar('\n');
    return 0;
}

static int print_matches(struct btf_types *types, const char *glob)
{
    unsigned kinds = type_without_keyword(glob) == glob ? BTF_KINDS(STRUCT) : btf_kinds_of(glob);
    const char *name;
    int count = 0;

    for (uint32_t id = 0; (id = btf_types_next(types, id, kinds, &name));) {
        if (fnmatch(type_without_keyword(glob), name, 0) == 0)
            count +=
                printf("%s %s\n", hp_type_describe(btf_types_get(types, id))->keyword, name) > 0;
    }
    return count ? 0 : fail("no struct of the kernel's matches '%s'", glob);
}

static int list_kernel_types(const char *text, bool with_layout)
{
    AUTO_KERNEL_TYPES struct kernel_types types = {0};

    if (!kernel_types_base(&types))
        return -1;
    if (strpbrk(text, "*?["))
        return print_matches(types.base, text);
    return print_type(kernel_types_parse(&types, text), text, with_layout);
}

int list_types(const char *text, const char *program, bool with_layout)
{
    struct binary binary;
    bool is_ambiguous = false;

    if (!program)
        return list_kernel_types(text, with_layout);

    int result =
        binary_open(&binary, program)
            ?: print_type(binary_find_type(&binary, text, 0, &is_ambiguous), text, with_layout);

    if (is_ambiguous)
        log_notice("other source files define '%s' in another way; this is the first", text);
    binary_close(&binary);
    return result;
}
