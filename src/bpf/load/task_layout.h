/* The little about the kernel's types that every run with BPF needs. */
#pragma once

#include "bpf/kernel/surface.h"

/*
 * libbpf would index all of the kernel's BTF to find these, which takes longer than the rest of a
 * short run.
 */
const struct hp_task_layout *task_layout(void);

static inline bool task_layout_is_whole(const struct hp_task_layout *layout)
{
    return layout->pid && layout->tgid && layout->comm;
}
