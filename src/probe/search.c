#include "probe/search.h"

#include <glob.h>
#include <sys/stat.h>

#include "base/arch.h"
#include "base/files.h"
#include "base/text.h"
#include "probe/abi.h"
#include "probe/root.h"

#define DEFAULT_LIBRARY_PATH "/lib64:/usr/lib64:/usr/lib/" ARCH_NAME "-linux-gnu:/lib:/usr/lib"
#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define CACHE_MAGIC "glibc-ld.so.cache1.1"

struct cache_header {
    char magic[sizeof(CACHE_MAGIC) - 1];
    uint32_t count;
    uint32_t unused[6];
};

struct cache_entry {
    uint32_t flags;
    uint32_t name, path; /* offsets from the header */
    uint32_t unused[3];
};

static char *route_to_file(const char *root, const char *path)
{
    AUTO_FREE char *route = root_route(root, path);
    struct stat status;

    return route && stat(route, &status) == 0 && S_ISREG(status.st_mode) ? xstrdup(route) : NULL;
}

static char *search_directory(const char *root, const char *directory, const char *name,
                              const char *ending)
{
    AUTO_FREE char *route = root_route(root, directory);
    AUTO_FREE char *pattern = xformat("%s/%s%s", route ?: "", name, ending);
    AUTO_FREE char *path = NULL;
    glob_t matches = {0};

    if (route && glob(pattern, 0, NULL, &matches) == 0)
        path = xformat("%s/%s", directory, basename(matches.gl_pathv[0]));
    globfree(&matches);
    return path ? route_to_file(root, path) : NULL;
}

static char *search_directories(const char *root, const char *list, const char *name,
                                const char *ending)
{
    AUTO_FREE char *copy = xstrdup(list ?: "");
    char *found = NULL;

    for (char *rest = list && *list ? copy : NULL, *directory;
         !found && (directory = strsep(&rest, ":"));)
        found = search_directory(root, *directory ? directory : ".", name, ending);
    return found;
}

/* The plain .so comes last, because it may be a script for the linker. */
char *search_library_in(const char *root, const char *directories, const char *name)
{
    if (strstr(name, ".so"))
        return search_directories(root, directories, name, "");
    return search_directories(root, directories, name, ".so.[0-9]*")
               ?: search_directories(root, directories, name, ".so");
}

static char *search_cache(const char *root, const char *name)
{
    AUTO_FREE char *route = route_to_file(root, "/etc/ld.so.cache");
    AUTO_BUFFER struct buffer file = {0};
    AUTO_FREE char *stem = xformat("%s.so", name);
    struct cache_header header;
    struct cache_entry entry;

    if (!route || file_read(route, &file) || !file.size)
        return NULL;

    /* An older form of the cache may stand before this one. */
    const char *cache = memmem(file.bytes, file.size, CACHE_MAGIC, sizeof(header.magic));
    size_t size = cache ? file.size - (cache - file.bytes) : 0;
    if (size < sizeof(header))
        return NULL;
    memcpy(&header, cache, sizeof(header));
    for (size_t i = 0; i < MIN(header.count, (size - sizeof(header)) / sizeof(entry)); i++) {
        memcpy(&entry, cache + sizeof(header) + i * sizeof(entry), sizeof(entry));
        if (entry.flags == ABI_LIBRARY_FLAGS && entry.name < size && entry.path < size &&
            (strcmp(cache + entry.name, name) == 0 || starts_with(cache + entry.name, stem)))
            return route_to_file(root, cache + entry.path);
    }
    return NULL;
}

/* Our environment says nothing about another root. */
char *search_library(const char *root, const char *name)
{
    char *route = search_library_in(root, *root ? NULL : getenv("LD_LIBRARY_PATH"), name);

    return route ?: search_cache(root, name) ?: search_library_in(root, DEFAULT_LIBRARY_PATH, name);
}

char *search_program(const char *root, const char *name)
{
    return search_directories(root, *root ? DEFAULT_PATH : getenv("PATH"), name, "");
}

bool name_is_of_library(const char *name)
{
    return !strchr(name, '/') && (starts_with(name, "lib") || strstr(name, ".so"));
}

char *search_by_name(const char *root, const char *name)
{
    if (strchr(name, '/'))
        return (*name == '/' ? root_route(root, name) : NULL) ?: xstrdup(name);

    char *route = name_is_of_library(name) ? search_library(root, name) : NULL;
    route = route ?: search_program(root, name);
    if (!route)
        fail("'%s' is neither a library that the loader finds nor a program on the PATH; give its "
             "path, as in ./%s",
             name, name);
    return route;
}
