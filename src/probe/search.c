#include "probe/binary.h"

#include <glob.h>
#include <sys/stat.h>

#include "base/arch.h"
#include "base/files.h"
#include "base/text.h"
#include "probe/abi.h"

#define DEFAULT_LIBRARY_PATH "/lib64:/usr/lib64:/usr/lib/" ARCH_NAME "-linux-gnu:/lib:/usr/lib"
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

static bool is_file(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static char *search_directories(const char *list, const char *name, const char *ending)
{
    AUTO_FREE char *copy = xstrdup(list ?: "");
    char *found = NULL;

    for (char *rest = list && *list ? copy : NULL, *directory;
         !found && (directory = strsep(&rest, ":"));) {
        AUTO_FREE char *pattern = xformat("%s/%s%s", *directory ? directory : ".", name, ending);
        glob_t matches = {0};

        if (glob(pattern, 0, NULL, &matches) == 0 && is_file(matches.gl_pathv[0]))
            found = xstrdup(matches.gl_pathv[0]);
        globfree(&matches);
    }
    return found;
}

/* The plain .so comes last, because it may be a script for the linker. */
static char *search_libraries(const char *list, const char *name)
{
    if (strstr(name, ".so"))
        return search_directories(list, name, "");
    return search_directories(list, name, ".so.[0-9]*") ?: search_directories(list, name, ".so");
}

static char *search_cache(const char *name)
{
    AUTO_BUFFER struct buffer file = {0};
    AUTO_FREE char *stem = xformat("%s.so", name);
    struct cache_header header;
    struct cache_entry entry;

    if (file_read("/etc/ld.so.cache", &file) || !file.size)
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
            return xstrdup(cache + entry.path);
    }
    return NULL;
}

char *binary_search_path(const char *name)
{
    char *path = NULL;

    if (strchr(name, '/'))
        return xstrdup(name);
    if (starts_with(name, "lib") || strstr(name, ".so")) {
        path = search_libraries(getenv("LD_LIBRARY_PATH"), name) ?: search_cache(name);
        path = path ?: search_libraries(DEFAULT_LIBRARY_PATH, name);
    }
    path = path ?: search_directories(getenv("PATH"), name, "");
    if (!path)
        fail("'%s' is neither a library that the loader finds nor a program on the PATH; give its "
             "path, as in ./%s",
             name, name);
    return path;
}
