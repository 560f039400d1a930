#include "script/shipped.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/buffer.h"
#include "base/embedded.h"
#include "base/error.h"
#include "base/text.h"

bool shipped_is_name(const char *text)
{
    return !strpbrk(text, "/.");
}

static const struct embedded_file *find(const char *name)
{
    AUTO_FREE char *path = xformat(EMBEDDED_HOOKS "/%s.lua", name);

    return shipped_is_name(name) ? embedded_find(path) : NULL;
}

static string_list list_names(void)
{
    string_list names = {0};

    for (const struct embedded_file *file = embedded_files; file->name; file++) {
        const char *base = basename(file->name);

        if (fnmatch(EMBEDDED_HOOKS "/*.lua", file->name, FNM_PATHNAME) == 0)
            array_push(&names, xstrndup(base, strcspn(base, ".")));
    }
    return names;
}

static int fail_unknown(const char *wanted)
{
    AUTO_BUFFER struct buffer known = {0};
    struct suggestion suggestion = {.typed = wanted};
    AUTO_STRINGS string_list names = list_names();

    array_each (name, &names) {
        buffer_printf(&known, "%s%s", known.size ? ", " : "", *name);
        suggestion_consider(&suggestion, *name);
    }
    return fail("there is no shipped hook '%s'%s; for a file, give its path, as in -s ./%s. The "
                "hooks are: %s",
                wanted, suggestion.hint, wanted, buffer_text(&known));
}

const struct embedded_file *shipped_find(const char *name)
{
    const struct embedded_file *file = find(name);

    if (!file)
        fail_unknown(name);
    return file;
}

/* Returns the next line. */
static const char *print_comment(const char *line)
{
    const char *text = line + strlen(starts_with(line, "-- ") ? "-- " : "--");
    int length = (int)strcspn(text, "\n");

    printf("%.*s\n", length, text);
    return text + length + 1;
}

void shipped_print_list(void)
{
    AUTO_STRINGS string_list names = list_names();

    array_each (name, &names) {
        printf("%-13s", *name);
        print_comment(find(*name)->bytes);
    }
}

void shipped_print_manual(const char *name)
{
    const struct embedded_file *file = find(name);

    if (!file)
        return;
    for (const char *line = file->bytes; starts_with(line, "--");)
        line = print_comment(line);
    putchar('\n');
}
