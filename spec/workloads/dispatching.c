/*
 * Usage: dispatching [nap]
 * Tail calls through a pointer, in a program where nothing can unwind. It is built optimized.
 */
#include <setjmp.h>
#include <string.h>
#include <unistd.h>

#if defined(__clang__)
#define PROBED __attribute__((noinline))
#else
#define PROBED __attribute__((noipa))
#endif

static jmp_buf way_out;

PROBED long leap(long n)
{
    if (n % 3 == 0)
        longjmp(way_out, 1);
    return 2 * n;
}

PROBED long nap(long microseconds)
{
    return (long)usleep(microseconds) + 1;
}

long (*volatile handler)(long) = leap;

PROBED long dispatch(long n)
{
    return handler(n);
}

PROBED long attempt(long n)
{
    return setjmp(way_out) ? -1 : dispatch(n) + 1;
}

int main(int argc, char **argv)
{
    long sum = 0;

    if (argc > 1 && strcmp(argv[1], "nap") == 0) {
        handler = nap;
        return attempt(1) < 0;
    }
    for (long n = 1; n <= 6; n++)
        sum += attempt(n);
    return sum == 0;
}
