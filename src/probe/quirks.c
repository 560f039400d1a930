#include "probe/quirks.h"

#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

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
    struct utsname system;

    uname(&system);
    if (strverscmp(system.release, "6.11") < 0)
        return !quirks_has_shadow_stacks();
    return strverscmp(system.release, "6.14") >= 0 ||
           (strverscmp(system.release, "6.12.14") >= 0 && strverscmp(system.release, "6.13") < 0);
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
