#include "probe/lookup.h"

#include <ctype.h>
#include <fnmatch.h>

#include "base/text.h"
#include "elf/demangle.h"
#include "events/function_name.h"
#include "events/probe_spec.h"

#define MOST_NAMES_LISTED 12
#define IDENTIFIER "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define ANONYMOUS "(anonymous namespace)::"

/* From the best to the worst. A name stands for all the functions that fit it best. */
enum fit {
    FIT_EXACT,
    FIT_PART,  /* all that is left of a function whose first lines were inlined everywhere */
    FIT_LOOSE, /* without template arguments and the like */
    FIT_NONE,
};

static bool has_ending(const struct function *function, const char *ending)
{
    const char *found = strstr(function->name, ending);

    return found && isdigit((unsigned char)found[strlen(ending)]);
}

static bool is_part(const struct function *function)
{
    return has_ending(function, ".part.");
}

bool function_may_lack_result(const struct function *function)
{
    return is_part(function) || has_ending(function, ".isra.") ||
           strstr(function->name, ".retelim");
}

bool function_is_clone(const struct function *function)
{
    return function_may_lack_result(function) || has_ending(function, ".constprop.") ||
           has_ending(function, ".specialized.") || strstr(function->name, ".argelim") ||
           strstr(function->name, ".argprom");
}

/* As a stack shows it, but without the version of a symbol that is the default. */
static char *shown_name(const struct function *function)
{
    const char *version = strstr(function->name, "@@");

    return demangle_name(function->name)
               ?: xstrndup(function->name, version ? (size_t)(version - function->name) : SIZE_MAX);
}

/* Also without ABI tags. In C, whatever follows a dot was added by the compiler or the linker. */
static char *source_name(const struct function *function, const char *shown)
{
    char *name = xstrdup(shown);

    for (char *tag, *end; (tag = strstr(name, "[abi:")) && (end = strchr(tag, ']'));)
        memmove(tag, end + 1, strlen(end + 1) + 1);

    char *dot = strchr(name, '.');
    if (dot && dot > name && !strpbrk(name, ":<@") && !function->is_go)
        *dot = '\0';
    return name;
}

/*
 * Without anonymous namespaces and the arguments of templates and generics. Rust's
 * `<Type as Trait>::method` and Go's `(*Type).Method` come down to the type and the method.
 */
static char *loose_name(const char *name)
{
    struct buffer loose = {0};
    bool is_qualified = *name == '<', in_trait = false;
    int depth = 0;

    for (const char *at = name + is_qualified; *at;) {
        size_t length = function_name_operator(name, at) ?: starts_with(at, "->") ? 2 : 1;
        bool is_kept = !depth && !in_trait;

        if (starts_with(at, ANONYMOUS) || starts_with(at, "::<")) {
            length = *at == ':' ? 2 : strlen(ANONYMOUS);
        } else if (length == 1 && strchr("<[", *at)) {
            depth++;
        } else if (length == 1 && strchr(">]", *at)) {
            in_trait &= depth > 0;
            depth -= depth > 0;
        } else if (is_kept && is_qualified && starts_with(at, " as ")) {
            in_trait = true;
        } else if (is_kept && starts_with(at, ".(*")) {
            length = strcspn(at, "[)");
            buffer_printf(&loose, ".%.*s", (int)length - 3, at + 3);
        } else if (is_kept && !starts_with(at, ").")) {
            buffer_append(&loose, at, length);
        }
        at += length;
    }
    return loose.bytes ?: xstrdup("");
}

static bool equal_but_for_blanks(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, " ");
        b += strspn(b, " ");
        if (*a != *b || !*a)
            return *a == *b;
    }
}

static enum fit fit_of(const struct function *function, const char *typed)
{
    if (strcmp(function->name, typed) == 0)
        return FIT_EXACT;
    if (function_is_cold(function))
        return FIT_NONE;

    AUTO_FREE char *shown = shown_name(function);
    AUTO_FREE char *source = source_name(function, shown);
    AUTO_FREE char *signature = strchr(typed, '(') ? demangle_signature(function->name) : NULL;
    if (equal_but_for_blanks(shown, typed) || equal_but_for_blanks(source, typed) ||
        equal_but_for_blanks(signature ?: "", typed))
        return is_part(function) ? FIT_PART : FIT_EXACT;
    if (!strpbrk(source, "<[(") || is_part(function))
        return FIT_NONE;

    AUTO_FREE char *loose = loose_name(source);
    return equal_but_for_blanks(loose, typed) ? FIT_LOOSE : FIT_NONE;
}

bool lookup_fits(const struct function *function, const char *typed, bool may_be_loose)
{
    enum fit fit = fit_of(function, typed);

    return fit == FIT_EXACT || (fit == FIT_LOOSE && may_be_loose);
}

