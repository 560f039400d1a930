/* Read by hand, because libtraceevent is not made for formats from a damaged file. */
#include "stream/tracepoint.h"

#include <ctype.h>
#include <string.h>

#include "base/buffer.h"
#include "base/text.h"

#define SPELLING ", \"declared as "

static bool is_integer_width(uint64_t size)
{
    return size == 1 || size == 2 || size == 4 || size == 8;
}

/* The number after `label`, or UINT64_MAX. */
static uint64_t number_after(const char *text, const char *label)
{
    const char *at = strstr(text, label);

    return at && isdigit((unsigned char)at[strlen(label)]) ? strtoull(at + strlen(label), NULL, 10)
                                                           : UINT64_MAX;
}

/* For the items of an array whose length is not given. Zero for an unknown type. */
static unsigned width_of(const char *type)
{
    static const struct {
        const char *part;
        unsigned width;
    } widths[] = {
        {"*", 8},     {"struct ", 0}, {"char", 1}, {"u8", 1}, {"s8", 1},   {"int8", 1},
        {"short", 2}, {"16", 2},      {"32", 4},   {"64", 8}, {"long", 8}, {"int", 4},
    };

    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        if (strstr(type, widths[i].part))
            return widths[i].width;
    }
    return 0;
}

static enum hp_field_place place_of(const char *type, uint64_t size)
{
    if (starts_with(type, "__rel_loc"))
        return HP_FIELD_RELATIVE;
    if (starts_with(type, "__data_loc"))
        return HP_FIELD_DYNAMIC;
    return size ? HP_FIELD_INLINE : HP_FIELD_TRAILING;
}

static enum hp_field_kind kind_of(const char *type, bool is_array, uint64_t width)
{
    bool is_char = strstr(type, "char") && !strchr(type, '*');

    if (is_array && is_char)
        return strstr(type, "unsigned") ? HP_FIELD_BYTES : HP_FIELD_STRING;
    if (!is_array && strcmp(type, width == sizeof(float) ? "float " : "double ") == 0 &&
        (width == sizeof(float) || width == sizeof(double)))
        return HP_FIELD_FLOAT;
    if (!is_integer_width(width))
        return HP_FIELD_BYTES;
    return is_array ? HP_FIELD_LIST : HP_FIELD_INTEGER;
}

/* A probe's signed bit-field is stored as unsigned, and has a type such as s5. */
static int32_t signed_bits(const char *type, const struct hp_field *field)
{
    uint64_t bits = *type == 's' ? number_after(type, "s") : 0;

    return field->kind == HP_FIELD_INTEGER && !field->is_signed && bits < 64 ? (int32_t)bits : 0;
}

/* One that reaches over nine bytes has a type such as u60_from_7. */
static void describe_nine_bytes(const char *type, struct hp_field *field)
{
    field->kind = HP_FIELD_INTEGER;
    field->width = sizeof(uint64_t);
    field->is_signed = *type == 's';
    field->bits = (int32_t)MIN(strtoul(type + 1, NULL, 10), 64);
    field->shift = (int32_t)(number_after(type, "_from_") % 8);
}

/* `text` is like "char comm[16];\toffset:8;\tsize:16;\tsigned:0;", and is cut up. */
static void add_field(struct tracepoint *tracepoint, char *text)
{
    char *type = strsep(&text, ";");
    const char *numbers = text ?: "";
    uint64_t offset = number_after(numbers, "offset:");
    uint64_t size = number_after(numbers, "size:");
    char *bracket = ends_with(type, "]") ? strchr(type, '[') : NULL;
    uint64_t length = bracket ? number_after(bracket, "[") : UINT64_MAX;
    char *end = bracket ?: type + strlen(type);
    char *name = end;

    while (name > type && (isalnum((unsigned char)name[-1]) || name[-1] == '_'))
        name--;
    if (name == end || offset > UINT16_MAX || size > UINT16_MAX)
        return;

    struct hp_field field = {
        .name = xstrndup(name, end - name),
        .place = place_of(type, size),
        .offset = (int32_t)offset,
        .size = (int32_t)size,
        .is_signed = number_after(numbers, "signed:") == 1,
    };
    bool is_array = bracket || field.place != HP_FIELD_INLINE;
    uint64_t width = size;

    *name = '\0';
    field.type = xstrndup(type, strlen(type) - ends_with(type, " "));
    if (is_array)
        width = field.place == HP_FIELD_INLINE && length && length <= size ? size / length
                                                                           : width_of(type);
    field.kind = kind_of(type, is_array, width);
    field.width = (int32_t)width;
    field.bits = signed_bits(type, &field);
    field.is_signed |= field.bits > 0;
    if (strstr(type, "_from_") && size == 9)
        describe_nine_bytes(type, &field);
    array_push(&tracepoint->fields, field);
}

char *tracepoint_spelling_argument(const char *spelling)
{
    struct buffer text = {0};

    buffer_printf(&text, SPELLING);
    for (const unsigned char *at = (const unsigned char *)spelling; *at; at++)
        buffer_printf(&text, *at < ' ' || *at > '~' || strchr("\"\\%", *at) ? "%%%02x" : "%c", *at);
    buffer_printf(&text, "\"\n");
    return text.bytes;
}

static char *spelling_in(const char *format)
{
    const char *at = strstr(format, SPELLING);
    struct buffer text = {0};

    for (at = at ? at + strlen(SPELLING) : ""; *at && *at != '"'; at++) {
        char letter = *at;

        if (letter == '%' && at[1] && at[2]) {
            letter = (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        }
        buffer_append(&text, &letter, 1);
    }
    return text.bytes;
}

struct tracepoint *tracepoint_parse(const char *system, const char *format)
{
    uint64_t id = number_after(format, "\nID: ");

    if (!starts_with(format, "name: ") || id > INT32_MAX) {
        fail("the format of a tracepoint in '%s' cannot be parsed", system);
        return NULL;
    }

    struct tracepoint *tracepoint = xzalloc(sizeof(*tracepoint));
    AUTO_FREE char *lines = xstrdup(format);
    char *rest = lines;

    tracepoint->system = xstrdup(system);
    tracepoint->name = xstrdup(strsep(&rest, "\n") + strlen("name: "));
    tracepoint->format = xstrdup(format);
    tracepoint->spelling = spelling_in(format);
    tracepoint->id = id;
    for (char *line; (line = strsep(&rest, "\n")) && !starts_with(line, "print fmt:");) {
        line += strspn(line, " \t");
        if (starts_with(line, "field:"))
            add_field(tracepoint, line + strlen("field:"));
    }
    return tracepoint;
}

void tracepoint_free(struct tracepoint *tracepoint)
{
    if (!tracepoint)
        return;
    array_each (field, &tracepoint->fields) {
        free((char *)field->name);
        free((char *)field->type);
    }
    array_free(&tracepoint->fields);
    if (tracepoint->probe) {
        array_free(&tracepoint->probe->second_ids);
        array_free(&tracepoint->probe->sites);
        array_free(&tracepoint->probe->strings);
    }
    free(tracepoint->probe);
    free(tracepoint->spelling);
    free(tracepoint->system);
    free(tracepoint->name);
    free(tracepoint->format);
    free(tracepoint);
}
