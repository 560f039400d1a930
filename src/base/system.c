#include "base/system.h"

#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/memory.h"

#define FIRST_PID_NAMESPACE 0xeffffffc /* its inode, on every kernel */

bool system_is_at_least(const char *release)
{
    struct utsname system;

    return uname(&system) == 0 && strverscmp(system.release, release) >= 0;
}

uint32_t system_pid_namespace(void)
{
    struct stat namespace;

    if (stat("/proc/self/ns/pid", &namespace) || namespace.st_ino == FIRST_PID_NAMESPACE)
        return 0;
    return namespace.st_ino;
}

long system_status_number(const char *status, const char *label, long fallback)
{
    AUTO_FREE char *start = xformat("\n%s:", label);
    char *at = status ? strstr(status, start) : NULL;
    long number = fallback;

    for (at = at ? at + strlen(start) : ""; *at == '\t';)
        number = strtol(at + 1, &at, 10);
    return number;
}
