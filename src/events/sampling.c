#include "events/sampling.h"

#include "base/text.h"

#define DEFAULT_STACK_SIZE "8K"

int sampling_parse_period(void *sampling, const char *text)
{
    return parse_positive(text, &((struct sampling *)sampling)->period);
}

int sampling_parse_frequency(void *field, const char *text)
{
    struct sampling *sampling = field;

    if (strcmp(text, "max") != 0)
        return parse_positive(text, &sampling->frequency);
    sampling->frequency = HIGHEST_FREQUENCY;
    return 0;
}

static int parse_stack_size(struct sampling *sampling, enum call_graph mode, const char *text)
{
    uint64_t size;

    if (parse_size(text, &size) || size > LARGEST_STACK_SIZE + sizeof(uint64_t))
        return fail("'%s' is not a stack size; give up to 64K", text);
    sampling->call_graph = mode;
    sampling->stack_size = MIN(ALIGN_UP(size, sizeof(uint64_t)), LARGEST_STACK_SIZE);
    return 0;
}

int sampling_parse_call_graph(void *field, const char *text)
{
    struct sampling *sampling = field;

    sampling->stack_size = 0;
    sampling->call_graph_text = text;
    if (strcmp(text, "fp") == 0)
        sampling->call_graph = CALL_GRAPH_FP;
    else if (strcmp(text, "fp,defer") == 0)
        sampling->call_graph = CALL_GRAPH_DEFERRED;
    else if (strcmp(text, "dwarf") == 0)
        return parse_stack_size(sampling, CALL_GRAPH_DWARF, DEFAULT_STACK_SIZE);
    else if (starts_with(text, "dwarf,"))
        return parse_stack_size(sampling, CALL_GRAPH_DWARF, text + strlen("dwarf,"));
    else if (strcmp(text, "auto") == 0)
        sampling->call_graph = CALL_GRAPH_AUTO;
    else if (starts_with(text, "auto,"))
        return parse_stack_size(sampling, CALL_GRAPH_AUTO, text + strlen("auto,"));
    else if (strcmp(text, "no") == 0)
        sampling->call_graph = CALL_GRAPH_NONE;
    else
        return fail("unknown call graph mode '%s'; use fp, fp,defer, dwarf[,SIZE] or auto[,SIZE]",
                    text);
    return 0;
}

void sampling_inherit(struct sampling *sampling, const struct sampling *fallback)
{
    if (!sampling->period && !sampling->frequency) {
        sampling->period = fallback->period;
        sampling->frequency = fallback->frequency;
    }
    if (sampling->call_graph == CALL_GRAPH_UNSET) {
        sampling->call_graph = fallback->call_graph;
        sampling->call_graph_text = fallback->call_graph_text;
        sampling->stack_size = fallback->stack_size;
    }
    sampling->data_address |= fallback->data_address;
    sampling->all_user |= fallback->all_user;
    sampling->all_kernel |= fallback->all_kernel;
}
