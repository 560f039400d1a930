#include "bpf/maps/unpreempted.h"

#include <errno.h>
#include <sched.h>

#include "bpf/base/features.h"

bool cpu_hold(void)
{
    return bpf_features()->preempts && sched_getscheduler(0) == SCHED_OTHER &&
           sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1}) == 0;
}

void cpu_release(const bool *is_held)
{
    int error = errno;

    if (*is_held)
        sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
    errno = error;
}
