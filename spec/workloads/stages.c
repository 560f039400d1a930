/*
 * Twenty times over, three functions do the same work and allocate 1,000, 2,000 and 3,000 bytes.
 * -DFACTOR=2 makes the second twice as slow.
 */
#include <stdlib.h>

#ifndef FACTOR
#define FACTOR 1
#endif

#define STAGE(name, turns, bytes)                    \
    static __attribute__((noinline)) void name(void) \
    {                                                \
        void *volatile block = malloc(bytes);        \
        unsigned long product = 1;                   \
                                                     \
        for (long i = 0; i < (turns); i++) {         \
            product *= product | 3;                  \
            __asm__ volatile("" : "+r"(product));    \
        }                                            \
        free(block);                                 \
    }

STAGE(first, 3000000L, 1000)
STAGE(second, 3000000L * FACTOR, 2000)
STAGE(third, 3000000L, 3000)

int main(void)
{
    for (int i = 0; i < 20; i++) {
        first();
        second();
        third();
    }
    return 0;
}
