#include "probe/probe.h"

#include "base/log.h"
#include "base/text.h"
#include "probe/call.h"
#include "probe/dwarf.h"
#include "probe/kernel.h"
#include "probe/usdt.h"

/* What can be fetched at one site. */
struct scope {
    variable_list variables;
    const char *note; /* why a name may be missing */
};

/* All that the scopes' types refer to. */
struct sources {
    struct binary binary;
    struct kernel_types kernel;
    ARRAY(struct scope) scopes; /* one for each site */
};

static const char return_note[] = "parameters are gone by the return, so probe the entry for them";

static bool wants_values(const struct probe_spec *spec)
{
    return spec->arguments.count || spec->at_return;
}

static int find_in_kernel(struct probe *probe, struct sources *sources)
{
    const struct probe_spec *spec = &probe->spec;
    struct scope scope = {.note = spec->at_return ? return_note : NULL};
    bool is_described = true;

    probe->where = kernel_symbol_for(spec->function);
    if (wants_values(spec))
        is_described =
            kernel_add_variables(&sources->kernel, probe->where, spec->at_return, &scope.variables);
    if (!is_described && !scope.note)
        scope.note = "the kernel has no BTF for this function";
    array_push(&probe->sites, (struct probe_site){.offset = spec->offset});
    array_push(&sources->scopes, scope);
    return is_described ? 0 : kernel_check_symbol(probe->where);
}

static struct scope scope_of_function(const struct binary *binary, const struct entry_point *entry,
                                      bool at_return)
{
    struct scope scope = {.note = at_return ? return_note : NULL};
    struct type_ref result = {0};
    uint64_t bias;
    Dwarf *dwarf = binary_dwarf(binary, &bias);

    if (at_return) {
        debug_info_result(dwarf, entry->address - bias, &result);
        call_add_result(&scope.variables, result);
        return scope;
    }
    if (!debug_info_parameters(dwarf, entry->address - bias, entry->is_clone, &scope.variables))
        scope.note = "the function has no debugging information (build it with -g, or install its "
                     "debug file)";
    call_add_registers(&scope.variables, true);
    return scope;
}

static int add_site(struct probe *probe, struct sources *sources, uint64_t address,
                    uint64_t semaphore, struct scope scope)
{
    struct probe_site site = {0};

    array_push(&sources->scopes, scope);
    if (binary_file_offset(&sources->binary, address, &site.offset) ||
        (semaphore && binary_file_offset(&sources->binary, semaphore, &site.semaphore)))
        return -1;
    array_push(&probe->sites, site);
    return 0;
}

static int find_functions(struct probe *probe, struct sources *sources)
{
    const struct probe_spec *spec = &probe->spec;
    AUTO_ARRAY entry_points entries = {0};
    int result = binary_find_function(&sources->binary, spec->function, &entries);

    array_each (entry, &entries) {
        struct scope scope = {0};

        if (wants_values(spec))
            scope = scope_of_function(&sources->binary, entry, spec->at_return);
        result |= add_site(probe, sources, entry->address + spec->offset, 0, scope);
    }
    return result;
}

static int find_static_probes(struct probe *probe, struct sources *sources)
{
    AUTO_ARRAY usdt_notes notes = {0};
    int result = usdt_find(&sources->binary, probe->spec.provider, probe->spec.function, &notes);

    array_each (note, &notes) {
        struct scope scope = {0};

        usdt_add_arguments(&sources->binary, note, &scope.variables);
        result |= add_site(probe, sources, note->address, note->semaphore, scope);
    }
    return result;
}

static int find_sites(struct probe *probe, struct sources *sources)
{
    if (probe->spec.kind == PROBE_KERNEL)
        return find_in_kernel(probe, sources);
    if (binary_open(&sources->binary, probe->spec.binary))
        return -1;
    probe->where = xstrdup(sources->binary.path);
    return probe->spec.kind == PROBE_USDT ? find_static_probes(probe, sources)
                                          : find_functions(probe, sources);
}

static bool has_field(const struct probe *probe, const char *name)
{
    array_each (fetch, &probe->sites.items[0].fetches) {
        if (strcmp(fetch->name, name) == 0)
            return true;
    }
    return false;
}

/* A field has one type. A constant, whose type the compiler chose, takes that of the others. */
static int unify(const fetch_list *fetches)
{
    const struct fetch *model = fetches->items;

    array_each (fetch, fetches) {
        if (fetch->place.base != BASE_CONSTANT)
            model = fetch;
    }
    array_each (fetch, fetches) {
        if (fetch->place.base == BASE_CONSTANT && !fetch->place.loads && model->size) {
            fetch->size = model->size;
            fetch->is_signed = model->is_signed;
        }
        if (!fetch_same_type(fetch, model))
            return fail("the probe is in %zu places, where its type differs; choose one, as in "
                        "%s:s32",
                        fetches->count, fetch->name);
    }
    return 0;
}

static int plan_everywhere(const struct probe *probe, const struct sources *sources,
                           const char *argument, fetch_list *fetches)
{
    array_each (scope, &sources->scopes) {
        struct fetch fetch;

        if (fetch_plan(&fetch, argument, &scope->variables, scope->note))
            return -1;
        if (has_field(probe, fetch.name) || starts_with(fetch.name, "common_"))
            return fail("the field name '%s' is taken; name this one, as in other=%s", fetch.name,
                        strchr(argument, '=') ? strchr(argument, '=') + 1 : argument);
        array_push(fetches, fetch);
    }
    return unify(fetches);
}

static int add_field(struct probe *probe, const struct sources *sources, const char *argument)
{
    AUTO_ARRAY fetch_list fetches = {0};
    int result = plan_everywhere(probe, sources, argument, &fetches);

    for (size_t i = 0; i < fetches.count && result == 0; i++)
        array_push(&probe->sites.items[i].fetches, fetches.items[i]);
    return result;
}

static int add_fields(struct probe *probe, const struct sources *sources)
{
    const struct probe_spec *spec = &probe->spec;

    array_each (argument, &spec->arguments) {
        if (add_field(probe, sources, *argument))
            return fail_within("%s", *argument);
    }
    if (!sources->scopes.count ||
        !(spec->at_return || (spec->kind == PROBE_USDT && !spec->arguments.count)))
        return 0;
    array_each (variable, &sources->scopes.items[0].variables) {
        if (!has_field(probe, variable->name) && add_field(probe, sources, variable->name))
            log_notice("%s has no field %s: %s", spec->name, variable->name, failure_message());
    }
    return 0;
}

struct probe *probe_resolve(const char *text)
{
    struct probe *probe = xzalloc(sizeof(*probe));
    struct sources sources = {0};

    probe->text = xstrdup(text);
    if (probe_spec_parse(&probe->spec, text) || find_sites(probe, &sources) ||
        add_fields(probe, &sources)) {
        fail_within("event '%s'", probe->spec.name ?: text);
        probe_free(probe);
        probe = NULL;
    }
    array_each (scope, &sources.scopes)
        array_free(&scope->variables);
    array_free(&sources.scopes);
    binary_close(&sources.binary);
    kernel_types_free(&sources.kernel);
    return probe;
}

void probe_free(struct probe *probe)
{
    if (!probe)
        return;
    array_each (site, &probe->sites)
        array_free(&site->fetches);
    array_free(&probe->sites);
    probe_spec_free(&probe->spec);
    free(probe->text);
    free(probe->where);
    free(probe);
}
