#include "types/btf.h"

#include "types/btf_file.h"
#include "types/source.h"

/* A glob asks for hundreds of functions. To list them all costs as much as so many searches. */
#define SEARCHES_BEFORE_LISTING 8

struct btf_types {
    struct type_source source;
    const struct btf *object; /* or else the file */
    struct btf_file *file;
    struct table found; /* ids, by the hash of a name; the search for one takes a millisecond */
    unsigned function_searches;
    struct btf_types *base;
};

static struct btf_types *types_of(const struct hp_type *type)
{
    return (struct btf_types *)type->source;
}

static const struct btf_type *entry_at(const struct btf_types *types, uint32_t id)
{
    if (types->file)
        return btf_file_type(types->file, id);
    return types->object && id ? btf__type_by_id(types->object, id) : NULL;
}

static const char *name_at(const struct btf_types *types, uint32_t offset)
{
    const char *name = types->file ? btf_file_name(types->file, offset)
                                   : btf__name_by_offset(types->object, offset);

    return name ?: "";
}

const struct hp_type *btf_types_get(struct btf_types *types, uint32_t id)
{
    if (types->base && id < btf_file_first_id(types->file))
        types = types->base;
    return source_type(&types->source, id, NULL);
}

const struct hp_type *btf_types_pointer_to(struct btf_types *types, const struct hp_type *target)
{
    return source_pointer_to(&types->source, target);
}

/* Before version 15, clang recorded no sign. A value just below zero gives it away. */
static bool enum_is_signed(const struct btf_type *entry)
{
    for (int i = 0; btf_is_enum(entry) && i < btf_vlen(entry); i++) {
        if (btf_enum(entry)[i].val < 0 && btf_enum(entry)[i].val >= INT16_MIN)
            return true;
    }
    return btf_kflag(entry);
}

static struct hp_type_info read_type(const struct hp_type *type)
{
    static const struct {
        enum hp_type_kind kind;
        bool has_target; /* in place of a size */
        const char *keyword;
    } meanings[32] = {
        [BTF_KIND_INT] = {.kind = HP_TYPE_INTEGER},
        [BTF_KIND_FLOAT] = {.kind = HP_TYPE_FLOAT},
        [BTF_KIND_ENUM] = {HP_TYPE_ENUM, .keyword = "enum"},
        [BTF_KIND_ENUM64] = {HP_TYPE_ENUM, .keyword = "enum"},
        [BTF_KIND_PTR] = {HP_TYPE_POINTER, .has_target = true},
        [BTF_KIND_ARRAY] = {.kind = HP_TYPE_ARRAY},
        [BTF_KIND_STRUCT] = {HP_TYPE_STRUCT, .keyword = "struct"},
        [BTF_KIND_UNION] = {HP_TYPE_STRUCT, .keyword = "union"},
        [BTF_KIND_FWD] = {HP_TYPE_STRUCT, .keyword = "struct"},
        [BTF_KIND_DATASEC] = {.kind = HP_TYPE_STRUCT},
        [BTF_KIND_FUNC_PROTO] = {HP_TYPE_FUNCTION, .has_target = true},
        [BTF_KIND_TYPEDEF] = {HP_TYPE_TYPEDEF, .has_target = true},
        [BTF_KIND_FUNC] = {HP_TYPE_QUALIFIED, .has_target = true},
        [BTF_KIND_VAR] = {HP_TYPE_QUALIFIED, .has_target = true},
        [BTF_KIND_TYPE_TAG] = {HP_TYPE_QUALIFIED, .has_target = true},
        [BTF_KIND_CONST] = {HP_TYPE_QUALIFIED, .has_target = true, .keyword = "const"},
        [BTF_KIND_VOLATILE] = {HP_TYPE_QUALIFIED, .has_target = true, .keyword = "volatile"},
        [BTF_KIND_RESTRICT] = {HP_TYPE_QUALIFIED, .has_target = true, .keyword = "restrict"},
    };
    struct btf_types *types = types_of(type);
    const struct btf_type *entry = entry_at(types, type->key);

    if (!entry || !meanings[btf_kind(entry)].kind)
        return (struct hp_type_info){.kind = type->key ? HP_TYPE_OPAQUE : HP_TYPE_VOID};

    struct hp_type_info info = {
        .kind = meanings[btf_kind(entry)].kind,
        .name = name_at(types, entry->name_off),
        .keyword =
            btf_is_fwd(entry) && btf_kflag(entry) ? "union" : meanings[btf_kind(entry)].keyword,
        .is_incomplete = btf_is_fwd(entry),
    };

    if (meanings[btf_kind(entry)].has_target)
        info.target = btf_types_get(types, entry->type);
    else
        info.size = entry->size;
    if (btf_is_ptr(entry)) {
        info.size = sizeof(void *);
    } else if (btf_is_int(entry)) {
        info.kind = btf_int_encoding(entry) & BTF_INT_BOOL ? HP_TYPE_BOOL : HP_TYPE_INTEGER;
        info.is_signed = btf_int_encoding(entry) & BTF_INT_SIGNED;
        info.is_char = strcmp(info.name, "char") == 0;
    } else if (btf_is_any_enum(entry)) {
        info.is_signed = enum_is_signed(entry);
    } else if (btf_is_array(entry)) {
        info.target = btf_types_get(types, btf_array(entry)->type);
        info.count = btf_array(entry)->nelems;
    }
    return info;
}

static struct hp_member variable_at(struct btf_types *types, const struct btf_var_secinfo *place)
{
    const struct btf_type *variable = entry_at(types, place->type);

