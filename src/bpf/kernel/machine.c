#include "bpf/kernel/machine.h"

#include <bpf/btf.h>
#include <errno.h>
#include <fnmatch.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/own_code.h"
#include "base/system.h"
#include "bpf/base/features.h"
#include "bpf/kernel/sites.h"
#include "bpf/load/task_layout.h"
#include "bpf/maps/unpreempted.h"

#define USUAL_RING_SIZE (4 << 20)

static struct hp_registers describe_registers(void)
{
    static const int compat_registers[] = {ABI_COMPAT_REGISTERS};
    struct hp_registers registers = {.ip = abi_register_offset(ABI_PC_REGISTER),
                                     .syscall_number = ABI_SYSCALL_NUMBER_OFFSET,
                                     .pair_alignment = ABI_COMPAT_PAIR_ALIGNMENT};

    for (int i = 0; i < ABI_ARGUMENTS; i++) {
        registers.syscall_arguments[i] = abi_register_offset(abi_syscall_register(i));
        registers.compat_arguments[i] = abi_register_offset(compat_registers[i]);
    }
    return registers;
}

struct machine *machine_new(const struct target *target, struct target_maps maps,
                            struct skips *skips, struct call_ring *ring, size_t ring_size)
{
    const struct bpf_features *features = bpf_features();
    struct hp_map *globals = hp_map_create(&(struct hp_map_request){
        .name = "hp_globals",
        .type = BPF_MAP_TYPE_ARRAY,
        .key_size = sizeof(uint32_t),
        .value_size = HP_GLOBAL_WORDS * sizeof(uint64_t),
        .max_entries = 1,
        .flags = BPF_F_MMAPABLE,
    });

    if (!globals)
        return NULL;

    struct machine *machine = xzalloc(sizeof(*machine));
    machine->target = target;
    machine->ring = ring;
    machine->skips = skips;
    machine->shared = (struct hp_machine){
        .globals = globals,
        .target_kind = target->cgroup_path       ? HP_TARGET_CGROUP
                       : target_is_tasks(target) ? HP_TARGET_TASKS
                                                 : HP_TARGET_ALL,
        .scope_fd = maps.scope,
        .tasks_fd = maps.tasks,
        .group_fd = maps.group,
        .verdict_fd = maps.verdict,
        .cpu_count = libbpf_num_possible_cpus(),
        .ring_size = ring_size ?: USUAL_RING_SIZE,
        .pid_namespace = system_pid_namespace(),
        .registers = describe_registers(),
        .task = task_layout(),
        .compat_flag = ABI_COMPAT_FLAG,
        /* Each helper that this spares costs a return, which mitigations make slow. */
        .reads_task = features->reads_task && task_layout()->is_whole,
        .allocates = features->allocates,
        .exchanges = features->exchanges,
        .has_loops = features->has_loops,
        .mixes_calls = features->mixes_calls,
        .preempts_syscalls = features->preempts_syscalls,
    };
    return machine;
}

void machine_detach(struct machine *machine)
{
    machine->has_ended = true;
    sites_detach(machine, machine->sites.items, machine->sites.count);
}

void machine_free(struct machine *machine)
{
    if (!machine)
        return;
    machine_detach(machine);
    while (machine->sites.count)
        hp_sites_free(&machine->shared, machine->sites.items[0]);
    array_free(&machine->sites);
    array_free(&machine->chains);
    tutor_close(&machine->tutor);
    hp_map_close(machine->shared.globals);
    free(machine);
}

volatile uint64_t *machine_switch(const struct machine *machine)
{
    return (volatile uint64_t *)hp_map_memory(machine->shared.globals);
}

int hp_machine_ring(struct hp_machine *machine)
{
    OWN_CODE;
    return call_ring_open(machine_of(machine)->ring, machine->ring_size);
}

int32_t hp_register_offset(int32_t number)
{
    return (unsigned)number < arch_registers(ARCH_NAME)->count ? abi_register_offset(number)
                                                               : HP_NO_REGISTER;
}

const struct hp_unwinder *hp_machine_unwinder(struct hp_machine *machine)
{
    OWN_CODE;
    struct tutor *tutor = &machine_of(machine)->tutor;

    return tutor_open(tutor) ? NULL : &tutor->unwinder;
}

int hp_slot_set(const struct hp_map *programs, uint32_t index, int32_t program)
{
    OWN_CODE;
    if (program < 0)
        return bpf_map_delete_elem(hp_map_fd(programs), &index);
    return bpf_map_update_elem(hp_map_fd(programs), &index, &program, BPF_ANY)
               ? fail_errno("cannot put the hook's program in its place")
               : 0;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the builtin writes to it */
void hp_publish(int64_t *word, int64_t value)
{
    OWN_CODE;
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
}

bool hp_frames_settle(const struct hp_map *frames)
{
    OWN_CODE;
    uint64_t deadline = clock_now() + MILLISECOND;

    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    for (size_t i = 0; i < frames->max_entries; i++) {
        const uint64_t *claims = (const void *)(hp_map_memory(frames) + i * frames->value_size);

        while (__atomic_load_n(claims, __ATOMIC_ACQUIRE)) {
            if (clock_now() > deadline)
                return false;
            sched_yield();
        }
    }
    return true;
}

/* Programs are RCU readers, and the kernel lets a grace period pass when a map of maps changes. */
void machine_quiesce(void)
{
    AUTO_CLOSE int inner = bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, 4, 4, 1, NULL);
    LIBBPF_OPTS(bpf_map_create_opts, options, .inner_map_fd = inner);
    AUTO_CLOSE int outer = bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, NULL, 4, 4, 1, &options);
    UNPREEMPTED;

    bpf_map_update_elem(outer, &(uint32_t){0}, &inner, BPF_ANY);
}

void hp_programs_quiesce(void)
{
    OWN_CODE;
    machine_quiesce();
}

bool hp_task_exists(int32_t tid)
{
    OWN_CODE;
    return kill(tid, 0) == 0 || errno != ESRCH;
}

bool hp_glob_matches(const char *glob, const char *text)
{
    OWN_CODE;
    return fnmatch(glob, text, 0) == 0;
}
