/*
 * One file of a sink: the recording, one of a series, or a snapshot. Each stands alone, so it gets
 * the notes, stacks, frames and names that its own records need.
 */
#pragma once

#include "perfdata/writer.h"
#include "stream/saved_stacks.h"
#include "symbols/symbolizer.h"

/* What all the files of a run draw on. */
struct file_supplies {
    const struct event_set *events;
    const struct tasks *tasks;
    const struct runtime_frames *frames;
    const struct features *features; /* NULL until the recording has begun */
    struct symbolizer *symbolizer;   /* NULL unless names are saved */
    int compression_level;
    /* For the saved events of kernel hooks. */
    struct buffer notes;
    struct saved_stacks stacks;
};

/* A zeroed one is closed, and discards records. */
struct sink_file {
    const struct file_supplies *supplies;
    struct writer *writer;
    struct name_saver *names; /* may be NULL */
    struct table stacks;      /* the ids of those that it holds */
    struct table frames;      /* likewise the addresses of runtimes' frames */
    uint64_t start_time;
    uint64_t samples, saved_events;
};

/* As writer_open(). If it `lags`, its records are older than the run's tasks. */
int sink_file_open(struct sink_file *file, const struct file_supplies *supplies, const char *path,
                   int stdout_fd, bool lags);
int sink_file_begin(struct sink_file *file);
void sink_file_write_notes(struct sink_file *file, const char *text, size_t size, uint64_t time);
/* `records` are whole, and `samples` of them are samples. None is a saved event. */
void sink_file_write(struct sink_file *file, const void *records, size_t size, uint64_t samples);
/* Of any kind. */
void sink_file_write_one(struct sink_file *file, const struct record *record);
int sink_file_finish(struct sink_file *file, uint64_t end_time);
void sink_file_close(struct sink_file *file);
