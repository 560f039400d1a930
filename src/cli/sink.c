#include "cli/sink.h"

#include <errno.h>
#include <string.h>

struct sink {
    const struct event_set *events;
    struct dso_set *dsos;
    struct writer *writer;
    const struct features *features;
};

struct sink *sink_open(const struct sink_options *options, const struct event_set *events,
                       struct dso_set *dsos)
{
    struct sink *sink = xzalloc(sizeof(*sink));

    sink->events = events;
    sink->dsos = dsos;
    if (options->path && !(sink->writer = writer_open(options->path, options->stdout_fd))) {
        sink_free(sink);
        return NULL;
    }
    return sink;
}

void sink_free(struct sink *sink)
{
    if (sink)
        writer_free(sink->writer);
    free(sink);
}

int sink_begin(struct sink *sink, const struct features *features)
{
    sink->features = features;
    return sink->writer ? writer_begin(sink->writer, sink->events, features) : 0;
}

int sink_publish(struct sink *sink)
{
    return sink->writer ? writer_publish(sink->writer, true) : 0;
}

void sink_write(struct sink *sink, const void *records, size_t size)
{
    if (sink->writer)
        writer_append(sink->writer, records, size);
}

void sink_flush(struct sink *sink)
{
    if (sink->writer)
        writer_flush(sink->writer);
}

int sink_error(const struct sink *sink)
{
    return sink->writer ? writer_error(sink->writer) : 0;
}

int sink_finish(struct sink *sink, uint64_t end_time)
{
    AUTO_BUFFER struct buffer build_ids = {0};

    if (!sink->writer)
        return 0;
    features_list_build_ids(&build_ids, sink->features, sink->dsos);

    /* A reader that has seen enough and gone away is no failure. */
    return writer_finish(sink->writer, &build_ids, end_time) && sink_error(sink) != EPIPE ? -1 : 0;
}

uint64_t sink_bytes_written(const struct sink *sink)
{
    return sink->writer ? writer_size(sink->writer) : 0;
}
