#include "probe/parameters.h"

#include <dwarf.h>

#include "base/text.h"
#include "probe/call.h"
#include "probe/dwarf.h"
#include "probe/go.h"
#include "probe/location.h"
#include "probe/lookup.h"
#include "probe/result.h"

static const char optimized_away[] =
    "was optimized away, or cannot be located; probe a caller, or build with less optimization";

static bool start(struct locator *locator, struct binary *binary, const struct entry_point *entry)
{
    *locator = (struct locator){binary, .entry = entry->address};

    Dwarf *dwarf = binary_dwarf(binary, &locator->bias);
    return die_find_function(dwarf, entry->address - locator->bias, &locator->function);
}

/* A function that was also inlined or cloned has its full list of parameters only here. */
static Dwarf_Die origin_of(Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    Dwarf_Die origin = *function, next;

    /* With link-time optimization, it takes two steps. */
    for (int steps = 0; steps < 2; steps++) {
        if (dwarf_formref_die(dwarf_attr(&origin, DW_AT_abstract_origin, &attribute), &next))
            origin = next;
    }
    return origin;
}

static bool is_parameter(Dwarf_Die *die)
{
    return dwarf_tag(die) == DW_TAG_formal_parameter;
}

static struct c_member member_of(Dwarf_Die *parameter)
{
    return (struct c_member){.name = dwarf_diename(parameter) ?: "", .type = die_type(parameter)};
}

static bool find_instance(Dwarf_Die *function, const char *name, Dwarf_Die *instance)
{
    each_child (child, function) {
        if (is_parameter(&child) && *name && strcmp(dwarf_diename(&child) ?: "", name) == 0) {
            *instance = child;
            return true;
        }
    }
    return false;
}

/* LLVM changes what a function takes and returns without changing its name. */
static bool is_marked_as_changed(Dwarf_Die *function)
{
    return die_number(function, DW_AT_calling_convention, DW_CC_normal) == DW_CC_nocall;
}

struct convention {
    bool is_by_gcc, is_by_clang;
    bool holds;             /* the function is called as the platform's ABI says */
    bool is_for_plain_data; /* and no class can be passed by a hidden reference */
};

static struct convention convention_of(struct locator *locator, const struct entry_point *entry)
{
    Dwarf_Die origin = origin_of(&locator->function), unit = {0};
    Dwarf_Attribute attribute;

    dwarf_diecu(&origin, &unit, NULL, NULL);

    int language = dwarf_srclang(&unit);
    const char *producer =
        dwarf_formstring(dwarf_attr_integrate(&unit, DW_AT_producer, &attribute)) ?: "";
    bool is_c = language == DW_LANG_C || language == DW_LANG_C89 || language == DW_LANG_C99 ||
                language == DW_LANG_C11;
    bool is_by_gcc = starts_with(producer, "GNU ");
    bool is_by_clang = strstr(producer, "clang") && !strstr(producer, "rustc");
    /* Where gcc changes a function, the name says so. LLVM leaves alone only what is exported. */
    bool holds = entry->function && !function_is_clone(entry->function) &&
                 !is_marked_as_changed(&locator->function) &&
                 (is_by_gcc || (entry->function->is_global && is_by_clang));

    return (struct convention){is_by_gcc, is_by_clang, holds, holds && is_c};
}

static bool is_scalar(struct type_ref ref)
{
    struct c_type type = type_describe(ref);

    return type.kind != C_STRUCT && type.kind != C_ARRAY && type.size <= sizeof(uint64_t);
}

/* `certain` is how many come before the first that the convention may misplace. */
static c_members list_parameters(Dwarf_Die *function, size_t *certain)
{
    Dwarf_Die origin = origin_of(function);
    c_members parameters = {0};
    bool is_certain = is_scalar(die_type(function));

    each_child (child, &origin) {
        Dwarf_Attribute attribute;

        /* Of a constructor's hidden parameters, each of its variants has only some. */
        is_certain &= dwarf_tag(&child) != DW_TAG_GNU_formal_parameter_pack &&
                      !(is_parameter(&child) && parameters.count &&
                        dwarf_attr_integrate(&child, DW_AT_artificial, &attribute));
        if (!is_parameter(&child))
            continue;
        array_push(&parameters, member_of(&child));
        is_certain &= is_scalar(die_type(&child));
        *certain += is_certain;
    }
    return parameters;
}

/*
 * The convention is the surest guide for simple parameters, because DWARF may already show the
 * effect of the function's first statement. For the others it is the last resort.
 */
