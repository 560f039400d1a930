/* Spins in two levels of inlined calls, below each of two overloads. Specs look for the marks. */
#include <ctime>

#define INLINED static inline __attribute__((always_inline))

namespace work
{
INLINED void leaf(volatile long *count)
{
    for (*count = 0; *count < 200000; *count = *count + 1) /* in leaf */
        asm("");
}

inline __attribute__((always_inline)) void middle(volatile long *count)
{
    leaf(count); /* in middle */
}

__attribute__((noinline)) void spin(int)
{
    volatile long count;

    middle(&count); /* in spin */
}

__attribute__((noinline)) void spin(const char *)
{
    volatile long count;

    leaf(&count);
}
} // namespace work

int main()
{
    while (clock() < CLOCKS_PER_SEC / 5) {
        work::spin(1); /* in main */
        work::spin(2);
        work::spin("");
    }
}
