/* Hashes numbers for half a second of processor time, in a function that is inlined. */
#include <stdio.h>
#include <time.h>

static inline unsigned mix(unsigned hash, unsigned value)
{
    return (hash ^ value) * 16777619 % 1000003;
}

__attribute__((noinline)) static unsigned digest(unsigned hash)
{
    for (unsigned i = 0; i < 1000000; i++)
        hash = mix(hash, i);
    return hash;
}

int main(void)
{
    unsigned hash = 0;

    while (clock() < CLOCKS_PER_SEC / 2)
        hash = digest(hash);
    printf("%u\n", hash);
}
