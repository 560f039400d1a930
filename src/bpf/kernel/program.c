/* Hands the kernel a program that lua/hookperf/kernel has compiled. */
#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/own_code.h"
#include "base/text.h"
#include "bpf/kernel/surface.h"

#define VERIFIER_LOG_SIZE (64 << 20)
#define VERIFIER_LOG_SHOWN 2000

/* The kernel learns only from BTF that a function is global. The program itself comes first. */
static struct btf *describe_functions(const char *name, const struct hp_function *functions,
                                      int32_t count, struct bpf_func_info *infos)
{
    struct btf *btf = btf__new_empty();
    int word = btf__add_int(btf, "long", sizeof(int64_t), BTF_INT_SIGNED);
    int prototype = btf__add_func_proto(btf, word);

    btf__add_func_param(btf, "frame", word);
    infos[0].type_id = btf__add_func(btf, name, BTF_FUNC_STATIC, prototype);
    for (int i = 1; i <= count; i++) {
        infos[i].insn_off = functions[i - 1].start;
        infos[i].type_id = functions[i - 1].is_global
                               ? btf__add_func(btf, "hp_loop", BTF_FUNC_GLOBAL, prototype)
                               : btf__add_func(btf, "hp_routine", BTF_FUNC_STATIC, prototype);
    }
    btf__load_into_kernel(btf);
    return btf;
}

static int load(int32_t type, const char *name, const void *instructions, int32_t count,
                struct bpf_prog_load_opts *options)
{
    /* The helpers that read memory are only for programs under a licence that the GPL admits. */
    static const char licence[] = "Dual MIT/GPL";
    int fd = bpf_prog_load(type, name, licence, instructions, count, options);

    if (fd >= 0)
        return fd;
    if (errno == EPERM || errno == ENOMEM || errno == EMFILE)
        return fail_errno("the kernel takes no more programs");

    AUTO_FREE char *log = xzalloc(VERIFIER_LOG_SIZE);

    fail("the kernel refuses what this compiles to (%m), which is a bug in hookperf; please report "
         "it, with what -v prints");
    options->log_buf = log;
    options->log_size = VERIFIER_LOG_SIZE;
    options->log_level = 1;
    hp_program_close(bpf_prog_load(type, name, licence, instructions, count, options));

    AUTO_FREE char *lines = indent_lines(log + strlen(log) - MIN(strlen(log), VERIFIER_LOG_SHOWN));
    log_detail("the verifier's log ends:\n  %s", lines);
    return -1;
}

int hp_program_load(int32_t type, const char *name, const void *instructions, int32_t count,
                    const struct hp_function *functions, int32_t function_count)
{
    OWN_CODE;
    LIBBPF_OPTS(bpf_prog_load_opts, options);

    if (type == HP_PROGRAM_ON_LINK) {
        type = BPF_PROG_TYPE_KPROBE;
        options.expected_attach_type = BPF_TRACE_KPROBE_MULTI;
    }
    if (function_count == 0)
        return load(type, name, instructions, count, &options);

    AUTO_FREE struct bpf_func_info *infos = xzalloc((function_count + 1) * sizeof(*infos));
    struct btf *btf = describe_functions(name, functions, function_count, infos);

    options.prog_btf_fd = btf__fd(btf);
    options.func_info = infos;
    options.func_info_cnt = function_count + 1;
    options.func_info_rec_size = sizeof(*infos);

    int fd = btf__fd(btf) < 0 ? fail_errno("the kernel takes no types for a hook's loops")
                              : load(type, name, instructions, count, &options);
    btf__free(btf);
    return fd;
}

void hp_program_close(int32_t fd)
{
    OWN_CODE;
    if (fd >= 0)
        close(fd);
}
