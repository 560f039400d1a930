#include "probe/target_files.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/proc_maps.h"
#include "base/text.h"
#include "elf/dynamic.h"
#include "probe/binary.h"
#include "probe/forecast.h"
#include "probe/root.h"
#include "probe/search.h"

#define MOST_LATE_NOTICES 10
#define MOST_UNREADABLE_NOTICES 3

struct expectation {
    char *name, *probe;
    ARRAY(const struct target_file *) files;
};

/* What the loader or the shell would take for a name, whatever the file itself is called. */
struct alias {
    char *name;
    struct target_file *file;
};

struct target_files {
    struct files_source source;
    ARRAY(struct target_file *) list;
    ARRAY(struct alias) aliases;
    ARRAY(struct expectation) expectations;
    string_list unreadable; /* the paths that have been told of */
    bool is_wanted, has_looked, is_stirred;
    int late_notices;
};

struct target_files *target_files_new(struct files_source source)
{
    struct target_files *files = xzalloc(sizeof(*files));

    files->source = source;
    return files;
}

void target_files_free(struct target_files *files)
{
    if (!files)
        return;
    array_each (file, &files->list)
        target_file_free(*file);
    array_each (alias, &files->aliases)
        free(alias->name);
    array_each (expectation, &files->expectations) {
        free(expectation->name);
        free(expectation->probe);
        array_free(&expectation->files);
    }
    string_list_free(&files->unreadable);
    array_free(&files->list);
    array_free(&files->aliases);
    array_free(&files->expectations);
    free(files);
}

size_t target_files_count(const struct target_files *files)
{
    return files ? files->list.count : 0;
}

static struct target_file *find_known(const struct target_files *files, const char *route)
{
    struct stat status;

    if (stat(route, &status))
        return NULL;
    array_each (file, &files->list) {
        if (target_file_is_at(*file, route, &status))
            return *file;
    }
    return NULL;
}

/* `described` is what the kernel has said of it; with neither build id nor inode, any will do. */
static bool is_described(const struct target_file *file, const struct dso *described)
{
    if (described->build_id.size)
        return build_id_equal(&described->build_id, &file->build_id);
    return !described->inode || (uint32_t)described->inode == (uint32_t)file->status.st_ino;
}

static struct target_file *add(struct target_files *files, const char *route, const char *root,
                               const struct dso *described)
{
    struct target_file *known = route ? find_known(files, route) : NULL;
    struct target_file *file = known ?: route ? target_file_new(route, root) : NULL;

    if (!file || !is_described(file, described)) {
        target_file_free(known ? NULL : file);
        return NULL;
    }
    if (!known)
        array_push(&files->list, file);
    if (!known || files->has_looked) {
        target_file_reach(file, route, root);
        files->is_stirred = true;
    }
    return file;
}

static struct target_file *add_mapped(struct target_files *files, int pid,
                                      const struct mapping *mapping)
{
    AUTO_FREE char *root = root_of_process(pid);
    const char *path = mapping->dso->path;
    AUTO_STRINGS string_list routes = maps_routes(pid, mapping->start, mapping->end, path);

    array_push(&routes, xstrdup(path)); /* for a process that has ended */
    array_each (route, &routes) {
        struct target_file *file = add(files, *route, root, mapping->dso);

        if (file) {
            file->is_mapped = true;
            return file;
        }
    }
    return NULL;
}

static void add_process(struct target_files *files, int pid, struct table *seen)
{
    AUTO_FREE char *maps = maps_read(pid);
    struct maps_line line;

    for (char *rest = maps; maps_next(&rest, &line);) {
        uint64_t key = hash_bytes(hash_mix(0, line.inode), line.device, strlen(line.device));
        struct dso dso = {.path = line.path, .inode = line.inode};

        if (line.is_executable && line.inode && !table_get(seen, key) &&
            add_mapped(files, pid, &(struct mapping){line.start, line.end, line.offset, &dso}))
            table_put(seen, key, files);
    }
}

static void look(struct target_files *files)
{
    const struct files_source *source = &files->source;
    AUTO_ARRAY int_list processes =
        source->list_processes ? source->list_processes(source->context) : (int_list){0};
    AUTO_STRINGS string_list likely =
        source->command ? forecast_files(source->command) : (string_list){0};
    struct table seen = {0};

    files->is_wanted = files->has_looked = files->is_stirred = true;
    array_each (pid, &processes)
        add_process(files, *pid, &seen);
    array_each (path, &likely)
        add(files, *path, OWN_ROOT, &(struct dso){0});
    table_free(&seen);
}

