#include "probe/scopes.h"

#include "base/log.h"
#include "base/text.h"
#include "probe/kernel.h"
#include "probe/parameters.h"

struct probe_target *probe_target_new(void)
{
    struct probe_target *target = xzalloc(sizeof(*target));

    target->users = 1;
    return target;
}

void probe_target_release(struct probe_target *target)
{
    if (--target->users)
        return;
    binary_close(&target->binary);
    kernel_types_free(&target->kernel);
    free(target);
}

size_t scopes_add(struct probe_scopes *scopes, struct scope scope)
{
    scope.target->users++;
    array_push(&scopes->list, scope);
    return scopes->list.count - 1;
}

void scopes_truncate(struct probe_scopes *scopes, size_t count)
{
    while (scopes->list.count > count) {
        struct scope *scope = &scopes->list.items[--scopes->list.count];

        array_free(&scope->variables);
        probe_target_release(scope->target);
    }
}

void scopes_free(struct probe_scopes *scopes)
{
    scopes_truncate(scopes, 0);
    array_free(&scopes->list);
    free(scopes);
}

const struct scope *scopes_read(const struct probe *probe, size_t index)
{
    const struct probe_spec *spec = &probe->spec;
    struct scope *scope = &probe->scopes->list.items[index];
    struct binary *binary = &scope->target->binary;

    if (scope->is_read)
        return scope;
    scope->is_read = scope->is_described = true;
    if (spec->kind == PROBE_KERNEL)
        scope->is_described = kernel_add_variables(&scope->target->kernel, probe->symbol,
                                                   spec->at_return, &scope->variables);
    else if (spec->kind == PROBE_USDT)
        usdt_add_arguments(binary, &scope->usdt, &scope->variables);
    else if (scope->inlined.addr)
        parameters_add_inlined(binary, &scope->inlined, scope->entry.address, &scope->variables);
    else if (spec->at_return)
        parameters_add_results(binary, &scope->entry, &scope->variables);
    else
        scope->is_described = parameters_add(binary, &scope->entry, &scope->variables);

    if (spec->offset) {
        array_free(&scope->variables);
        scope->note = "parameters can be found only at the function's entry";
    } else if (spec->at_return) {
        scope->note = "parameters are gone by the return, so probe the entry for them";
    } else if (!scope->is_described) {
        scope->note = spec->kind == PROBE_KERNEL
                          ? "the kernel has no BTF for this function"
                          : "the function has no debugging information (build it with -g, or "
                            "install its debug file)";
    }
    return scope;
}

const variable_list *probe_variables(const struct probe *probe, const struct probe_site *site)
{
    return &scopes_read(probe, site->scope)->variables;
}

const struct hp_type *probe_find_type(const struct probe *probe, const struct probe_site *site,
                                      const char *text)
{
    const struct scope *scope = &probe->scopes->list.items[site->scope];
    bool is_ambiguous = false;
    const struct hp_type *type = binary_find_type(
        &scope->target->binary, text, scope->entry.address ?: scope->usdt.address, &is_ambiguous);

    if (!is_ambiguous)
        return type;
    fail("the source files of %s define '%s' in different ways, and this one does not; probe a "
         "function in the file that you mean",
         scope->target->binary.path, text);
    return NULL;
}

static bool has_field(const struct probe *probe, const char *name)
{
    array_each (fetch, &probe->sites.items[0].fetches) {
        if (strcmp(fetch->name, name) == 0)
            return true;
    }
    return false;
}

/*
 * A field has one type. A constant, whose type the compiler chose, takes that of the others. An
 * inlined call that cannot give it has a zero.
 */
