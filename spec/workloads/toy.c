/* A runtime with a list of frames, which spends the given milliseconds in three of them. */
#include <stdlib.h>
#include <time.h>

struct toy_frame {
    const struct toy_frame *caller;
    const char *name;
    long line;
};

const struct toy_frame *volatile toy_top;

static __attribute__((noinline)) void crunch(long milliseconds)
{
    while (clock() < milliseconds * (CLOCKS_PER_SEC / 1000)) {
        for (volatile int i = 0; i < 100000; i++)
            continue;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): as an interpreter does */
static __attribute__((noinline)) void interpret(const char *const *names, long milliseconds)
{
    const struct toy_frame frame = {toy_top, names[0], toy_top ? toy_top->line + 10 : 10};

    toy_top = &frame;
    if (names[1])
        interpret(names + 1, milliseconds);
    else
        crunch(milliseconds);
    toy_top = frame.caller;
}

int main(int argc, char **argv)
{
    static const char *const names[] = {"first", "second", "third", NULL};

    interpret(names, argc > 1 ? strtol(argv[1], NULL, 10) : 0);
    return 0;
}
