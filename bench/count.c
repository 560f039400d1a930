/* A dlfilter for `perf script`: counts samples by tid, or with an argument by comm and a field. */
#include <perf/perf_dlfilter.h>
#include <stdio.h>
#include <string.h>

#define SLOTS 65536
#define SYSCALL_NUMBER_OFFSET 8

struct perf_dlfilter_fns perf_dlfilter_fns;

static struct slot {
    char comm[16];
    int number;
    long count;
} slots[SLOTS];

static int by_comm;

int start(void **data, void *context)
{
    (void)data;
    perf_dlfilter_fns.args(context, &by_comm);
    return 0;
}

static struct slot *find(const char *comm, int number)
{
    unsigned at = number;

    for (const char *letter = comm; *letter; letter++)
        at = at * 31 + (unsigned char)*letter;
    for (;; at++) {
        struct slot *slot = &slots[at % SLOTS];

        if (!slot->count) {
            snprintf(slot->comm, sizeof(slot->comm), "%s", comm);
            slot->number = number;
        }
        if (slot->number == number && strcmp(slot->comm, comm) == 0)
            return slot;
    }
}

/* The early form, so that perf does as little as it can. */
int filter_event_early(void *data, const struct perf_dlfilter_sample *sample, void *context)
{
    const char *comm = "";
    int number = sample->tid;

    (void)data;
    if (by_comm) {
        comm = perf_dlfilter_fns.resolve_ip(context)->comm;
        memcpy(&number, (const char *)sample->raw_data + SYSCALL_NUMBER_OFFSET, sizeof(number));
    }
    find(comm, number)->count++;
    return 1;
}

int stop(void *data, void *context)
{
    (void)data, (void)context;
    for (const struct slot *slot = slots; slot < slots + SLOTS; slot++) {
        if (slot->count)
            printf("%s%s%d\t%ld\n", slot->comm, by_comm ? "\t" : "", slot->number, slot->count);
    }
    return 0;
}
