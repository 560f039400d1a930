/*
 * Usage: winding WAY [COUNT]
 * Calls mark() through one kind of stack, in code without frame pointers: so many times, or else
 * until the file "go" is there. With a COUNT of "burn", mark() computes for a while instead.
 */
#include <alloca.h>
#include <dlfcn.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

/* NOLINTNEXTLINE(clang-diagnostic-unknown-attributes): gcc builds this */
#define KEPT __attribute__((noipa))
#define USE(value) __asm__ volatile("" : : "g"(value) : "memory")
#define OTHER_STACK (1 << 17)

static int burns;

KEPT static void burn(void)
{
    clock_t end = clock() + CLOCKS_PER_SEC / 3;

    while (clock() < end) {
        for (int i = 0; i < 1000000; i++)
            USE(i);
    }
}

KEPT void mark(void)
{
    if (burns)
        burn();
    else
        getppid();
    USE(0);
}

KEPT static void plain(void)
{
    mark();
    USE(0);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
KEPT static void descend(int depth)
{
    char room[256];

    memset(room, depth, sizeof(room));
    USE(room);
    if (depth)
        descend(depth - 1);
    else
        mark();
    USE(room);
}

KEPT static void deep(void)
{
    descend(999);
    USE(0);
}

KEPT static void sized(void)
{
    char *room = alloca(100 + getpid() % 2);

    USE(room);
    mark();
    USE(room);
}

/* With a size that varies too, gcc has to keep the caller's stack pointer in memory. */
KEPT static void aligned(void)
{
    char line[64] __attribute__((aligned(64)));
    char *room = alloca(100 + getpid() % 2);

    USE(line);
    USE(room);
    mark();
    USE(room);
}

KEPT static void untouched(void)
{
    char room[40000];

    USE(room);
    mark();
    USE(room);
}

KEPT static void handler(int number)
{
    mark();
    USE(number);
}

KEPT static void handle(int flags)
{
    static char other[OTHER_STACK];

    sigaltstack(&(stack_t){.ss_sp = other, .ss_size = sizeof(other)}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
    syscall(SYS_tgkill, getpid(), gettid(), SIGUSR1);
    USE(0);
}

KEPT static void signalled(void)
{
    handle(0);
    USE(0);
}

KEPT static void elsewhere(void)
{
    handle(SA_ONSTACK);
    USE(0);
}

KEPT static void fiber(void)
{
    static char other[OTHER_STACK];
    ucontext_t home, away;

    getcontext(&away);
    away.uc_stack = (stack_t){.ss_sp = other, .ss_size = sizeof(other)};
    away.uc_link = &home;
    makecontext(&away, plain, 0);
    swapcontext(&home, &away);
}

KEPT static void *in_thread(void *nothing)
{
    mark();
    USE(0);
    return nothing;
}

KEPT static void threaded(void)
{
    pthread_t thread;

    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
}

/* As another tracer would. The kernel then replaces the function's return address. */
KEPT static void probe_return(void (*function)(void))
{
    static int calls;

    if (calls++)
        return;

    FILE *file = fopen("/sys/bus/event_source/devices/uprobe/type", "r");
    char type[16];
    Dl_info own;

    if (!file || !fgets(type, sizeof(type), file) || !dladdr((void *)function, &own))
        exit(1);

    struct perf_event_attr attr = {
        .size = sizeof(attr),
        .type = strtol(type, NULL, 10),
        .config = 1,
        .uprobe_path = (uintptr_t) "/proc/self/exe",
        .probe_offset = (char *)function - (char *)own.dli_fbase,
    };
    if (fclose(file) || syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0) < 0)
        exit(1);
}

KEPT static void followed(void)
{
    probe_return(plain);
    plain();
    USE(0);
}

KEPT static void call_library(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    void (*enter)(void (*)(void)) = (void (*)(void (*)(void)))dlsym(library, "enter");

    enter(mark);
    dlclose(library);
}

KEPT static void swapping(void)
{
    static int turn;

    call_library(turn++ % 2 ? "./second.so" : "./first.so");
    USE(0);
}

static const struct {
    const char *name;
    void (*go)(void);
} ways[] = {
    {"plain", plain},         {"deep", deep},           {"sized", sized},
    {"aligned", aligned},     {"untouched", untouched}, {"signalled", signalled},
    {"elsewhere", elsewhere}, {"fiber", fiber},         {"threaded", threaded},
    {"followed", followed},   {"swapping", swapping},
};

int main(int argc, char **argv)
{
    size_t way = 0;
    char here[4096]; /* it goes with the spec, which may have failed */

    while (argc > 1 && way < sizeof(ways) / sizeof(*ways) && strcmp(ways[way].name, argv[1]) != 0)
        way++;
    if (argc < 2 || way == sizeof(ways) / sizeof(*ways))
        return 2;
    burns = argc > 2 && strcmp(argv[2], "burn") == 0;
    for (long left = burns ? 1 : argc > 2 ? strtol(argv[2], NULL, 10) : -1; left; left--) {
        ways[way].go();
        if (left < 0 && (usleep(5000) || access("go", F_OK) == 0 || !getcwd(here, sizeof(here))))
            break;
    }
    return 0;
}
