#include "symbols/search.h"

#include <inttypes.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"

#define DELETED " (deleted)"
#define DEBUG_DIRECTORY "/usr/lib/debug"

static char *path_of(const struct dso *dso)
{
    return xstrndup(dso->path,
                    strlen(dso->path) - (ends_with(dso->path, DELETED) ? strlen(DELETED) : 0));
}

/* The directories that may stand for the process's root. A parent outlives its short children. */
static string_list list_roots(const struct search *search)
{
    string_list roots = {0};

    if (search->sources->symfs)
        array_push(&roots, xstrdup(search->sources->symfs));
    array_push(&roots, xstrdup(""));
    array_push(&roots, xformat("/proc/%d/root", search->process.pid));
    array_push(&roots, xformat("/proc/%d/root", search->process.ppid));
    return roots;
}

/* A file that has been deleted or replaced can be reached while a process maps it. */
static void add_mapped_files(const struct search *search, const char *path, string_list *paths)
{
    int pid = search->process.pid;
    AUTO_FREE char *maps = file_read_text("/proc/%d/maps", pid);

    array_push(paths, xformat("/proc/%d/exe", pid));
    for (char *rest = maps, *line; (line = strsep(&rest, "\n"));) {
        if (!strstr(line, path) || !strstr(line, "xp "))
            continue;

        uint64_t start = strtoull(line, &line, 16);
        array_push(paths, xformat("/proc/%d/map_files/%" PRIx64 "-%llx", pid, start,
                                  strtoull(line + 1, NULL, 16)));
    }
}

static bool has_generation(const struct elf_file *file, uint64_t generation)
{
    long found = 0;

    /* Not every file system tells. */
    return !generation || ioctl(file->fd, FS_IOC_GETVERSION, &found) ||
           (uint32_t)found == generation;
}

/* cp and many build tools keep the inode of a file that they write over. */
static bool is_newer(const struct elf_file *file, struct timespec time)
{
    struct stat status;

    return time.tv_sec && fstat(file->fd, &status) == 0 &&
           (COMPARE(status.st_mtim.tv_sec, time.tv_sec)
                ?: COMPARE(status.st_mtim.tv_nsec, time.tv_nsec)) > 0;
}

static bool is_recorded_file(const struct search *search, const struct elf_file *file,
                             const char *path)
{
    const struct symbol_sources *sources = search->sources;
    const struct dso *dso = search->dso;
    const struct build_id *id = sources_build_id(sources, dso);

    if (id)
        return build_id_equal(id, &file->build_id);
    /* A copy cannot be checked, so the user's word counts. */
    if (sources->symfs && starts_with(path, sources->symfs) && !starts_with(path, "/proc/"))
        return true;
    return dso->inode == file->inode && has_generation(file, dso->generation) &&
           !is_newer(file, sources->saved_at);
}

/* Takes the first of the paths that leads to the recorded file, and empties the list. */
static bool try_binaries(const struct search *search, string_list *paths, struct elf_file *file)
{
    array_each (path, paths) {
        if (elf_file_open(file, *path) && is_recorded_file(search, file, *path))
            break;
        elf_file_close(file);
    }
    string_list_free(paths);
    return file->elf;
}

static bool search_vdso(const struct search *search, struct elf_file *file)
{
    const struct build_id *id = sources_build_id(search->sources, search->dso);
    string_list paths = {0};

    if (elf_file_open_vdso(file) &&
        (id ? build_id_equal(id, &file->build_id) : sources_share_kernel(search->sources)))
        return true;
    elf_file_close(file);
    if (id)
        array_push(&paths, sources_cache_path(id, "/vdso"));
    return try_binaries(search, &paths, file);
}

bool search_binary(const struct search *search, struct elf_file *file)
{
    *file = (struct elf_file){0};
    if (strcmp(search->dso->path, VDSO_NAME) == 0)
        return search_vdso(search, file);
    if (search->dso->path[0] != '/')
        return false;

    const struct build_id *id = sources_build_id(search->sources, search->dso);
    AUTO_FREE char *path = path_of(search->dso);
    string_list roots = list_roots(search);
    string_list paths = {0};

    array_each (root, &roots)
        array_push(&paths, xformat("%s%s", *root, path));
    string_list_free(&roots);
    if (id) {
        array_push(&paths, sources_cache_path(id, "/elf"));
        array_push(&paths, sources_cache_path(id, "")); /* as perf kept it before 4.8 */
    }
    if (try_binaries(search, &paths, file))
        return true;
    add_mapped_files(search, path, &paths);
    if (try_binaries(search, &paths, file))
        return true;
    log_detail("no names for %s: the file that was recorded cannot be found", path);
    return false;
}

/* The .gnu_debuglink section: a file's name, padding, and the checksum of that file. */
struct debug_link {
    const char *name;
    uint32_t checksum;
};

static struct debug_link read_debug_link(const struct elf_file *binary)
{
    GElf_Shdr header;
    const Elf_Data *data = elf_getdata(elf_file_section(binary, ".gnu_debuglink", &header), NULL);
    struct debug_link link = {0};

    if (!data || !data->d_buf)
        return link;

    size_t at = ALIGN_UP(strnlen(data->d_buf, data->d_size) + 1, sizeof(link.checksum));
    if (at + sizeof(link.checksum) <= data->d_size) {
        link.name = data->d_buf;
        memcpy(&link.checksum, link.name + at, sizeof(link.checksum));
    }
    return link;
}

static uint32_t checksum_of(int fd)
{
    uint8_t block[16384];
    uint32_t checksum = 0;

    for (ssize_t at = 0, got; (got = pread(fd, block, sizeof(block), at)) > 0; at += got)
        checksum = crc32(checksum, block, got);
    return checksum;
}

static string_list list_debug_files(const struct search *search, const struct build_id *id,
                                    const char *link)
{
    AUTO_FREE char *path = path_of(search->dso);
    AUTO_FREE char *directory = xstrndup(path, (strrchr(path, '/') ?: path) - path);
    string_list roots = list_roots(search);
    string_list paths = {0};

    array_each (root, &roots) {
        if (id->size) {
            array_push(&paths,
                       xformat("%s" DEBUG_DIRECTORY "/%s.debug", *root, build_id_path(id).text));
            array_push(&paths, xformat("%s" DEBUG_DIRECTORY "%s.debug", *root, path));
            array_push(&paths, xformat("%s" DEBUG_DIRECTORY "%s", *root, path));
        }
        if (link) {
            array_push(&paths, xformat("%s%s/%s", *root, directory, link));
            array_push(&paths, xformat("%s%s/.debug/%s", *root, directory, link));
            array_push(&paths, xformat("%s" DEBUG_DIRECTORY "%s/%s", *root, directory, link));
        }
    }
    string_list_free(&roots);
    if (id->size) {
        array_push(&paths, sources_cache_path(id, "/debug"));
        array_push(&paths, sources_cache_path(id, "/elf")); /* from before it was stripped */
    }
    return paths;
}

bool search_debug_file(const struct search *search, const struct elf_file *binary,
                       const char *section, struct elf_file *file)
{
    const struct build_id *id = &binary->build_id;
    struct debug_link link = read_debug_link(binary);
    string_list paths = list_debug_files(search, id, link.name);
    GElf_Shdr header;

    *file = (struct elf_file){0};
    array_each (path, &paths) {
        if (elf_file_open(file, *path) && elf_file_section(file, section, &header) &&
            (id->size ? build_id_equal(id, &file->build_id)
                      : checksum_of(file->fd) == link.checksum))
            break;
        elf_file_close(file);
    }
    string_list_free(&paths);
    return file->elf;
}
