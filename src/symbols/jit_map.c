#include "symbols/jit_map.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/own_code.h"
#include "base/system.h"
#include "symbols/jitdump.h"

/* Less than a sample takes to reach the hooks, so a line written before it is never missed. */
#define RECHECK_INTERVAL (2 * MILLISECOND)

/* A file that the process may still be writing. */
struct followed {
    char *path; /* in the process's own namespaces */
    struct stat seen;
    uint64_t next_check;
    bool was_checked_while_recording;
};

struct jit_map {
    const struct symbol_sources *sources;
    int pid;
    uid_t owner; /* of the process */
    int own_tmp; /* a container's, held so that a map written at its exit can be read; else -1 */

    struct followed map_file;
    struct code_table lines;
    off_t position;
    struct buffer last_line; /* ends at `position`, unless the file has been written anew */

    struct followed dump_file;
    struct jitdump dump;
};

static int open_own_tmp(int pid)
{
    AUTO_FREE char *path = xformat("/proc/%d/root/tmp", pid);
    int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (fd >= 0 && file_is_open_as("/tmp", fd))
        close_indirect(&fd);
    return fd;
}

struct jit_map *jit_map_new(const struct symbol_sources *sources, int pid)
{
    struct jit_map *map = xzalloc(sizeof(*map));
    AUTO_FREE char *status = sources->live ? file_read_text("/proc/%d/status", pid) : NULL;

    map->sources = sources;
    map->pid = pid;
    map->owner = system_status_number(status, "Uid", 0);
    map->own_tmp = sources->live ? open_own_tmp(pid) : -1;
    map->map_file.path = xformat("/tmp/perf-%ld.map", system_status_number(status, "NSpid", pid));
    map->dump.ignores_times = sources->has_other_clock;
    return map;
}

static void forget_lines(struct jit_map *map)
{
    code_table_free(&map->lines);
    map->position = 0;
    buffer_free(&map->last_line);
}

void jit_map_free(void *object)
{
    struct jit_map *map = object;

    forget_lines(map);
    code_table_free(&map->dump.codes);
    close_indirect(&map->own_tmp);
    free(map->map_file.path);
    free(map->dump_file.path);
    free(map);
}

size_t jit_map_size(const void *object)
{
    const struct jit_map *map = object;
    /* Holding a descriptor counts for much, so that few are held at once. */
    size_t held = map->own_tmp >= 0 ? 4 << 20 : 0;

    return code_table_size(&map->lines) + code_table_size(&map->dump.codes) + held;
}

/* Anyone can put a file in /tmp. */
static int open_trusted(const struct jit_map *map, int directory, const char *path,
                        struct stat *status)
{
    if (fstatat(directory, path, status, AT_SYMLINK_NOFOLLOW) || !S_ISREG(status->st_mode))
        return -1;

    int fd = openat(directory, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (fd >= 0 &&
        (fstat(fd, status) || !S_ISREG(status->st_mode) ||
         (status->st_uid && status->st_uid != geteuid() && status->st_uid != map->owner)))
        close_indirect(&fd);
    return fd;
}

static bool is_due(const struct jit_map *map, struct followed *file)
{
    /* A runtime may write its map as it exits, just after the last check of the recording. */
    bool has_just_ended = file->was_checked_while_recording && !map->sources->is_recording;

    if (!has_just_ended && (file->next_check == TIME_NEVER || clock_now() < file->next_check))
        return false;
    file->was_checked_while_recording = map->sources->is_recording;
    file->next_check = map->sources->live ? clock_now() + RECHECK_INTERVAL : TIME_NEVER;
    return true;
}

/* NULL unless it has changed since it was last seen. `outside` is its path in our namespaces. */
static FILE *open_if_changed(const struct jit_map *map, const struct followed *file,
                             const char *outside, struct stat *status)
{
    AUTO_FREE char *inside = xformat("/proc/%d/root%s", map->pid, file->path);
    AUTO_FREE char *below_symfs = xformat("%s%s", map->sources->symfs ?: "", outside);
    AUTO_CLOSE int fd = map->sources->live ? open_trusted(map, AT_FDCWD, inside, status) : -1;

    if (fd < 0 && map->own_tmp >= 0)
        fd = open_trusted(map, map->own_tmp, basename(file->path), status);
    if (fd < 0)
        fd = open_trusted(map, AT_FDCWD, below_symfs, status);
    if (fd < 0 || (status->st_size == file->seen.st_size &&
                   memcmp(&status->st_mtim, &file->seen.st_mtim, sizeof(status->st_mtim)) == 0))
        return NULL;
    return fdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "r");
}

/* Most runtimes append. The JVM writes the whole file each time that it is asked to. */
static bool was_appended_to(const struct jit_map *map, int fd)
{
    size_t size = map->last_line.size;
    AUTO_FREE char *found = xzalloc(size + 1);

    return pread(fd, found, size, map->position - (off_t)size) == (ssize_t)size &&
           memcmp(found, buffer_text(&map->last_line), size) == 0;
}

static void add_line(struct jit_map *map, char *line)
{
    struct code_place code = {.start = strtoull(line, &line, 16)};

    code.size = strtoull(line, &line, 16);

    const char *name = line + strspn(line, " \t");
    if (name != line)
        code_table_add(&map->lines, code, name, strcspn(name, "\r\n"));
}

static void read_lines(struct jit_map *map, FILE *file)
{
    ONE_OFF_WORK;
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;

    fseeko(file, map->position, SEEK_SET);
    for (ssize_t size; (size = getline(&line, &capacity, file)) > 0;) {
        if (map->sources->live && line[size - 1] != '\n')
            break; /* it is still being written */
        add_line(map, line);
        map->position += size;
        buffer_truncate(&map->last_line, 0);
        buffer_append(&map->last_line, line, size);
    }
}

static void follow_map(struct jit_map *map)
{
    AUTO_FREE char *outside = xformat("/tmp/perf-%d.map", map->pid);
    struct stat status;
    FILE *file = open_if_changed(map, &map->map_file, outside, &status);

    if (!file)
        return;
    if (status.st_ino != map->map_file.seen.st_ino || !was_appended_to(map, fileno(file)))
        forget_lines(map);
    map->map_file.seen = status;
    read_lines(map, file);
    fclose(file);
}

static void follow_dump(struct jit_map *map)
{
    struct stat status;
    FILE *file = open_if_changed(map, &map->dump_file, map->dump_file.path, &status);

    if (!file)
        return;
    map->dump_file.seen = status;
    jitdump_read(&map->dump, file, status.st_size);
    fclose(file);
}

static struct jit_name name_in(const struct code *code, uint64_t address, const char *path)
{
    return (struct jit_name){{code->name, address - code->start}, path, code->hash};
}

struct jit_name jit_map_name(struct jit_map *map, const struct dso *jitdump, uint64_t address,
                             uint64_t time)
{
    const struct code *code;

    if (jitdump) {
        map->dump_file.path = map->dump_file.path ?: xstrdup(jitdump->path);
        if (is_due(map, &map->dump_file))
            follow_dump(map);
        if ((code = code_table_find(&map->dump.codes, address, time ?: TIME_NEVER)))
            return name_in(code, address, map->dump_file.path);
    }
    if (is_due(map, &map->map_file))
        follow_map(map);
    if ((code = code_table_find(&map->lines, address, 0)))
        return name_in(code, address, map->map_file.path);
    /* The runtime may be holding back its jitdump, so this stands only until that grows. */
    return (struct jit_name){.path = jitdump ? map->dump_file.path : map->map_file.path,
                             .version = 2 * map->dump.codes.added};
}
