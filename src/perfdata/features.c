#include "perfdata/features.h"

#include <string.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "elf/file.h"

#define STRING_ALIGNMENT 64

void features_free(struct features *features)
{
    for (size_t i = 0; i < COUNT_OF(features->sections); i++)
        buffer_free(&features->sections[i]);
}

struct cursor features_section(const struct features *features, enum feature feature)
{
    return cursor_over(features->sections[feature].bytes, features->sections[feature].size);
}

char *features_take_string(struct cursor *section)
{
    uint32_t size = cursor_u32(section);

    return xstrndup(cursor_take(section, size, 1) ?: "", size);
}

static struct buffer *restart(struct features *features, enum feature feature)
{
    buffer_truncate(&features->sections[feature], 0);
    return &features->sections[feature];
}

static void append_string(struct buffer *out, const char *text)
{
    buffer_append_u32(out, ALIGN_UP(strlen(text) + 1, STRING_ALIGNMENT));
    buffer_append_padded(out, text, STRING_ALIGNMENT);
}

static void append_build_id(struct buffer *out, const struct dso *dso)
{
    struct build_id_record record = {
        .header.misc =
            (dso->kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER) | MISC_BUILD_ID_SIZE,
        .header.size = sizeof(record) + ALIGN_UP(strlen(dso->path) + 1, STRING_ALIGNMENT),
        .pid = KERNEL_PID,
        .build_id_size = dso->build_id.size,
    };

    if (!dso->build_id.size || strlen(dso->path) > INT16_MAX)
        return;
    memcpy(record.build_id, dso->build_id.bytes, BUILD_ID_MAX);
    buffer_append(out, &record, sizeof(record));
    buffer_append_padded(out, dso->path, STRING_ALIGNMENT);
}

static void describe_machine(struct features *features)
{
    struct utsname names;
    struct sysinfo memory;
    struct dso kernel = {
        .path = KERNEL_DSO_NAME,
        .build_id = build_id_of_running_kernel(),
        .kernel = true,
    };

    append_build_id(restart(features, FEATURE_BUILD_ID), &kernel);
    if (uname(&names) == 0) {
        append_string(restart(features, FEATURE_HOSTNAME), names.nodename);
        append_string(restart(features, FEATURE_OSRELEASE), names.release);
        append_string(restart(features, FEATURE_ARCH), names.machine);
    }
    if (sysinfo(&memory) == 0)
        buffer_append_u64(restart(features, FEATURE_TOTAL_MEM),
                          memory.totalram * memory.mem_unit / 1024);

    struct buffer *cpus = restart(features, FEATURE_NRCPUS);
    buffer_append_u32(cpus, get_nprocs_conf());
    buffer_append_u32(cpus, get_nprocs());
}

void features_describe_run(struct features *features, char **argv, uint64_t origin, uint64_t date)
{
    struct buffer *command = restart(features, FEATURE_CMDLINE);
    struct clock_data clock = {
        .version = 1,
        .clock = CLOCK_MONOTONIC,
        .wall_time = date,
        .clock_time = origin,
    };
    uint32_t count = 0;

    while (argv[count])
        count++;
    buffer_append_u32(command, count);
    for (; *argv; argv++)
        append_string(command, *argv);

    describe_machine(features);
    append_string(restart(features, FEATURE_VERSION), "hookperf " HOOKPERF_VERSION);
    buffer_append_u64(restart(features, FEATURE_CLOCKID), 1); /* the resolution, in ns */
    buffer_append(restart(features, FEATURE_CLOCK_DATA), &clock, sizeof(clock));
}

static void count_one_more(struct buffer *list)
{
    (*(loose_u32 *)list->bytes)++;
}

void features_describe_events(struct features *features, const struct event_set *events)
{
    struct buffer *descriptions = restart(features, FEATURE_EVENT_DESC);
    struct buffer *groups = restart(features, FEATURE_GROUP_DESC);

    buffer_append_u32(descriptions, 0);
    buffer_append_u32(descriptions, PERF_ATTR_SIZE_VER7);
    array_each (item, &events->list) {
        const struct event *event = *item;

        if (event->role != EVENT_RECORDED)
            continue;
        count_one_more(descriptions);
        buffer_append(descriptions, &event->attr, PERF_ATTR_SIZE_VER7);
        buffer_append_u32(descriptions, event->ids.count);
        append_string(descriptions, event->name);
        buffer_append(descriptions, event->ids.items, event->ids.count * sizeof(uint64_t));
        if (!event->group_size)
            continue;
        if (!groups->size)
            buffer_append_u32(groups, 0);
        count_one_more(groups);
        append_string(groups, "{anon_group}");
        buffer_append_u32(groups, event->index);
        buffer_append_u32(groups, event->group_size);
    }
}

void features_list_build_ids(struct buffer *out, const struct features *features,
                             const struct dso_set *dsos)
{
    const struct buffer *known = &features->sections[FEATURE_BUILD_ID];

    buffer_append(out, known->bytes, known->size);
    array_each (item, &dsos->list) {
        struct dso dso = **item;
        const struct build_id *listed = dso_set_listed_id(dsos, dso.path);

        if (listed && build_id_equal(listed, &dso.build_id))
            continue;
        /* The kernel gives an inode instead when the page with the id is not in memory. */
        if (!dso.build_id.size && dso.inode)
            dso.build_id = build_id_of_file(dso.path, dso.inode);
        if (!dso.kernel)
            append_build_id(out, &dso);
    }
}
