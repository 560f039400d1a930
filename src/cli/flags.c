#include "cli/flags.h"

#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "base/buffer.h"
#include "base/text.h"

/* getopt's value for a flag without a letter is this plus its index. */
#define FIRST_LONG_ONLY 256

typedef ARRAY(struct flag) flag_list;

static int code_of(const flag_list *flags, const struct flag *flag)
{
    return flag->letter ?: FIRST_LONG_ONLY + (int)(flag - flags->items);
}

static const struct flag *find(const flag_list *flags, int code)
{
    array_each (flag, flags) {
        if (code_of(flags, flag) == code)
            return flag;
    }
    return NULL;
}

static bool is_listed(const struct flag *flag)
{
    return flag->store && flag->help;
}

static int fail_flag(const flag_list *flags, const char *command, const char *word)
{
    const struct flag *known = find(flags, optopt);
    AUTO_FREE char *typed = optopt ? xformat("-%c", optopt) : xstrndup(word, strcspn(word, "="));
    struct suggestion suggestion = {.typed = typed};

    if (known && known->argument)
        return fail("%s needs a value: --%s %s", word, known->name, known->argument);
    if (known)
        return fail("--%s takes no value", known->name);
    array_each (flag, flags) {
        AUTO_FREE char *name = xformat("--%s", flag->name);

        if (is_listed(flag))
            suggestion_consider(&suggestion, name);
    }
    return fail("unknown flag %s%s; see `hookperf %s --help`", typed, suggestion.hint, command);
}

static int argument_kind(const struct flag *flag)
{
    if (!flag->argument)
        return no_argument;
    return *flag->argument == '[' ? optional_argument : required_argument;
}

static int store(const struct flag *flag, char *options, char **argv)
{
    if (!flag->store)
        return fail("hookperf lacks this flag of perf's; %s", flag->help);
    /* getopt wants an optional value joined to its flag, but people also write `-z 3`. */
    if (!optarg && argument_kind(flag) == optional_argument && argv[optind] &&
        flag->store(options + flag->offset, argv[optind]) == 0) {
        optind++;
        return 0;
    }
    return flag->store(options + flag->offset, optarg);
}

static int parse(const flag_list *flags, int argc, char **argv, char *options)
{
    AUTO_FREE struct option *names = xzalloc((flags->count + 1) * sizeof(*names));
    AUTO_BUFFER struct buffer letters = {0};

    buffer_printf(&letters, "+"); /* what follows the first operand belongs to it */
    array_each (flag, flags) {
        names[flag - flags->items] =
            (struct option){flag->name, argument_kind(flag), NULL, code_of(flags, flag)};
        if (flag->letter)
            buffer_printf(&letters, "%c%.*s", flag->letter, argument_kind(flag), "::");
    }
    opterr = optind = 0; /* zero makes getopt start afresh */
    for (int code, at = 1; (code = getopt_long(argc, argv, letters.bytes, names, NULL)) != -1;
         at = optind) {
        const struct flag *flag = find(flags, code);
        const char *word = argv[at];

        if (!flag)
            return fail_flag(flags, argv[0], word);
        /* getopt takes abbreviations, which a flag in a later release could make ambiguous. */
        if (starts_with(word, "--") && !starts_with(word + 2, flag->name))
            return fail("unknown flag %s (did you mean '--%s'?)", word, flag->name);
        if (store(flag, options, argv))
            return starts_with(word, "--") ? fail_within("--%s", flag->name)
                                           : fail_within("-%c", flag->letter);
    }
    return optind;
}

int flags_parse(const struct flag_group *groups, int argc, char **argv, void *options)
{
    AUTO_ARRAY flag_list flags = {0};

    for (; groups->flags; groups++) {
        for (const struct flag *flag = groups->flags; flag->name; flag++) {
            array_push(&flags, *flag);
            flags.items[flags.count - 1].offset += groups->offset;
        }
    }
    return parse(&flags, argc, argv, options);
}

const struct flag *flags_find(const struct flag_group *groups, char letter, const char *name)
{
    for (; groups->flags; groups++) {
        for (const struct flag *flag = groups->flags; flag->name; flag++) {
            if (letter ? flag->letter == letter : strcmp(flag->name, name) == 0)
                return flag;
        }
    }
    return NULL;
}

bool flags_take_next(const struct flag *flag, const char *word)
{
    return argument_kind(flag) == optional_argument ? isdigit((unsigned char)*word)
                                                    : argument_kind(flag) == required_argument;
}

void flags_print(const struct flag_group *groups)
{
    for (; groups->flags; groups++) {
        if (groups->heading)
            printf("\n%s:\n", groups->heading);
        for (const struct flag *flag = groups->flags; flag->name; flag++) {
            char letter[] = {'-', flag->letter, ',', '\0'};
            AUTO_FREE char *name = xformat("--%s %s", flag->name, flag->argument ?: "");

            if (is_listed(flag))
                printf("  %-3s %-28s %s\n", flag->letter ? letter : "", name, flag->help);
        }
    }
}

int store_true(void *field, const char *text)
{
    (void)text;
    *(bool *)field = true;
    return 0;
}

int store_text(void *field, const char *text)
{
    *(const char **)field = text;
    return *text ? 0 : fail("the value is empty");
}

int store_time(void *field, const char *text)
{
    return parse_time(text, field);
}

int store_size(void *field, const char *text)
{
    return parse_size(text, field);
}

int store_count(void *field, const char *text)
{
    return parse_positive(text, field);
}
