#include "perfdata/description.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "perfdata/tracing_data.h"
#include "stream/decode.h"
#include "stream/saved.h"

#define AUX_ACTION_OFFSET 116 /* four bytes of an attr that perf 6.1 wants to be zero */
#define KNOWN_BRANCH_FLAGS ((1 << 19) - 1)

void description_free(struct description *description)
{
    features_free(&description->features);
    buffer_free(&description->names);
    buffer_free(&description->notes);
    free(description->arch);
    free(description->release);
}

int description_add_event(struct description *description, const void *attr, size_t attr_size,
                          const loose_u64 *ids, size_t id_count)
{
    struct perf_event_attr known = {0};

    if (attr_size < PERF_ATTR_SIZE_VER0 || attr_size > ATTR_SIZE_LIMIT)
        return fail("an attr has %zu bytes; the limits are %d and %d", attr_size,
                    PERF_ATTR_SIZE_VER0, ATTR_SIZE_LIMIT);
    if (description->events->list.count == EVENT_COUNT_LIMIT)
        return fail("there are more events than the limit of %d", EVENT_COUNT_LIMIT);
    memcpy(&known, attr, MIN(attr_size, PERF_ATTR_SIZE_VER7));
    memset((char *)&known + AUX_ACTION_OFFSET, 0, sizeof(uint32_t));
    /* What later kernels add to a branch stack comes at its end, where it may be overlooked. */
    if ((known.sample_type & ~(uint64_t)PERF_SAMPLE_IDENTIFIER) < PERF_SAMPLE_REGS_USER)
        known.branch_sample_type &= KNOWN_BRANCH_FLAGS;
    known.size = PERF_ATTR_SIZE_VER7;
    if (!event_set_accepts(description->events, &known))
        return fail(
            "the events keep their ids in different places, so their samples cannot be told apart");

    struct event *event = event_set_add(description->events, "", &known);
    for (size_t i = 0; i < id_count; i++)
        event_set_add_id(description->events, event, ids[i]);
    return 0;
}

bool description_wants_feature(uint64_t feature)
{
    return (feature >= FEATURE_TRACING_DATA && feature <= FEATURE_GROUP_DESC) ||
           feature == FEATURE_CACHE || feature == FEATURE_MEM_TOPOLOGY ||
           feature == FEATURE_CLOCKID || feature == FEATURE_CLOCK_DATA;
}

void description_set_feature(struct description *description, enum feature feature,
                             struct buffer *section, uint64_t offset)
{
    buffer_free(&description->features.sections[feature]);
    description->features.sections[feature] = *section;
    description->feature_offsets[feature] = offset;
    *section = (struct buffer){0};
    if (feature == FEATURE_VERSION) {
        struct cursor cursor = features_section(&description->features, feature);
        AUTO_FREE char *version = features_take_string(&cursor);

        description->by_hookperf = starts_with(version, "hookperf ");
    }
}

static int list_build_id(struct description *description, const struct record *record)
{
    const struct build_id_record *entry = (const void *)record;
    const char *path = (const char *)record + sizeof(*entry);
    unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;

    if (record->size <= sizeof(*entry) || !memchr(path, '\0', record->size - sizeof(*entry)))
        return fail("a build id is too short for what it should hold");

    struct build_id id = build_id_from(
        entry->build_id, record->misc & MISC_BUILD_ID_SIZE ? entry->build_id_size : BUILD_ID_MAX);

    if (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER)
        return 0;
    dso_set_list_id(description->dsos, path, &id);
    /* perf lists the kernel under the path of its vmlinux, when it has found one. */
    if (mode == PERF_RECORD_MISC_KERNEL && strstr(path, "vmlinux"))
        dso_set_list_id(description->dsos, KERNEL_DSO_NAME, &id);
    return 0;
}

static int take_attr(struct description *description, struct cursor *body)
{
    struct cursor head = *body;

    cursor_u32(&head); /* the type */

    uint32_t size = cursor_u32(&head) ?: PERF_ATTR_SIZE_VER0;
    const void *attr = cursor_take(body, size, 1);

    if (!attr)
        return fail("an attr is longer than its record");
    return description_add_event(description, attr, size, (const loose_u64 *)body->at,
                                 (body->end - body->at) / sizeof(uint64_t));
}

static void take_update(struct description *description, struct cursor *body)
{
    uint64_t kind = cursor_u64(body);
    struct event *event = table_get(&description->events->by_id, cursor_u64(body));

    if (kind == EVENT_UPDATE_NAME && event && !body->overrun) {
        AUTO_FREE char *name = xstrndup(body->at, body->end - body->at);

        event_rename(event, name);
    }
}

static void take_feature(struct description *description, struct cursor *body, uint64_t offset)
{
    uint64_t feature = cursor_u64(body);
    struct buffer section = {0};

    if (!description_wants_feature(feature))
        return;
    buffer_append(&section, body->at, body->end - body->at);
    description_set_feature(description, feature, &section, offset);
}

static int take_notes(struct description *description, const struct saved_notes *notes)
{
    if (record_check(NULL, &notes->header))
        return -1;
    if (description->notes.size + notes->size > SECTION_SIZE_LIMIT)
        return fail("the notes on its kernel hooks take more than the limit of %d MiB",
                    SECTION_SIZE_LIMIT >> 20);
    buffer_append(&description->notes, notes->text, notes->size);
    return 0;
}