static enum name_fit fit_of(const struct target_files *files, const struct target_file *file,
                            const char *name)
{
    array_each (alias, &files->aliases) {
        if (alias->file == file && strcmp(alias->name, name) == 0)
            return NAME_FITS;
    }
    return target_file_fit(file, name);
}

named_files target_files_named(struct target_files *files, const char *name, size_t first)
{
    AUTO_ARRAY named_files others = {0};
    named_files found = {0};

    for (size_t i = first; i < files->list.count; i++) {
        struct target_file *file = files->list.items[i];
        enum name_fit fit = fit_of(files, file, name);

        if (fit && target_file_is_within_reach(file))
            array_push(fit == NAME_FITS ? &found : &others, (struct named_file){file, fit});
    }
    array_each (other, &others)
        array_push(&found, *other);
    return found;
}

/* Takes over the route. */
static bool add_alias(struct target_files *files, const char *name, char *route, const char *root)
{
    struct target_file *file = add(files, route, root, &(struct dso){0});

    if (file && fit_of(files, file, name) != NAME_FITS)
        array_push(&files->aliases, (struct alias){xstrdup(name), file});
    free(route);
    return file;
}

/* What each program would get if it loaded or ran that name. */
static bool add_from_disk(struct target_files *files, const char *name)
{
    bool has_any = false;

    for (size_t i = 0, count = files->list.count; i < count; i++) {
        const struct target_file *user = files->list.items[i];
        AUTO_FREE char *root = xstrdup(user->root);

        if (!user->is_program)
            continue;

        char *route =
            name_is_of_library(name) ? search_library_in(root, user->search_path, name) : NULL;
        has_any |= add_alias(files, name, route ?: search_by_name(root, name), root);
    }
    return has_any;
}

void target_files_prepare(struct target_files *files, const char *name)
{
    if (!files->has_looked)
        look(files);
    if (name_is_glob(name))
        return;

    AUTO_ARRAY named_files found = target_files_named(files, name, 0);
    bool has_any = (found.count && found.items[0].fit == NAME_FITS) || add_from_disk(files, name);
    if (!has_any || files->source.is_open_ended)
        add_alias(files, name, search_by_name(OWN_ROOT, name), OWN_ROOT);
}

int target_files_open_first(struct target_files *files, const char *name, struct binary *binary)
{
    if (!files || name_is_glob(name))
        return binary_open(binary, name);
    target_files_prepare(files, name);

    AUTO_ARRAY named_files found = target_files_named(files, name, 0);
    if (!found.count)
        return binary_open(binary, name);

    const struct target_file *file = found.items[0].file;
    return binary_open_by_route(binary, file->route, file->shown, file->root);
}

bool target_files_replace(struct target_files *files, const struct elf_file *own,
                          const char *symbol)
{
    AUTO_DYNAMIC struct dynamic dynamic = dynamic_read(own);

    /* The loader looks in the program first. */
    for (size_t i = 0; i < files->list.count && !dynamic.is_program; i++) {
        struct target_file *file = files->list.items[i];
        bool is_version = dynamic.name ? strcmp(dynamic.name, file->link_name) == 0
                                       : file->status.st_ino == own->inode;

        if (!is_version && target_file_exports(file, symbol))
            return true;
    }
    return false;
}

bool target_files_may_unwind_anywhere(struct target_files *files)
{
    bool may_interrupt = false, may_unwind = false;

    array_each (file, &files->list) {
        if (!(*file)->is_surveyed)
            target_file_survey(*file);
        may_interrupt |= (*file)->may_interrupt;
        may_unwind |= (*file)->may_unwind;
    }
    return may_interrupt && may_unwind;
}

/* A program may be static, or have had a root of its own, with another file of a library's name. */
static bool may_have_probes(const struct target_files *files, const char *path)
{
    array_each (expectation, &files->expectations) {
        if (name_fits_label(basename(expectation->name), basename(path)) ||
            (name_is_of_library(expectation->name) && !strstr(basename(path), ".so")))
            return true;
    }
    return false;
}

