// Leaks a known amount through each allocator, among blocks that it frees.
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>

#define NAMED __attribute__((noinline)) static void

// Keep the compiler from leaving calls out, judging their sizes or unrolling the loop.
static void *volatile block;
static volatile size_t too_much = SIZE_MAX / 2;
static volatile int rounds = 3;

NAMED by_malloc(void)
{
    block = malloc(1001);
}

NAMED by_calloc(void)
{
    block = calloc(7, 300);
}

NAMED by_realloc(void)
{
    block = NULL;
    block = realloc(block, 10);
    block = realloc(block, 300007);
}

NAMED by_failed_realloc(void)
{
    block = malloc(404);
    block = realloc(block, too_much);
}

NAMED by_alignment(void)
{
    void *aligned = NULL;
    block = aligned_alloc(64, 640);
    block = memalign(64, 50);
    block = posix_memalign(&aligned, 64, 5) == 0 ? aligned : NULL;
}

NAMED tidy(void)
{
    block = malloc(999);
    block = realloc(block, 99999);
    free(block);
    block = malloc(too_much);
}

int main(void)
{
    for (int i = 0; i < rounds; i++) {
        by_malloc();
        tidy();
    }
    by_calloc();
    by_realloc();
    by_failed_realloc();
    by_alignment();
    return 0;
}
