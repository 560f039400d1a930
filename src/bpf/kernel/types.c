/* The C types that kernel hooks walk, in a form that the FFI can read. */
#include "bpf/kernel/types.h"

#include "base/own_code.h"
#include "base/text.h"
#include "bpf/kernel/machine.h"

const struct hp_type_ref *hp_kernel_type(struct hp_machine *shared, const char *text)
{
    OWN_CODE;
    struct machine *machine = machine_of(shared);
    struct type_ref type = kernel_types_parse(&machine->types, text);

    if (!machine->types.base) {
        fail("the kernel has no BTF, so its types are unknown; it needs CONFIG_DEBUG_INFO_BTF");
        return NULL;
    }
    if (!type.reader) {
        type = kernel_types_find_struct(&machine->types,
                                        text + (starts_with(text, "struct ") ? 7 : 0));
        /* The next search would free it. */
        array_push(&machine->modules, machine->types.module);
        machine->types.module = NULL;
    }
    if (!type.reader) {
        fail("the kernel has no type '%s'; see `hookperf list types`", text);
        return NULL;
    }
    machine->found_type = type_export(type);
    return &machine->found_type;
}

const struct hp_c_type *hp_type_describe(struct hp_machine *shared, const struct hp_type_ref *ref)
{
    OWN_CODE;
    static const char *const kinds[] = {
        [C_VOID] = "void",       [C_INTEGER] = "integer", [C_FLOAT] = "float",
        [C_POINTER] = "pointer", [C_ARRAY] = "array",     [C_STRUCT] = "struct",
    };
    struct machine *machine = machine_of(shared);
    struct type_ref own;

    memcpy(&own, ref, sizeof(own));

    struct c_type type = type_describe(own);
    AUTO_ARRAY c_members members =
        type.kind == C_STRUCT ? type_flat_members(&type) : (c_members){0};

    machine->members.count = 0;
    array_each (member, &members) {
        if (*member->name)
            array_push(&machine->members,
                       (struct hp_c_member){member->name, type_export(member->type),
                                            member->bit_offset, member->bits});
    }
    machine->description = (struct hp_c_type){
        .kind = kinds[type.kind],
        .name = type.name && *type.name ? type.name : NULL,
        .size = type.size,
        .is_signed = type.is_signed,
        .is_char = type.is_char,
        .target = type_export(type.target),
        .members = machine->members.items,
        .member_count = (int32_t)machine->members.count,
    };
    return &machine->description;
}
