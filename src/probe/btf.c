#include "probe/btf.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>

#include "base/files.h"
#include "base/text.h"

#define BTF_DIRECTORY "/sys/kernel/btf"

static const struct type_reader reader;

static struct type_ref refer(const struct btf *btf, uint32_t id)
{
    return (struct type_ref){&reader, .btf = btf, .id = id};
}

/* The kernel keeps file names in unsigned char, and calls other bytes u8. */
static bool is_char(struct type_ref ref, const char *resolved_name)
{
    const struct btf_type *spelled = btf__type_by_id(ref.btf, ref.id);

    while (btf_is_mod(spelled))
        spelled = btf__type_by_id(ref.btf, spelled->type);
    return strcmp(resolved_name, "char") == 0 ||
           (strcmp(resolved_name, "unsigned char") == 0 && !btf_is_typedef(spelled));
}

static struct c_type describe(struct type_ref ref)
{
    if (ref.stars--)
        return (struct c_type){.kind = C_POINTER, .size = sizeof(void *), .target = ref};

    int id = btf__resolve_type(ref.btf, ref.id);
    if (id <= 0)
        return (struct c_type){.kind = C_VOID};

    const struct btf_type *found = btf__type_by_id(ref.btf, id);
    struct c_type type = {
        .name = btf__name_by_offset(ref.btf, found->name_off),
        .size = MAX(btf__resolve_size(ref.btf, id), 0),
    };

    if (btf_is_int(found) || btf_is_any_enum(found)) {
        type.kind = C_INTEGER;
        type.is_char = is_char(ref, type.name);
        type.is_signed =
            btf_is_int(found) ? btf_int_encoding(found) & BTF_INT_SIGNED : btf_kflag(found);
    } else if (btf_is_float(found)) {
        type.kind = C_FLOAT;
    } else if (btf_is_ptr(found)) {
        type.kind = C_POINTER;
        type.target = refer(ref.btf, found->type);
    } else if (btf_is_array(found)) {
        type.kind = C_ARRAY;
        type.target = refer(ref.btf, btf_array(found)->type);
    } else if (btf_is_composite(found) || btf_is_fwd(found)) {
        int kind = btf_kflag(found) ? BTF_KIND_UNION : BTF_KIND_STRUCT;
        int defined = btf_is_fwd(found) ? btf__find_by_name_kind(ref.btf, type.name, kind) : id;

        type.kind = C_STRUCT;
        type.target = refer(ref.btf, defined > 0 ? defined : id);
    }
    return type;
}

static c_members list_members(struct type_ref ref)
{
    const struct btf_type *type = btf__type_by_id(ref.btf, ref.id);
    c_members members = {0};

    for (unsigned i = 0; i < btf_vlen(type); i++) {
        const struct btf_member *member = &btf_members(type)[i];

        array_push(&members, (struct c_member){
                                 .name = btf__name_by_offset(ref.btf, member->name_off),
                                 .type = refer(ref.btf, member->type),
                                 .bit_offset = btf_member_bit_offset(type, i),
                                 .bits = btf_member_bitfield_size(type, i),
                             });
    }
    return members;
}

static const struct type_reader reader = {describe, list_members};

struct btf *kernel_types_base(struct kernel_types *types)
{
    if (!types->base) {
        libbpf_print_fn_t printer = libbpf_set_print(NULL);

        types->base = btf__load_vmlinux_btf();
        libbpf_set_print(printer);
    }
    return types->base;
}

void kernel_types_free(struct kernel_types *types)
{
    btf__free(types->module);
    btf__free(types->base);
}

static int find_in_modules(struct kernel_types *types, const char *name, int kind)
{
    AUTO_STRINGS string_list modules = directory_list(BTF_DIRECTORY);
    int id = -1;

    array_each (module, &modules) {
        if (id > 0 || strcmp(*module, "vmlinux") == 0)
            continue;
        btf__free(types->module);
        types->module = btf__load_module_btf(*module, types->base);
        snprintf(types->module_name, sizeof(types->module_name), "%s", *module);
        if (types->module)
            id = btf__find_by_name_kind(types->module, name, kind);
    }
    return id;
}

static int find(struct kernel_types *types, const char *name, int kind)
{
    if (!kernel_types_base(types))
        return -1;

    int id = btf__find_by_name_kind(types->base, name, kind);
    return id > 0 ? id : find_in_modules(types, name, kind);
}

int kernel_types_find_function(struct kernel_types *types, const char *name)
{
    return find(types, name, BTF_KIND_FUNC);
}

int kernel_types_find_typedef(struct kernel_types *types, const char *name)
{
    return find(types, name, BTF_KIND_TYPEDEF);
}

struct type_ref kernel_types_find_struct(struct kernel_types *types, const char *name)
{
    int id = find(types, name, BTF_KIND_STRUCT);

    return id > 0 ? refer(types->module ?: types->base, id) : (struct type_ref){0};
}

bool kernel_types_function(struct kernel_types *types, const char *name, c_members *parameters,
                           struct type_ref *result)
{
    int id = kernel_types_find_function(types, name);
    const struct btf *btf = types->module ?: types->base;

    if (id <= 0)
        return false;

    const struct btf_type *prototype = btf__type_by_id(btf, btf__type_by_id(btf, id)->type);
    for (unsigned i = 0; i < btf_vlen(prototype); i++) {
        const struct btf_param *parameter = &btf_params(prototype)[i];

        array_push(parameters, (struct c_member){
                                   .name = btf__name_by_offset(btf, parameter->name_off),
                                   .type = refer(btf, parameter->type),
                               });
    }
    *result = refer(btf, prototype->type);
    return true;
}

static int find_named(const struct btf *btf, const char *name)
{
    static const struct {
        const char *keyword;
        int kind;
    } kinds[] = {
        {"struct ", BTF_KIND_STRUCT}, {"union ", BTF_KIND_UNION}, {"enum ", BTF_KIND_ENUM},
        {"", BTF_KIND_TYPEDEF},       {"", BTF_KIND_INT},
    };
    /* As programmers write them, and as gcc does. */
    static const char *const synonyms[][2] = {
        {"unsigned", "unsigned int"},
        {"long", "long int"},
        {"unsigned long", "long unsigned int"},
    };
    int id = -1;

    for (size_t i = 0; i < COUNT_OF(kinds) && id <= 0; i++) {
        if (starts_with(name, kinds[i].keyword))
            id = btf__find_by_name_kind(btf, name + strlen(kinds[i].keyword), kinds[i].kind);
    }
    for (size_t i = 0; i < COUNT_OF(synonyms) && id <= 0; i++) {
        if (strcmp(name, synonyms[i][0]) == 0)
            id = btf__find_by_name_kind(btf, synonyms[i][1], BTF_KIND_INT);
    }
    return id;
}

struct type_ref kernel_types_parse(struct kernel_types *types, const char *text)
{
    AUTO_FREE char *copy = xstrdup(text);
    AUTO_BUFFER struct buffer name = {0};
    struct type_ref type = refer(kernel_types_base(types), 0);

    for (const char *at = text; *at; at++)
        type.stars += *at == '*';
    for (char *rest = copy, *word; (word = strsep(&rest, " *"));) {
        if (*word && strcmp(word, "const") != 0 && !starts_with(word, "__attribute__"))
            buffer_printf(&name, "%s%s", name.size ? " " : "", word);
    }

    int id = type.btf ? find_named(type.btf, buffer_text(&name)) : -1;
    type.id = MAX(id, 0);
    return type.btf && (type.id || type.stars) ? type : (struct type_ref){0};
}
