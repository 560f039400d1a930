#include "base/clock.h"

#include <string.h>

#include "base/files.h"

#define LABEL "monotonic"

int64_t clock_own_offset;

void clock_init(void)
{
    clock_own_offset = clock_offset_of("self");
}

int64_t clock_offset_of(const char *process)
{
    AUTO_FREE char *offsets = file_read_text("/proc/%s/timens_offsets", process);
    char *at = offsets ? strstr(offsets, LABEL) : NULL;

    if (!at)
        return clock_own_offset;

    int64_t seconds = strtoll(at + strlen(LABEL), &at, 10);
    return seconds * (int64_t)SECOND + strtoll(at, NULL, 10);
}
