#include "base/own_code.h"
#include "base/text.h"
#include "types/source.h"

static struct hp_type unknown = {
    .is_read = true,
    .has_own_members = true,
    .has_members = true,
    .info = {.kind = HP_TYPE_OPAQUE},
    .resolved = &unknown,
};

const struct hp_type *source_type(struct type_source *source, uint64_t key, void *context)
{
    struct hp_type *type = table_get(&source->types, key);

    if (!type) {
        type = xzalloc(sizeof(*type));
        *type = (struct hp_type){.source = source, .key = key, .context = context};
        table_put(&source->types, key, type);
    }
    return type;
}

const struct hp_type *source_pointer_to(struct type_source *source, const struct hp_type *target)
{
    struct hp_type *type = source_keep(source, xzalloc(sizeof(*type)));

    *type = unknown;
    type->resolved = type;
    type->info = (struct hp_type_info){HP_TYPE_POINTER, .size = sizeof(void *), .target = target};
    return type;
}

void *source_keep(struct type_source *source, void *memory)
{
    array_push(&source->owned, memory);
    return memory;
}

void source_free(struct type_source *source)
{
    table_each (slot, &source->types) {
        struct hp_type *type = slot->value;

        array_free(&type->own_members);
        array_free(&type->members);
    }
    table_free_values(&source->types);
    array_each (memory, &source->owned)
        free(*memory);
    array_free(&source->owned);
}

/* To its users a type never changes. It is only filled in as they ask. */
static struct hp_type *filled_in(const struct hp_type *given)
{
    struct hp_type *type = given ? (struct hp_type *)given : &unknown;

    if (!type->is_read) {
        type->is_read = true;
        type->info = type->source->reader->read(type);
        if (type->info.name && !*type->info.name)
            type->info.name = NULL;
    }
    return type;
}

const struct hp_type_info *type_as_declared(const struct hp_type *type)
{
    return &filled_in(type)->info;
}

const struct hp_type_info *type_unqualified(const struct hp_type *type)
{
    for (int i = 0; i < DEEPEST_TYPE && type_as_declared(type)->kind == HP_TYPE_QUALIFIED; i++)
        type = type_as_declared(type)->target;
    return type_as_declared(type);
}

/* NOLINTBEGIN(misc-no-recursion): types nest, as far as DEEPEST_TYPE. */
static struct hp_type *resolve(const struct hp_type *given, int depth);

static struct hp_type *complete(struct hp_type *type, int depth)
{
    struct hp_type_info *info = &type->info;

    if (info->kind == HP_TYPE_TYPEDEF || info->kind == HP_TYPE_QUALIFIED)
        return resolve(info->target, depth + 1);
    if (info->is_incomplete) {
        const struct hp_type *defined =
            type->source->reader->find_definition(type, &info->is_ambiguous);

        return defined ? resolve(defined, depth + 1) : type;
    }
    if (info->kind == HP_TYPE_ARRAY) {
        uint64_t size = (uint64_t)info->count * resolve(info->target, depth + 1)->info.size;

        if (size > UINT32_MAX)
            return &unknown;
        info->size = size;
    } else if (info->kind == HP_TYPE_ENUM && info->target) {
        const struct hp_type_info *integer = &resolve(info->target, depth + 1)->info;

        info->is_signed = integer->is_signed;
        info->size = info->size ?: integer->size;
    } else if (info->kind == HP_TYPE_MEMBER_POINTER) {
        /* That to a method also says how to adjust `this`. */
        bool is_to_method = resolve(info->target, depth + 1)->info.kind == HP_TYPE_FUNCTION;

        info->size = is_to_method ? 2 * sizeof(void *) : sizeof(void *);
    }
    return type;
}

static struct hp_type *resolve(const struct hp_type *given, int depth)
{
    struct hp_type *type = filled_in(given);

    if (!type->resolved && !type->is_being_resolved && depth < DEEPEST_TYPE) {
        type->is_being_resolved = true;
        type->resolved = complete(type, depth);
    }
    return type->resolved ?: &unknown;
}
/* NOLINTEND(misc-no-recursion) */

struct hp_type *type_resolve(const struct hp_type *type)
{
    return resolve(type, 0);
}

const struct hp_type_info *hp_type_describe(const struct hp_type *type)
{
    OWN_CODE;
    return &type_resolve(type)->info;
}

const struct hp_members *type_own_members(const struct hp_type *given)
{
    struct hp_type *type = type_resolve(given);

    if (!type->has_own_members)
        type->source->reader->add_members(type, &type->own_members);
    type->has_own_members = true;
    return &type->own_members;
}

const char *type_full_name(const struct hp_type *given)
{
    struct hp_type *type = filled_in(given);

    if (!type->info.name || !type->source->reader->full_name)
        return type->info.name;
    if (!type->full_name)
        type->full_name = source_keep(type->source, type->source->reader->full_name(type));
    return type->full_name;
}

const char *type_without_keyword(const char *text)
{
    static const char *const keywords[] = {"struct ", "union ", "class ", "enum "};

    for (size_t i = 0; i < COUNT_OF(keywords); i++) {
        if (starts_with(text, keywords[i]))
            return text + strlen(keywords[i]);
    }
    return text;
}

bool types_agree(const struct hp_type *one, const struct hp_type *other)
{
    const struct hp_members *members = type_own_members(one), *others = type_own_members(other);

    if (hp_type_describe(one)->size != hp_type_describe(other)->size ||
        members->count != others->count)
        return false;
    for (size_t i = 0; i < members->count; i++) {
        const struct hp_member *a = &members->items[i], *b = &others->items[i];

        if (strcmp(a->name, b->name) != 0 || a->bit_offset != b->bit_offset || a->bits != b->bits ||
            a->value != b->value)
            return false;
    }
    return true;
}
