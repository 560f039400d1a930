#include "probe/quirks.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/system.h"

#if defined(__x86_64__)

#define SHADOW_STACK_STATUS 0x5005

bool quirks_has_shadow_stacks(void)
{
    return syscall(SYS_arch_prctl, SHADOW_STACK_STATUS, &(uint64_t){0}) == 0;
}

/*
 * From 6.11 the trampoline minds a shadow stack. For that it makes a system call, which seccomp
 * filters such as Docker's could refuse until 6.12.14 and 6.14.
 */
bool quirks_favour_trampolines(void)
{
    if (!system_is_at_least("6.11"))
        return !quirks_has_shadow_stacks();
    return system_is_at_least("6.14") ||
           (system_is_at_least("6.12.14") && !system_is_at_least("6.13"));
}

#else

bool quirks_has_shadow_stacks(void)
{
    return false;
}

/* The kernel emulates a return. */
bool quirks_favour_trampolines(void)
{
    return false;
}

#endif
