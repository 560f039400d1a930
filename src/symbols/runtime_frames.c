#include "symbols/runtime_frames.h"

const struct dso runtime_dso = {.path = "[runtime]", .index = SIZE_MAX};

/* The record's texts follow each other, and each ends at a NUL. An empty one is not known. */
static const char *take_text(struct runtime_frames *frames, const char **text, const char *end)
{
    const char *own = *text, *nul = memchr(own, '\0', end - own);

    *text = nul ? nul + 1 : end;
    return nul && *own ? string_pool_intern(&frames->strings, own) : NULL;
}

void runtime_frames_add(struct runtime_frames *frames, const struct frame_record *record)
{
    const char *text = record->texts, *end = (const char *)record_after(&record->header);

    if (table_get(&frames->by_address, record->address))
        return;

    struct hp_frame *frame = xzalloc(sizeof(*frame));
    *frame = (struct hp_frame){.addr = record->address,
                               .kind = HP_FRAME_RUNTIME,
                               .line = record->line,
                               .inlined = record->is_inlined,
                               .is_stepped = record->is_stepped};
    frame->runtime = take_text(frames, &text, end) ?: "";
    frame->dso = take_text(frames, &text, end);
    frame->symbol = take_text(frames, &text, end);
    frame->file = take_text(frames, &text, end);
    table_put(&frames->by_address, record->address, frame);
}

struct hp_frame runtime_frames_find(const struct runtime_frames *frames, uint64_t address)
{
    const struct hp_frame *frame = table_get(&frames->by_address, address);

    return frame ? *frame
                 : (struct hp_frame){.addr = address, .kind = HP_FRAME_RUNTIME, .runtime = ""};
}

void runtime_frames_free(struct runtime_frames *frames)
{
    table_free_values(&frames->by_address);
    string_pool_free(&frames->strings);
}
