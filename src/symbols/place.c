#include "symbols/place.h"

#include "base/text.h"
#include "elf/demangle.h"

static const char *path_of(const struct source_frame *frame, struct string_pool *names)
{
    /* libdw has put the directory before most names already. */
    if (!frame->file || *frame->file == '/' || !frame->directory || !*frame->directory)
        return string_pool_intern(names, frame->file);

    AUTO_FREE char *prefix = xformat("%s/", frame->directory);
    AUTO_FREE char *path =
        xformat("%s%s", starts_with(frame->file, prefix) ? "" : prefix, frame->file);
    return string_pool_intern(names, path);
}

/* A frame with only its symbol and signature. */
static const struct place_frame *demangled(const char *function, struct wording *wording)
{
    uint64_t hash = hash_bytes(0, function, strlen(function));
    struct place_frame *frame = table_get(&wording->demangled, hash);

    if (!frame) {
        AUTO_FREE char *plain = demangle_name(function);
        AUTO_FREE char *signature = demangle_signature(function);

        frame = xzalloc(sizeof(*frame));
        frame->symbol = string_pool_intern(&wording->strings, plain ?: function);
        frame->signature = string_pool_intern(&wording->strings, signature);
        table_put(&wording->demangled, hash, frame);
    }
    return frame;
}

static struct place_frame word(const struct source_frame *source, const char *function,
                               struct wording *wording)
{
    struct place_frame frame = function ? *demangled(function, wording) : (struct place_frame){0};

    frame.file = path_of(source, &wording->strings);
    frame.line = source->line;
    return frame;
}

void wording_free(struct wording *wording)
{
    table_free_values(&wording->demangled);
    string_pool_free(&wording->strings);
}

struct place *place_new(const source_frames *frames, const char *function, struct wording *wording)
{
    size_t count = MAX(frames->count, 1);
    struct place *place = xzalloc(sizeof(*place) + count * sizeof(*place->frames));

    for (; place->count < count; place->count++) {
        struct source_frame frame =
            frames->count ? frames->items[place->count] : (struct source_frame){0};

        place->frames[place->count] = word(&frame, frame.function ?: function, wording);
    }
    return place;
}