static int unify(const struct probe *probe, const fetch_list *fetches)
{
    const struct fetch *best = fetches->items;
    int best_rank = -1;

    for (size_t i = 0; i < fetches->count; i++) {
        const struct fetch *fetch = &fetches->items[i];
        int rank = 4 * !fetch->is_absent + 2 * !probe->scopes->list.items[i].inlined.addr +
                   (fetch->place.base != BASE_CONSTANT);

        if (rank >= best_rank)
            best = fetch, best_rank = rank;
    }
    for (size_t i = 0; i < fetches->count; i++) {
        struct fetch *fetch = &fetches->items[i], model = *best;

        if (fetch->place.base == BASE_CONSTANT && !fetch->place.loads && model.size) {
            fetch->size = model.size;
            fetch->is_signed = model.is_signed;
        }
        if (probe->scopes->list.items[i].inlined.addr &&
            (fetch->is_absent || !fetch_same_type(fetch, &model))) {
            *fetch = model;
            fetch->place = (struct place){BASE_CONSTANT, .loads = !!model.place.loads};
            fetch->is_absent = true;
        }
        if (!fetch_same_type(fetch, &model))
            return fail("the probe is in %zu places, where its type differs; choose one, as in "
                        "%s:s32",
                        fetches->count, fetch->name);
    }
    return 0;
}

/* Appends one fetch for each scope. */
static int plan_everywhere(const struct probe *probe, const char *argument, fetch_list *fetches)
{
    bool has_any = false;

    for (size_t i = 0; i < probe->scopes->list.count; i++) {
        const struct scope *scope = scopes_read(probe, i);
        struct fetch fetch;

        if (fetch_plan(&fetch, argument, &scope->variables, scope->note)) {
            if (!scope->inlined.addr)
                return -1;
            array_push(fetches, (struct fetch){.is_absent = true});
            continue;
        }
        if (has_field(probe, fetch.name) || starts_with(fetch.name, "common_") ||
            starts_with(fetch.name, "__probe_"))
            return fail("the field name '%s' is taken; name this one, as in other=%s", fetch.name,
                        strchr(argument, '=') ? strchr(argument, '=') + 1 : argument);
        array_push(fetches, fetch);
        has_any = true;
    }
    return has_any ? unify(probe, fetches) : -1;
}

static void give_fetches(site_list *sites, const fetch_list *by_scope)
{
    array_each (site, sites) {
        if (site->scope < by_scope->count)
            array_push(&site->fetches, by_scope->items[site->scope]);
    }
}

static int add_field(struct probe *probe, const char *argument)
{
    AUTO_ARRAY fetch_list fetches = {0};

    if (plan_everywhere(probe, argument, &fetches))
        return -1;
    give_fetches(&probe->sites, &fetches);
    return 0;
}

static void offer_field(struct probe *probe, const char *name)
{
    if (!has_field(probe, name) && add_field(probe, name))
        log_notice("%s has no field %s: %s", probe->spec.name, name, failure_message());
}

/* A field has one type, and only some of the files may have debugging information. */
static void share_result_type(const struct probe *probe)
{
    const struct hp_type *known = NULL;

    for (size_t i = 0; i < probe->scopes->list.count && !known; i++) {
        const struct variable *result = variable_find(&scopes_read(probe, i)->variables, "retval");

        known = result && !result->absence ? result->type : NULL;
    }
    for (size_t i = 0; i < probe->scopes->list.count; i++) {
        struct variable *result = variable_find(&scopes_read(probe, i)->variables, "retval");

        if (result && !result->type)
            result->type = known;
    }
}

int scopes_add_fields(struct probe *probe)
{
    const struct probe_spec *spec = &probe->spec;

    if (spec->at_return)
        share_result_type(probe);
    array_each (argument, &spec->arguments) {
        if (add_field(probe, *argument))
            return fail_within("%s", *argument);
    }
    if (spec->at_return && variable_find(&scopes_read(probe, 0)->variables, "retval"))
        offer_field(probe, "retval");
    if (spec->kind == PROBE_USDT && !spec->arguments.count) {
        array_each (variable, &scopes_read(probe, 0)->variables)
            offer_field(probe, variable->name);
    }
    return 0;
}
