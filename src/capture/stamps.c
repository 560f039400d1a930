#include "capture/stamps.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/memory.h"
#include "elf/stamp.h"

/* `cp -p` sets the time of modification back, but not this one. */
static bool has_changed_since(const struct stat *status, uint64_t time)
{
    uint64_t changed = status->st_ctim.tv_sec * SECOND + status->st_ctim.tv_nsec;
    uint64_t now = clock_read(CLOCK_REALTIME);

    /* A time in the future is by the clock of a file server. */
    return changed <= now && now - changed < clock_now() - time;
}

static uint32_t read_stamp(struct stamps *stamps, const char *path, const struct stat *status)
{
    uint64_t key = hash_bytes(hash_mix(hash_mix(0, status->st_dev), status->st_ino),
                              &status->st_ctim, sizeof(status->st_ctim));
    uint32_t *stamp = table_get(&stamps->known, key);

    if (!stamp) {
        AUTO_ELF_FILE struct elf_file file;

        table_put(&stamps->known, key, stamp = xzalloc(sizeof(*stamp)));
        *stamp = elf_file_open(&file, path) ? stamp_of(&file) : STAMP_NONE;
    }
    return *stamp;
}

uint32_t stamps_find(struct stamps *stamps, int pid, const char *path, uint64_t inode,
                     uint64_t mapped_at)
{
    AUTO_STRINGS string_list routes = {0};
    struct stat status;

    if (!inode || *path != '/')
        return STAMP_NONE;
    array_push(&routes, xformat("/proc/%d/exe", pid));
    array_push(&routes, xformat("/proc/%d/root%s", pid, path));
    array_push(&routes, xstrdup(path));
    array_each (route, &routes) {
        /* The kernel lets nobody write to a program that is running. */
        bool is_protected = route == routes.items;

        if (stat(*route, &status) || status.st_ino != inode)
            continue;
        if (!is_protected && has_changed_since(&status, mapped_at))
            return STAMP_OVERWRITTEN;
        return read_stamp(stamps, *route, &status);
    }
    return STAMP_NONE;
}

void stamps_free(struct stamps *stamps)
{
    table_free_values(&stamps->known);
}
