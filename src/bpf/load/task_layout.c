#include "bpf/load/task_layout.h"

#include "probe/abi.h"
#include "types/kernel.h"

static int32_t offset_of(const struct hp_type *type, const char *name, int32_t fallback)
{
    const struct hp_member *member = type_find_member(type, name);

    return member ? (int32_t)member->bit_offset / 8 : fallback;
}

const struct hp_task_layout *task_layout(void)
{
    static struct hp_task_layout layout;

    if (layout.pid)
        return &layout;

    AUTO_KERNEL_TYPES struct kernel_types types = {0};
    const struct hp_type *task = kernel_types_find(&types, "task_struct", BTF_KINDS(STRUCT)).type;
    const struct hp_member *info = type_find_member(task, "thread_info"); /* which comes first */

    layout = (struct hp_task_layout){
        .pid = offset_of(task, "pid", 0),
        .tgid = offset_of(task, "tgid", 0),
        .comm = offset_of(task, "comm", 0),
        .compat = offset_of(info ? info->type : NULL, ABI_COMPAT_MEMBER, ABI_COMPAT_OFFSET),
    };
    layout.is_whole = layout.pid && layout.tgid && layout.comm;
    return &layout;
}
