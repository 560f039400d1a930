/* An object's BTF, reduced to what a codec needs: kinds, sizes and offsets. */
#include <bpf/btf.h>
#include <string.h>

#include "base/own_code.h"
#include "bpf/object.h"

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

void hp_object_type(const struct hp_object *object, uint32_t id, struct hp_type *type)
{
    OWN_CODE;
    const struct btf *btf = bpf_object__btf(object->bpf);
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

void hp_object_member(const struct hp_object *object, uint32_t id, uint32_t index,
                      struct hp_member *member)
{
    OWN_CODE;
    const struct btf *btf = bpf_object__btf(object->bpf);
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
