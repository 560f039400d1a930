#include "types/dwarf.h"

#include "elf/die.h"
#include "types/source.h"

#define VOID_KEY 0

/* A type's key is the address of its entry, and its context the unit. */
struct dwarf_types {
    struct type_source source;
    struct debug_info *info;
    struct table definitions; /* of struct definition, by the hash of a name */
    struct table arrays;      /* the entry of the array that an inner dimension is of, by its key */
};

/* Each unit that declares a struct has its own entry for it, and would search them all again. */
struct definition {
    const struct hp_type *type;
    bool is_ambiguous;
};

static struct dwarf_types *types_of(const struct hp_type *type)
{
    return (struct dwarf_types *)type->source;
}

static Dwarf_Die entry_of(const struct hp_type *type)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return (Dwarf_Die){.addr = (void *)type->key, .cu = type->context};
}

static const struct hp_type *type_at(struct dwarf_types *types, Dwarf_Die *entry)
{
    return source_type(&types->source, (uintptr_t)entry->addr, entry->cu);
}

static const struct hp_type *type_in(struct dwarf_types *types, Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute reference;
    Dwarf_Die type;

    if (!die_attribute(entry, name, &reference))
        return source_type(&types->source, VOID_KEY, NULL);
    return die_follow(&reference, &type) ? type_at(types, &type) : NULL;
}

const struct hp_type *dwarf_type_of(struct dwarf_types *types, Dwarf_Die *entry)
{
    return type_in(types, entry, DW_AT_type);
}

static void read_number(Dwarf_Die *entry, struct hp_type_info *info)
{
    uint64_t encoding = die_number(entry, DW_AT_encoding, DW_ATE_signed);

    info->is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
    info->is_char = info->size == 1 && strcmp(info->name ?: "", "char") == 0; /* not Rust's */
    if (encoding == DW_ATE_float || encoding == DW_ATE_complex_float ||
        encoding == DW_ATE_decimal_float)
        info->kind = HP_TYPE_FLOAT;
    else if (encoding == DW_ATE_boolean)
        info->kind = HP_TYPE_BOOL;
}

/* Zero where it is not fixed. */
static uint32_t length_of(Dwarf_Die *dimension)
{
    Dwarf_Sword first = 0;

    dwarf_default_lower_bound(die_language(dimension), &first);
    first = (Dwarf_Sword)die_number(dimension, DW_AT_lower_bound, first);
    return die_number(dimension, DW_AT_count,
                      die_number(dimension, DW_AT_upper_bound, first - 1) - first + 1);
}

/* An array has an entry for each dimension. That of an inner one stands for an array of its own. */
static struct hp_type_info read_array(struct dwarf_types *types, Dwarf_Die *array,
                                      const void *dimension)
{
    struct hp_type_info info = {HP_TYPE_ARRAY, .target = dwarf_type_of(types, array)};
    bool is_reversed = die_number(array, DW_AT_ordering, DW_ORD_row_major) == DW_ORD_col_major;
    AUTO_ARRAY ARRAY(Dwarf_Die) dimensions = {0};
    bool is_inside = false;

    /* Such an array of Fortran's is elsewhere, and only its descriptor is here. */
    if (dwarf_hasattr(array, DW_AT_data_location))
        return (struct hp_type_info){.kind = HP_TYPE_OPAQUE};
    each_child (child, array)
        array_push(&dimensions, child);
    for (size_t i = 0; i < dimensions.count; i++) {
        Dwarf_Die *at = &dimensions.items[is_reversed ? dimensions.count - 1 - i : i];

        if (is_inside) {
            table_put(&types->arrays, (uintptr_t)at->addr, array->addr);
            info.target = type_at(types, at);
            break;
        }
        is_inside = !dimension || at->addr == dimension;
        info.count = length_of(at);
    }
    return info;
}

