#include "cli/list_events.h"

#include <fnmatch.h>
#include <stdio.h>

#include "base/log.h"
#include "base/printable.h"
#include "base/text.h"
#include "capture/perf_event.h"
#include "events/bpftrace.h"
#include "events/pmu.h"
#include "events/tracepoints.h"
#include "probe/kernel.h"
#include "probe/lookup.h"
#include "probe/probe.h"
#include "probe/resolve.h"
#include "probe/target_files.h"
#include "probe/usdt.h"
#include "types/spelling.h"

struct listing {
    const char *pattern;
    bool is_verbose;
    int count;
};

static void print_name(struct listing *listing, const char *name, const char *kind)
{
    AUTO_FREE char *shown = printable_copy(name);

    printf("%-50s %s\n", shown, kind);
    listing->count++;
}

static void print_fields(const char *name)
{
    AUTO_ARRAY tracepoint_list found = {0};

    tracepoints_find_named(name, &found);
    array_each (tracepoint, &found) {
        array_each (field, &(*tracepoint)->fields) {
            bool is_inline = field->place == HP_FIELD_INLINE;
            const char *type = is_inline ? field->type : strchr(field->type, ' ') ?: field->type;

            /* Kernel hooks have neither the common fields nor a system call's copies of strings. */
            if (starts_with(field->name, "common_") ||
                (!is_inline && starts_with(name, "syscalls:")))
                continue;
            printf("    %s%s%s", type + (*type == ' '), ends_with(type, "*") ? "" : " ",
                   field->name);
            if (is_inline && field->kind != HP_FIELD_INTEGER)
                printf("[%d]", field->size / MAX(field->width, 1));
            putchar('\n');
        }
        tracepoint_free(*tracepoint);
    }
}

static bool is_supported(const char *name)
{
    struct perf_event_attr attr = {.size = sizeof(attr), .disabled = true, .exclude_kernel = true};

    return !event_name_resolve(name, &attr) || attr.type == PERF_TYPE_SOFTWARE ||
           perf_event_try(&attr);
}

static void offer_event(const char *name, const char *kind, void *context)
{
    struct listing *listing = context;

    if ((!strstr(name, listing->pattern) && fnmatch(listing->pattern, name, 0)) ||
        !is_supported(name))
        return;
    print_name(listing, name, kind);
    if (listing->is_verbose && strchr(name, ':'))
        print_fields(name);
}

static void print_variables(const char *text, struct target_files *files)
{
    AUTO_ARRAY probe_list probes = {0};

    if (probes_resolve(text, PROBE_FOR_ALL_HITS, &(struct probe_search){.files = files}, &probes))
        printf("    (%s)\n", failure_message());
    array_each (probe, &probes) {
        const variable_list *variables = probe_variables(*probe, (*probe)->sites.items);
        bool has_types = variables->count && variables->items[0].type;

        array_each (variable, variables) {
            AUTO_FREE char *plain = xformat("%c%u %s", variable->is_signed ? 's' : 'u',
                                            8 * variable->size, variable->name);
            AUTO_FREE char *line =
                variable->type ? spell_declaration(variable->type, variable->name) : NULL;
            AUTO_FREE char *shown = printable_copy(line ?: plain);

            if (line || !has_types)
                printf("    %s%s%s\n", shown, variable->absence ? ", which " : "",
                       variable->absence ?: "");
        }
        probe_free(*probe);
    }
}

static int find_names(const struct probe_spec *spec, struct binary *binary, string_list *names)
{
    AUTO_ARRAY usdt_notes notes = {0};
    named_functions functions = {0};

    if (spec->kind == PROBE_KERNEL) {
        AUTO_FREE char *symbol = kernel_symbol_for(spec->function);

        return kernel_find_functions(spec->function, names)
                   ?: strpbrk(spec->function, "*?[") ? 0
                                                     : kernel_check_symbol(symbol);
    }

    if (binary_open(binary, spec->binary))
        return -1;
    if (spec->kind == PROBE_USER)
        lookup_functions(binary, spec->function, SIZE_MAX, &functions);

    int result = spec->kind == PROBE_USDT
                     ? usdt_find(binary, spec->provider, spec->function, &notes)
                 : functions.count ? 0
                                   : lookup_fail(binary, spec->function);
    array_each (note, &notes) {
        if (note == notes.items || usdt_compare_names(note - 1, note))
            array_push(names, xformat("%s:%s", note->provider, note->name));
    }
    array_each (function, &functions)
        array_push(names, xstrdup(function->name));
    named_functions_free(&functions);
    return result;
}

static int list_probes(struct listing *listing)
{
    static const char *const kinds[] = {[PROBE_KERNEL] = "kernel function",
                                        [PROBE_USER] = "function",
                                        [PROBE_USDT] = "static probe"};
    const char *pattern = listing->pattern, *kind_end = strchr(pattern, ':');
    const char *head_end = *pattern == 'k' ? kind_end : strchrnul(kind_end + 1, ':');
    const char *wanted = *head_end && head_end[1] ? head_end + 1 : "*";
    /* One star stands for a static probe's provider and its name. */
    bool lacks_provider = starts_with(pattern, "usdt:") && !strchr(wanted, ':');
    int prefix = (int)(head_end - pattern) + 1;
    AUTO_FREE char *text =
        xformat("%.*s:%s%s", prefix - 1, pattern, lacks_provider ? "*:" : "", wanted);
    AUTO_STRINGS string_list names = {0};
    struct probe_spec spec = {0};
    struct binary binary = {0};
    int result = probe_spec_parse(&spec, text) ?: find_names(&spec, &binary, &names);
    /* So that the file and its debugging information are read once for all the names. */
    struct target_files *files = target_files_new((struct files_source){0});

    array_each (name, &names) {
        AUTO_FREE char *event = xformat("%.*s%s", prefix, text, *name);

        if (result == 0)
            print_name(listing, event, kinds[spec.kind]);
        if (result == 0 && listing->is_verbose)
            print_variables(event, files);
    }
    target_files_free(files);
    binary_close(&binary);
    probe_spec_free(&spec);
    return result;
}

int list_events(const char *pattern, bool is_verbose)
{
    struct listing listing = {pattern, is_verbose, 0};

    if (probe_spec_prefix(pattern))
        return list_probes(&listing);
    event_names_each(offer_event, &listing);
    pmu_events_each(offer_event, &listing);
    if (tracepoints_each(offer_event, &listing))
        log_notice("%s", failure_message());
    if (listing.count)
        return 0;
    return bpftrace_refuse_spelling(pattern)
               ?: fail("no event matches '%s'; a probe is written like 'kprobe:tcp_*' or "
                       "'uprobe:libc:mall*'",
                       pattern);
}
