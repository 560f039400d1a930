#include "run/contents.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "run/listing.h"

#define HEADING "%-10s"
#define MOST_PROCESSES_SHOWN 10

struct sampled_process {
    int pid;
    uint64_t samples;
    char comm[COMM_SIZE];
};

void contents_count(struct contents *contents, struct hp_run *run, const struct hp_sample *samples,
                    int count)
{
    while (contents->samples.count < run->events.list.count)
        array_push(&contents->samples, 0);
    for (const struct hp_sample *sample = samples; sample < samples + count; sample++) {
        struct sampled_process *process = table_get(&contents->processes, sample->pid);

        if (!process)
            table_put(&contents->processes, sample->pid, process = xzalloc(sizeof(*process)));
        strncpy(process->comm, hp_comm(run, sample->pid) ?: "[unknown]", COMM_SIZE - 1);
        process->pid = sample->pid;
        process->samples++;
        contents->samples.items[sample->event]++;
    }
}

void contents_free(struct contents *contents)
{
    array_free(&contents->samples);
    table_free_values(&contents->processes);
}

static void append_strings(struct buffer *out, const char *heading, struct cursor section,
                           uint32_t count)
{
    if (section.at == section.end)
        return;
    buffer_printf(out, HEADING, heading);
    for (uint32_t i = 0; i < count && !section.overrun; i++) {
        AUTO_FREE char *text = features_take_string(&section);

        buffer_printf(out, "%s", i ? " " : "");
        listing_append_escaped(out, text);
    }
    buffer_printf(out, "\n");
}

static void append_features(struct buffer *out, const struct features *features)
{
    struct cursor command = features_section(features, FEATURE_CMDLINE);
    struct cursor cpus = features_section(features, FEATURE_NRCPUS);
    uint32_t words = cursor_u32(&command);

    append_strings(out, "command", command, words);
    append_strings(out, "version", features_section(features, FEATURE_VERSION), 1);
    append_strings(out, "host", features_section(features, FEATURE_HOSTNAME), 1);
    append_strings(out, "kernel", features_section(features, FEATURE_OSRELEASE), 1);
    append_strings(out, "machine", features_section(features, FEATURE_ARCH), 1);
    append_strings(out, "processor", features_section(features, FEATURE_CPUDESC), 1);
    cursor_u32(&cpus); /* those that are possible */

    uint32_t online = cursor_u32(&cpus);
    if (online)
        buffer_printf(out, HEADING "%" PRIu32 "\n", "cpus", online);
}

static void append_times(struct buffer *out, const struct hp_run *run)
{
    const struct hp_run_info *info = &run->info;
    double origin = (double)run->stream.origin;
    time_t began = (time_t)((info->unix_origin + info->start) / SECOND);
    struct tm local;
    char date[64];

    if (info->unix_origin > 0 && localtime_r(&began, &local) &&
        strftime(date, sizeof(date), "%F %T %z", &local))
        buffer_printf(out, HEADING "%s\n", "began", date);
    buffer_printf(out, HEADING "%.3f s, from %.6f to %.6f on the file's clock\n", "lasted",
                  MAX(run->stream.now - info->start, 0) / SECOND, (origin + info->start) / SECOND,
                  (origin + run->stream.now) / SECOND);
}

static void append_events(struct buffer *out, const struct contents *contents,
                          const struct hp_run *run)
{
    const struct hp_counts *counts = &run->info.counts;

    buffer_printf(out, HEADING "%" PRIu64 ", and %" PRIu64 " lost\n", "samples",
                  counts->samples + counts->dropped, counts->lost);
    if (sink_notes(run->sink)->size)
        buffer_printf(out, HEADING "%" PRIu64 " events of kernel hooks, with all that they read\n",
                      "saved", run->saved_events);
    buffer_printf(out, "\n samples  event\n");
    for (size_t i = 0; i < run->events.list.count; i++) {
        const struct event *event = run->events.list.items[i];
        uint64_t layout = event->attr.sample_type;

        buffer_printf(out, "%8" PRIu64 "  ",
                      i < contents->samples.count ? contents->samples.items[i] : 0);
        listing_append_escaped(out, event->name);
        buffer_printf(out, event->attr.freq ? ", %llu Hz" : ", period %llu",
                      event->attr.sample_period);
        buffer_printf(out, "%s%s\n",
                      layout & PERF_SAMPLE_STACK_USER  ? ", with copies of the stack"
                      : layout & PERF_SAMPLE_CALLCHAIN ? ", with stacks"
                                                       : "",
                      event->attr.context_switch ? ", with context switches" : "");
    }
}

static int busiest_first(const void *first, const void *second)
{
    const struct sampled_process *a = first, *b = second;

    if (a->samples != b->samples)
        return a->samples < b->samples ? 1 : -1;
    return COMPARE(a->pid, b->pid);
}

static void append_processes(struct buffer *out, const struct contents *contents)
{
    AUTO_ARRAY ARRAY(struct sampled_process) all = {0};

    table_each (slot, &contents->processes)
        array_push(&all, *(struct sampled_process *)slot->value);
    if (!all.count)
        return;
    qsort(all.items, all.count, sizeof(*all.items), busiest_first);
    buffer_printf(out, "\n samples      pid  process\n");
    for (size_t i = 0; i < MIN(all.count, MOST_PROCESSES_SHOWN); i++) {
        buffer_printf(out, "%8" PRIu64 " %8d  ", all.items[i].samples, all.items[i].pid);
        listing_append_escaped(out, all.items[i].comm);
        buffer_printf(out, "\n");
    }
    if (all.count > MOST_PROCESSES_SHOWN)
        buffer_printf(out, "%19sand %zu more\n", "", all.count - MOST_PROCESSES_SHOWN);
}

void contents_print(const struct contents *contents, const struct hp_run *run,
                    const struct features *features)
{
    AUTO_BUFFER struct buffer text = {0};

    append_features(&text, features);
    append_times(&text, run);
    append_events(&text, contents, run);
    append_processes(&text, contents);
    fwrite(text.bytes, 1, text.size, stdout);
}
