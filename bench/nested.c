/* Usage: nested COUNT. Calls leaf() so many times, under a stack of 20 frames in all. */
#include <stdlib.h>

/* NOLINTNEXTLINE(clang-diagnostic-unknown-attributes): gcc builds this */
#define KEPT __attribute__((noipa))
#define CALLERS 15

/* It starts with a push, which the kernel emulates. It would single-step most other instructions.
 */
KEPT void leaf(void)
{
#ifdef __x86_64__
    __asm__ volatile("" : : : "rbx");
#endif
}

/* NOLINTNEXTLINE(misc-no-recursion) */
KEPT static void descend(int depth)
{
    if (depth > 1)
        descend(depth - 1);
    else
        leaf();
    __asm__ volatile("");
}

int main(int argc, char **argv)
{
    for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 0; left > 0; left--)
        descend(CALLERS);
    return 0;
}
