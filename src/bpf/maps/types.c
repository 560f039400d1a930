/* An object's BTF, reduced to what a codec needs: kinds, sizes and offsets. */
#include "bpf/maps/types.h"

#include <string.h>

#include "base/own_code.h"
#include "bpf/maps/dwarf_types.h"
#include "bpf/surface.h"

/* NULL for void, and for a type that is missing or circular. */
static const struct btf_type *resolve(const struct btf *btf, uint32_t id)
{
    if (!btf || id == 0 || id >= btf__type_cnt(btf))
        return NULL;

    int resolved = btf__resolve_type(btf, id);
    return resolved > 0 ? btf__type_by_id(btf, resolved) : NULL;
}

static const char *name_at(const struct btf *btf, uint32_t offset)
{
    return btf__name_by_offset(btf, offset) ?: "";
}

/* Before version 15, clang recorded no sign. A value just below zero gives it away. */
static bool enum_is_signed(const struct btf_type *type)
{
    for (int i = 0; btf_is_enum(type) && i < btf_vlen(type); i++) {
        if (btf_enum(type)[i].val < 0 && btf_enum(type)[i].val >= INT16_MIN)
            return true;
    }
    return btf_kflag(type);
}

static enum hp_type_kind integer_kind(const struct btf *btf, const struct btf_type *type)
{
    if (btf_int_encoding(type) & BTF_INT_BOOL)
        return HP_TYPE_BOOL;
    /* By name, because __u8 and __s8 are numbers. */
    return strcmp(name_at(btf, type->name_off), "char") == 0 ? HP_TYPE_CHAR : HP_TYPE_INTEGER;
}

void hp_btf_type(const struct btf *btf, uint32_t id, struct hp_type *type)
{
    OWN_CODE;
    const struct btf_type *found = resolve(btf, id);
    int64_t size = found ? btf__resolve_size(btf, id) : -1;

    *type = (struct hp_type){.kind = HP_TYPE_OPAQUE, .size = MAX(size, 0)};
    if (size < 0)
        return;
    if (btf_is_int(found)) {
        type->kind = integer_kind(btf, found);
        type->is_signed = btf_int_encoding(found) & BTF_INT_SIGNED;
    } else if (btf_is_any_enum(found) || btf_is_ptr(found)) {
        type->kind = HP_TYPE_INTEGER;
        type->is_signed = btf_is_any_enum(found) && enum_is_signed(found);
    } else if (btf_is_float(found)) {
        type->kind = HP_TYPE_FLOAT;
    } else if (btf_is_array(found)) {
        type->kind = HP_TYPE_ARRAY;
        type->count = btf_array(found)->nelems;
        type->element = btf_array(found)->type;
    } else if (btf_is_composite(found) || btf_is_datasec(found)) {
        type->kind = HP_TYPE_STRUCT;
        type->count = btf_vlen(found);
    }
}

void hp_btf_member(const struct btf *btf, uint32_t id, uint32_t index, struct hp_member *member)
{
    OWN_CODE;
    const struct btf_type *parent = resolve(btf, id);

    if (btf_is_datasec(parent)) {
        const struct btf_var_secinfo *place = &btf_var_secinfos(parent)[index];
        const struct btf_type *variable = btf__type_by_id(btf, place->type);

        *member = (struct hp_member){
            .name = variable ? name_at(btf, variable->name_off) : "",
            .type = place->type,
            .offset = place->offset,
        };
        return;
    }
    *member = (struct hp_member){
        .name = name_at(btf, btf_members(parent)[index].name_off),
        .type = btf_members(parent)[index].type,
        .offset = btf_member_bit_offset(parent, index) / 8,
        .shift = btf_member_bit_offset(parent, index) % 8,
        .bits = btf_member_bitfield_size(parent, index),
    };
}

static const char *without_keyword(const char *name)
{
    static const char *const keywords[] = {"struct ", "union ", "enum "};

    for (size_t i = 0; i < COUNT_OF(keywords); i++) {
        if (starts_with(name, keywords[i]))
            return name + strlen(keywords[i]);
    }
    return name;
}

/* A variable or a function may have the same name, and a mere declaration has no layout. */
static uint32_t find_in_btf(const struct btf *btf, struct suggestion *wanted)
{
    for (uint32_t id = 1; btf && id < btf__type_cnt(btf); id++) {
        const struct btf_type *type = btf__type_by_id(btf, id);
        const char *name = name_at(btf, type->name_off);

        if (!*name || btf_is_var(type) || btf_is_datasec(type) || btf__resolve_size(btf, id) < 0)
            continue;
        if (strcmp(name, wanted->typed) == 0)
            return id;
        suggestion_consider(wanted, name);
    }
    return 0;
}

const struct btf *types_find(const struct type_sources *sources, const char *name, uint32_t *id,
                             struct btf **made)
{
    struct suggestion wanted = {.typed = without_keyword(name)};
    bool has_dwarf = false;

    *made = NULL;
    *id = find_in_btf(sources->btf, &wanted);
    if (*id)
        return sources->btf;
    *made = sources->image ? btf__new_empty() : NULL;
    if (*made)
        *id = dwarf_types_import(sources->image, sources->image_size, &wanted, *made, &has_dwarf);
    if (*id)
        return *made;
    if (has_dwarf)
        fail("there is no type '%s'%s; name one that a program uses, or give nil for bytes", name,
             wanted.hint);
    else
        fail("there is no type '%s' in its BTF%s, and no DWARF; load an object that is compiled "
             "with -g and not stripped, or give nil for bytes",
             name, wanted.hint);
    return NULL;
}
