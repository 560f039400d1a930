#include "probe/inlined.h"

#include "base/text.h"
#include "probe/instructions.h"

/* A function that has only a namesake in another scope, or an overload, is another. */
static bool are_of_one_function(Dwarf_Die *a, Dwarf_Die *b)
{
    if (die_linker_name(a) && die_linker_name(b))
        return strcmp(die_linker_name(a), die_linker_name(b)) == 0;
    return die_number(a, DW_AT_decl_line, 0) == die_number(b, DW_AT_decl_line, 0);
}

/* As those of _FORTIFY_SOURCE, which have the name of the function that they call. */
static bool is_wrapper(Dwarf_Die *call)
{
    return die_attribute(call, DW_AT_artificial, &(Dwarf_Attribute){0}) &&
           !starts_with(die_linker_name(call) ?: "", "_Z");
}

static bool goes_by(const struct binary *binary, struct inlined_call *call, const char *typed,
                    bool may_be_loose)
{
    if (!memmem(typed, strlen(typed), call->name, strcspn(call->name, "<[")))
        return false;

    bool is_go = die_language(&call->entry) == DW_LANG_Go;
    const char *symbol = is_go ? call->name : die_linker_name(&call->entry);
    AUTO_FREE char *full = symbol ? NULL : die_full_name(&call->entry);

    return lookup_fits(&(struct function){symbol ?: full, .is_go = is_go && binary->is_go}, typed,
                       may_be_loose);
}

inlined_calls inlined_find(struct binary *binary, const struct named_function *function)
{
    struct debug_info *info = binary_debug_info(binary);
    AUTO_ARRAY die_list whole = {0};
    inlined_calls found = {0};
    bool may_be_loose = true;

    if (!info)
        return found;
    /* The name may be an alias, which the debugging information does not know. */
    array_each (entry, &function->entries) {
        Dwarf_Die described;

        if (!entry->function || entry->is_variant)
            continue;
        may_be_loose &= !lookup_fits(entry->function, function->name, false);
        if (debug_info_function(info, entry->address, &described) && die_name(&described))
            array_push(&whole, described);
    }

    AUTO_ARRAY ARRAY(const char *) names = {0};
    array_each (described, &whole)
        array_push(&names, die_name(described));
    array_each (call, debug_info_inlined_calls(info)) {
        bool is_ours = !function->is_by_glob && goes_by(binary, call, function->name, may_be_loose);

        for (size_t i = 0; i < names.count && !is_ours; i++)
            is_ours = strcmp(names.items[i], call->name) == 0 &&
                      are_of_one_function(&whole.items[i], &call->entry);
        if (is_ours && !is_wrapper(&call->entry))
            array_push(&found, *call);
    }
    return found;
}

/* A trap inside an instruction would ruin the program, so the address is not taken on trust. */
struct inlined_trap inlined_trap_of(struct binary *binary, const struct inlined_call *call)
{
    AUTO_ARRAY instruction_list code = {0};

    instructions_decode(binary, binary_bounds(binary, call->address), &code);

    const struct instruction *first = instructions_find(&code, call->address);
    /* LLVM counts the padding before a loop as a part of the call that begins each turn. */
    while (first && !call->is_marked && first->flow == FLOW_PADDING &&
           first + 1 < code.items + code.count)
        first++;

    struct inlined_trap trap = {.address = first && !first->takes_no_trap ? first->address : 0};
    array_each (jump, &code) {
        trap.is_in_loop |= instruction_jumps(jump) && jump->target <= jump->address &&
                           jump->target >= code.items[0].address && jump->target <= call->high &&
                           jump->address >= call->low;
    }
    return trap;
}
