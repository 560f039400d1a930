#include "capture/existing.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>

#include "base/files.h"

/* The kernel's own limit for one program. */
#define MAX_FUNCTIONS 256

struct program {
    struct bpf_prog_info info;
    uint64_t starts[MAX_FUNCTIONS];
    uint32_t lengths[MAX_FUNCTIONS];
    uint8_t tags[MAX_FUNCTIONS][BPF_TAG_SIZE];
    struct bpf_func_info types[MAX_FUNCTIONS];
};

static int read_program(uint32_t id, struct program *program)
{
    AUTO_CLOSE int fd = bpf_prog_get_fd_by_id(id);
    uint32_t size = sizeof(program->info);

    program->info = (struct bpf_prog_info){
        .nr_jited_ksyms = MAX_FUNCTIONS,
        .jited_ksyms = (uintptr_t)program->starts,
        .nr_jited_func_lens = MAX_FUNCTIONS,
        .jited_func_lens = (uintptr_t)program->lengths,
        .nr_prog_tags = MAX_FUNCTIONS,
        .prog_tags = (uintptr_t)program->tags,
        .nr_func_info = MAX_FUNCTIONS,
        .func_info_rec_size = sizeof(*program->types),
        .func_info = (uintptr_t)program->types,
    };
    /* The kernel clears the pointer when it hides the addresses. */
    if (fd < 0 || bpf_obj_get_info_by_fd(fd, &program->info, &size) || !program->info.jited_ksyms)
        return -1;
    return 0;
}

/* As in /proc/kallsyms. */
static void append_name(struct buffer *name, const struct program *program, const struct btf *btf,
                        uint32_t function)
{
    const struct btf_type *type = btf && function < program->info.nr_func_info
                                      ? btf__type_by_id(btf, program->types[function].type_id)
                                      : NULL;
    const char *own = type ? btf__name_by_offset(btf, type->name_off) : program->info.name;

    buffer_printf(name, "bpf_prog_");
    for (int i = 0; i < BPF_TAG_SIZE; i++)
        buffer_printf(name, "%02x", program->tags[function][i]);
    if (own && *own)
        buffer_printf(name, "_%s", own);
}

static void encode_program(const struct encoder *encoder, const struct program *program)
{
    const struct bpf_prog_info *info = &program->info;
    struct btf *btf = info->btf_id ? btf__load_from_kernel_by_id(info->btf_id) : NULL;

    for (uint32_t i = 0; i < MIN(info->nr_jited_ksyms, MAX_FUNCTIONS); i++) {
        AUTO_BUFFER struct buffer name = {0};
        uint64_t start = program->starts[i];

        append_name(&name, program, btf, i);

        struct dso dso = {.path = name.bytes, .ksymbol_type = PERF_RECORD_KSYMBOL_TYPE_BPF};
        if (program->lengths[i])
            encode_mapping(encoder, KERNEL_PID,
                           &(struct mapping){start, start + program->lengths[i], 0, &dso});
    }
    btf__free(btf);
}

void existing_encode_bpf(const struct encoder *encoder)
{
    for (uint32_t id = 0; bpf_prog_get_next_id(id, &id) == 0;) {
        struct program program = {0};

        if (read_program(id, &program) == 0)
            encode_program(encoder, &program);
    }
}
