#include "capture/jit_clocks.h"

#include "base/clock.h"
#include "stream/mappings.h"

uint64_t jit_clocks_offset(int pid, const char *path, uint64_t file_offset)
{
    AUTO_FREE char *process = path_is_jitdump(path) ? xformat("%d", pid) : NULL;

    return process ? (uint64_t)clock_offset_of(process) : file_offset;
}
