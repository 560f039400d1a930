/* Has static probes with the forms of argument that compilers choose, behind semaphores. */
#define _SDT_HAS_SEMAPHORES 1 /* NOLINT: the name is that of <sys/sdt.h> */
#include <sys/sdt.h>

#define SEMAPHORE __attribute__((section(".probes"), used)) volatile unsigned short

SEMAPHORE shop_sold_semaphore, shop_weighed_semaphore, shop_indexed_semaphore;

long total = -5000000000;
static struct {
    int first, second;
} counts = {1, 2};
short prices[] = {10, -20, 30};

__attribute__((noinline)) void sell(signed char small, const short *list, long index)
{
    volatile unsigned on_stack = 4000000000;

    counts.second++;
    if (shop_sold_semaphore)
        STAP_PROBE6(shop, sold, small, total, counts.second, on_stack, -7, list[2]);
    if (shop_weighed_semaphore)
        STAP_PROBE2(shop, weighed, small * 1.5, small / 4.0F);
    if (shop_indexed_semaphore)
        STAP_PROBE2(shop, indexed, index, list[index]);
}

int main(int one, char **argv)
{
    sell((signed char)-one, prices, one);
    return !argv;
}
