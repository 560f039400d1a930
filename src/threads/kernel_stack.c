#include "threads/kernel_stack.h"

#include <linux/perf_event.h>

#include "base/memory.h"
#include "elf/kallsyms.h"

struct function {
    uint64_t address; /* zero until it is found */
    uint64_t size;    /* tells apart the static functions of one name */
};

struct frame {
    uint64_t key, offset, size;
};

static uint64_t key_of(const char *name, const char *ends)
{
    return hash_bytes(0, name, strcspn(name, ends));
}

/* Takes a line such as "[<0>] ep_poll+0x3b/0x4f0 [module]" off the text. False at its end. */
static bool next_frame(const char **text, struct frame *frame)
{
    const char *name = *text ? strstr(*text, "] ") : NULL;
    char *rest;

    if (!name)
        return false;
    name += strlen("] ");
    frame->key = key_of(name, "+\n");
    rest = (char *)name + strcspn(name, "+\n");
    frame->offset = *rest == '+' ? strtoull(rest + 1, &rest, 16) : 0;
    frame->size = *rest == '/' ? strtoull(rest + 1, &rest, 16) : 0;
    *text = strchr(rest, '\n');
    return true;
}

void kernel_functions_want(struct kernel_functions *functions, const char *text)
{
    for (struct frame frame; next_frame(&text, &frame);) {
        if (table_get(&functions->by_name, frame.key))
            continue;

        struct function *function = xzalloc(sizeof(*function));
        function->size = frame.size;
        table_put(&functions->by_name, frame.key, function);
    }
}

void kernel_functions_find(struct kernel_functions *functions)
{
    AUTO_KALLSYMS struct kallsyms_reader symbols = kallsyms_open(RUNNING_KALLSYMS);
    struct function *last = NULL;
    uint64_t last_address = 0;

    while (functions->by_name.count && kallsyms_next(&symbols)) {
        struct function *function = table_get(&functions->by_name, key_of(symbols.name, "\t"));

        if (last && symbols.address - last_address == last->size)
            last->address = last_address;
        if (!function)
            continue;
        function->address = function->address ?: symbols.address;
        last = function;
        last_address = symbols.address;
    }
}

void kernel_functions_free(struct kernel_functions *functions)
{
    table_free_values(&functions->by_name);
}

void kernel_stack_append(const struct kernel_functions *functions, const char *text,
                         struct buffer *chain)
{
    bool has_frames = false;

    for (struct frame frame; next_frame(&text, &frame);) {
        const struct function *function = table_get(&functions->by_name, frame.key);

        if (!function || !function->address)
            continue;
        if (!has_frames)
            buffer_append_u64(chain, PERF_CONTEXT_KERNEL);
        buffer_append_u64(chain, function->address + frame.offset);
        has_frames = true;
    }
}
