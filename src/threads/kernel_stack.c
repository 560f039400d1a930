#include "threads/kernel_stack.h"

#include <linux/perf_event.h>

struct frame {
    const char *function;
    size_t length; /* of that name */
    uint64_t offset, size;
};

/* Takes a line such as "[<0>] ep_poll+0x3b/0x4f0 [module]" off the text. False at its end. */
static bool next_frame(const char **text, struct frame *frame)
{
    const char *name = *text ? strstr(*text, "] ") : NULL;

    if (!name)
        return false;
    frame->function = name + strlen("] ");
    frame->length = strcspn(frame->function, "+\n");

    char *rest = (char *)frame->function + frame->length;
    frame->offset = *rest == '+' ? strtoull(rest + 1, &rest, 16) : 0;
    frame->size = *rest == '/' ? strtoull(rest + 1, &rest, 16) : 0;
    *text = strchr(rest, '\n');
    return true;
}

static uint64_t start_of(struct symbolizer *symbolizer, struct table *functions,
                         const struct frame *frame)
{
    uint64_t key = hash_bytes(hash_mix(0, frame->size), frame->function, frame->length);
    uint64_t *start = table_get(functions, key);

    if (!start) {
        AUTO_FREE char *name = xstrndup(frame->function, frame->length);

        table_put(functions, key, start = xzalloc(sizeof(*start)));
        *start = symbolizer_kernel_function(symbolizer, name, frame->size);
    }
    return *start;
}

void kernel_stack_append(struct symbolizer *symbolizer, struct table *functions, const char *text,
                         struct buffer *chain)
{
    bool has_frames = false;

    for (struct frame frame; next_frame(&text, &frame);) {
        uint64_t start = start_of(symbolizer, functions, &frame);

        if (!start)
            continue;
        if (!has_frames)
            buffer_append_u64(chain, PERF_CONTEXT_KERNEL);
        buffer_append_u64(chain, start + frame.offset);
        has_frames = true;
    }
}
