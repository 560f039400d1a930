#include "symbols/jit_map.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"

/* Less than a sample takes to reach the hooks, so a line written before it is never missed. */
#define RECHECK_INTERVAL (2 * MILLISECOND)

/*
 * Lines come in any order and replace one another, so they are not sorted but hashed: by the
 * block that they start in, at the smallest scale whose blocks are no shorter than they are.
 */
static const unsigned block_bits[] = {9, 13, 17, 32};

struct entry {
    struct entry *older; /* in the same block */
    uint64_t start, size;
    off_t position; /* in the file */
    char name[];
};

struct jit_map {
    bool live;
    int pid;
    char *path;  /* in the process's own namespaces */
    char *route; /* in ours */
    uid_t owner; /* of the process */
    struct table blocks[COUNT_OF(block_bits)];
    size_t entry_bytes;
    uint64_t next_check;
    struct stat seen;
    off_t position;
    struct buffer last_line; /* ends at `position`, unless the file has been written anew */
};

/* The last number on a line of /proc/PID/status. */
static long last_number(const char *status, const char *label, long fallback)
{
    char *at = status ? strstr(status, label) : NULL;

    for (at = at ? at + strlen(label) : ""; *at == '\t';)
        fallback = strtol(at, &at, 10);
    return fallback;
}

struct jit_map *jit_map_new(const struct symbol_sources *sources, int pid)
{
    struct jit_map *map = xzalloc(sizeof(*map));
    AUTO_FREE char *status = sources->live ? file_read_text("/proc/%d/status", pid) : NULL;

    map->live = sources->live;
    map->pid = pid;
    map->owner = last_number(status, "\nUid:", 0);
    map->path = xformat("/tmp/perf-%ld.map", last_number(status, "\nNSpid:", pid));
    map->route = xformat("%s/tmp/perf-%d.map", sources->symfs ?: "", pid);
    return map;
}

static void forget(struct jit_map *map)
{
    for (size_t scale = 0; scale < COUNT_OF(block_bits); scale++) {
        table_each (slot, &map->blocks[scale]) {
            for (struct entry *entry = slot->value, *older; entry; entry = older) {
                older = entry->older;
                free(entry);
            }
        }
        table_free(&map->blocks[scale]);
    }
    map->entry_bytes = 0;
    map->position = 0;
    buffer_free(&map->last_line);
}

void jit_map_free(void *object)
{
    struct jit_map *map = object;

    forget(map);
    free(map->path);
    free(map->route);
    free(map);
}

size_t jit_map_size(const void *object)
{
    const struct jit_map *map = object;
    size_t size = map->entry_bytes;

    for (size_t scale = 0; scale < COUNT_OF(block_bits); scale++)
        size += map->blocks[scale].capacity * sizeof(struct table_slot);
    return size;
}

const char *jit_map_path(const struct jit_map *map)
{
    return map->path;
}

static void drop_covered(struct jit_map *map, struct entry *newest)
{
    for (struct entry **link = &newest->older, *entry; (entry = *link);) {
        if (entry->start >= newest->start &&
            entry->start - newest->start + entry->size <= newest->size) {
            *link = entry->older;
            map->entry_bytes -= malloc_usable_size(entry);
            free(entry);
        } else {
            link = &entry->older;
        }
    }
}

static void add_line(struct jit_map *map, char *line)
{
    uint64_t start = strtoull(line, &line, 16);
    uint64_t size = strtoull(line, &line, 16);
    const char *name = line + strspn(line, " \t");
    size_t length = strcspn(name, "\r\n");
    size_t scale = 0;

    while (scale < COUNT_OF(block_bits) && size >> block_bits[scale])
        scale++;
    if (!size || !length || name == line || scale == COUNT_OF(block_bits))
        return;

    struct entry *entry = xzalloc(sizeof(*entry) + length + 1);
    uint64_t block = start >> block_bits[scale];

    *entry = (struct entry){table_get(&map->blocks[scale], block), start, size, map->position};
    memcpy(entry->name, name, length);
    map->entry_bytes += malloc_usable_size(entry);
    drop_covered(map, entry);
    table_put(&map->blocks[scale], block, entry);
}

/* Anyone can put a file in /tmp. */
static int open_trusted(const struct jit_map *map, const char *path, struct stat *status)
{
    if (lstat(path, status) || !S_ISREG(status->st_mode))
        return -1;

    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (fd >= 0 &&
        (fstat(fd, status) || !S_ISREG(status->st_mode) ||
         (status->st_uid && status->st_uid != geteuid() && status->st_uid != map->owner)))
        close_indirect(&fd);
    return fd;
}

static int open_map(const struct jit_map *map, struct stat *status)
{
    AUTO_FREE char *inside = xformat("/proc/%d/root%s", map->pid, map->path);
    int fd = map->live ? open_trusted(map, inside, status) : -1;

    return fd >= 0 ? fd : open_trusted(map, map->route, status);
}

/* Most runtimes append. The JVM writes the whole file each time that it is asked to. */
static bool was_appended_to(const struct jit_map *map, int fd)
{
    size_t size = map->last_line.size;
    AUTO_FREE char *found = xzalloc(size + 1);

    return pread(fd, found, size, map->position - (off_t)size) == (ssize_t)size &&
           memcmp(found, buffer_text(&map->last_line), size) == 0;
}

static void read_lines(struct jit_map *map, FILE *file)
{
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;

    fseeko(file, map->position, SEEK_SET);
    for (ssize_t size; (size = getline(&line, &capacity, file)) > 0;) {
        if (map->live && line[size - 1] != '\n')
            break; /* it is still being written */
        add_line(map, line);
        map->position += size;
        buffer_truncate(&map->last_line, 0);
        buffer_append(&map->last_line, line, size);
    }
}

static void read_new_lines(struct jit_map *map)
{
    struct stat status;
    AUTO_CLOSE int fd = open_map(map, &status);

    if (fd < 0 || (status.st_size == map->seen.st_size &&
                   memcmp(&status.st_mtim, &map->seen.st_mtim, sizeof(status.st_mtim)) == 0))
        return;
    if (status.st_ino != map->seen.st_ino || !was_appended_to(map, fd))
        forget(map);
    map->seen = status;

    FILE *file = fdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "r");
    if (file) {
        read_lines(map, file);
        fclose(file);
    }
}

static const struct entry *newest_in_block(const struct entry *entry, uint64_t address,
                                           const struct entry *best)
{
    while (entry && address - entry->start >= entry->size)
        entry = entry->older;
    return entry && (!best || entry->position > best->position) ? entry : best;
}

struct name jit_map_name(struct jit_map *map, uint64_t address)
{
    const struct entry *found = NULL;

    if (map->next_check != TIME_NEVER && clock_now() >= map->next_check) {
        map->next_check = map->live ? clock_now() + RECHECK_INTERVAL : TIME_NEVER;
        read_new_lines(map);
    }
    for (size_t scale = 0; scale < COUNT_OF(block_bits); scale++) {
        uint64_t block = address >> block_bits[scale];

        found = newest_in_block(table_get(&map->blocks[scale], block), address, found);
        found = newest_in_block(table_get(&map->blocks[scale], block - 1), address, found);
    }
    return found ? (struct name){found->name, address - found->start} : (struct name){0};
}
