/* The little about the kernel's types that every run with BPF needs. */
#pragma once

#include "bpf/kernel/surface.h"

const struct hp_task_layout *task_layout(void);

static inline bool task_layout_is_whole(const struct hp_task_layout *layout)
{
    return layout->pid && layout->tgid && layout->comm;
}
