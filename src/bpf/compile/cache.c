#include "bpf/compile/cache.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/table.h"

/* The names follow, each with its NUL, and then the object. */
struct entry_header {
    uint64_t digest; /* of the inputs' contents and the object */
    uint64_t names_size;
};

static bool make_private(const char *path)
{
    struct stat status;

    mkdir(path, 0700);
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           (status.st_mode & 077) == 0 && file_allows(path, W_OK);
}

/* sudo can leave HOME pointing at a directory whose owner could swap what is in it. */
static bool is_own(const char *path)
{
    struct stat status;

    return path && *path == '/' && stat(path, &status) == 0 && status.st_uid == geteuid();
}

static char *home_cache(void)
{
    const char *chosen = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    AUTO_FREE char *base = NULL;

    if (chosen && *chosen == '/')
        base = xstrdup(chosen);
    else if (is_own(home))
        base = xformat("%s/.cache", home);
    else
        return NULL;
    mkdir(base, 0700);
    return is_own(base) ? xformat("%s/hookperf", base) : NULL;
}

char *cache_directory(void)
{
    char *path = home_cache();

    if (path && make_private(path))
        return path;
    free(path);
    path = xformat("/tmp/hookperf-%u", geteuid());
    if (make_private(path))
        return path;
    fail("%s is not a directory that only you can use; set XDG_CACHE_HOME to one of yours", path);
    free(path);
    return NULL;
}

static int digest_inputs(const char *names, size_t size, uint64_t *digest)
{
    for (const char *name = names; name < names + size; name += strlen(name) + 1) {
        AUTO_BUFFER struct buffer contents = {0};

        if (file_read(name, &contents))
            return -1;
        *digest = hash_bytes(*digest, contents.bytes, contents.size);
    }
    return 0;
}

bool cache_fetch(const char *entry, struct buffer *object)
{
    AUTO_BUFFER struct buffer file = {0};
    struct entry_header header;

    if (file_read(entry, &file) || file.size < sizeof(header))
        return false;
    memcpy(&header, file.bytes, sizeof(header));
    if (header.names_size > file.size - sizeof(header))
        return false;

    const char *names = file.bytes + sizeof(header);
    const char *bytes = names + header.names_size;
    size_t size = file.bytes + file.size - bytes;
    uint64_t digest = hash_bytes(0, bytes, size);
    if (digest_inputs(names, header.names_size, &digest) || digest != header.digest)
        return false;
    buffer_append(object, bytes, size);
    return true;
}

static bool changed_after(const char *path, uint64_t time)
{
    struct stat status;

    return stat(path, &status) || status.st_ctim.tv_sec * SECOND + status.st_ctim.tv_nsec > time;
}

void cache_store(const char *entry, const struct buffer *object, const string_list *inputs,
                 uint64_t started)
{
    AUTO_BUFFER struct buffer names = {0};
    AUTO_BUFFER struct buffer file = {0};
    uint64_t digest = hash_bytes(0, object->bytes, object->size);

    array_each (input, inputs)
        buffer_append(&names, *input, strlen(*input) + 1);
    if (!names.size || digest_inputs(names.bytes, names.size, &digest))
        return;
    /* After an edit during the compilation, the digest is not of what the compiler read. */
    array_each (input, inputs) {
        if (changed_after(*input, started))
            return;
    }
    buffer_append(&file, &(struct entry_header){digest, names.size}, sizeof(struct entry_header));
    buffer_append(&file, names.bytes, names.size);
    buffer_append(&file, object->bytes, object->size);
    if (file_replace(entry, file.bytes, file.size))
        log_detail("%s", failure_message());
}