int lookup_fail(const struct binary *binary, const char *name)
{
    AUTO_BUFFER struct buffer names = {0};
    struct suggestion suggestion = {.typed = name};
    size_t count = 0;

    array_each (function, &binary->functions) {
        if (function_is_cold(function) || ends_with(function->name, "@plt"))
            continue;

        AUTO_FREE char *shown = shown_name(function);
        AUTO_FREE char *known = source_name(function, shown);
        suggestion_consider(&suggestion, known);
        if (count++ < MOST_NAMES_LISTED)
            buffer_printf(&names, "%s%.100s", names.size ? ", " : "", known);
    }
    if (!count)
        return fail("%s has no symbols; install its debug file, or give an address", binary->path);
    return fail("%s has no function '%s'%s; it may be in a library, or inlined without debugging "
                "information. The functions are: "
                "%s%s",
                binary->path, name, suggestion.hint, names.bytes,
                count > MOST_NAMES_LISTED ? ", and more that `nm` lists" : "");
}

/* Functions come in order of address, so that aliases are neighbours. */
static void add_entry(entry_points *entries, const struct function *function)
{
    if (!entries->count || entries->items[entries->count - 1].address != function->address)
        array_push(entries, (struct entry_point){function->address, .function = function});
}

static void find_name(const struct binary *binary, const char *typed, struct named_function *found)
{
    enum fit best = FIT_NONE;
    /* Mangling keeps an identifier in one piece, and demangling is slow. */
    bool is_identifier = !typed[strspn(typed, IDENTIFIER)];

    array_each (function, &binary->functions) {
        enum fit fit =
            is_identifier && !strstr(function->name, typed) ? FIT_NONE : fit_of(function, typed);

        if (fit < best)
            found->entries.count = 0;
        best = MIN(best, fit);
        if (fit == best && fit != FIT_NONE)
            add_entry(&found->entries, function);
        found->has_parts |= fit == FIT_PART;
    }
    found->has_only_parts = best == FIT_PART;
}

/* For fnmatch(). Brackets and the star of Go's `(*Type)` are parts of names. */
static char *pattern_of(const char *typed)
{
    struct buffer pattern = {0};

    for (const char *at = typed; *at; at++) {
        bool is_receiver =
            at > typed && at[-1] == '(' && *at == '*' && isalpha((unsigned char)at[1]);

        buffer_printf(&pattern, "%s%c", is_receiver || strchr("[\\", *at) ? "\\" : "", *at);
    }
    return pattern.bytes;
}

static entry_points *entries_named(named_functions *found, const char *name)
{
    for (size_t i = 0; i < found->count; i++) {
        if (strcmp(found->items[i].name, name) == 0)
            return &found->items[i].entries;
    }
    array_push(found, (struct named_function){.name = xstrdup(name), .is_by_glob = true});
    return &found->items[found->count - 1].entries;
}

static void find_glob(const struct binary *binary, const char *pattern, size_t most,
                      named_functions *found)
{
    uint64_t last = 0;

    array_each (function, &binary->functions) {
        if (function->address == last || function_is_cold(function) || is_part(function) ||
            ends_with(function->name, "@plt") != ends_with(pattern, "@plt"))
            continue;

        AUTO_FREE char *shown = shown_name(function);
        AUTO_FREE char *source = source_name(function, shown);
        if (found->count <= most &&
            (fnmatch(pattern, source, 0) == 0 || fnmatch(pattern, shown, 0) == 0)) {
            add_entry(entries_named(found, source), function);
            last = function->address;
        }
    }
}

void lookup_functions(const struct binary *binary, const char *typed, size_t most,
                      named_functions *found)
{
    struct named_function named = {0};
    uint64_t address;

    if (starts_with(typed, "0x") && parse_unsigned(typed, &address) == 0) {
        const struct function *function = binary_function_at(binary, address);
        bool starts = function && function->address == address && !function->is_chooser;

        array_push(&named.entries,
                   (struct entry_point){address, .function = starts ? function : NULL});
    } else {
        find_name(binary, typed, &named);
    }
    if (named.entries.count) {
        named.name = xstrdup(typed);
        array_push(found, named);
    }
    if (!found->count && strpbrk(typed, "*?")) {
        AUTO_FREE char *pattern = pattern_of(typed);

        find_glob(binary, pattern, most, found);
    }
    if (!found->count && strchr(typed, '['))
        find_glob(binary, typed, most, found);
}

void named_functions_free(named_functions *functions)
{
    array_each (function, functions) {
        free(function->name);
        array_free(&function->entries);
    }
    array_free(functions);
}
