#include "stream/tracepoint.h"

#include <event-parse.h>
#include <string.h>

#include "base/text.h"

static bool is_integer_width(unsigned size)
{
    return size == 1 || size == 2 || size == 4 || size == 8;
}

/* libtraceevent also takes u8 and s8 arrays for strings, which would cut an address at a zero. */
static bool holds_text(const struct tep_format_field *field)
{
    return (field->flags & TEP_FIELD_IS_STRING) && strstr(field->type, "char") &&
           !strstr(field->type, "unsigned") && !strchr(field->type, '*');
}

static enum hp_field_place place_of(const struct tep_format_field *field)
{
    if (field->flags & TEP_FIELD_IS_RELATIVE)
        return HP_FIELD_RELATIVE;
    if (field->flags & TEP_FIELD_IS_DYNAMIC)
        return HP_FIELD_DYNAMIC;
    return field->size ? HP_FIELD_INLINE : HP_FIELD_TRAILING;
}

static void add_fields(struct tracepoint *tracepoint, const struct tep_format_field *field)
{
    for (; field; field = field->next) {
        if ((unsigned)field->offset > UINT16_MAX || (unsigned)field->size > UINT16_MAX)
            continue;

        bool is_array = field->flags & (TEP_FIELD_IS_ARRAY | TEP_FIELD_IS_DYNAMIC);
        unsigned width = is_array ? field->elementsize : (unsigned)field->size;
        enum hp_field_kind kind = is_array ? HP_FIELD_LIST : HP_FIELD_INTEGER;

        if (holds_text(field))
            kind = HP_FIELD_STRING;
        else if (!is_integer_width(width) ||
                 (is_array && strstr(field->type, "char") && width == 1))
            kind = HP_FIELD_BYTES;
        array_push(&tracepoint->fields, (struct hp_field){
                                            .name = xstrdup(field->name),
                                            .place = place_of(field),
                                            .kind = kind,
                                            .offset = field->offset,
                                            .size = field->size,
                                            .width = (int32_t)width,
                                            .is_signed = field->flags & TEP_FIELD_IS_SIGNED,
                                        });
    }
}

struct tracepoint *tracepoint_parse(const char *system, const char *format)
{
    /* Only the fields matter here. A kernel's print formats outgrow the installed library. */
    const char *print_format = strstr(format, "\nprint fmt:");
    int fields_length = (int)(print_format ? (size_t)(print_format - format) : strlen(format));
    AUTO_FREE char *text = xformat("%.*s\nprint fmt: \"\"\n", fields_length, format);
    struct tep_handle *parser = tep_alloc();
    struct tep_event *parsed = NULL;
    struct tracepoint *tracepoint = NULL;

    tep_set_loglevel(TEP_LOG_NONE);
    if (parser) {
        tep_set_long_size(parser, sizeof(long));
        tep_parse_format(parser, &parsed, text, strlen(text), system);
    }
    if (parsed) {
        tracepoint = xzalloc(sizeof(*tracepoint));
        tracepoint->system = xstrdup(system);
        tracepoint->name = xstrdup(parsed->name);
        tracepoint->format = xstrdup(format);
        tracepoint->id = parsed->id;
        add_fields(tracepoint, parsed->format.common_fields);
        add_fields(tracepoint, parsed->format.fields);
    } else {
        fail("the format of a tracepoint in '%s' cannot be parsed", system);
    }
    tep_free(parser);
    return tracepoint;
}

void tracepoint_free(struct tracepoint *tracepoint)
{
    if (!tracepoint)
        return;
    array_each (field, &tracepoint->fields)
        free(field->name);
    array_free(&tracepoint->fields);
    free(tracepoint->system);
    free(tracepoint->name);
    free(tracepoint->format);
    free(tracepoint);
}
