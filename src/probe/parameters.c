#include "probe/parameters.h"

#include "base/text.h"
#include "probe/call.h"
#include "probe/go.h"
#include "probe/location.h"
#include "probe/lookup.h"
#include "probe/result.h"

static const char optimized_away[] =
    "was optimized away, or cannot be located; probe a caller, or build with less optimization";

static bool start(struct locator *locator, struct binary *binary, const struct entry_point *entry)
{
    *locator = (struct locator){binary, .entry = entry->address};
    return debug_info_function(binary_debug_info(binary), entry->address, &locator->function);
}

static const struct hp_type *type_of(const struct locator *locator, Dwarf_Die *entry)
{
    return dwarf_type_of(locator->binary->types, entry);
}

/* A function that was also inlined or cloned has its full list of parameters only here. */
static Dwarf_Die origin_of(Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    Dwarf_Die origin = *function, next;

    /* With link-time optimization, it takes two steps. */
    for (int steps = 0; steps < 2; steps++) {
        if (die_follow(dwarf_attr(&origin, DW_AT_abstract_origin, &attribute), &next))
            origin = next;
    }
    return origin;
}

static bool is_parameter(Dwarf_Die *die)
{
    return dwarf_tag(die) == DW_TAG_formal_parameter;
}

static bool find_instance(Dwarf_Die *function, const char *name, Dwarf_Die *instance)
{
    each_child (child, function) {
        if (is_parameter(&child) && *name && strcmp(die_name(&child) ?: "", name) == 0) {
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
    bool holds;             /* nothing says that it is not called as the platform's C ABI has it */
    bool is_for_plain_data; /* no class can be passed by a hidden reference */
};

static struct convention convention_of(struct locator *locator, const struct entry_point *entry)
{
    Dwarf_Die origin = origin_of(&locator->function), unit = {0};
    Dwarf_Attribute attribute;

    dwarf_diecu(die_language(&origin) > 0 ? &origin : &locator->function, &unit, NULL, NULL);

    const char *producer =
        dwarf_formstring(dwarf_attr_integrate(&unit, DW_AT_producer, &attribute)) ?: "";
    bool is_by_gcc = starts_with(producer, "GNU ");
    bool is_by_clang = strstr(producer, "clang") && !strstr(producer, "rustc");
    /* Where gcc changes a function, the name says so. LLVM leaves alone only what is exported. */
    bool is_unchanged = entry->function && !function_is_clone(entry->function) &&
                        (is_by_gcc || (entry->function->is_global && is_by_clang));
    bool holds =
        is_unchanged && (die_is_in_c(&unit) || die_is_in_cxx(&unit)) &&
        die_number(&locator->function, DW_AT_calling_convention, DW_CC_normal) == DW_CC_normal;

    return (struct convention){is_by_gcc, is_by_clang, holds, die_is_in_c(&unit)};
}

static bool is_scalar(const struct hp_type *type)
{
    const struct hp_type_info *info = hp_type_describe(type);

    return info->size <= sizeof(uint64_t) &&
           (type_is_integer(info) || info->kind == HP_TYPE_POINTER || info->kind == HP_TYPE_FLOAT ||
            info->kind == HP_TYPE_MEMBER_POINTER || info->kind == HP_TYPE_VOID);
}

/* `certain` is how many come before the first that the convention may misplace. */
static struct hp_members list_parameters(struct locator *locator, size_t *certain)
{
    Dwarf_Die origin = origin_of(&locator->function);
    struct hp_members parameters = {0};
    bool is_certain = is_scalar(type_of(locator, &locator->function));

    each_child (child, &origin) {
        Dwarf_Attribute attribute;

        /* Of a constructor's hidden parameters, each of its variants has only some. */
        is_certain &= dwarf_tag(&child) != DW_TAG_GNU_formal_parameter_pack &&
                      !(is_parameter(&child) && parameters.count &&
                        die_attribute(&child, DW_AT_artificial, &attribute));
        if (!is_parameter(&child))
            continue;
        array_push(&parameters, (struct hp_member){.name = die_name(&child) ?: "",
                                                   .type = type_of(locator, &child)});
        is_certain &= is_scalar(type_of(locator, &child));
        *certain += is_certain;
    }
    return parameters;
}

/* Returns whether the debugging information gives it any location, here or later. */
static bool locate(struct locator *locator, struct variable *variable)
{
    Dwarf_Die instance;

    variable->piece_count = 0;
    variable->absence = optimized_away;
    if (!find_instance(&locator->function, variable->name, &instance))
        return false;
    location_find(locator, &instance, variable);
    return dwarf_hasattr(&instance, DW_AT_location);
}

static bool is_in_one_place(const struct variable *variable)
{
    return !variable->absence && !variable->piece_count && variable->place.base != BASE_CONSTANT;
}

/*
 * gcc does not mark a function that has another convention, and clang may leave an unused object
 * out of the parameters. Then one is where the convention has none. One that is merely in another's
 * place has been assigned to by the first statement.
 */
static bool is_contradicted(const variable_list *assumed, const variable_list *located,
                            size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct variable *variable = &located->items[i];
        bool is_explained = !is_in_one_place(variable) || assumed->items[i].piece_count;

        for (size_t other = 0; other < count; other++)
            is_explained |=
                !located->items[other].absence &&
                memcmp(&variable->place, &assumed->items[other].place, sizeof(struct place)) == 0;
        if (!is_explained)
            return true;
    }
    return false;
}

/*
 * A parameter is where the debugging information says. Where the convention is certain, it fills
 * the gaps, and corrects LLVM, which may already show the effect of the first statement.
 */
static void add_c_parameters(struct locator *locator, struct convention convention,
                             variable_list *variables)
{
    size_t certain = 0;
    AUTO_ARRAY struct hp_members parameters = list_parameters(locator, &certain);
    AUTO_ARRAY variable_list assumed = {0};

    call_add_parameters(&assumed, &parameters, type_of(locator, &locator->function));
    array_each (parameter, &assumed) {
        struct variable located = *parameter;

        /* LLVM's callers do not bother to pass a parameter that it has found unused. */
        if (!locate(locator, &located) && !convention.is_by_gcc)
            parameter->absence = optimized_away;
        array_push(variables, located);
    }
    if (!convention.holds ||
        is_contradicted(&assumed, variables,
                        convention.is_for_plain_data ? assumed.count : certain))
        return;
    for (size_t i = 0; i < assumed.count; i++) {
        bool is_gap = variables->items[i].absence && convention.is_for_plain_data;

        if (!assumed.items[i].absence && (i < certain || is_gap))
            variables->items[i] = assumed.items[i];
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

        dwarf_formflag(die_attribute(&child, DW_AT_variable_parameter, &attribute), &is_result);
        if (!is_parameter(&child) || is_result != wants_results)
            continue;

        struct variable *variable =
            variable_add(&listed, die_name(&child) ?: "", (struct place){0});
        variable->type = type_of(locator, &child);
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

/* As the convention would number them, up to the first that it might spread over several. */
static void add_numbered(variable_list *variables, const struct hp_members *parameters,
                         size_t certain)
{
    size_t next = variables->count;

    call_add_registers(variables, true);
    for (size_t i = next; i < variables->count; i++)
        variables->items[i].absence = optimized_away;
    for (size_t i = 0; i < certain && next < variables->count; i++) {
        const struct hp_type_info *type = hp_type_describe(parameters->items[i].type);
        const struct variable *named = &variables->items[i];
        struct variable *numbered = &variables->items[next];

        if (type->kind == HP_TYPE_FLOAT)
            continue;
        next++;
        if (named->absence || named->piece_count)
            continue;
        numbered->absence = NULL;
        numbered->place = named->place;
        if (named->place.loads && type->size < sizeof(uint64_t))
            numbered->size = type->size, numbered->is_signed = type->is_signed;
    }
}

void parameters_add_inlined(struct binary *binary, Dwarf_Die *call, uint64_t address,
                            variable_list *variables)
{
    struct locator locator = {binary, *call, address, .is_inlined = true};
    size_t certain = 0;
    AUTO_ARRAY struct hp_members parameters = list_parameters(&locator, &certain);

    array_each (parameter, &parameters) {
        struct variable *variable = variable_add(variables, parameter->name, (struct place){0});

        variable->type = parameter->type;
        locate(&locator, variable);
    }
    add_numbered(variables, &parameters, certain);
}

/* Unoptimized code keeps its parameters in its frame, and clang does not list its calls. */
static bool is_unoptimized(struct locator *locator, bool is_by_clang)
{
    Dwarf_Die *function = &locator->function;

    if (is_by_clang)
        return !dwarf_hasattr(function, DW_AT_call_all_calls) &&
               !dwarf_hasattr(function, DW_AT_GNU_all_call_sites);
    each_child (child, function) {
        Dwarf_Attribute attribute;
        Dwarf_Op *steps;
        size_t count;

        if (is_parameter(&child) && is_scalar(type_of(locator, &child)))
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
    return is_unoptimized(locator, convention.is_by_clang) ||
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
    call_add_result(variables, is_described ? type_of(&locator, &locator.function) : NULL);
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
