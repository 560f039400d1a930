#include "bpf/load/perfhooks.h"

#include <bpf/bpf.h>
#include <string.h>

#include "base/text.h"

#define START_SECTION "perfhook:record_start"
#define END_SECTION "perfhook:record_end"

/* All that the kernel allows, so that a member which a later header adds reads as zero. */
union context {
    uint64_t words[12];
    struct perfhook_result result;
};

static bool is_perfhook(const struct bpf_program *program)
{
    return starts_with(bpf_program__section_name(program), "perfhook:");
}

static bool is_in(const struct bpf_program *program, const char *section)
{
    return strcmp(bpf_program__section_name(program), section) == 0;
}

int perfhooks_prepare(struct bpf_object *object)
{
    struct bpf_program *program;

    bpf_object__for_each_program (program, object) {
        if (!is_perfhook(program))
            continue;
        if (!is_in(program, START_SECTION) && !is_in(program, END_SECTION))
            return fail("program '%s' is in \"%s\"; the points for programs are " START_SECTION
                        " and " END_SECTION,
                        bpf_program__name(program), bpf_program__section_name(program));
        /* It runs on request as a `syscall` program does, but may use every type of map. */
        bpf_program__set_type(program, BPF_PROG_TYPE_RAW_TRACEPOINT);
        bpf_program__set_autoattach(program, false);
    }
    return 0;
}

static int run(const struct bpf_program *program, const union context *context, int *returned)
{
    LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = context, .ctx_size_in = sizeof(*context));

    if (bpf_prog_test_run_opts(bpf_program__fd(program), &options))
        return fail("cannot run program '%s' of %s: %m; that takes Linux 5.10 or later",
                    bpf_program__name(program), bpf_program__section_name(program));
    *returned = (int)options.retval;
    return 0;
}

int perfhooks_run_start(const struct bpf_object *object)
{
    struct bpf_program *program;
    int returned = 0;

    bpf_object__for_each_program (program, object) {
        if (!bpf_program__autoload(program) || !is_in(program, START_SECTION))
            continue;
        if (run(program, &(union context){0}, &returned))
            return -1;
        if (returned)
            return fail("program '%s' in " START_SECTION " returned %d, which cancels the run",
                        bpf_program__name(program), returned);
    }
    return 0;
}

int perfhooks_run_end(const struct bpf_object *object, const struct perfhook_result *result)
{
    struct bpf_program *program;
    union context context = {0};
    int ignored;

    context.result = *result;
    bpf_object__for_each_program (program, object) {
        if (bpf_program__autoload(program) && is_in(program, END_SECTION) &&
            run(program, &context, &ignored))
            return -1;
    }
    return 0;
}
