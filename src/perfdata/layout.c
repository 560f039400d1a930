#include "perfdata/layout.h"

#include <byteswap.h>
#include <inttypes.h>
#include <string.h>

#include "base/memory.h"

static bool lies_within(const struct input *input, struct file_section section)
{
    return section.offset <= input->size && section.size <= input->size - section.offset;
}

static int fail_short(const struct input *input, const char *what, uint64_t offset)
{
    return fail("%s ends before the end of its %s (offset %" PRIu64
                "), so nothing in it can be read; copy or record it again",
                input->name, what, offset);
}

/* `place` is where the file says so, for messages. */
static int load(struct input *input, struct file_section section, const char *what, uint64_t place,
                struct buffer *contents)
{
    if (!lies_within(input, section))
        return fail_short(input, what, section.offset);
    if (section.size > SECTION_SIZE_LIMIT) {
        fail("its %s take more than the limit of %d MiB", what, SECTION_SIZE_LIMIT >> 20);
        return input_fail_damaged(input, place);
    }

    long size =
        input_read_at(input, section.offset, buffer_extend(contents, section.size), section.size);
    if (size < 0)
        return -1;
    return (uint64_t)size < section.size ? fail_short(input, what, section.offset) : 0;
}

static int read_events(struct input *input, const struct file_header *header,
                       struct description *description)
{
    AUTO_BUFFER struct buffer attrs = {0};
    uint64_t step = header->attr_size;
    uint64_t id_bytes = 0;

    if (step <= sizeof(struct file_section) || header->attrs.size % step) {
        fail("%" PRIu64 " bytes cannot be attrs of %" PRIu64 " each", header->attrs.size, step);
        return input_fail_damaged(input, offsetof(struct file_header, attr_size));
    }
    if (load(input, header->attrs, "attrs", offsetof(struct file_header, attrs), &attrs))
        return -1;
    for (size_t at = 0; at < attrs.size; at += step) {
        AUTO_BUFFER struct buffer ids = {0};
        struct file_section section;
        size_t attr_size = step - sizeof(section);
        uint64_t place = header->attrs.offset + at;

        memcpy(&section, attrs.bytes + at + attr_size, sizeof(section));
        if (section.size && load(input, section, "event ids", place, &ids))
            return -1;
        id_bytes += ids.size;
        if (id_bytes > MIN(input->size, SECTION_SIZE_LIMIT)) {
            fail("the events have more ids than the file or the limit has room for");
            return input_fail_damaged(input, place);
        }
        if (description_add_event(description, attrs.bytes + at, attr_size,
                                  (const loose_u64 *)ids.bytes, ids.size / sizeof(uint64_t)))
            return input_fail_damaged(input, place);
    }
    return 0;
}

static int read_feature(struct input *input, struct description *description, unsigned feature,
                        struct file_section section, uint64_t place)
{
    AUTO_BUFFER struct buffer contents = {0};

    if (!section.size || !description_wants_feature(feature))
        return 0;
    if (load(input, section, "features", place, &contents))
        return -1;
    description_set_feature(description, feature, &contents, section.offset);
    return 0;
}

/* The file can be read without them, so a section that is not there is no failure. */
static int read_names(struct input *input, struct file_section section,
                      struct description *description)
{
    description->has_lost_names = section.size && !lies_within(input, section);
    if (!section.size || description->has_lost_names)
        return 0;

    char *bytes = buffer_extend(&description->names, section.size);
    long size = input_read_at(input, section.offset, bytes, section.size);

    buffer_truncate(&description->names, MAX(size, 0));
    return size < 0 ? -1 : 0;
}

/* Returns 1 if the file has one. */
static int read_preamble(struct input *input, const struct file_header *header,
                         struct description *description)
{
    uint64_t offset = header->attrs.offset + header->attrs.size;
    const size_t first_version = offsetof(struct preamble, start_time);
    struct preamble preamble = {0};
    long size = input_read_at(input, offset, &preamble, sizeof(preamble));

