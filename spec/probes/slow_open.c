/*
 * Preloaded, it holds up the opening of tracepoints once there is a file `hold`: it makes the file
 * `held`, and waits for `born`.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <sys/syscall.h>

#include "../workloads/await.h"

long syscall(long number, ...)
{
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    long rest[5];
    va_list arguments;

    va_start(arguments, number);
    struct perf_event_attr *attr = va_arg(arguments, void *);
    for (int i = 0; i < 5; i++)
        rest[i] = va_arg(arguments, long);
    va_end(arguments);

    if (number == SYS_perf_event_open && attr->type == PERF_TYPE_TRACEPOINT &&
        access("hold", F_OK) == 0) {
        close(creat("held", 0600));
        await_file("born");
    }
    return real(number, attr, rest[0], rest[1], rest[2], rest[3], rest[4]);
}
