/*
 * As a loader for huge pages does, copies a function into anonymous memory at its own address.
 * Usage: huge_text MILLISECONDS. It says "running" on stderr once it has.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define PAGE 65536 /* a multiple of every page size */

asm(".section copied_text, \"ax\", @progbits; .balign 65536; .text");

__attribute__((section("copied_text"), noinline)) static void copied(void)
{
    for (volatile long i = 0; i < 1000000; i++)
        continue;
}

/* Nothing else may share the function's page. */
asm(".section copied_text, \"ax\", @progbits; .subsection 1; .balign 65536; .text");

int main(int count, char **arguments)
{
    static char saved[PAGE];
    clock_t end = strtol(count > 1 ? arguments[1] : "200", NULL, 10) * (CLOCKS_PER_SEC / 1000);

    memcpy(saved, copied, PAGE);

    char *copy =
        mmap(copied, PAGE, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANON, -1, 0);
    if (copy == MAP_FAILED)
        return 1;
    memcpy(copy, saved, PAGE);
    mprotect(copy, PAGE, PROT_READ | PROT_EXEC);
    __builtin___clear_cache(copy, copy + PAGE);
    fputs("running\n", stderr);
    while (clock() < end)
        copied();
    return 0;
}
