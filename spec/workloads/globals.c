/*
 * Usage: globals VERB...
 * Has variables for hp.global to find. A mark is lseek(999, N), where N counts from 1.
 */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define NO_SUCH_FD 999
#define CROWD 5000

struct till {
    char owner[8];
    short debt;
} till = {"ann", 0};

int prices[] = {10, 20, 0};
static volatile bool is_open;
_Thread_local int turn;

static void *library;
static long *visits;

static void mark(void)
{
    syscall(SYS_lseek, NO_SUCH_FD, ++turn, SEEK_SET);
}

static void open_library(void)
{
    static long times;

    library = dlopen("./libglobals", RTLD_NOW);
    visits = library ? dlsym(library, "visits") : NULL;
    if (!visits)
        abort();
    *visits = ++times;
}

/* Other memory takes its place, so that it comes back elsewhere. */
static void close_library(void)
{
    char *page = (char *)visits - (unsigned long)visits % getpagesize();

    dlclose(library);
    if (mmap(page, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != page)
        abort();
}

static void mark_in_child(void)
{
    if (fork() == 0) {
        /* Older ARM processors fault at a child's first use of a page, which BPF cannot serve. */
        (void)*(volatile long *)visits;
        mark();
        _exit(0);
    }
    wait(NULL);
    turn++;
}

/* Neighbours differ, so that the kernel cannot join them. */
static void crowd(void)
{
    for (int i = 0; i < CROWD; i++) {
        if (mmap(NULL, 1, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) ==
            MAP_FAILED)
            abort();
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } verbs[] = {{"mark", mark},
                 {"open", open_library},
                 {"close", close_library},
                 {"fork", mark_in_child},
                 {"crowd", crowd}};

    till.debt = -5;
    prices[2] = 30;
    is_open = true;
    optind = 77;
    for (int i = 1; i < argc; i++) {
        for (size_t verb = 0; verb < sizeof(verbs) / sizeof(*verbs); verb++) {
            if (strcmp(argv[i], verbs[verb].name) == 0)
                verbs[verb].run();
        }
    }
    return 0;
}
