#include "probe/libraries.h"

#include "base/text.h"
#include "elf/dynamic.h"
#include "probe/root.h"
#include "probe/search.h"

#define MOST_LIBRARIES 256

static bool open_needed(struct elf_file *file, const char *name, const struct library *user,
                        const struct dynamic *dynamic, const char *library_path)
{
    AUTO_FREE char *real_path = root_real_path(OWN_ROOT, user->file.path);
    AUTO_FREE char *own = dynamic_search_path(dynamic, real_path ?: user->file.path);
    const char *first = dynamic->overrides_environment ? own : library_path;
    const char *second = dynamic->overrides_environment ? library_path : own;
    AUTO_FREE char *route = strchr(name, '/') ? root_route(user->root, name)
                                              : search_library_in(user->root, first, name);

    route = route ?: search_library_in(user->root, second, name);
    route = route ?: search_library(user->root, name);
    return route && elf_file_open(file, route);
}

static bool is_listed(const struct libraries *libraries, const char *name)
{
    array_each (library, &libraries->list) {
        if (strcmp(library->name, name) == 0)
            return true;
    }
    return false;
}

static void add_needed(struct libraries *libraries, size_t user, const char *library_path)
{
    AUTO_DYNAMIC struct dynamic dynamic = dynamic_read(&libraries->list.items[user].file);

    array_each (name, &dynamic.needed) {
        struct library library = {.root = libraries->list.items[user].root};

        if (is_listed(libraries, *name))
            continue;
        if (libraries->list.count < MOST_LIBRARIES &&
            open_needed(&library.file, *name, &libraries->list.items[user], &dynamic,
                        library_path)) {
            library.name = xstrdup(*name);
            array_push(&libraries->list, library);
        } else {
            libraries->is_complete = false;
        }
    }
}

static struct libraries find_from(struct library first, const char *library_path)
{
    AUTO_DYNAMIC struct dynamic dynamic = dynamic_read(&first.file);
    AUTO_FREE char *preloads = root_route(first.root, "/etc/ld.so.preload");
    /* What a static program holds cannot be told from its imports, nor what is preloaded. */
    struct libraries libraries = {.is_complete =
                                      dynamic.needed.count && !getenv("LD_PRELOAD") && !preloads};

    first.name = xstrdup(dynamic.name ?: "");
    first.is_program = dynamic.is_program;
    array_push(&libraries.list, first);
    for (size_t i = 0; i < libraries.list.count; i++)
        add_needed(&libraries, i, library_path);
    return libraries;
}

struct libraries libraries_find(struct binary *binary)
{
    return find_from((struct library){.root = binary->root, .file = binary->file, .binary = binary},
                     *binary->root ? NULL : getenv("LD_LIBRARY_PATH"));
}

struct libraries libraries_of_program(const struct elf_file *file, const char *library_path)
{
    return find_from((struct library){.root = OWN_ROOT, .file = *file}, library_path);
}

void libraries_free(struct libraries *libraries)
{
    array_each (library, &libraries->list) {
        free(library->name);
        if (library == libraries->list.items)
            continue;
        if (library->binary)
            binary_close(library->binary);
        free(library->binary);
        elf_file_close(&library->file);
    }
    array_free(&libraries->list);
}

struct binary *library_binary(struct library *library)
{
    if (!library->binary) {
        library->binary = xzalloc(sizeof(*library->binary));
        binary_open_by_route(library->binary, library->file.path, library->file.path,
                             library->root);
    }
    return library->binary->file.elf ? library->binary : NULL;
}

bool library_is_system(const struct library *library)
{
    static const char *const names[] = {"libc.so",  "libm.so",  "libpthread.so",
                                        "libdl.so", "librt.so", "ld-linux"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (starts_with(library->name, names[i]))
            return true;
    }
    return false;
}
