#include "symbols/runtime_frames.h"

#include "base/log.h"
#include "stream/chain.h"

/* A program that makes up code without end must not fill the memory. */
#define MOST_FRAMES 500000

const struct dso runtime_dso = {.path = "[runtime]", .index = SIZE_MAX};

void runtime_frames_free(struct runtime_frames *frames)
{
    table_free_values(&frames->by_address);
    table_free(&frames->by_content);
    string_pool_free(&frames->strings);
}

static const char *intern(struct runtime_frames *frames, const char *text)
{
    return text && *text ? string_pool_intern(&frames->strings, text) : NULL;
}

static struct hp_frame *add(struct runtime_frames *frames, uint64_t address,
                            const struct hp_frame *given)
{
    struct hp_frame *frame = xzalloc(sizeof(*frame));

    *frame = (struct hp_frame){
        .addr = address,
        .kind = HP_FRAME_RUNTIME,
        .runtime = intern(frames, given->runtime) ?: "",
        .dso = intern(frames, given->dso),
        .symbol = intern(frames, given->symbol),
        .file = intern(frames, given->file),
        .line = given->line,
        .inlined = given->inlined,
        .is_stepped = given->is_stepped,
    };
    table_put(&frames->by_address, address, frame);
    return frame;
}

uint64_t runtime_frames_intern(struct runtime_frames *frames, const struct hp_frame *frame)
{
    static bool has_told;
    const char *texts[] = {frame->runtime, frame->dso, frame->symbol, frame->file};
    uint64_t hash = hash_mix(hash_mix(0, frame->line), frame->inlined);

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        hash = hash_bytes(hash, texts[i], strlen(texts[i]) + 1);

    struct hp_frame *known = table_get(&frames->by_content, hash);
    if (!known && frames->by_content.count == MOST_FRAMES) {
        if (!has_told)
            log_notice("the runtimes have had %d different lines; further ones get no names",
                       MOST_FRAMES);
        has_told = true;
        return FIRST_RUNTIME_FRAME;
    }
    if (!known) {
        /* An address stays its own if it is taken for a return address. */
        known = add(frames, FIRST_RUNTIME_FRAME + 2 * (frames->by_content.count + 1), frame);
        table_put(&frames->by_content, hash, known);
    }
    return known->addr;
}

/* The record's texts follow each other, and each ends at a NUL. */
static const char *take_text(const char **text, const char *end)
{
    const char *own = *text, *nul = memchr(own, '\0', end - own);

    *text = nul ? nul + 1 : end;
    return nul ? own : NULL;
}

void runtime_frames_read(struct runtime_frames *frames, const struct frame_record *record)
{
    const char *text = record->texts, *end = (const char *)record_after(&record->header);
    struct hp_frame frame = {
        .line = record->line, .inlined = record->is_inlined, .is_stepped = record->is_stepped};

    frame.runtime = take_text(&text, end);
    frame.dso = take_text(&text, end);
    frame.symbol = take_text(&text, end);
    frame.file = take_text(&text, end);
    if (!table_get(&frames->by_address, record->address))
        add(frames, record->address, &frame);
}

struct hp_frame runtime_frames_find(const struct runtime_frames *frames, uint64_t address)
{
    const struct hp_frame *frame = table_get(&frames->by_address, address);

    return frame ? *frame
                 : (struct hp_frame){.addr = address, .kind = HP_FRAME_RUNTIME, .runtime = ""};
}

static void encode(const struct hp_frame *frame, struct buffer *out)
{
    const char *texts[] = {frame->runtime, frame->dso, frame->symbol, frame->file};
    AUTO_BUFFER struct buffer joined = {0};

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        buffer_append(&joined, texts[i] ?: "", strlen(texts[i] ?: "") + 1);
    saved_encode_frame(out,
                       &(struct frame_record){.address = frame->addr,
                                              .line = frame->line,
                                              .is_inlined = frame->inlined,
                                              .is_stepped = frame->is_stepped},
                       joined.bytes, joined.size);
}

/* Several kinds of record have chains. A word that only looks like a frame costs a record. */
void runtime_frames_supply(const struct runtime_frames *frames, const void *records, size_t size,
                           struct table *held, struct buffer *out)
{
    const loose_u64 *words = records;

    for (size_t i = 0; frames->by_address.count && i < size / sizeof(*words); i++) {
        struct hp_frame *frame = chain_is_runtime_frame(words[i]) && !table_get(held, words[i])
                                     ? table_get(&frames->by_address, words[i])
                                     : NULL;

        if (frame) {
            encode(frame, out);
            table_put(held, words[i], frame);
        }
    }
}
