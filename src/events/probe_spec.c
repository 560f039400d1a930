#include "events/probe_spec.h"

#include "base/buffer.h"
#include "base/text.h"
#include "events/function_name.h"
#include "stream/events.h"

#define BLANKS " \t\n"

static const struct form {
    const char *prefix;
    enum probe_kind kind;
    bool at_return;
    const char *rest;
} forms[] = {
    {"kprobe:", PROBE_KERNEL, false, "FUNCTION"},
    {"kretprobe:", PROBE_KERNEL, true, "FUNCTION"},
    {"uprobe:", PROBE_USER, false, "BINARY:FUNCTION"},
    {"uretprobe:", PROBE_USER, true, "BINARY:FUNCTION"},
    {"usdt:", PROBE_USDT, false, "BINARY:PROVIDER:NAME"},
};

static const struct form *find_form(const char *text)
{
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        if (starts_with(text, forms[i].prefix))
            return &forms[i];
    }
    return NULL;
}

/* Quotes are for the name that function_name_length() would cut short. */
static size_t name_length(const char *text)
{
    const char *quote = *text == '"' ? strchr(text + 1, '"') : NULL;

    return quote ? (size_t)(quote + 1 - text) : function_name_length(text);
}

size_t probe_spec_prefix(const char *text)
{
    const struct form *form = find_form(text);

    if (!form)
        return 0;

    const char *at = text + strlen(form->prefix);
    const char *colon = form->kind == PROBE_KERNEL ? NULL : strchr(at, ':');
    at = colon ? colon + 1 : at;
    return at + name_length(at) - text;
}

/* What stands before the next colon, which is passed. Empty if there is none. */
static char *take_part(const char **at)
{
    const char *start = *at, *colon = strchr(start, ':');

    *at = colon ? colon + 1 : start;
    return xstrndup(start, colon ? colon - start : 0);
}

/* Without one, any provider will do. A later colon may be that of an argument's type. */
static char *take_provider(const char **at)
{
    return (*at)[strcspn(*at, ":/" BLANKS)] == ':' ? take_part(at) : xstrdup("*");
}

static char *take_function(const char **at)
{
    const char *start = *at;
    size_t length = name_length(start);
    size_t quotes = length > 1 && *start == '"' && start[length - 1] == '"';

    *at += length;
    return xstrndup(start + quotes, length - 2 * quotes);
}

/* A colon brings in either modifiers or an argument's type. */
static bool starts_suffix(const char *text)
{
    size_t letters = *text == ':' ? strspn(text + 1, EVENT_MODIFIERS) : 0;

    return *text == '/' || (letters && strchr(BLANKS, text[1 + letters]));
}

static int parse_arguments(struct probe_spec *spec, const char *at)
{
    while (*(at += strspn(at, BLANKS))) {
        const char *start = at;

        if (!starts_suffix(at)) {
            while (!strchr(BLANKS, *at) && !starts_suffix(at))
                at++;
            array_push(&spec->arguments, xstrndup(start, at - start));
        } else if (spec->suffix) {
            return fail("its terms and modifiers are in two places; join them, as in /period=2/u");
        } else {
            at = *at == '/' ? strchrnul(at + 1, '/') : at;
            at += strcspn(at, BLANKS);
            spec->suffix = xstrndup(start, at - start);
        }
    }
    return 0;
}

static int take_offset(struct probe_spec *spec, const char **at)
{
    if (**at != '+')
        return 0;

    AUTO_FREE char *number = xstrndup(*at + 1, strcspn(*at + 1, BLANKS "/:"));
    char *name = xformat("%s+%s", spec->name, number);

    free(spec->name);
    spec->name = name;
    *at += 1 + strlen(number);
    if (parse_unsigned(number, &spec->offset))
        return fail("'%s' is not an offset; write it like %s+0x10", number, spec->function);
    return 0;
}

static char *name_of(const struct probe_spec *spec, const char *offset)
{
    const struct form *form = forms;

    while (form->kind != spec->kind || form->at_return != spec->at_return)
        form++;
    return xformat("%s%s%s%s%s", form->prefix, spec->provider ?: "", spec->provider ? ":" : "",
                   spec->function, offset);
}

int probe_spec_parse(struct probe_spec *spec, const char *text)
{
    const struct form *form = find_form(text);

    *spec = (struct probe_spec){0};
    if (!form)
        return fail("'%s' is not a probe", text);

    const char *at = text + strlen(form->prefix);
    spec->kind = form->kind;
    spec->at_return = form->at_return;
    spec->binary = form->kind != PROBE_KERNEL ? take_part(&at) : NULL;
    spec->provider = form->kind == PROBE_USDT ? take_provider(&at) : NULL;
    spec->function = take_function(&at);
    if ((spec->binary && !*spec->binary) || (spec->provider && !*spec->provider) ||
        !*spec->function || (*at == ':' && !starts_suffix(at)))
        return fail("it is not well formed; write it like '%s%s ARGUMENT...'", form->prefix,
                    form->rest);
    spec->name = name_of(spec, "");
    if (take_offset(spec, &at) || parse_arguments(spec, at))
        return -1;
    if (spec->offset && (spec->at_return || spec->kind == PROBE_USDT || spec->arguments.count))
        return fail("an offset goes only with a kprobe or uprobe that has no arguments");
    return 0;
}

void probe_spec_choose(struct probe_spec *spec, const char *provider, const char *function)
{
    AUTO_FREE char *without_offset = name_of(spec, "");
    AUTO_FREE char *typed = spec->name;

    free(spec->provider);
    free(spec->function);
    spec->provider = provider ? xstrdup(provider) : NULL;
    spec->function = xstrdup(function);
    spec->name = name_of(spec, typed + strlen(without_offset));
}

void probe_spec_free(struct probe_spec *spec)
{
    free(spec->binary);
    free(spec->provider);
    free(spec->function);
    string_list_free(&spec->arguments);
    free(spec->suffix);
    free(spec->name);
}
