#include "symbols/search.h"

#include <inttypes.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/proc_maps.h"
#include "base/text.h"
#include "elf/debug_file.h"
#include "elf/section.h"
#include "elf/stamp.h"
#include "stream/records.h"

#define SMALLEST_PAGE 4096
#define LARGEST_PAGE 65536

const struct build_id *sources_build_id(const struct symbol_sources *sources, const struct dso *dso)
{
    return dso->build_id.size ? &dso->build_id : dso_set_listed_id(sources->dsos, dso->path);
}

bool sources_share_kernel(const struct symbol_sources *sources)
{
    const struct build_id *recorded = dso_set_listed_id(sources->dsos, KERNEL_DSO_NAME);
    struct utsname names;

    if (sources->live)
        return true;
    if (recorded) {
        struct build_id running = build_id_of_running_kernel();

        return build_id_equal(recorded, &running);
    }
    /* perf lists no build ids in a pipe. */
    return sources->release && uname(&names) == 0 && strcmp(sources->release, names.release) == 0 &&
           strcmp(sources->arch, names.machine) == 0;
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
    int pid = maps_task(search->process.pid);
    AUTO_FREE char *maps = maps_read(pid);
    struct maps_line line;

    array_push(paths, xformat("/proc/%d/exe", pid));
    for (char *rest = maps; maps_next(&rest, &line);) {
        if (line.is_executable && line.is_private && strstr(line.path, path))
            array_push(paths, xformat("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, line.start,
                                      line.end));
    }
}

static bool has_generation(const struct elf_file *file, uint32_t generation)
{
    long found = 0;

    /* Not every file system tells. */
    return !generation || ioctl(file->fd, FS_IOC_GETVERSION, &found) ||
           (uint32_t)found == generation;
}

/* cp and many build tools keep the inode of a file that they write over. */
static bool is_newer(const struct elf_file *file, struct timespec time)
{
    return time.tv_sec && (COMPARE(file->modified.tv_sec, time.tv_sec)
                               ?: COMPARE(file->modified.tv_nsec, time.tv_nsec)) > 0;
}

static bool is_recorded_file(const struct search *search, const struct elf_file *file,
                             const char *path)
{
    const struct symbol_sources *sources = search->sources;
    const struct dso *dso = search->dso;
    const struct build_id *id = sources_build_id(sources, dso);
    uint32_t stamp = stamp_in(dso->generation);

    if (id)
        return build_id_equal(id, &file->build_id);
    if (stamp_is_portable(stamp))
        return stamp == stamp_of(file);
    /* A copy cannot be checked, so the user's word counts. */
    if (sources->symfs && starts_with(path, sources->symfs) && !starts_with(path, "/proc/"))
        return true;
    return dso->inode == file->inode && has_generation(file, dso->generation) &&
           (stamp ? stamp == stamp_of(file) : !is_newer(file, sources->saved_at));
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
        array_push(&paths, build_id_cache_path(id, "/vdso"));
    return try_binaries(search, &paths, file);
}

/* Its size is zero when it is unknown. */
static struct build_id search_build_id(const struct search *search)
{
    const struct build_id *id = sources_build_id(search->sources, search->dso);

    if (!id && search->dso->anchor && sources_share_kernel(search->sources))
        return build_id_of_running_kernel();
    return id ? *id : (struct build_id){0};
}

/* A copy under any name, or else a debug file. That has no unwind tables, but all the names. */
static bool search_by_id(const struct search *search, const struct build_id *id,
                         struct elf_file *file)
{
    struct elf_file absent = {.build_id = *id};
    AUTO_DEBUG_PLACES struct debug_places places = search_debug_places(search);

    return (!search->dso->kernel && store_open_copy(search->store, id, ".text", file)) ||
           debug_file_open(&absent, &places, ".symtab", file);
}

