#include "capture/jit_clocks.h"

#include "base/clock.h"
#include "stream/mappings.h"
#include "stream/records.h"

uint64_t jit_clocks_offset(int pid, const char *path, uint64_t file_offset)
{
    AUTO_FREE char *process = path_is_jitdump(path) ? xformat("%d", pid) : NULL;

    return process ? (uint64_t)clock_offset_of(process) : file_offset;
}

void jit_clocks_note(char *records, const char *end)
{
    while (records < end) {
        struct mmap2_record *record = (void *)records;

        if (record->header.type == PERF_RECORD_MMAP2)
            record->offset = jit_clocks_offset(record->pid, record->path, record->offset);
        records += record->header.size;
    }
}
