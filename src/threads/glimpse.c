#include "threads/glimpse.h"

#include <errno.h>
#include <sys/uio.h>

#include "base/files.h"
#include "base/system.h"
#include "capture/proc.h"

#define ATTEMPTS 4
/* A copy cannot tell where a stack ends, and a goroutine's lies in the middle of the heap. */
#define COPY_SIZE (64 << 10)

static bool read_status(struct glimpse *glimpse, int tid)
{
    static const char STATE[] = "\nState:\t";
    AUTO_FREE char *status = file_read_text("/proc/%d/task/%d/status", tid, tid);
    const char *state = status ? strstr(status, STATE) : NULL;

    *glimpse = (struct glimpse){.tid = tid, .syscall = NO_SYSCALL};
    if (!state)
        return false;
    glimpse->state = state[strlen(STATE)];
    glimpse->pid = (int)system_status_number(status, "Tgid", 0);
    glimpse->inner_tid = (int)system_status_number(status, "NSpid", tid);
    glimpse->switches = system_status_number(status, "voluntary_ctxt_switches", 0) +
                        system_status_number(status, "nonvoluntary_ctxt_switches", 0);
    return true;
}

bool glimpse_take_state(struct glimpse *glimpse, int tid)
{
    if (!read_status(glimpse, tid))
        return false;
    proc_read_comm(glimpse->pid, tid, glimpse->comm);
    return true;
}

bool glimpse_is_current(const struct glimpse *glimpse)
{
    struct glimpse now;

    return read_status(&now, glimpse->tid) && now.state == glimpse->state &&
           now.switches == glimpse->switches;
}

size_t glimpse_read(const struct glimpse *glimpse, uint64_t address, void *bytes, size_t size)
{
    struct iovec here = {bytes, size};
    struct iovec there = {(void *)address, size}; /* NOLINT(performance-no-int-to-ptr) */
    ssize_t count = process_vm_readv(glimpse->tid, &here, 1, &there, 1, 0);

    return MAX(count, 0);
}

static void copy_stack(struct glimpse *glimpse)
{
    AUTO_FREE char *room = xrealloc(NULL, COPY_SIZE);

    buffer_append(&glimpse->stack, room, glimpse_read(glimpse, glimpse->sp, room, COPY_SIZE));
    glimpse->is_stack_cut = glimpse->stack.size == COPY_SIZE;
}

/* The file has "NUMBER ARGUMENT... SP PC", or "-1 SP PC" outside a call, or "running". */
static bool read_registers(struct glimpse *glimpse)
{
    AUTO_FREE char *text = file_read_text("/proc/%d/task/%d/syscall", glimpse->pid, glimpse->tid);
    char *rest = text;

    glimpse->is_refused = !text && (errno == EACCES || errno == EPERM);
    if (!text)
        return true;
    glimpse->syscall = strtol(text, &rest, 10);
    if (rest == text)
        return false;
    for (size_t i = 0; glimpse->syscall >= 0 && i < COUNT_OF(glimpse->arguments); i++)
        glimpse->arguments[i] = strtoull(rest, &rest, 16);
    glimpse->sp = strtoull(rest, &rest, 16);
    glimpse->pc = strtoull(rest, &rest, 16);
    if (glimpse->syscall < 0 || !glimpse->pc)
        glimpse->syscall = NO_SYSCALL;
    return true;
}

static void read_kernel_stack(struct glimpse *glimpse)
{
    glimpse->kernel_stack = file_read_text("/proc/%d/task/%d/stack", glimpse->pid, glimpse->tid);
    if (glimpse->kernel_stack)
        return;

    AUTO_FREE char *name = file_read_text("/proc/%d/task/%d/wchan", glimpse->pid, glimpse->tid);
    glimpse->wchan = name && *name && *name != '0' ? xstrdup(name) : NULL;
}

/* False if the thread has moved meanwhile. */
static bool read_wait(struct glimpse *glimpse)
{
    if (!read_registers(glimpse))
        return false;
    if (glimpse->pc)
        copy_stack(glimpse);
    read_kernel_stack(glimpse);
    return glimpse_is_current(glimpse);
}

bool glimpse_take(struct glimpse *glimpse, int tid)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (!glimpse_take_state(glimpse, tid))
            return false;
        if (!glimpse_is_blocked(glimpse) || read_wait(glimpse))
            return true;
        glimpse_free(glimpse);
    }
    if (!glimpse_take_state(glimpse, tid))
        return false;
    if (glimpse_is_blocked(glimpse))
        glimpse->state = 'R';
    return true;
}

void glimpse_free(struct glimpse *glimpse)
{
    buffer_free(&glimpse->stack);
    free(glimpse->kernel_stack);
    free(glimpse->wchan);
}
