/* Calls whose function is inlined, split or chosen by the loader. It is built with -O2. */
#include <stdio.h>
#include <string.h>

#define INLINED static inline __attribute__((always_inline))

struct order {
    long id, size;
};

static volatile long sink;
static volatile int one = 1;

/* At two of its three calls. */
INLINED int scale(int x)
{
    sink = x;
    return x * 3;
}

INLINED void ship(const struct order *order, const char *label)
{
    sink = order->size;
    sink = (long)label;
}

/* Its second call leaves no trace of `unused`. */
INLINED void note(int unused)
{
    (void)unused;
    sink = one;
}

/* gcc inlines the test, and makes a function of the rest. */
int report(int count)
{
    if (__builtin_expect(count < 3, 1))
        return 0;
    for (int i = 0; i < count; i++) {
        printf("%.0d", i * 0);
        fprintf(stdout, "%.*s", i * 0, "a");
        fprintf(stderr, "%.*s", i * 0, "b");
        sink = i;
    }
    fflush(stdout);
    fflush(stderr);
    return count;
}

static __attribute__((noinline)) int pick_plain(int x)
{
    sink = x;
    return x;
}

/* It leaves some cases to the other variant, by a jump and by a call. */
static __attribute__((noinline)) int pick_fast(int x)
{
    if (x == 3)
        return pick_plain(x);
    if (x == 4)
        x = pick_plain(x);
    sink = -x;
    return x;
}

static __attribute__((used)) int (*choose_pick(void))(int)
{
    return one ? pick_fast : pick_plain;
}

int pick(int x) __attribute__((ifunc("choose_pick")));

static int (*volatile scale_by_pointer)(int) = scale;
static int (*volatile report_by_pointer)(int) = report;
static void *(*volatile copy)(void *, const void *, size_t) = memcpy;

int main(int argc, char **argv)
{
    static char from[4321], to[4321];
    struct order order = {1, 20L * one};
    int base = one;

    scale(1);
    scale(base + 9);
    __asm__ volatile("" : : "r"(base)); /* so the argument is a register plus 9 */
    scale_by_pointer(100);

    /* The kernel reads no page that the program has not touched. */
    sink = *(const volatile unsigned char *)"first";
    __asm__ volatile("" : : "r"(&order) : "memory");
    ship(&order, "first");
    ship(&order, "second");

    note(5);
    note(__builtin_popcountl((unsigned long)argv) * argc / 7);

    report(one);
    report(one + 3);
    report(one + 4);
    report_by_pointer(1);
    report_by_pointer(4);

    for (int i = 1; i <= 4; i++) {
        pick(i);
        copy(to, from, sizeof(to));
    }
    return 0;
}