static void add_c_parameters(struct locator *locator, struct convention convention,
                             variable_list *variables)
{
    size_t certain = 0;
    AUTO_ARRAY c_members parameters = list_parameters(&locator->function, &certain);

    call_add_parameters(variables, &parameters, die_type(&locator->function));
    for (size_t i = 0; i < variables->count; i++) {
        struct variable *variable = &variables->items[i], located = *variable;
        Dwarf_Die instance;
        bool has_instance = find_instance(&locator->function, variable->name, &instance);
        /* LLVM's callers do not bother to pass a parameter that it has found unused. */
        bool is_passed =
            convention.is_by_gcc || (has_instance && dwarf_hasattr(&instance, DW_AT_location));

        if (convention.holds && is_passed && i < certain)
            continue;
        located.piece_count = 0;
        located.absence = optimized_away;
        if (has_instance)
            location_find(locator, &instance, &located);
        if (!located.absence || !convention.is_for_plain_data || !is_passed)
            *variable = located;
    }
}

/* Go lists the results among the parameters. */
static void add_go_values(struct locator *locator, bool uses_registers, bool wants_results,
                          variable_list *variables)
{
    AUTO_ARRAY variable_list listed = {0};

    each_child (child, &locator->function) {
        Dwarf_Attribute attribute;
        bool is_result = false;

        dwarf_formflag(dwarf_attr_integrate(&child, DW_AT_variable_parameter, &attribute),
                       &is_result);
        if (!is_parameter(&child) || is_result != wants_results)
            continue;

        struct variable *variable =
            variable_add(&listed, dwarf_diename(&child) ?: "", (struct place){0});
        variable->type = die_type(&child);
        variable->absence = optimized_away;
        location_find(locator, &child, variable);
        if (!wants_results)
            go_add_parameter(variables, variable, uses_registers);
    }
    if (wants_results)
        go_add_results(variables, &listed, uses_registers);
}

bool parameters_add(struct binary *binary, const struct entry_point *entry,
                    variable_list *variables)
{
    struct locator locator;
    bool is_described = start(&locator, binary, entry);
    bool is_go = entry->function && entry->function->is_go;
    bool uses_registers = is_go && go_uses_registers(binary, entry->function);

    if (is_described && is_go)
        add_go_values(&locator, uses_registers, false, variables);
    else if (is_described)
        add_c_parameters(&locator, convention_of(&locator, entry), variables);
    prologue_free(locator.prologue);
    if (is_go)
        go_add_words(variables, uses_registers);
    else
        call_add_registers(variables, true);
    return is_described;
}

/* Unoptimized code keeps its parameters in its frame, and clang does not list its calls. */
static bool is_unoptimized(Dwarf_Die *function, bool is_by_clang)
{
    if (is_by_clang)
        return !dwarf_hasattr(function, DW_AT_call_all_calls) &&
               !dwarf_hasattr(function, DW_AT_GNU_all_call_sites);
    each_child (child, function) {
        Dwarf_Attribute attribute;
        Dwarf_Op *steps;
        size_t count;

        if (is_parameter(&child) && is_scalar(die_type(&child)))
            return dwarf_getlocation(dwarf_attr(&child, DW_AT_location, &attribute), &steps,
                                     &count) == 0 &&
                   count == 1 && steps->atom == DW_OP_fbreg;
    }
    return false;
}

static bool has_its_result(struct locator *locator, const struct entry_point *entry)
{
    struct convention convention = convention_of(locator, entry);

    if (convention.is_by_gcc || (entry->function && entry->function->is_global &&
                                 !is_marked_as_changed(&locator->function)))
        return true;
    return is_unoptimized(&locator->function, convention.is_by_clang) ||
           result_is_needed(locator->binary, entry->address);
}

void parameters_add_results(struct binary *binary, const struct entry_point *entry,
                            variable_list *variables)
{
    struct locator locator;
    bool is_described = start(&locator, binary, entry);
    bool is_go = entry->function && entry->function->is_go;
    bool uses_registers = is_go && go_uses_registers(binary, entry->function);

    if (is_described && is_go) {
        add_go_values(&locator, uses_registers, true, variables);
        prologue_free(locator.prologue);
        return;
    }
    call_add_result(variables, is_described ? die_type(&locator.function) : (struct type_ref){0});
    if (!variables->count || variables->items[0].absence)
        return;

    /* gcc marks a copy that has lost a parameter as it does one that has lost its result. */
    bool is_doubtful = entry->function && function_may_lack_result(entry->function);
    if (is_go && !uses_registers)
        variables->items[0].absence = "is on the stack, and only debugging information says where";
    else if (is_doubtful ? !result_is_needed(binary, entry->address)
                         : is_described && !has_its_result(&locator, entry))
        variables->items[0].absence = "may have been optimized away, as no caller is seen to use "
                                      "it; probe a caller, or build with less optimization";
}
