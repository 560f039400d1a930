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
#include "base/thread.h"
#include "bpf/kernel/surface.h"

#define VERIFIER_LOG_SIZE (64 << 20)
#define VERIFIER_LOG_SHOWN 2000
/* The verifier takes about 3 ms for so many instructions, and megabytes while it works. */
#define LONG_PROGRAM 1000
#define MOST_THREADS 4

struct hp_loading {
    enum bpf_prog_type type;
    char *name;
    ARRAY(struct bpf_insn) instructions;
    struct btf *btf;
    struct bpf_func_info *infos;
    struct bpf_prog_load_opts options;
    pthread_t thread;
    bool has_thread;
    int result; /* a descriptor, or minus an errno */
};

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

static void load(struct hp_loading *loading)
{
    /* The helpers that read memory are only for programs under a licence that the GPL admits. */
    static const char licence[] = "Dual MIT/GPL";

    loading->result =
        bpf_prog_load(loading->type, loading->name, licence, loading->instructions.items,
                      loading->instructions.count, &loading->options);
}

static atomic_int busy_threads;

static void *load_in_thread(void *loading)
{
    load(loading);
    busy_threads--;
    return NULL;
}

static bool start_thread(struct hp_loading *loading)
{
    if (++busy_threads <= MOST_THREADS &&
        thread_start(&loading->thread, "hookperf-verify", load_in_thread, loading) == 0)
        return true;
    busy_threads--;
    return false;
}

static int explain_refusal(struct hp_loading *loading)
{
    errno = -loading->result;
    if (errno == EPERM || errno == ENOMEM || errno == EMFILE)
        return fail_errno("the kernel takes no more programs");

    AUTO_FREE char *log = xzalloc(VERIFIER_LOG_SIZE);

    fail("the kernel refuses what this compiles to (%m), which is a bug in hookperf; please report "
         "it, with what -v prints");
    loading->options.log_buf = log;
    loading->options.log_size = VERIFIER_LOG_SIZE;
    loading->options.log_level = 1;
    load(loading);

    AUTO_FREE char *lines = indent_lines(log + strlen(log) - MIN(strlen(log), VERIFIER_LOG_SHOWN));
    log_detail("the verifier's log ends:\n  %s", lines);
    return -1;
}

struct hp_loading *hp_loading_start(int32_t type, const char *name, const void *instructions,
                                    int32_t count, const struct hp_function *functions,
                                    int32_t function_count)
{
    OWN_CODE;
    struct hp_loading *loading = xzalloc(sizeof(*loading));
    struct bpf_prog_load_opts *options = &loading->options;

    loading->type = type == HP_PROGRAM_ON_LINK ? BPF_PROG_TYPE_KPROBE : type;
    loading->name = xstrdup(name);
    loading->result = -1;
    for (int32_t i = 0; i < count; i++)
        array_push(&loading->instructions, ((const struct bpf_insn *)instructions)[i]);
    options->sz = sizeof(*options);
    if (type == HP_PROGRAM_ON_LINK)
        options->expected_attach_type = BPF_TRACE_KPROBE_MULTI;
    if (function_count) {
        options->func_info_cnt = function_count + 1;
        options->func_info_rec_size = sizeof(*loading->infos);
        options->func_info = loading->infos =
            xzalloc(options->func_info_cnt * sizeof(*loading->infos));
        loading->btf = describe_functions(name, functions, function_count, loading->infos);
        options->prog_btf_fd = btf__fd(loading->btf);
    }
    if (loading->btf && btf__fd(loading->btf) < 0) {
        fail_errno("the kernel takes no types for a hook's loops");
        hp_loading_free(loading);
        return NULL;
    }
    loading->has_thread = count >= LONG_PROGRAM && start_thread(loading);
    if (!loading->has_thread)
        load(loading);
    return loading;
}

static void join(struct hp_loading *loading)
{
    if (loading->has_thread)
        pthread_join(loading->thread, NULL);
    loading->has_thread = false;
}

int hp_loading_take(struct hp_loading *loading)
{
    OWN_CODE;
    join(loading);

    int fd = loading->result;

    if (fd < 0)
        return explain_refusal(loading);
    loading->result = -1;
    return fd;
}

void hp_loading_free(struct hp_loading *loading)
{
    OWN_CODE;
    join(loading);
    hp_program_close(loading->result);
    btf__free(loading->btf);
    array_free(&loading->instructions);
    free(loading->infos);
    free(loading->name);
    free(loading);
}

void hp_program_close(int32_t fd)
{
    OWN_CODE;
    if (fd >= 0)
        close(fd);
}
