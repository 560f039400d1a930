#include "bpf/compile/compile.h"

#include <inttypes.h>
#include <string.h>

#include "base/arch.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/system.h"
#include "base/table.h"
#include "bpf/compile/cache.h"
#include "bpf/compile/clang.h"

static const char *const standard_flags[] = {
    "--target=bpf",
    "-O2",
    "-g", /* for BTF */
    "-ferror-limit=5",
    "-fno-crash-diagnostics", /* which would leave a copy of the source in /tmp */
    /* Newer kernels embed a struct by its tag alone. Plain C would drop that member. */
    "-fms-extensions",
    "-Wno-microsoft-anon-tag",
    ("-D__TARGET_ARCH_" ARCH_BPF_TARGET),
    /* Where Debian keeps the <asm/types.h> that <linux/bpf.h> needs. */
    ("-idirafter/usr/include/" ARCH_NAME "-linux-gnu"),
};

char *path_from(const char *directory, const char *path)
{
    return *path == '/' ? xstrdup(path) : xformat("%s/%s", directory, path);
}

static string_list list_arguments(const struct compilation *source, const char *headers)
{
    string_list arguments = {0};

    for (size_t i = 0; i < COUNT_OF(standard_flags); i++)
        array_push(&arguments, xstrdup(standard_flags[i]));
    /* Even where nobody reads its result, newer clangs make an atomic addition fetch it. */
    if (!system_is_at_least("5.12"))
        array_push(&arguments, xstrdup("-mcpu=v2"));
    for (int i = 0; i < source->cflag_count; i++)
        array_push(&arguments, xstrdup(source->cflags[i]));
    array_push(&arguments, xformat("-isystem%s", headers));
    array_push(&arguments, xstrdup("-c"));
    array_push(&arguments, xformat("%s%s", *source->path == '-' ? "./" : "", source->path));
    return arguments;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return hash_bytes(hash, text, strlen(text));
}

/* An entry is named after the command, and knows for itself whether its inputs have changed. */
static char *name_entry(const char *cache, const char *directory, const string_list *arguments)
{
    uint64_t hash = hash_text(hash_text(0, clang_name()), directory);

    array_each (argument, arguments)
        hash = hash_text(hash, *argument);
    return xformat("%s/object-%016" PRIx64, cache, hash);
}

static int build(const char *entry, const char *directory, const string_list *arguments,
                 struct buffer *object)
{
    uint64_t started = clock_read(CLOCK_REALTIME);
    AUTO_STRINGS string_list inputs = {0};

    if (clang_run(directory, arguments, object, &inputs))
        return -1;
    array_each (input, &inputs) {
        AUTO_FREE char *as_given = *input;

        *input = path_from(directory, as_given);
    }
    cache_store(entry, object, &inputs, started);
    return 0;
}

int compile(const struct compilation *source, struct buffer *object)
{
    AUTO_FREE char *cache = cache_directory();
    AUTO_FREE char *headers = cache ? headers_directory(cache) : NULL;

    if (!headers)
        return fail_within("cannot compile %s", source->path);

    AUTO_STRINGS string_list arguments = list_arguments(source, headers);
    AUTO_FREE char *entry = name_entry(cache, source->directory, &arguments);
    int result = 0;

    buffer_truncate(object, 0);
    if (cache_fetch(entry, object))
        log_detail("%s is already compiled, in %s", source->path, entry);
    else if (build(entry, source->directory, &arguments, object))
        result = fail_within("cannot compile %s", source->path);
    return result;
}