int description_take_record(struct description *description, const struct record *record,
                            uint64_t offset)
{
    struct cursor body = cursor_over(record + 1, record->size - sizeof(*record));
    struct buffer *build_ids = &description->features.sections[FEATURE_BUILD_ID];

    if (record->type == RECORD_HEADER_ATTR)
        return take_attr(description, &body);
    if (record_is_saved_as(record, HP_SAVED_NOTES))
        return take_notes(description, (const void *)record);
    if (record->type == RECORD_HEADER_BUILD_ID) {
        if (list_build_id(description, record))
            return -1;
        if (build_ids->size < SECTION_SIZE_LIMIT)
            buffer_append(build_ids, record, record->size);
    } else if (record->type == RECORD_EVENT_UPDATE && !description->complete) {
        take_update(description, &body);
    } else if (record->type == RECORD_HEADER_FEATURE && !description->complete) {
        take_feature(description, &body, offset);
    }
    return 0;
}

static int read_formats(struct description *description, struct cursor *section)
{
    (void)section;
    return tracing_data_decode(&description->features.sections[FEATURE_TRACING_DATA],
                               description->events);
}

static int read_build_ids(struct description *description, struct cursor *section)
{
    while (section->at < section->end) {
        const struct record *record = record_within(section->at, 0, section->end - section->at);

        if (!record)
            return fail("a build id runs past the end of its section");
        if (list_build_id(description, record))
            return -1;
        section->at += record->size;
    }
    return 0;
}

static int read_arch(struct description *description, struct cursor *section)
{
    description->arch = features_take_string(section);
    return section->overrun ? fail("the architecture runs past the end of its section") : 0;
}

static int read_release(struct description *description, struct cursor *section)
{
    description->release = features_take_string(section);
    return section->overrun ? fail("the kernel's release runs past the end of its section") : 0;
}

static int read_names(struct description *description, struct cursor *section)
{
    const struct event_set *events = description->events;
    uint32_t count = cursor_u32(section);
    uint32_t attr_size = cursor_u32(section);

    for (uint32_t i = 0; i < count && !section->overrun; i++) {
        cursor_take(section, attr_size, 1);

        uint32_t id_count = cursor_u32(section);
        AUTO_FREE char *name = features_take_string(section);
        const loose_u64 *ids = cursor_take(section, id_count, sizeof(*ids));
        struct event *event = ids && id_count ? table_get(&events->by_id, ids[0]) : NULL;

        if (!event && i < events->list.count)
            event = events->list.items[i];
        if (event && !*event->name)
            event_rename(event, name);
    }
    return section->overrun ? fail("the events' names run past the end of their section") : 0;
}

static int read_groups(struct description *description, struct cursor *section)
{
    const struct event_set *events = description->events;
    uint64_t first_free = 0;

    for (uint32_t left = cursor_u32(section); left && !section->overrun; left--) {
        free(features_take_string(section));

        uint64_t leader = cursor_u32(section);
        uint64_t size = cursor_u32(section);

        if (size > 1 && leader >= first_free && leader + size <= events->list.count) {
            events->list.items[leader]->group_size = (int)size;
            first_free = leader + size;
        }
    }
    return section->overrun ? fail("the groups run past the end of their section") : 0;
}

static int read_origin(struct description *description, struct cursor *section)
{
    const struct clock_data *clock = cursor_take(section, 1, sizeof(*clock));

    if (clock)
        description->clock = *clock;
    /* perf notes the two clocks at no particular moment. */
    if (clock && description->by_hookperf)
        description->origin = clock->clock_time;
    return 0;
}

static void name_tracepoint(struct description *description, struct event *event)
{
    if (!event->tracepoint) {
        AUTO_FREE char *format =
            xformat("name: id_%1$llu\nID: %1$llu\nformat:\n"
                    "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n"
                    "\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n\nprint fmt: \"\"\n",
                    event->attr.config);

        event->tracepoint = tracepoint_parse("unknown", format);
        description->lacks_formats = true;
    }
    if (event->tracepoint && !*event->name) {
        AUTO_FREE char *name = xformat("%s:%s", event->tracepoint->system, event->tracepoint->name);

        event_rename(event, name);
    }
}

int description_complete(struct description *description, uint64_t *offset)
{
    static const struct {
        enum feature feature;
        int (*read)(struct description *description, struct cursor *section);
    } readers[] = {
        {FEATURE_TRACING_DATA, read_formats}, {FEATURE_BUILD_ID, read_build_ids},
        {FEATURE_OSRELEASE, read_release},    {FEATURE_ARCH, read_arch},
        {FEATURE_EVENT_DESC, read_names},     {FEATURE_GROUP_DESC, read_groups},
        {FEATURE_CLOCK_DATA, read_origin},
    };
    struct buffer *formats = &description->features.sections[FEATURE_TRACING_DATA];

    description->complete = true;
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        struct cursor section = features_section(&description->features, readers[i].feature);

        *offset = description->feature_offsets[readers[i].feature];
        if (section.at < section.end && readers[i].read(description, &section))
            return -1;
    }
    array_each (event, &description->events->list) {
        if ((*event)->attr.type == PERF_TYPE_TRACEPOINT)
            name_tracepoint(description, *event);
    }
    if (!description->lacks_formats)
        return 0;
    /* perf refuses a file in which a tracepoint has no format, so a copy gets the stand-ins. */
    buffer_truncate(formats, 0);
    return tracing_data_encode(formats, description->events, NULL);
}
