#include "cli/sink_options.h"

#include <string.h>

#include "base/text.h"
#include "perfdata/compress.h"
#include "perfdata/output.h"

static int store_output(void *field, const char *text)
{
    return store_text(field, output_names_stdout(text) ? "-" : text);
}

static int store_level(void *field, const char *text)
{
    uint64_t level = 1;

    if (text && (parse_unsigned(text, &level) || level < 1 || level > COMPRESSION_LEVEL_MOST))
        return fail("'%s' is not a level from 1 to %d", text, COMPRESSION_LEVEL_MOST);
    *(int *)field = (int)level;
    return 0;
}

static int store_extent(void *field, const char *text)
{
    return extent_parse(text, field);
}

static int store_rotation(void *field, const char *text)
{
    struct rotation *rotation = field;

    rotation->enabled = true;
    return !text || strcmp(text, "signal") == 0 ? 0 : extent_parse(text, &rotation->every);
}

#define FIELD(name) offsetof(struct sink_options, name)

const struct flag sink_flags[] = {
    {'o', "output", "FILE", "where to write; - is stdout", store_output, FIELD(output)},
    {0, "no-output", NULL, "write no file", store_true, FIELD(no_output)},
    {'z', "compression-level", "[LEVEL]", "compress with zstd (default level: 1)", store_level,
     FIELD(compression_level)},
    {0, "keep-last", "TIME|SIZE", "hold a window in memory, for snapshots", store_extent,
     FIELD(keep_last)},
    {0, "switch-output", "[TIME|SIZE]", "start a new file this often, and on SIGUSR2",
     store_rotation, FIELD(rotation)},
    {0, "switch-max-files", "N", "keep only the last N of those files", store_count,
     FIELD(rotation.most_files)},
    {0},
};

int sink_options_check(const struct sink_options *options)
{
    bool to_stdout = options->output && strcmp(options->output, "-") == 0;
    bool keeps_window = options->keep_last.time || options->keep_last.size;

    if (options->output && options->no_output)
        return fail("-o and --no-output contradict each other; use one of them");
    if (options->rotation.most_files && !options->rotation.enabled)
        return fail("--switch-max-files limits the files of --switch-output; add that");
    if (options->rotation.enabled && (to_stdout || options->no_output || keeps_window))
        return fail("--switch-output needs a file; leave out -o -, --no-output and --keep-last");
    if (keeps_window && to_stdout)
        return fail("--keep-last writes only snapshots, which are files; leave out -o -");
    return 0;
}