    if (!variable || !btf_is_var(variable))
        return (struct hp_member){.name = ""};
    return (struct hp_member){.name = name_at(types, variable->name_off),
                              .type = btf_types_get(types, variable->type),
                              .bit_offset = 8 * place->offset};
}

static struct hp_member member_at(struct btf_types *types, const struct btf_type *entry, int i)
{
    if (btf_is_datasec(entry))
        return variable_at(types, &btf_var_secinfos(entry)[i]);
    if (btf_is_func_proto(entry))
        return (struct hp_member){.name = name_at(types, btf_params(entry)[i].name_off),
                                  .type = btf_types_get(types, btf_params(entry)[i].type)};
    if (btf_is_enum64(entry))
        return (struct hp_member){.name = name_at(types, btf_enum64(entry)[i].name_off),
                                  .value = (int64_t)btf_enum64_value(&btf_enum64(entry)[i])};
    if (btf_is_enum(entry)) {
        int32_t value = btf_enum(entry)[i].val;

        return (struct hp_member){.name = name_at(types, btf_enum(entry)[i].name_off),
                                  .value =
                                      enum_is_signed(entry) ? value : (int64_t)(uint32_t)value};
    }
    return (struct hp_member){.name = name_at(types, btf_members(entry)[i].name_off),
                              .type = btf_types_get(types, btf_members(entry)[i].type),
                              .bit_offset = btf_member_bit_offset(entry, i),
                              .bits = btf_member_bitfield_size(entry, i)};
}

static void add_members(const struct hp_type *type, struct hp_members *members)
{
    const struct btf_type *entry = entry_at(types_of(type), type->key);

    if (!entry || !(btf_is_composite(entry) || btf_is_any_enum(entry) || btf_is_datasec(entry) ||
                    btf_is_func_proto(entry)))
        return;
    for (int i = 0; i < btf_vlen(entry); i++)
        array_push(members, member_at(types_of(type), entry, i));
}

static const struct hp_type *find_definition(const struct hp_type *type, bool *is_ambiguous)
{
    unsigned kinds =
        strcmp(type->info.keyword, "union") == 0 ? BTF_KINDS(UNION) : BTF_KINDS(STRUCT);
    const struct hp_type *found = NULL;
    const char *name;

    for (struct btf_types *types = types_of(type); types && !found; types = types->base) {
        for (uint32_t id = 0; (id = btf_types_next(types, id, kinds, &name));) {
            if (strcmp(name, type->info.name ?: "") != 0)
                continue;

            const struct hp_type *other = btf_types_get(types, id);
            *is_ambiguous |= found && !types_agree(found, other);
            found = found ?: other;
        }
    }
    return *is_ambiguous ? NULL : found;
}

struct btf_types *btf_types_new(const struct btf *btf)
{
    static const struct type_reader reader = {read_type, add_members, find_definition, NULL};
    struct btf_types *types = xzalloc(sizeof(*types));

    types->source.reader = &reader;
    types->object = btf;
    return types;
}

struct btf_types *btf_types_open(const char *path, struct btf_types *base)
{
    struct btf_file *file = btf_file_open(path, base ? base->file : NULL);
    struct btf_types *types = file ? btf_types_new(NULL) : NULL;

    if (types) {
        types->file = file;
        types->base = base;
    }
    return types;
}

void btf_types_free(struct btf_types *types)
{
    if (!types)
        return;
    if (types->file)
        btf_file_close(types->file);
    source_free(&types->source);
    table_free_values(&types->found);
    free(types);
}

uint32_t btf_types_next(struct btf_types *types, uint32_t after, unsigned kinds, const char **name)
{
    uint32_t id = types->file ? MAX(after + 1, btf_file_first_id(types->file)) : after + 1;

    for (const struct btf_type *entry; (entry = entry_at(types, id)); id++) {
        if (kinds >> btf_kind(entry) & 1 && entry->name_off) {
            *name = name_at(types, entry->name_off);
            return id;
        }
    }
    return 0;
}

static uint64_t key_of(const char *name, unsigned kinds)
{
    return hash_bytes(kinds, name, strlen(name));
}

/* The first of a name stays. */
static uint32_t note_found(struct btf_types *types, uint64_t key, uint32_t id)
{
    uint32_t *known = table_get(&types->found, key);

    if (!known) {
        known = xzalloc(sizeof(*known));
        *known = id;
        table_put(&types->found, key, known);
    }
    return *known;
}

uint32_t btf_types_find(struct btf_types *types, const char *name, unsigned kinds)
{
    uint64_t key = key_of(name, kinds);
    const uint32_t *found = table_get(&types->found, key);
    const char *known;
    uint32_t id = 0;

    if (found)
        return *found;
    if (kinds != BTF_KINDS(FUNC) || ++types->function_searches < SEARCHES_BEFORE_LISTING) {
        while ((id = btf_types_next(types, id, kinds, &known)) && strcmp(known, name) != 0)
            continue;
    } else if (types->function_searches == SEARCHES_BEFORE_LISTING) {
        while ((id = btf_types_next(types, id, kinds, &known)))
            note_found(types, key_of(known, kinds), id);
    }
    return note_found(types, key, id);
}

unsigned btf_kinds_of(const char *text)
{
    if (starts_with(text, "struct "))
        return BTF_KINDS(STRUCT);
    if (starts_with(text, "union "))
        return BTF_KINDS(UNION);
    if (starts_with(text, "enum "))
        return BTF_KINDS(ENUM) | BTF_KINDS(ENUM64);
    return BTF_KINDS(TYPEDEF) | BTF_KINDS(INT) | BTF_KINDS(FLOAT);
}
