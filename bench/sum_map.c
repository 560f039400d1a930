/* Usage: sum_map ENTRIES. Fills a hash map, then prints its sum and the seconds that took. */
#include <bpf/bpf.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define BATCH 4096

static double seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    static __u64 keys[BATCH];
    static __u64 values[BATCH];
    __u32 entries = argc > 1 ? strtoul(argv[1], NULL, 10) : 1;
    int map =
        bpf_map_create(BPF_MAP_TYPE_HASH, "sums", sizeof(*keys), sizeof(*values), entries, NULL);

    for (__u64 key = 1; key <= entries; key++) {
        if (bpf_map_update_elem(map, &key, &key, BPF_ANY))
            return 1;
    }

    double start = seconds();
    __u64 sum = 0;
    __u64 position;

    for (int result = 0, first = 1; result == 0; first = 0) {
        __u32 count = BATCH;

        result = bpf_map_lookup_batch(map, first ? NULL : &position, &position, keys, values,
                                      &count, NULL);
        for (__u32 i = 0; i < count; i++)
            sum += values[i];
    }
    printf("%llu\t%f\n", sum, seconds() - start);
    return 0;
}
