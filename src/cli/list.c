#include <bpf/btf.h>
#include <fnmatch.h>
#include <stdio.h>

#include "base/log.h"
#include "base/printable.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/list_events.h"
#include "probe/binary.h"
#include "probe/btf.h"
#include "probe/dwarf.h"
#include "probe/fetch.h"
#include "probe/spelling.h"
#include "script/points.h"
#include "script/tools.h"

#define EXIT_NOTHING_FOUND 1

static const char usage[] =
    "Usage: hookperf list events [-v] [PATTERN]   events and probes; with -v, their fields\n"
    "       hookperf list types TYPE [BINARY]     a struct's members, in the kernel or a program\n"
    "       hookperf list hooks                   the tools\n"
    "       hookperf list points                  where hp.on can put a hook\n";

static int print_members(struct type_ref ref, const char *name)
{
    struct c_type type = type_describe(ref);

    if (type.kind != C_STRUCT)
        return fail("'%s' is no struct or union, so it has no members", name);

    AUTO_ARRAY c_members members = type_flat_members(&type);
    printf("%s {\n", name);
    array_each (member, &members) {
        AUTO_FREE char *declaration = spell_declaration(member->type, member->name);
        AUTO_FREE char *shown = printable_copy(declaration);

        if (*member->name)
            printf(member->bits ? "    %s : %u;\n" : "    %s;\n", shown, member->bits);
    }
    puts("}");
    return 0;
}

static int print_matching_structs(const struct btf *btf, const char *pattern)
{
    int count = 0;

    for (uint32_t id = 1; id < btf__type_cnt(btf); id++) {
        const struct btf_type *type = btf__type_by_id(btf, id);
        const char *name = btf__name_by_offset(btf, type->name_off);

        if (btf_is_struct(type) && *name && fnmatch(pattern, name, 0) == 0)
            count += printf("struct %s\n", name) > 0;
    }
    return count ? 0 : fail("no struct of the kernel's matches '%s'", pattern);
}

static int print_kernel_type(struct kernel_types *types, const char *text)
{
    const char *bare = text + (starts_with(text, "struct ") ? strlen("struct ") : 0);

    if (!kernel_types_base(types))
        return fail("the kernel has no BTF, so its types are unknown");
    if (strpbrk(bare, "*?["))
        return print_matching_structs(types->base, bare);

    struct type_ref type = kernel_types_parse(types, text);
    if (!type.reader)
        type = kernel_types_find_struct(types, bare);
    return type.reader ? print_members(type, text)
                       : fail("the kernel has no type '%s'; try a glob, as in '*%s*'", text, bare);
}

static int print_program_type(const struct binary *binary, const char *text)
{
    Dwarf *dwarf = binary_dwarf(binary, &(uint64_t){0});
    struct type_ref type;

    if (!dwarf)
        return fail("%s has no debugging information; build it with -g", binary->path);
    return die_find_type(dwarf, text, &type) ?: print_members(type, text);
}

static int list_type(const char *text, const char *program)
{
    struct kernel_types types = {0};
    struct binary binary = {0};
    int result = program ? binary_open(&binary, program) ?: print_program_type(&binary, text)
                         : print_kernel_type(&types, text);

    binary_close(&binary);
    kernel_types_free(&types);
    return result;
}

static void list_points(void)
{
    for (const struct hp_point_info *point = hp_points; point < hp_points + HP_POINT_COUNT; point++)
        printf("%-13s %-9s %-10s %s\n", point->name, point->argument,
               point->breakable ? "breakable" : "", point->summary);
}

int command_list(int argc, char **argv)
{
    AUTO_ARRAY ARRAY(const char *) words = {0};
    bool is_verbose = false;
    int result = 0;

    for (int i = 2; i < argc; i++) {
        if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0)
            return fputs(usage, stdout) < 0;
        if (strcmp(argv[i], "-v") == 0 || strcmp(argv[i], "--verbose") == 0)
            is_verbose = true;
        else
            array_push(&words, argv[i]);
    }

    const char *what = words.count ? words.items[0] : "";
    if (strcmp(what, "events") == 0 && words.count <= 2) {
        result = list_events(words.count == 2 ? words.items[1] : "", is_verbose);
    } else if (strcmp(what, "types") == 0 && (words.count == 2 || words.count == 3)) {
        result = list_type(words.items[1], words.count == 3 ? words.items[2] : NULL);
    } else if (strcmp(what, "hooks") == 0 && words.count == 1) {
        tools_print_list("");
    } else if (strcmp(what, "points") == 0 && words.count == 1) {
        list_points();
    } else {
        fprintf(stderr, "hookperf: say what to list\n%s", usage);
        return EXIT_CANNOT_RUN;
    }
    return result && log_failure() ? EXIT_NOTHING_FOUND : 0;
}
