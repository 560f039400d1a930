#include "probe/target_file.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "base/file_limit.h"
#include "base/files.h"
#include "base/text.h"
#include "elf/dynamic.h"
#include "elf/section.h"
#include "probe/linkage.h"
#include "probe/promises.h"
#include "probe/root.h"
#include "probe/scopes.h"
#include "probe/search.h"

static bool is_on_overlay(const char *route)
{
    struct statfs system;

    return statfs(route, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC;
}

struct target_file *target_file_new(const char *route, const char *root)
{
    AUTO_ELF_FILE struct elf_file elf;
    struct stat status;

    if (!elf_file_open(&elf, route) || fstat(elf.fd, &status))
        return NULL;

    AUTO_DYNAMIC struct dynamic dynamic = dynamic_read(&elf);
    struct target_file *file = xzalloc(sizeof(*file));

    *file = (struct target_file){
        .path = root_real_path(OWN_ROOT, route) ?: xstrdup(route),
        .link_name = xstrdup(dynamic.name ?: ""),
        .status = status,
        .build_id = elf.build_id,
        .is_on_overlay = is_on_overlay(route),
        .is_program = dynamic.is_program,
        .is_static = dynamic.is_program && !dynamic.needed.count,
        .fd = -1,
    };
    file->shown = xstrdup(starts_with(route, "/proc/") ? file->path : route);
    file->search_path = dynamic_search_path(&dynamic, file->path);
    target_file_reach(file, route, root);
    return file;
}

void target_file_free(struct target_file *file)
{
    if (!file)
        return;
    target_file_rest(file);
    free(file->path);
    free(file->shown);
    free(file->route);
    free(file->root);
    free(file->link_name);
    free(file->search_path);
    free(file);
}

static bool has_same_stamp(const struct stat *a, const struct stat *b)
{
    return a->st_size == b->st_size && a->st_mtim.tv_sec == b->st_mtim.tv_sec &&
           a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

bool target_file_is_overwritten(const struct target_file *file)
{
    struct stat now;

    return stat(file->route, &now) == 0 && now.st_ino == file->status.st_ino &&
           !has_same_stamp(&now, &file->status);
}

/*
 * A new file may get the number of a deleted one, unless a probe holds that. The containers of one
 * image each have a device of their own, but the kernel probes the file below them, once for all.
 */
bool target_file_is_at(const struct target_file *file, const char *route, const struct stat *status)
{
    const struct stat *own = &file->status;
    bool is_unchanged = has_same_stamp(own, status);

    if (own->st_dev == status->st_dev && own->st_ino == status->st_ino)
        return is_unchanged || file->is_probed;
    /* An overlay may keep the layer in the upper bits. */
    return is_unchanged && (uint32_t)own->st_ino == (uint32_t)status->st_ino &&
           (file->is_on_overlay || is_on_overlay(route));
}

static bool leads_to(const char *route, const struct target_file *file)
{
    struct stat status;

    return route && stat(route, &status) == 0 && target_file_is_at(file, route, &status);
}

void target_file_reach(struct target_file *file, const char *route, const char *root)
{
    if (file->fd >= 0)
        return;
    free(file->route);
    free(file->root);
    file->route = xstrdup(leads_to(file->path, file) ? file->path : route);
    file->root = xstrdup(root);
    file->fd = file_limit_admit(open(route, O_PATH | O_CLOEXEC));
}

bool name_is_glob(const char *name)
{
    return !strchr(name, '/') && strpbrk(name, "*?[");
}

bool name_fits_label(const char *name, const char *label)
{
    if (name_is_glob(name))
        return fnmatch(name, label, 0) == 0;
    if (!starts_with(label, name))
        return starts_with(label, "ld-musl-") && strcmp(name, "libc") == 0;

    const char *rest = label + strlen(name);
    return !*rest ||
           (name_is_of_library(name) && starts_with(rest, strstr(name, ".so") ? "." : ".so"));
}

/* By its place, so also if another file has taken that, or none has. */
static bool lay_at(const struct target_file *file, const char *root, const char *path)
{
    AUTO_FREE char *real = root_real_path(root, path);
    AUTO_FREE char *directory = xstrndup(path, basename(path) - path);
    AUTO_FREE char *real_directory = root_real_path(root, directory);
    AUTO_FREE char *own_directory =
        xstrndup(file->path, MAX(basename(file->path) - file->path - 1, 1));

    /* After an upgrade, the link that has a library's name leads to the next version. */
    return (real && strcmp(real, file->path) == 0) ||
           (real_directory && strcmp(real_directory, own_directory) == 0 &&
            (strcmp(basename(path), basename(file->path)) == 0 ||
             strcmp(basename(path), file->link_name) == 0));
}

static bool fits_path(const struct target_file *file, const char *path)
{
    if (leads_to(path, file))
        return true;
    return !starts_with(path, "/proc/") && lay_at(file, *path == '/' ? file->root : OWN_ROOT, path);
}

enum name_fit target_file_fit(const struct target_file *file, const char *name)
{
    if (strchr(name, '/'))
        return fits_path(file, name) ? NAME_FITS : NAME_FITS_NOT;
    if (name_fits_label(name, basename(file->path)) ||
        (*file->link_name && name_fits_label(name, file->link_name)))
        return name_is_glob(name) ? NAME_FITS_IF_IT_HAS : NAME_FITS;
    if (!file->is_program || name_is_glob(name))
        return NAME_FITS_NOT;

    /* On the PATH it may be a link, as python3 is. */
    AUTO_FREE char *route = search_program(file->root, name);
    AUTO_FREE char *real = route ? root_real_path(OWN_ROOT, route) : NULL;
    if (real && strcmp(real, file->path) == 0)
        return NAME_FITS;
    return file->is_static && name_is_of_library(name) ? NAME_FITS_IF_IT_HAS : NAME_FITS_NOT;
}

bool target_file_exports(const struct target_file *file, const char *symbol)
{
    AUTO_ELF_FILE struct elf_file elf;
    struct link link;

    if (!elf_file_open(&elf, file->route))
        return false;

    struct link_table table = link_table_of(&elf);
    for (size_t i = 1; link_table_get(&table, i, &link); i++) {
        if (link.address && strcmp(link.symbol, symbol) == 0)
            return true;
    }
    return false;
}

void target_file_survey(struct target_file *file)
{
    AUTO_ELF_FILE struct elf_file elf;
    bool is_open = elf_file_open(&elf, file->route);
    struct link_table table = is_open ? link_table_of(&elf) : (struct link_table){0};
    struct link link;

    file->is_surveyed = true;
    file->may_interrupt = file->may_unwind = !is_open || file->is_static;
    if (!is_open || library_is_system(&(struct library){.name = basename(file->path)}))
        return;
    for (size_t i = 1; link_table_get(&table, i, &link); i++) {
        file->may_interrupt |= !link.address && import_may_interrupt(link.symbol);
        file->may_unwind |= !link.address && import_may_unwind(link.symbol);
    }
    file->may_unwind |= section_exists(&elf, ".gcc_except_table");
}

bool target_file_is_within_reach(struct target_file *file)
{
    return file->fd >= 0 || leads_to(file->route, file);
}

struct probe_target *target_file_open(struct target_file *file)
{
    if (file->opened && !elf_file_has_changed(&file->opened->binary.file))
        return file->opened;

    AUTO_FREE char *held = xformat("/proc/self/fd/%d", file->fd);
    struct probe_target *target = probe_target_new();
    bool is_direct = file->fd < 0 || leads_to(file->route, file);

    if (binary_open_by_route(&target->binary, is_direct ? file->route : held, file->shown,
                             file->root)) {
        probe_target_release(target);
        return NULL;
    }
    if (file->opened)
        probe_target_release(file->opened);
    return file->opened = target;
}

void target_file_rest(struct target_file *file)
{
    if (file->opened)
        probe_target_release(file->opened);
    file->opened = NULL;
    close_indirect(&file->fd);
}
