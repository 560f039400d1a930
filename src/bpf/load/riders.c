#include "bpf/load/riders.h"

#include <bpf/bpf.h>
#include <unistd.h>

#include "base/log.h"
#include "bpf/load/skips.h"

#define MOVE(to, value)                                                      \
    {                                                                        \
        .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = (to), .imm = (value) \
    }
#define COPY(to, from)                                                          \
    {                                                                           \
        .code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = (to), .src_reg = (from) \
    }
#define MAP(to, fd)                                        \
    {BPF_LD | BPF_DW, to, BPF_PSEUDO_MAP_FD, .imm = (fd)}, \
    {                                                      \
        0                                                  \
    }
#define CALL(helper)                                         \
    {                                                        \
        .code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_##helper \
    }

int riders_program_type(enum hp_rider_kind kind)
{
    return kind == HP_RIDER_ON_SAMPLES ? BPF_PROG_TYPE_PERF_EVENT
           : kind == HP_RIDER_ON_PROBE ? BPF_PROG_TYPE_KPROBE
                                       : BPF_PROG_TYPE_TRACEPOINT;
}

static int open_slot(struct riders *riders, enum hp_rider_kind kind)
{
    int fd = riders->slots[kind]
                 ?: bpf_map_create(BPF_MAP_TYPE_PROG_ARRAY, "hp_rider", sizeof(uint32_t),
                                   sizeof(uint32_t), 1, NULL);

    if (fd < 0)
        return fail_errno("cannot make a slot for unwinding in the kernel");
    riders->slots[kind] = fd;
    return 0;
}

int riders_start(struct riders *riders, enum hp_rider_kind kind, int program)
{
    if (open_slot(riders, kind))
        return -1;
    if (bpf_map_update_elem(riders->slots[kind], &(uint32_t){0}, &program, BPF_ANY))
        return fail_errno("cannot put the unwinder in its place");
    riders->have_started = true;
    return 0;
}

static int load(enum hp_rider_kind kind, int slot_fd, int runs_fd)
{
    const struct bpf_insn code[] = {
        COPY(BPF_REG_6, BPF_REG_1),
        {.code = BPF_ST | BPF_MEM | BPF_W, .dst_reg = BPF_REG_10, .off = -4},
        COPY(BPF_REG_2, BPF_REG_10),
        {.code = BPF_ALU64 | BPF_ADD, .dst_reg = BPF_REG_2, .imm = -4},
        MAP(BPF_REG_1, runs_fd),
        CALL(map_lookup_elem),
        {.code = BPF_JMP | BPF_JEQ | BPF_K, .dst_reg = BPF_REG_0, .off = 2},
        MOVE(BPF_REG_1, 1),
        {.code = BPF_STX | BPF_ATOMIC | BPF_DW, .dst_reg = BPF_REG_0, .src_reg = BPF_REG_1},
        COPY(BPF_REG_1, BPF_REG_6),
        /* A program that counts no runs starts here. */
        MAP(BPF_REG_2, slot_fd),
        MOVE(BPF_REG_3, 0),
        CALL(tail_call),
        MOVE(BPF_REG_0, 1),
        {.code = BPF_JMP | BPF_EXIT},
    };
    size_t first = runs_fd ? 0 : COUNT_OF(code) - 6;

    return bpf_prog_load(riders_program_type(kind), "hp_rider", "Dual MIT/GPL", code + first,
                         COUNT_OF(code) - first, NULL);
}

int riders_add(struct riders *riders, enum hp_rider_kind kind, const struct sampler *sampler)
{
    struct rider rider = {.sampler = sampler};

    if (open_slot(riders, kind))
        return -1;
    /* A relay counts its own skips, and a uprobe has none. */
    if (kind == HP_RIDER_ON_SAMPLES && sampler_is_frequent(sampler))
        rider.runs_fd = runs_create();
    rider.program_fd = load(kind, riders->slots[kind], rider.runs_fd);
    array_push(&riders->list, rider);
    return rider.program_fd < 0 ? fail_errno("cannot unwind in the kernel") : rider.program_fd;
}

uint64_t riders_count_skips(const struct riders *riders)
{
    uint64_t skips = 0;

    array_each (rider, &riders->list) {
        if (rider->runs_fd > 0 && rider->program_fd > 0) {
            uint64_t count = sampler_count(rider->sampler);

            skips += count - MIN(runs_read(rider->runs_fd), count);
        }
    }
    return skips;
}

static void close_if_open(int fd)
{
    if (fd > 0)
        close(fd);
}

void riders_free(struct riders *riders)
{
    for (int kind = 0; kind < HP_RIDER_KINDS; kind++)
        close_if_open(riders->slots[kind]);
    array_each (rider, &riders->list) {
        close_if_open(rider->program_fd);
        close_if_open(rider->runs_fd);
    }
    array_free(&riders->list);
}
