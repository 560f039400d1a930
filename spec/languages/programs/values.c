/* Passes known values in the ways that optimizers like to change. */
struct pair {
    long a, b;
};

struct mixed {
    int small;
    double real;
};

volatile long sink;

#define PRIVATE static __attribute__((noinline))

/* NOLINTNEXTLINE(*unused-parameter*): the compiler is meant to drop it */
PRIVATE long second(int unused, struct pair p, long last)
{
    sink = p.b;
    return p.b + last;
}

PRIVATE int seven(int a)
{
    sink = a;
    return 7;
}

PRIVATE long ignored(long a)
{
    sink = a;
    return a * 3;
}

PRIVATE long through(const struct pair *p, long constant)
{
    sink = constant;
    return p->b;
}

__attribute__((noinline)) long crowded(struct mixed m, double real, long a, long b, long c, long d,
                                       long e, struct pair p, short last)
{
    sink = m.small + (long)real + a + b + c + d + e + p.a + p.b;
    return last;
}

int main(int one, char **argv)
{
    struct pair pair = {one + 10, one + 20};

    sink = second(one + 4, pair, one + 30);
    sink = seven(one);
    ignored(one + 1);
    sink = through(&pair, 99);
    sink = crowded((struct mixed){one + 40, 0.5}, 1.5, one, 2, 3, 4, one + 4, pair, (short)-one);
    return !argv;
}
