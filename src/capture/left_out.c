#include "capture/left_out.h"

#include "base/log.h"
#include "capture/proc.h"

left_out_list left_out_find(const struct target *target)
{
    left_out_list children = {0};

    if (target->children)
        return children;

    AUTO_ARRAY int_list pids = target_descendants(target);
    array_each (pid, &pids)
        array_push(&children, (struct process_time){*pid, proc_cpu_ticks(*pid)});
    return children;
}

void left_out_explain(const left_out_list *children)
{
    array_each (child, children) {
        if (proc_cpu_ticks(child->pid) == child->ticks)
            continue;
        log_notice("there were no samples, but the target's descendant %d was running; -p leaves "
                   "out those that started earlier, unless you add --children",
                   child->pid);
        return;
    }
}
