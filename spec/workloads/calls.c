/* Calls that are hard to pair with their returns. Each function returns its argument. */
#include <setjmp.h>

/* The optimization makes the tail call. */
/* NOLINTNEXTLINE(clang-diagnostic-unknown-attributes): gcc builds this */
#define PROBED __attribute__((noipa, optimize("O2")))

static jmp_buf start;
static volatile long sink;

PROBED long descend(long n) /* NOLINT(misc-no-recursion): the point of it */
{
    if (n > 0)
        sink = descend(n - 1);
    return n;
}

PROBED long land(long n)
{
    sink = n;
    return n;
}

PROBED long jump_on(long n)
{
    return land(n);
}

PROBED long maybe_leave(long n)
{
    if (n % 2)
        longjmp(start, 1);
    return n;
}

int main(void)
{
    static volatile long turn;

    sink = descend(200);
    for (long n = 0; n < 10; n++)
        sink = jump_on(n) + land(n + 100);
    setjmp(start);
    while (turn < 10)
        sink = maybe_leave(turn++);
    return 0;
}