static struct hp_type_info meaning_of(int tag)
{
    static const struct {
        int tag;
        enum hp_type_kind kind;
        const char *keyword;
    } meanings[] = {
        {DW_TAG_base_type, HP_TYPE_INTEGER, NULL},
        {DW_TAG_enumeration_type, HP_TYPE_ENUM, "enum"},
        {DW_TAG_pointer_type, HP_TYPE_POINTER, NULL},
        {DW_TAG_reference_type, HP_TYPE_POINTER, "&"},
        {DW_TAG_rvalue_reference_type, HP_TYPE_POINTER, "&&"},
        {DW_TAG_ptr_to_member_type, HP_TYPE_MEMBER_POINTER, NULL},
        {DW_TAG_structure_type, HP_TYPE_STRUCT, "struct"},
        {DW_TAG_union_type, HP_TYPE_STRUCT, "union"},
        {DW_TAG_class_type, HP_TYPE_STRUCT, "class"},
        {DW_TAG_subroutine_type, HP_TYPE_FUNCTION, NULL},
        {DW_TAG_typedef, HP_TYPE_TYPEDEF, NULL},
        {DW_TAG_template_alias, HP_TYPE_TYPEDEF, NULL},
        {DW_TAG_const_type, HP_TYPE_QUALIFIED, "const"},
        {DW_TAG_volatile_type, HP_TYPE_QUALIFIED, "volatile"},
        {DW_TAG_restrict_type, HP_TYPE_QUALIFIED, "restrict"},
        {DW_TAG_atomic_type, HP_TYPE_QUALIFIED, "_Atomic"},
        {DW_TAG_immutable_type, HP_TYPE_QUALIFIED, NULL},
        {DW_TAG_packed_type, HP_TYPE_QUALIFIED, NULL},
        {DW_TAG_shared_type, HP_TYPE_QUALIFIED, NULL},
    };

    for (size_t i = 0; i < COUNT_OF(meanings); i++) {
        if (meanings[i].tag == tag)
            return (struct hp_type_info){meanings[i].kind, .keyword = meanings[i].keyword};
    }
    return (struct hp_type_info){.kind = HP_TYPE_OPAQUE};
}

static struct hp_type_info read_type(const struct hp_type *type)
{
    struct dwarf_types *types = types_of(type);
    Dwarf_Die entry = entry_of(type);
    Dwarf_Die array = {.addr = table_get(&types->arrays, type->key), .cu = entry.cu};

    if (type->key == VOID_KEY)
        return (struct hp_type_info){.kind = HP_TYPE_VOID};
    if (array.addr)
        return read_array(types, &array, entry.addr);
    if (dwarf_tag(&entry) == DW_TAG_array_type)
        return read_array(types, &entry, NULL);
    /* It only stands for the definition, which is in a type unit. */
    if (dwarf_hasattr(&entry, DW_AT_signature))
        return (struct hp_type_info){HP_TYPE_QUALIFIED,
                                     .target = type_in(types, &entry, DW_AT_signature)};

    struct hp_type_info info = meaning_of(dwarf_tag(&entry));

    info.name = die_name(&entry);
    info.size = die_number(&entry, DW_AT_byte_size, 0);
    if (info.kind != HP_TYPE_ENUM || dwarf_hasattr(&entry, DW_AT_type))
        info.target = dwarf_type_of(types, &entry);
    if (info.kind == HP_TYPE_INTEGER)
        read_number(&entry, &info);
    else if (info.kind == HP_TYPE_ENUM)
        info.is_signed = die_number(&entry, DW_AT_encoding, DW_ATE_signed) == DW_ATE_signed;
    else if (info.kind == HP_TYPE_STRUCT)
        info.is_incomplete = dwarf_hasattr(&entry, DW_AT_declaration);
    else if (info.kind == HP_TYPE_MEMBER_POINTER)
        info.owner = type_in(types, &entry, DW_AT_containing_type);
    else if (strcmp(info.name ?: "", "decltype(nullptr)") == 0)
        info.kind = HP_TYPE_POINTER;
    if (info.kind == HP_TYPE_POINTER)
        info.size = info.size ?: sizeof(void *);
    return info;
}

/* Compilers have one way to say it: this + *(*this - constant). */
static int32_t vtable_offset_in(const Dwarf_Op *steps, size_t count)
{
    int64_t distance;

    if (count == 6 && steps[0].atom == DW_OP_dup && steps[1].atom == DW_OP_deref &&
        step_is_constant(&steps[2], &distance) && steps[3].atom == DW_OP_minus &&
        steps[4].atom == DW_OP_deref && steps[5].atom == DW_OP_plus)
        return (int32_t)-distance;
    return 0;
}

