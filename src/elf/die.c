#include "elf/die.h"

#include "base/buffer.h"
#include "elf/section.h"

/* A bound for damaged files: how many entries refer to one another in turn. */
#define MOST_REFERENCES 16

/* Those that libdw 0.188 has no name for. */
#define LANGUAGE_CXX_17 0x2a
#define LANGUAGE_CXX_20 0x2b
#define LANGUAGE_C17 0x2c

bool die_follow(Dwarf_Attribute *reference, Dwarf_Die *target)
{
    /* libdw looks for the target of this form, from `dwz --dwarf-5`, in the wrong file. */
    if (reference && dwarf_whatform(reference) == DW_FORM_ref_sup4)
        return dwarf_offdie(dwarf_getalt(dwarf_cu_getdwarf(reference->cu)),
                            section_number((struct section){(char *)reference->valp, 4}, 0, 4),
                            target);
    return dwarf_formref_die(reference, target);
}

static bool turn_to_origin(Dwarf_Die *die)
{
    Dwarf_Attribute reference;

    return die_follow(dwarf_attr(die, DW_AT_abstract_origin, &reference)
                          ?: dwarf_attr(die, DW_AT_specification, &reference),
                      die);
}

Dwarf_Attribute *die_attribute(Dwarf_Die *die, unsigned name, Dwarf_Attribute *result)
{
    Dwarf_Die at = *die;

    for (int i = 0; i < MOST_REFERENCES; i++) {
        if (dwarf_attr(&at, name, result))
            return result;
        if (!turn_to_origin(&at))
            break;
    }
    return NULL;
}

uint64_t die_number(Dwarf_Die *die, unsigned name, uint64_t fallback)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;

    return dwarf_formudata(die_attribute(die, name, &attribute), &value) ? fallback : value;
}

const char *die_name(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;

    return dwarf_formstring(die_attribute(die, DW_AT_name, &attribute));
}

const char *die_linker_name(Dwarf_Die *die)
{
    Dwarf_Attribute found;

    return dwarf_formstring(die_attribute(die, DW_AT_linkage_name, &found)
                                ?: die_attribute(die, DW_AT_MIPS_linkage_name, &found));
}

/* Entries have no link to their parent. A scope's descendants lie before its next sibling. */
static bool enter_scope_of(const Dwarf_Die *die, Dwarf_Die *scope)
{
    Dwarf_Die holder = {0};

    each_child (child, scope) {
        if (child.addr > die->addr)
            break;
        holder = child;
    }
    *scope = holder;
    return holder.addr && holder.addr != die->addr;
}

/* NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it */
static void append_full_name(struct buffer *name, Dwarf_Die die, int depth)
{
    Dwarf_Die scope, parent = {0};
    Dwarf_Attribute signature;

    for (int i = 0; i < MOST_REFERENCES && turn_to_origin(&die); i++)
        continue;
    if (depth < MOST_REFERENCES && !die_is_in_c(&die) && dwarf_diecu(&die, &scope, NULL, NULL)) {
        for (int i = 0; i < DEEPEST_ENTRY && enter_scope_of(&die, &scope); i++)
            parent = scope;
    }
    if (parent.addr) {
        die_follow(dwarf_attr(&parent, DW_AT_signature, &signature), &parent);
        append_full_name(name, parent, depth + 1);
    }
    if (die_name(&die))
        buffer_printf(name, "%s%s", name->size ? "::" : "", die_name(&die));
}

char *die_full_name(Dwarf_Die *die)
{
    AUTO_BUFFER struct buffer name = {0};

    append_full_name(&name, *die, 0);
    return xstrdup(buffer_text(&name));
}

int die_language(Dwarf_Die *die)
{
    Dwarf_Die unit;

    return dwarf_diecu(die, &unit, NULL, NULL) ? dwarf_srclang(&unit) : -1;
}

bool die_is_in_c(Dwarf_Die *die)
{
    int language = die_language(die);

    return language == DW_LANG_C || language == DW_LANG_C89 || language == DW_LANG_C99 ||
           language == DW_LANG_C11 || language == LANGUAGE_C17;
}

bool die_is_in_cxx(Dwarf_Die *die)
{
    int language = die_language(die);

    return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
           language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14 ||
           language == LANGUAGE_CXX_17 || language == LANGUAGE_CXX_20;
}

bool die_defines_type(Dwarf_Die *die)
{
    int tag = dwarf_tag(die);

    return (tag == DW_TAG_structure_type || tag == DW_TAG_union_type || tag == DW_TAG_class_type ||
            tag == DW_TAG_typedef || tag == DW_TAG_base_type || tag == DW_TAG_enumeration_type) &&
           die_name(die) && !dwarf_hasattr(die, DW_AT_declaration);
}

bool step_is_constant(const Dwarf_Op *step, int64_t *constant)
{
    bool is_literal = step->atom >= DW_OP_lit0 && step->atom <= DW_OP_lit31;

    *constant = is_literal ? step->atom - DW_OP_lit0 : (int64_t)step->number;
    return is_literal || (step->atom >= DW_OP_const1u && step->atom <= DW_OP_consts);
}