/* Where a debug package, a build tree or a user may have put it. */
static bool search_vmlinux(const struct search *search, struct elf_file *file)
{
    static const char *const places[][2] = {
        {"/usr/lib/debug/boot/vmlinux-", ""},
        {"/usr/lib/debug/lib/modules/", "/vmlinux"},
        {"/lib/modules/", "/build/vmlinux"},
        {"/boot/vmlinux-", ""},
    };
    const struct symbol_sources *sources = search->sources;
    struct build_id id = search_build_id(search);
    AUTO_STRINGS string_list paths = {0};
    struct utsname running;

    if (!id.size || uname(&running))
        return false;
    for (size_t i = 0; i < 2 * COUNT_OF(places); i++)
        array_push(&paths, xformat("%s%s%s%s", i % 2 ? "" : sources->symfs ?: "", places[i / 2][0],
                                   sources->release ?: running.release, places[i / 2][1]));
    array_push(&paths, xstrdup("vmlinux"));
    array_push(&paths, build_id_cache_path(&id, "/elf"));
    array_each (path, &paths) {
        if (elf_file_open(file, *path) && build_id_equal(&id, &file->build_id) &&
            section_exists(file, ".symtab"))
            return true;
        elf_file_close(file);
    }
    return search_by_id(search, &id, file);
}

uint64_t search_fit(const struct search *search, const GElf_Phdr *segment)
{
    if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
        return 0;
    for (uint64_t page = SMALLEST_PAGE; page <= LARGEST_PAGE; page *= 4) {
        if (ALIGN_UP(segment->p_vaddr % page + segment->p_memsz, page) == search->map_size)
            return page;
    }
    return 0;
}

/* With no build id to go by, a copy must have the name, and code just where the mapping has. */
static bool search_flat_copy(const struct search *search, const char *path, struct elf_file *file)
{
    AUTO_FREE char *copy = xformat("%s/%s", search->sources->symfs, basename(path));
    GElf_Phdr segment;

    if (elf_file_open(file, copy) && !is_recorded_file(search, file, copy))
        elf_file_close(file);
    for (int i = 0; file->elf && gelf_getphdr(file->elf, i, &segment); i++) {
        uint64_t page = search_fit(search, &segment);

        if (page && segment.p_offset / page * page == search->map_offset)
            return true;
    }
    elf_file_close(file);
    return false;
}

bool search_binary(const struct search *search, struct elf_file *file)
{
    *file = (struct elf_file){0};
    if (search->dso->anchor)
        return search_vmlinux(search, file);
    if (strcmp(search->dso->path, VDSO_NAME) == 0)
        return search_vdso(search, file);
    if (search->dso->path[0] != '/')
        return false;

    const struct build_id *id = sources_build_id(search->sources, search->dso);
    AUTO_FREE char *path = maps_path_on_disk(search->dso->path);
    AUTO_STRINGS string_list roots = list_roots(search);
    string_list paths = {0};

    array_each (root, &roots)
        array_push(&paths, xformat("%s%s", *root, path));
    if (id) {
        array_push(&paths, build_id_cache_path(id, "/elf"));
        array_push(&paths, build_id_cache_path(id, "")); /* as perf kept it before 4.8 */
    }
    if (try_binaries(search, &paths, file))
        return true;

    char *stray = strays_route(&search->sources->strays, search->dso);
    if (stray)
        array_push(&paths, stray);
    add_mapped_files(search, path, &paths);
    if (try_binaries(search, &paths, file))
        return true;
    if (id ? search_by_id(search, id, file)
           : search->sources->symfs && search_flat_copy(search, path, file))
        return true;
    log_detail("no names for %s: the file that was recorded cannot be found", path);
    return false;
}

bool search_download(const struct search *search, enum download_kind kind,
                     const struct build_id *id, struct elf_file *file)
{
    *file = (struct elf_file){0};
    return search->may_download &&
           store_download(search->store, kind, id, basename(search->dso->path), file);
}

struct debug_places search_debug_places(const struct search *search)
{
    AUTO_FREE char *path = maps_path_on_disk(search->dso->path);

    return debug_places_new(path, list_roots(search), search->store);
}