/* False for a member whose place cannot be told, or that is static. */
static bool place_member(Dwarf_Die *entry, struct hp_member *member)
{
    Dwarf_Attribute location;
    Dwarf_Word bytes = 0;
    Dwarf_Op *steps;
    size_t count;

    if (dwarf_attr(entry, DW_AT_data_member_location, &location) &&
        dwarf_formudata(&location, &bytes)) {
        if (dwarf_getlocation(&location, &steps, &count))
            return false;
        member->vtable_offset = vtable_offset_in(steps, count);
        if (count == 1 && steps->atom == DW_OP_plus_uconst)
            bytes = steps->number;
        else if (!member->vtable_offset)
            return false;
    }
    member->bits = die_number(entry, DW_AT_bit_size, 0);
    member->bit_offset = die_number(entry, DW_AT_data_bit_offset, bytes * 8);
    /* The older form counts from the top of a unit. In a packed struct that can be negative. */
    if (dwarf_hasattr(entry, DW_AT_bit_offset))
        member->bit_offset +=
            die_number(entry, DW_AT_byte_size, hp_type_describe(member->type)->size) * 8 -
            die_number(entry, DW_AT_bit_offset, 0) - member->bits;
    return !dwarf_hasattr(entry, DW_AT_declaration) && bytes <= UINT32_MAX / 8;
}

static void add_members(const struct hp_type *type, struct hp_members *members)
{
    Dwarf_Die entry = entry_of(type);

    if (type->key == VOID_KEY)
        return;
    each_child (child, &entry) {
        int tag = dwarf_tag(&child);
        struct hp_member member = {.name = die_name(&child) ?: "",
                                   .type = dwarf_type_of(types_of(type), &child),
                                   .is_base = tag == DW_TAG_inheritance};

        if (tag == DW_TAG_enumerator)
            member.value = (int64_t)die_number(&child, DW_AT_const_value, 0);
        if (tag == DW_TAG_enumerator || tag == DW_TAG_unspecified_parameters ||
            (tag == DW_TAG_formal_parameter && !dwarf_hasattr(&child, DW_AT_artificial)) ||
            ((tag == DW_TAG_member || member.is_base) && place_member(&child, &member)))
            array_push(members, member);
    }
}

static char *full_name(const struct hp_type *type)
{
    Dwarf_Die entry = entry_of(type);

    return die_full_name(&entry);
}

/* Whether the entry defines a type, and one that is called as the search wants. */
static bool is_wanted(Dwarf_Die *entry, const char *rest, struct type_search *search)
{
    if (!die_defines_type(entry))
        return false;
    suggestion_consider(&search->wanted, die_name(entry));
    if (!dwarf_hasattr(entry, DW_AT_specification))
        return strcmp(die_name(entry), rest) == 0;
    if (!ends_with(rest, die_name(entry)))
        return false;

    /* It is defined outside the namespace or the class that declares it. */
    AUTO_FREE char *name = die_full_name(entry);
    return strcmp(name, search->wanted.typed) == 0;
}

/* What a search accepts at first, and what it falls back on. */
enum strictness {
    EXACT, /* a tag for a tag, else a typedef; and nothing that is private to a source file */
    LENIENT,
};

/* `rest` is what the scopes so far have left of the name. */
/* NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it */
static const struct hp_type *find_within(struct dwarf_types *types, Dwarf_Die *scope,
                                         const char *rest, struct type_search *search,
                                         enum strictness strictness, int depth)
{
    each_child (child, scope) {
        int tag = dwarf_tag(&child);
        bool is_scope = tag == DW_TAG_namespace || meaning_of(tag).kind == HP_TYPE_STRUCT;
        const char *name = is_scope ? die_name(&child) : NULL;
        bool is_private =
            (tag == DW_TAG_namespace && !name) ||
            (search->in_functions && (tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block));
        const char *inner = is_private && strictness == LENIENT ? rest : NULL;

        /* Only C keeps tags apart from other names. */
        if (is_wanted(&child, rest, search) &&
            (strictness == LENIENT || search->is_tag != (tag == DW_TAG_typedef) ||
             (!search->is_tag && !die_is_in_c(&child))))
            return type_at(types, &child);
        if (name && starts_with(rest, name) && starts_with(rest + strlen(name), "::"))
            inner = rest + strlen(name) + strlen("::");

        const struct hp_type *found =
            inner && depth < DEEPEST_TYPE
                ? find_within(types, &child, inner, search, strictness, depth + 1)
                : NULL;
        if (found)
            return found;
    }
    return NULL;
}

static const struct hp_type *find_everywhere(struct dwarf_types *types, struct type_search *search,
                                             enum strictness strictness)
{
    const struct hp_type *first = NULL;
    bool has_the_one_definition = false;

