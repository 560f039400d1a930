/* A library for shapes.py. */
#include <stdint.h>
#include <time.h>

void ruin(volatile uint64_t *word, uint64_t value);

/* Gives a word another value for three milliseconds of CPU time. */
void ruin(volatile uint64_t *word, uint64_t value)
{
    uint64_t kept = *word;
    clock_t end = clock() + 3 * CLOCKS_PER_SEC / 1000;

    *word = value;
    while (clock() < end)
        continue;
    *word = kept;
}
