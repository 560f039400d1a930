#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/buffer.h"
#include "base/clock.h"

/* No range of CPUs or bits is longer; the limit keeps a typo from filling memory. */
#define LONGEST_RANGE 8192

struct unit {
    const char *suffix;
    uint64_t scale;
};

bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text);

    return length >= strlen(suffix) && strcmp(text + length - strlen(suffix), suffix) == 0;
}

int parse_unsigned(const char *text, uint64_t *value)
{
    char *end;

    errno = 0;
    *value = strtoull(text, &end, starts_with(text, "0x") ? 16 : 10);
    if (!isdigit((unsigned char)*text) || *end || errno)
        return fail("'%s' is not a whole number", text);
    return 0;
}

int parse_positive(const char *text, uint64_t *value)
{
    if (parse_unsigned(text, value) || *value == 0 || *value > INT64_MAX)
        return fail("'%s' is not a whole number above zero", text);
    return 0;
}

static bool parse_quantity(const char *text, const struct unit *units, uint64_t *value)
{
    const char *suffix = text + strspn(text, "0123456789.");
    char *end;
    double number = strtod(text, &end);

    for (; units->suffix && end == suffix; units++) {
        double scaled = number * (double)units->scale;

        if (strcasecmp(suffix, units->suffix) == 0 && scaled >= 1 && scaled < 0x1p62) {
            *value = (uint64_t)scaled;
            return true;
        }
    }
    return false;
}

int parse_time(const char *text, uint64_t *nanoseconds)
{
    static const struct unit units[] = {
        {"us", 1000},       {"ms", MILLISECOND},  {"s", SECOND},         {"", SECOND},
        {"m", 60 * SECOND}, {"h", 3600 * SECOND}, {"d", 86400 * SECOND}, {0},
    };

    if (!parse_quantity(text, units, nanoseconds))
        return fail("'%s' is not a time above zero; write it like 500ms, 10s or 5m", text);
    return 0;
}

int parse_size(const char *text, uint64_t *bytes)
{
    static const struct unit units[] = {
        {"", 1},         {"B", 1},        {"K", 1 << 10},
        {"KB", 1 << 10}, {"M", 1 << 20},  {"MB", 1 << 20},
        {"G", 1 << 30},  {"GB", 1 << 30}, {0},
    };

    if (!parse_quantity(text, units, bytes))
        return fail("'%s' is not a size above zero; write it like 512K, 64M or 1G", text);
    return 0;
}

static bool take_int(const char **at, long *value)
{
    char *end;

    if (!isdigit((unsigned char)**at))
        return false;
    *value = strtol(*at, &end, 10);
    *at = end;
    return *value < INT32_MAX;
}

int parse_ranges(const char *text, int_list *list)
{
    const char *at = text;
    long first;

    while (take_int(&at, &first)) {
        long last = first;

        if (*at == '-') {
            at++;
            if (!take_int(&at, &last) || last < first || last - first > LONGEST_RANGE)
                break;
        }
        for (long value = first; value <= last; value++) {
            if (!int_list_has(list, (int)value))
                array_push(list, (int)value);
        }
        if (*at == '\0')
            return 0;
        if (*at++ != ',')
            break;
    }
    return fail("'%s' is not a list of numbers; write it like 0,2-3", text);
}

char *indent_lines(const char *text)
{
    struct buffer indented = {0};

    buffer_extend(&indented, 0);
    for (; *text && strcmp(text, "\n") != 0; text++) {
        buffer_append(&indented, text, 1);
        if (*text == '\n')
            buffer_printf(&indented, "  ");
    }
    return indented.bytes;
}

struct short_text format_size(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    struct short_text result;
    double size = (double)bytes;
    size_t unit = 0;

    for (; size >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        size /= 1024;
    snprintf(result.text, sizeof(result.text), "%.4g %s", size, units[unit]);
    return result;
}

static size_t edit_distance(const char *a, const char *b)
{
    size_t width = strlen(b);
    AUTO_FREE size_t *row = xzalloc((width + 1) * sizeof(*row));

    for (size_t column = 0; column <= width; column++)
        row[column] = column;
    for (; *a; a++) {
        size_t diagonal = row[0]++;

        for (size_t column = 1; column <= width; column++) {
            size_t replaced = diagonal + (*a != b[column - 1]);

            diagonal = row[column];
            row[column] = MIN(replaced, MIN(row[column], row[column - 1]) + 1);
        }
    }
    return row[width];
}

void suggestion_consider(struct suggestion *suggestion, const char *name)
{
    size_t typed_length = strlen(suggestion->typed);
    size_t name_length = strlen(name);
    size_t tolerated = MIN(3, typed_length / 3);

    /* Too far apart by length alone. Measuring a long text against every event takes seconds. */
    if (MAX(typed_length, name_length) - MIN(typed_length, name_length) > tolerated)
        return;

    size_t distance = edit_distance(suggestion->typed, name);
    if (distance > tolerated || (suggestion->hint[0] && distance >= suggestion->distance))
        return;
    suggestion->distance = distance;
    snprintf(suggestion->hint, sizeof(suggestion->hint), " (did you mean '%s'?)", name);
}
