/* Lists the user registers that each thread saved when it last entered the kernel. */
#include "bpf/load/task_ids.h"
#include "threads/saved_state.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* A kernel stack has this size unless the kernel was built for debugging. The reader checks. */
#define USUAL_KERNEL_STACK (16 << 10)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct thread_struct___saved {
    unsigned long fsbase; /* on x86-64 */
    struct {
        unsigned long tp_value; /* on aarch64 */
    } uw;
};

struct task_struct___saved {
    struct thread_struct___saved thread;
    void *stack;
    unsigned long nvcsw, nivcsw;
};

struct pt_regs___saved {
};
#pragma clang attribute pop

/* The registers end the kernel's stack. The helper that knows where came with Linux 5.15. */
static const void *registers_of(struct task_struct *task)
{
    if (bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_task_pt_regs))
        return (const void *)bpf_task_pt_regs(task); /* NOLINT(performance-no-int-to-ptr) */

    const char *stack = BPF_CORE_READ((struct task_struct___saved *)task, stack);
    return stack + USUAL_KERNEL_STACK - bpf_core_type_size(struct pt_regs___saved);
}

SEC("iter/task")
int list_saved(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    const struct task_struct___saved *counts = (void *)task;
    struct saved_thread saved = {0};

    if (!task)
        return 0;
    saved.tid = tid_in_own_namespace(task);
    saved.kernel_tid = task->pid;
    saved.switches = BPF_CORE_READ(counts, nvcsw) + BPF_CORE_READ(counts, nivcsw);
    if (bpf_core_field_exists(counts->thread.fsbase))
        saved.thread_pointer = BPF_CORE_READ(counts, thread.fsbase);
    else
        saved.thread_pointer = BPF_CORE_READ(counts, thread.uw.tp_value);

    __u32 size = bpf_core_type_size(struct pt_regs___saved);
    bpf_probe_read_kernel(saved.words, size < sizeof(saved.words) ? size : sizeof(saved.words),
                          registers_of(task));
    bpf_seq_write(context->meta->seq, &saved, sizeof(saved));
    return 0;
}
