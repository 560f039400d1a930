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

static struct place_frame word(const struct source_frame *frame, const char *function,
                               struct string_pool *names)
{
    AUTO_FREE char *plain = demangle_name(function ?: "");
    AUTO_FREE char *signature = demangle_signature(function ?: "");

    return (struct place_frame){
        .symbol = string_pool_intern(names, plain ?: function),
        .signature = string_pool_intern(names, signature),
        .file = path_of(frame, names),
        .line = frame->line,
    };
}

struct place *place_new(const source_frames *frames, const char *function,
                        struct string_pool *names)
{
    size_t count = MAX(frames->count, 1);
    struct place *place = xzalloc(sizeof(*place) + count * sizeof(*place->frames));

    for (; place->count < count; place->count++) {
        struct source_frame frame =
            frames->count ? frames->items[place->count] : (struct source_frame){0};

        place->frames[place->count] = word(&frame, frame.function ?: function, names);
    }
    return place;
}