    array_each (unit, debug_info_units(types->info)) {
        /* Only C lets two files mean different things by one public name. */
        bool has_one_definition =
            strictness == EXACT && die_language(unit) > 0 && !die_is_in_c(unit);

        if (search->is_ambiguous || (has_one_definition && has_the_one_definition))
            continue;

        const struct hp_type *found =
            find_within(types, unit, search->wanted.typed, search, strictness, 0);
        if (!found)
            continue;
        has_the_one_definition |= has_one_definition;
        if (!first || hp_type_describe(first)->is_incomplete)
            first = found;
        else if (!hp_type_describe(found)->is_incomplete)
            search->is_ambiguous = !types_agree(first, found);
    }
    return first;
}

const struct hp_type *dwarf_types_find(struct dwarf_types *types, struct type_search *search)
{
    Dwarf_Die *unit = search->first_unit.addr ? &search->first_unit : NULL;
    const char *name = search->wanted.typed;
    const struct hp_type *found = unit ? find_within(types, unit, name, search, EXACT, 0) : NULL;
    const struct hp_type *nearest =
        unit && !found ? find_within(types, unit, name, search, LENIENT, 0) : NULL;

    /* A unit's private class hides a public one, but its typedef hides no tag. */
    if (nearest && !(search->is_tag && type_as_declared(nearest)->kind == HP_TYPE_TYPEDEF))
        return nearest;
    return found ?: find_everywhere(types, search, EXACT) ?: nearest ?: find_everywhere(types, search, LENIENT);
}

/* A struct that one source file only points to is defined in another. */
static const struct hp_type *find_definition(const struct hp_type *type, bool *is_ambiguous)
{
    struct dwarf_types *types = types_of(type);
    struct type_search search = {.wanted.typed = type_full_name(type) ?: "", .is_tag = true};
    uint64_t key = hash_bytes(0, search.wanted.typed, strlen(search.wanted.typed));
    struct definition *found = table_get(&types->definitions, key);

    if (!found) {
        table_put(&types->definitions, key, found = xzalloc(sizeof(*found)));
        found->type = find_everywhere(types, &search, EXACT);
        found->is_ambiguous = search.is_ambiguous;
    }
    *is_ambiguous = found->is_ambiguous;
    return found->is_ambiguous ? NULL : found->type;
}

/* The symbol may be an alias. But split DWARF gives only an index in place of the address. */
static bool is_variable_at(Dwarf_Die *entry, const char *name, uint64_t address)
{
    Dwarf_Attribute location;
    Dwarf_Op *steps;
    size_t count;

    if (dwarf_tag(entry) != DW_TAG_variable || !dwarf_attr(entry, DW_AT_location, &location))
        return false;
    if (dwarf_getlocation(&location, &steps, &count) == 0 && count == 1 &&
        steps->atom == DW_OP_addr)
        return steps->number == address;
    if (!die_name(entry) || !ends_with(name, die_name(entry)))
        return false;

    AUTO_FREE char *own = die_full_name(entry);
    return strcmp(own, name) == 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it */
static bool find_variable(Dwarf_Die *scope, const char *name, uint64_t address, Dwarf_Die *found,
                          int depth)
{
    each_child (child, scope) {
        if (is_variable_at(&child, name, address)) {
            /* A public one comes before another source file's own of that name. */
            *found = child;
            if (die_attribute(&child, DW_AT_external, &(Dwarf_Attribute){0}))
                return true;
        }
        if (dwarf_tag(&child) == DW_TAG_namespace && depth < DEEPEST_TYPE &&
            find_variable(&child, name, address, found, depth + 1))
            return true;
    }
    return false;
}

const struct hp_type *dwarf_type_of_variable(struct dwarf_types *types, const char *name,
                                             uint64_t address)
{
    Dwarf_Die found = {0};

    array_each (unit, debug_info_units(types->info)) {
        if (find_variable(unit, name, address, &found, 0))
            break;
    }
    return found.addr ? dwarf_type_of(types, &found) : NULL;
}

struct dwarf_types *dwarf_types_new(struct debug_info *info)
{
    static const struct type_reader reader = {read_type, add_members, find_definition, full_name};
    struct dwarf_types *types = xzalloc(sizeof(*types));

    types->source.reader = &reader;
    types->info = info;
    return types;
}

void dwarf_types_free(struct dwarf_types *types)
{
    if (!types)
        return;
    source_free(&types->source);
    table_free_values(&types->definitions);
    table_free(&types->arrays);
    free(types);
}
