#include "base/arch.h"

#include <string.h>

#include "base/memory.h"

/* tools/syscall-names makes these lists from the kernel's headers. */
static const char *const x86_64_syscalls[] = {
#include "syscalls_x86_64.inc"
};

static const char *const aarch64_syscalls[] = {
#include "syscalls_aarch64.inc"
};

const char *arch_syscall_name(const char *arch, long number)
{
    if (strcmp(arch, "x86_64") == 0 && (size_t)number < COUNT_OF(x86_64_syscalls))
        return x86_64_syscalls[number];
    if (strcmp(arch, "aarch64") == 0 && (size_t)number < COUNT_OF(aarch64_syscalls))
        return aarch64_syscalls[number];
    return NULL;
}
