/* The files of hp.output. Each is opened at its first write, and again after each commit. */
#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "base/files.h"
#include "base/own_code.h"
#include "base/stop.h"
#include "script/stdio.h"
#include "script/surface.h"

#define FLUSH_SIZE (64 << 10)

struct hp_output {
    char *path;
    enum output_kind kind;
    int base; /* the working directory at the time of hp.output */
    struct output version;
    struct buffer pending;
    char *failure; /* the first of this version */
    bool has_stalled;
};

struct hp_output *hp_output_new(const char *path, bool is_private)
{
    OWN_CODE;
    enum output_kind kind = is_private ? OUTPUT_RECORDING : OUTPUT_REPORT;

    if (output_check(kind, AT_FDCWD, path))
        return NULL;

    struct hp_output *output = xzalloc(sizeof(*output));
    output->path = xstrdup(path);
    output->kind = kind;
    output->base = open(".", O_PATH | O_CLOEXEC);
    return output;
}

void hp_output_free(struct hp_output *output)
{
    OWN_CODE;
    hp_output_discard(output);
    close_indirect(&output->base);
    free(output->path);
    free(output);
}

static int write_pending(struct hp_output *output)
{
    const struct buffer *pending = &output->pending;
    struct output *version = &output->version;

    if (!version->path && output_open(version, output->kind, output->base, output->path))
        return -1;
    if (output_write(version, pending->bytes, pending->size) < pending->size)
        return output_fail_write(version, errno);
    return 0;
}

int hp_output_flush(struct hp_output *output)
{
    OWN_CODE;
    if (!output->failure && write_pending(output)) {
        output->has_stalled = errno == ETIMEDOUT && stop_is_due();
        output->failure = xstrdup(failure_message());
    }
    buffer_truncate(&output->pending, 0);
    /* A stall is left for the commit. A script would answer it with hp.stop, and lose samples. */
    return output->failure && !output->has_stalled ? fail("%s", output->failure) : 0;
}

int hp_output_write(struct hp_output *output, const char *text, size_t size)
{
    OWN_CODE;
    stdio_add_shown(size);
    buffer_append(&output->pending, text, size);
    return output->failure || output->pending.size >= FLUSH_SIZE ? hp_output_flush(output) : 0;
}

int hp_output_commit(struct hp_output *output)
{
    OWN_CODE;
    hp_output_flush(output);

    int result = output->failure ? fail("%s", output->failure) : output_publish(&output->version);
    hp_output_discard(output);
    return result;
}

void hp_output_discard(struct hp_output *output)
{
    OWN_CODE;
    output_close(&output->version);
    buffer_free(&output->pending);
    free(output->failure);
    output->failure = NULL;
}

void hp_stdout_write(const char *text, size_t size)
{
    OWN_CODE;
    fwrite(text, 1, size, stdout);
}

bool hp_output_is_stdout(const char *path)
{
    OWN_CODE;
    return strcmp(path, "-") == 0 || output_names_stdout(path);
}
