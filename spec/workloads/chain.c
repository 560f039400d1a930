/* Usage: chain COUNT. Gives visit() a list of that many nodes, numbered from 1. */
#include <stdbool.h>
#include <stdlib.h>

enum state {
    IDLE,
    BUSY,
    GONE = -2
};

struct link {
    struct link *next;
};

struct node {
    struct node *next;
    long number, square;
    unsigned long mask;
    struct link link;
    bool is_odd;
    enum state state;
};

/* NOLINTNEXTLINE(clang-diagnostic-unknown-attributes): gcc builds this */
__attribute__((noinline, noclone)) void visit(const struct node *first, bool has_any,
                                              enum state last)
{
    __asm__ volatile("" : : "r"(first), "r"(has_any), "r"(last) : "memory");
}

int main(int argc, char **argv)
{
    long count = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    struct node *nodes = calloc(count + 1, sizeof(*nodes));

    for (long i = 0; i < count; i++) {
        nodes[i] = (struct node){
            .next = i + 1 < count ? &nodes[i + 1] : NULL,
            .number = i + 1,
            .square = (i + 1) * (i + 1),
            .mask = 1UL << (i % 64),
            .link.next = i + 1 < count ? &nodes[i + 1].link : NULL,
            .is_odd = i % 2 == 0,
            .state = i % 3 ? BUSY : IDLE,
        };
    }
    visit(count ? nodes : NULL, count > 0, GONE);
    free(nodes);
    return 0;
}
