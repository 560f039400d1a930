/* Which member a name means, by the rules of C and C++. */
#include "base/own_code.h"
#include "types/source.h"

#define MOST_MEMBERS 65536 /* ends the search in debugging information that loops */

/* A member of the struct, or of a base or an anonymous member at any depth. */
struct candidate {
    struct hp_member member;
    size_t subobject; /* an index: the base that declares it */
};

/* The struct itself, or one of its bases. */
struct subobject {
    const struct hp_type *type;
    size_t parent; /* an index; the first is its own */
};

struct survey {
    struct type_source *source;
    ARRAY(struct candidate) candidates;
    ARRAY(struct subobject) subobjects;
    ARRAY(const struct hp_type *) virtual_bases; /* an object has only one of each */
    size_t steps;
};

static bool is_new_virtual_base(struct survey *survey, const struct hp_type *base)
{
    array_each (known, &survey->virtual_bases) {
        if (*known == base)
            return false;
    }
    array_push(&survey->virtual_bases, base);
    return true;
}

/* Adds the members of `outer`, which lies in the struct as it says. */
/* NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it */
static void add_members(struct survey *survey, struct hp_member outer, size_t subobject, int depth)
{
    array_each (own, type_own_members(outer.type)) {
        struct hp_member member = *own;
        size_t inner = subobject;

        if (survey->steps++ > MOST_MEMBERS)
            return;
        member.bit_offset += outer.bit_offset;
        member.within = outer.within;
        if (*member.name && !member.is_base) {
            array_push(&survey->candidates, (struct candidate){member, subobject});
            continue;
        }
        if (depth == DEEPEST_TYPE || hp_type_describe(member.type)->kind != HP_TYPE_STRUCT ||
            (member.vtable_offset && !is_new_virtual_base(survey, type_resolve(member.type))))
            continue;
        if (member.is_base) {
            inner = survey->subobjects.count;
            array_push(&survey->subobjects, (struct subobject){member.type, subobject});
        }
        if (member.vtable_offset) {
            struct hp_member *base = source_keep(survey->source, xzalloc(sizeof(*base)));

            *base = member;
            member = (struct hp_member){.type = base->type, .within = base};
        }
        add_members(survey, member, inner, depth + 1);
    }
}

static bool derives_from(const struct survey *survey, size_t derived, size_t base)
{
    while (base > derived)
        base = survey->subobjects.items[base].parent;
    return base == derived;
}

/* The plain name is its own if it hides every other member of that name. */
static bool owns_its_name(const struct survey *survey, const struct candidate *candidate)
{
    if (!candidate->subobject)
        return true;
    array_each (other, &survey->candidates) {
        if (strcmp(other->member.name, candidate->member.name) == 0 &&
            !derives_from(survey, candidate->subobject, other->subobject))
            return false;
    }
    return true;
}

/* A class that is a base twice takes the path to it, as in "Left::Base::size". */
static const char *qualified_name(struct survey *survey, const struct candidate *candidate)
{
    const char *name = candidate->member.name;

    for (size_t at = candidate->subobject; at; at = survey->subobjects.items[at].parent) {
        const struct hp_type *base = type_resolve(survey->subobjects.items[at].type);
        size_t copies = 0;

        name = source_keep(survey->source, xformat("%s::%s", base->info.name ?: "", name));
        array_each (other, &survey->subobjects)
            copies += type_resolve(other->type) == base;
        if (copies == 1)
            break;
    }
    return name;
}

const struct hp_members *hp_type_members(const struct hp_type *given)
{
    OWN_CODE;
    struct hp_type *type = type_resolve(given);
    struct survey survey = {.source = type->source};

    if (type->has_members)
        return &type->members;
    type->has_members = true;
    array_push(&survey.subobjects, (struct subobject){.type = type});
    add_members(&survey, (struct hp_member){.type = type}, 0, 0);
    array_each (candidate, &survey.candidates) {
        struct hp_member member = candidate->member;

        if (!owns_its_name(&survey, candidate))
            member.name = qualified_name(&survey, candidate);
        array_push(&type->members, member);
    }
    array_free(&survey.candidates);
    array_free(&survey.subobjects);
    array_free(&survey.virtual_bases);
    return &type->members;
}

const struct hp_member *type_find_member(const struct hp_type *type, const char *name)
{
    array_each (member, hp_type_members(type)) {
        if (strcmp(member->name, name) == 0)
            return member;
    }
    return NULL;
}
