#include "probe/filter.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/text.h"

#define BLANKS " \t\n"

/* A name, a number, a string in quotes, or else one character. */
static size_t token_length(const char *text)
{
    size_t length = 0;

    if (*text == '"' || *text == '\'') {
        const char *end = strchr(text + 1, *text);

        return end ? (size_t)(end + 1 - text) : strlen(text);
    }
    while (text[length] == '_' || isalnum((unsigned char)text[length]))
        length++;
    return length ?: 1;
}

/* The field of that name, if the kernel takes it for something else. */
static const struct hp_field *find_disguised(const struct tracepoint *tracepoint, const char *name)
{
    array_each (field, &tracepoint->fields) {
        if (strcmp(field->name, name) == 0 && (field->bits || field->kind == HP_FIELD_FLOAT))
            return field;
    }
    return NULL;
}

/* The negative values are stored as those from `sign` up. */
static void append_at_most(struct buffer *out, const char *name, uint64_t sign, int64_t most)
{
    if (most < -(int64_t)sign)
        buffer_printf(out, "(%s < 0)", name);
    else if (most < 0)
        buffer_printf(out, "(%s >= %" PRIu64 " && %s <= %" PRIu64 ")", name, sign, name,
                      2 * sign + most);
    else
        buffer_printf(out, "(%s >= %" PRIu64 " || %s <= %" PRIu64 ")", name, sign, name,
                      MIN((uint64_t)most, sign));
}

/* False for an operator that numbers do not have. */
static bool append_comparison(struct buffer *out, const struct hp_field *field, const char *how,
                              int64_t number)
{
    uint64_t sign = 1ULL << (field->bits - 1), mask = 2 * sign - 1;
    bool fits = number >= -(int64_t)sign && number < (int64_t)sign;
    bool is_opposite = *how == '>' || *how == '!';

    buffer_printf(out, is_opposite ? "(!" : "(");
    if (strcmp(how, "<=") == 0 || strcmp(how, ">") == 0)
        append_at_most(out, field->name, sign, number);
    else if (strcmp(how, "<") == 0 || strcmp(how, ">=") == 0)
        append_at_most(out, field->name, sign, MAX(number, INT64_MIN + 1) - 1);
    else if (strcmp(how, "&") == 0)
        buffer_printf(out, "(%s & %" PRIu64 ")", field->name,
                      (number & mask) | (number & ~mask ? sign : 0));
    else if (strcmp(how, "==") != 0 && strcmp(how, "!=") != 0)
        return false;
    else if (fits)
        buffer_printf(out, "(%s == %" PRIu64 ")", field->name, number & mask);
    else
        buffer_printf(out, "(%s < 0)", field->name);
    buffer_printf(out, ")");
    return true;
}

/* `text` follows the field's name. Returns what follows the comparison, or NULL. */
static const char *translate_comparison(struct buffer *out, const struct hp_field *field,
                                        const char *text)
{
    if (field->kind == HP_FIELD_FLOAT || field->size > (int)sizeof(uint64_t)) {
        fail("the kernel cannot compare '%s', which %s; use a Lua filter hook", field->name,
             field->bits ? "lies across nine bytes" : "is a floating-point number");
        return NULL;
    }
    text += strspn(text, BLANKS);

    AUTO_FREE char *how = xstrndup(text, strspn(text, "<>=!&"));
    const char *digits = text + strlen(how);
    char *end;

    errno = 0;
    int64_t number = strtoll(digits, &end, 0);
    if (errno || end == digits || !append_comparison(out, field, how, number)) {
        fail("in a filter, compare '%s' with a signed number, as in '%s < 0'", field->name,
             field->name);
        return NULL;
    }
    return end;
}

char *probe_filter_translate(const char *filter, const struct tracepoint *tracepoint)
{
    AUTO_BUFFER struct buffer out = {0};

    for (const char *at = filter; *at;) {
        AUTO_FREE char *token = xstrndup(at, token_length(at));
        const struct hp_field *field = find_disguised(tracepoint, token);

        at += strlen(token);
        if (field)
            at = translate_comparison(&out, field, at);
        else
            buffer_printf(&out, "%s", token);
        if (!at)
            return NULL;
    }
    return xstrdup(buffer_text(&out));
}
