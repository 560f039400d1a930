#include "run/process_memory.h"

#include <errno.h>
#include <sys/uio.h>

#include "base/files.h"
#include "base/memory.h"
#include "base/own_code.h"
#include "base/table.h"
#include "run/runtime_surface.h"

int64_t hp_process_read(int32_t pid, uint64_t address, void *bytes, size_t size)
{
    struct iovec here = {bytes, size};
    struct iovec there = {(void *)address, size}; /* NOLINT(performance-no-int-to-ptr) */
    ssize_t count = process_vm_readv(pid, &here, 1, &there, 1, 0);

    return count < 0 && errno != ESRCH ? 0 : count;
}

struct starts {
    uint64_t code, stack;
};

static struct starts starts_of(int pid)
{
    enum {
        STATE = 3,
        START_CODE = 26,
        START_STACK = 28
    };
    AUTO_FREE char *text = file_read_text("/proc/%d/stat", pid);
    char *rest = text ? strrchr(text, ')') : NULL;
    uint64_t fields[START_STACK + 1] = {0};

    for (int field = STATE; rest && field <= START_STACK && (rest = strchr(rest + 1, ' ')); field++)
        fields[field] = strtoull(rest, NULL, 10);
    return (struct starts){fields[START_CODE], fields[START_STACK]};
}

bool process_memory_is_refused(int pid)
{
    char byte;

    return hp_process_read(pid, 0, &byte, sizeof(byte)) == 0 && errno == EPERM;
}

/* Where its code and its stack start, which an exec chooses afresh. */
uint64_t hp_process_key(int32_t pid)
{
    OWN_CODE;
    struct starts starts = starts_of(pid);

    /* An exec maps the program before it sets these. */
    return starts.code && starts.stack ? hash_mix(hash_mix(1, starts.code), starts.stack) : 0;
}

uint64_t hp_process_stack_top(int32_t pid)
{
    OWN_CODE;
    return starts_of(pid).stack;
}