    if (size < (long)first_version || preamble.magic != PREAMBLE_MAGIC)
        return size < 0 ? -1 : 0;
    description->end_time = preamble.end_time;
    description->start_time = preamble.size > first_version ? preamble.start_time : 0;
    for (unsigned i = 0; i < FEATURE_KNOWN_COUNT; i++) {
        if (read_feature(input, description, i, preamble.features[i], offset))
            return -1;
    }
    if (preamble.size >= offsetof(struct preamble, postscript) &&
        read_names(input, preamble.names, description))
        return -1;
    /* A file that was cut short can do without it. */
    if (preamble.size >= sizeof(preamble) && preamble.postscript.size &&
        lies_within(input, preamble.postscript) &&
        load(input, preamble.postscript, "notes", offset, &description->notes))
        return -1;
    return 1;
}

static bool has_feature(const struct file_header *header, unsigned feature)
{
    return header->features[feature / 64] >> feature % 64 & 1;
}

static int read_trailer(struct layout *layout, struct input *input,
                        const struct file_header *header, struct description *description)
{
    uint64_t place = header->data.offset + header->data.size;

    for (unsigned i = 0; i < FEATURE_KNOWN_COUNT; i++) {
        struct file_section section;

        if (!has_feature(header, i))
            continue;

        long size = input_read_at(input, place, &section, sizeof(section));
        if (size < 0)
            return -1;
        if (size < (long)sizeof(section) || !lies_within(input, section))
            layout->condition = FILE_CUT_IN_TRAILER;
        else if (read_feature(input, description, i, section, place))
            return -1;
        place += sizeof(section);
    }
    return 0;
}

static int read_file(struct layout *layout, struct input *input, struct description *description)
{
    struct file_header header = {0};
    long size = input_read_at(input, 0, &header, sizeof(header));

    if (size < 0)
        return -1;
    if (size < (long)sizeof(header))
        return fail_short(input, "header", 0);
    if (header.size < sizeof(header) || header.data.offset < sizeof(header)) {
        fail("the header has %" PRIu64 " bytes, and puts the records at offset %" PRIu64,
             header.size, header.data.offset);
        return input_fail_damaged(input, offsetof(struct file_header, size));
    }
    if (has_feature(&header, FEATURE_DIR_FORMAT))
        return fail("%s is spread over several files, as by `perf record --threads`; read it "
                    "with `perf inject -i DIRECTORY -o - | hookperf replay -i -`",
                    input->name);
    if (read_events(input, &header, description))
        return -1;
    if (header.data.offset > input->size)
        return fail_short(input, "header", header.data.offset);

    int has_preamble = read_preamble(input, &header, description);
    if (has_preamble < 0)
        return -1;
    input->position = header.data.offset;
    if (!header.data.size) {
        layout->condition = FILE_UNFINISHED;
    } else if (!lies_within(input, header.data)) {
        layout->condition = FILE_CUT_IN_DATA;
    } else {
        input->end = header.data.offset + header.data.size;
        if (read_trailer(layout, input, &header, description))
            return -1;
    }
    layout->lacks_features = layout->condition != FILE_WHOLE && !has_preamble;
    return 0;
}

static int fail_magic(const struct input *input, uint64_t magic)
{
    if (magic == bswap_64(PERFDATA_MAGIC))
        return fail("%s was recorded on a big-endian machine, which hookperf cannot read; use "
                    "`perf script`",
                    input->name);
    if (magic == PERFDATA_MAGIC_V1)
        return fail("%s is from a perf older than 3.4, which hookperf cannot read; use "
                    "`perf script`",
                    input->name);
    return fail("%s is not a perf.data file: it lacks \"PERFILE2\" at offset 0; name a recording "
                "with -i",
                input->name);
}

int layout_read(struct layout *layout, struct input *input, struct description *description)
{
    struct pipe_header start = {0};
    long size = input_read(input, &start, sizeof(start));

    *layout = (struct layout){.is_pipe = start.size == sizeof(start)};
    if (size < 0)
        return -1;
    if (size == 0)
        return fail("%s is empty; name a recording with -i", input->name);
    if (start.magic != PERFDATA_MAGIC)
        return fail_magic(input, start.magic);
    if (layout->is_pipe)
        return 0;
    input_unread(input, &start, size);
    if (!input->seekable && input_spool(input))
        return -1;
    return read_file(layout, input, description);
}
