/*
 * Usage: returning [strings | outlast]
 * Functions that end in every way that a return probe has to cope with. It is built optimized.
 */
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <unistd.h>

#if defined(__clang__)
#define PROBED extern "C" __attribute__((noinline))
#else
#define PROBED extern "C" __attribute__((noipa))
#endif
#define USE(value) __asm__ volatile("" : : "g"(value) : "memory")

static jmp_buf way_out;

PROBED long parse(long n)
{
    if (n % 3 == 0)
        throw n;
    return n;
}

PROBED long forward(long n)
{
    return parse(n + 30);
}

PROBED long twice(long n)
{
    USE(n);
    return 2 * n;
}

long (*volatile handler)(long) = parse;

PROBED long dispatch(long n)
{
    return handler(n);
}

PROBED long check_and_convert(long n)
{
    if (n % 3 == 0)
        throw n;
    return strtol(n % 2 ? "7" : "8", nullptr, 10);
}

PROBED long admit(long n)
{
    return check_and_convert(n + 30);
}

PROBED long to_library(long n)
{
    return strtol(n % 2 ? "1" : "0", nullptr, 10);
}

PROBED long leap(long n)
{
    if (n % 3 == 0)
        longjmp(way_out, 1); // NOLINT(cert-err52-cpp): probes have to survive it
    return n;
}

/* NOLINTBEGIN(misc-no-recursion) */
PROBED long descend(long depth)
{
    long below = depth ? descend(depth - 1) : 0;

    USE(below);
    return below + 1;
}

/* Sleeps, and then outlasts an inner call that throws. */
PROBED long outlast(long is_outer)
{
    if (!is_outer)
        throw is_outer;
    usleep(50000);
    try {
        outlast(0);
    } catch (long) {
        USE(0);
    }
    return 1;
}

PROBED long is_odd(long n);

PROBED long is_even(long n)
{
    return n ? is_odd(n - 1) : 1;
}

PROBED long is_odd(long n)
{
    return n ? is_even(n - 1) : 0;
}
/* NOLINTEND(misc-no-recursion) */

PROBED long choose(long n)
{
    switch (n) {
    case 1:
        return twice(5) + 1;
    case 2:
        return twice(n) * n;
    case 3:
        return parse(n);
    case 4:
        return twice(7) - n;
    case 5:
        return twice(n) << n;
    case 6:
        return twice(1) | 64;
    default:
        return 0;
    }
}

PROBED void nothing()
{
    __asm__ volatile("");
}

PROBED long fail(long n)
{
    throw n;
}

struct label {
    const char *text;
};

PROBED void take(const label *first, const char *second)
{
    USE(first);
    USE(second);
}

/* Every function is called from here, so all calls start at one place on the stack. */
PROBED long attempt(long (*function)(long), long n)
{
    try {
        return setjmp(way_out) ? -1 : function(n) + 1; // NOLINT(cert-err52-cpp)
    } catch (long) {
        return -1;
    }
}

static void take_strings()
{
    std::string longer(5000, 'x'), shorter(1000, 'y');
    const label texts[] = {{longer.c_str()}, {shorter.c_str()}};

    take(&texts[0], "after");
    take(nullptr, nullptr);
    take(&texts[1], longer.c_str());
}

int main(int argc, char **argv) // NOLINT(bugprone-exception-escape): a spec would see the abort
{
    long sum = 0;

    if (argc > 1 && strcmp(argv[1], "strings") == 0)
        take_strings();
    if (argc > 1 && strcmp(argv[1], "outlast") == 0)
        outlast(1);
    for (long n = 1; n <= 6; n++) {
        for (auto function :
             {forward, parse, admit, check_and_convert, dispatch, to_library, leap, choose, fail})
            sum += attempt(function, n);
        nothing();
    }
    sum += attempt(descend, 299) + attempt(is_even, 200);
    return sum == 0;
}