static void tell_of_unreadable(struct target_files *files, int pid, const struct dso *dso)
{
    AUTO_FREE char *path = maps_path_on_disk(dso->path);

    if (files->unreadable.count > MOST_UNREADABLE_NOTICES || !may_have_probes(files, path))
        return;
    array_each (told, &files->unreadable) {
        if (strcmp(*told, path) == 0)
            return;
    }
    array_push(&files->unreadable, xstrdup(path));

    const struct target_file *known = find_known(files, path);
    if (files->unreadable.count > MOST_UNREADABLE_NOTICES)
        log_notice("more files were gone before they could be probed");
    else if (known && target_file_is_overwritten(known))
        log_notice("%s has been overwritten in place, so its probes no longer fit it and its calls "
                   "are missed; replace it with mv or install, or start again",
                   path);
    else
        log_notice("process %d mapped %s, which is gone or cannot be read, so its calls may be "
                   "missed",
                   pid, path);
}

/* Compilers at run time map their code from memory that has a name. */
static bool may_be_binary(const struct dso *dso)
{
    return *dso->path == '/' && !dso->anonymous && !dso->kernel && !path_is_jitdump(dso->path) &&
           (dso->build_id.size || !starts_with(dso->path, "/memfd:"));
}

void target_files_note(struct target_files *files, int pid, const struct mapping *mapping,
                       uint64_t time)
{
    if (!files->is_wanted || !may_be_binary(mapping->dso))
        return;

    size_t before = files->list.count;
    struct target_file *file = add_mapped(files, pid, mapping);

    if (!file) {
        tell_of_unreadable(files, pid, mapping->dso);
    } else if (files->list.count > before) {
        file->late_pid = pid;
        file->late_time = time;
    }
}

void target_files_expect(struct target_files *files, const char *name, const char *probe,
                         struct target_file *file)
{
    struct expectation *found = NULL;

    array_each (expectation, &files->expectations) {
        if (strcmp(expectation->name, name) == 0 &&
            (!name_is_glob(name) || strcmp(expectation->probe, probe) == 0))
            found = expectation;
    }
    if (!found) {
        array_push(&files->expectations,
                   (struct expectation){.name = xstrdup(name), .probe = xstrdup(probe)});
        found = &files->expectations.items[files->expectations.count - 1];
    }
    if (file)
        array_push(&found->files, file);
}

bool target_files_are_stirred(const struct target_files *files)
{
    return files->is_stirred;
}

static bool is_named_by_path(const struct target_files *files, const struct target_file *file)
{
    array_each (expectation, &files->expectations) {
        if (strchr(expectation->name, '/') && target_file_fit(file, expectation->name))
            return true;
    }
    return false;
}

static void tell_of_delay(struct target_files *files, const struct target_file *file,
                          bool has_ended)
{
    const char *remedy = is_named_by_path(files, file) ? "" : "; to have them, name it by its path";

    if (++files->late_notices == MOST_LATE_NOTICES + 1)
        log_notice("more new files are probed, and the first calls in each may be missed");
    if (files->late_notices > MOST_LATE_NOTICES)
        return;
    if (has_ended)
        log_notice("process %d mapped %s, and the run ended before that could be probed, so the "
                   "calls in it are missed%s",
                   file->late_pid, file->path, remedy);
    else
        log_notice("process %d mapped %s, and calls in it may be missed for the %" PRIu64
                   " ms that it took to probe it%s",
                   file->late_pid, file->path,
                   (uint64_t)((clock_now() - file->late_time) / MILLISECOND + 1), remedy);
}

void target_files_rest(struct target_files *files, bool has_ended)
{
    array_each (item, &files->list) {
        struct target_file *file = *item;

        if (file->late_pid && file->is_probed)
            tell_of_delay(files, file, has_ended);
        file->late_pid = 0;
        target_file_rest(file);
    }
    files->has_looked = files->is_stirred = false;
}

int target_files_explain(const struct target_files *files)
{
    int result = 0;

    array_each (expectation, &files->expectations) {
        bool is_mapped = false;

        array_each (file, &expectation->files)
            is_mapped |= (*file)->is_mapped;
        if (!expectation->files.count && name_is_glob(expectation->name))
            log_notice("%s is in no file that the target has mapped", expectation->probe);
        else if (!expectation->files.count)
            result = fail("%s: the target has mapped no %s that has it; check the names, or give "
                          "the file's path",
                          expectation->probe, expectation->name);
        else if (!is_mapped)
            log_notice("%s is in %s, which no process of the target has mapped", expectation->probe,
                       expectation->files.items[0]->shown);
    }
    return result;
}
