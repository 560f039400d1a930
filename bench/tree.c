/* Usage: tree SECONDS. Computes in two threads, under 4,096 different stacks. */
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#define DEPTH 12
#define KEEP_FRAME __asm__ volatile("")

typedef void branch(unsigned path, int depth);

static branch left, right;

static __attribute__((noinline)) void leaf(void)
{
    for (volatile int i = 0; i < 2000; i++)
        continue;
}

static inline __attribute__((always_inline)) void descend(unsigned path, int depth)
{
    static branch *const branches[] = {left, right};

    if (depth == 0)
        leaf();
    else
        branches[path & 1](path >> 1, depth - 1);
}

static __attribute__((noinline)) void left(unsigned path, int depth)
{
    descend(path, depth);
    KEEP_FRAME;
}

static __attribute__((noinline)) void right(unsigned path, int depth)
{
    descend(path, depth);
    __asm__ volatile("nop"); /* or the two would be merged */
}

static void *work(void *seconds)
{
    struct timespec used = {0};

    while ((double)used.tv_sec + (double)used.tv_nsec / 1e9 < *(double *)seconds) {
        for (unsigned path = 0; path < 1 << DEPTH; path++)
            descend(path, DEPTH);
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    double seconds = argc > 1 ? strtod(argv[1], NULL) : 1;
    pthread_t other;

    pthread_create(&other, NULL, work, &seconds);
    work(&seconds);
    return pthread_join(other, NULL);
}
