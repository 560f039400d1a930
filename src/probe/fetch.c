#include "probe/fetch.h"

#include <ctype.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/text.h"

#define WORD_BITS 64
#define LONGEST_LIST 2000

/* A value on the way along an expression. */
struct walk {
    struct variable value;
    char text[256];      /* the expression so far */
    uint64_t bit_offset; /* from its place */
    unsigned bits;
};

struct variable *variable_add(variable_list *variables, const char *name, struct place place)
{
    array_push(variables, (struct variable){
                              .size = sizeof(uint64_t),
                              .place = place,
                          });

    struct variable *variable = &variables->items[variables->count - 1];
    snprintf(variable->name, sizeof(variable->name), "%s", name);
    return variable;
}

void variable_add_piece(struct variable *variable, struct piece piece)
{
    variable->absence = NULL;
    if (!piece.offset && piece.size >= hp_type_describe(variable->type)->size)
        variable->place = piece.place;
    else if (variable->piece_count < MOST_PIECES)
        variable->pieces[variable->piece_count++] = piece;
}

struct variable *variable_find(const variable_list *variables, const char *name)
{
    array_each (variable, variables) {
        if (strcmp(variable->name, name) == 0)
            return variable;
    }
    return NULL;
}

static size_t identifier_length(const char *text)
{
    size_t length = 0;

    while (text[length] == '_' || isalpha((unsigned char)text[length]) ||
           (length && isdigit((unsigned char)text[length])))
        length++;
    return length;
}

static void list_name(struct buffer *list, struct suggestion *suggestion, const char *name)
{
    if (!*name)
        return;
    suggestion_consider(suggestion, name);
    if (list->size < LONGEST_LIST)
        buffer_printf(list, "%s%s", list->size ? ", " : "", name);
    else if (!ends_with(list->bytes, "..."))
        buffer_printf(list, ", ...");
}

static int fail_variable(const char *name, const variable_list *variables, const char *note)
{
    AUTO_BUFFER struct buffer names = {0};
    struct suggestion suggestion = {.typed = name};

    array_each (variable, variables)
        list_name(&names, &suggestion, variable->name);
    return fail("there is no argument '%s'%s; %s%sthe arguments are: %s", name, suggestion.hint,
                note ?: "", note ? "; " : "", names.size ? names.bytes : "none");
}

/* Fails for one that is unknown or absent. */
static const struct variable *variable_require(const variable_list *variables, const char *name,
                                               const char *note)
{
    const struct variable *variable = variable_find(variables, name);

    if (!variable)
        fail_variable(name, variables, note);
    else if (variable->absence)
        fail("'%s' %s", name, variable->absence);
    return variable && !variable->absence ? variable : NULL;
}

/* An empty `name` asks for the list. */
static int fail_member(const struct walk *walk, const struct hp_type *type, const char *name)
{
    const struct hp_type_info *info = hp_type_describe(type);
    AUTO_BUFFER struct buffer names = {0};
    struct suggestion suggestion = {.typed = name};

    array_each (member, hp_type_members(type))
        list_name(&names, &suggestion, member->name);
    if (info->is_ambiguous)
        return fail("this source file only declares struct %s, and others define it in different "
                    "ways, so the members of '%s' are not known; probe a function in the file "
                    "that defines it",
                    info->name, walk->text);
    if (!names.size)
        return fail("the debugging information has no members for '%s'; build the file that "
                    "defines struct %s with -g",
                    walk->text, info->name ?: "");
    if (!*name)
        return fail("'%s' is a struct; name one of its members: %s", walk->text, names.bytes);
    return fail("'%s' has no member '%s'%s; its members are: %s", walk->text, name, suggestion.hint,
                names.bytes);
}

static int choose_piece(struct walk *walk)
{
    struct variable *value = &walk->value;
    uint64_t end = walk->bit_offset + (walk->bits ?: hp_type_describe(value->type)->size * 8UL);

    for (const struct piece *piece = value->pieces; piece < value->pieces + value->piece_count;
         piece++) {
        if (piece->offset * 8UL <= walk->bit_offset && end <= (piece->offset + piece->size) * 8UL) {
            value->place = piece->place;
            value->piece_count = 0;
            walk->bit_offset -= piece->offset * 8UL;
            return 0;
        }
    }
    return fail("'%s' was optimized away or split up; probe a caller, or build with less "
                "optimization",
                walk->text);
}

/* Moves the place up to the value, leaving less than a byte or a register's width to go. */
static int settle(struct walk *walk)
{
    struct place *place = &walk->value.place;

    if (walk->value.piece_count && choose_piece(walk))
        return -1;
    if (place->loads) {
        place->offsets[place->loads - 1] += (int64_t)(walk->bit_offset / 8);
        walk->bit_offset %= 8;
    }
    if (place->base == NO_REGISTER)
        return fail("'%s' is in a floating-point register, which probes cannot read", walk->text);
    return 0;
}

static int follow_pointer(struct walk *walk)
{
    struct place *place = &walk->value.place;

    if (settle(walk))
        return -1;
    if (place->loads == MOST_LOADS)
        return fail("it follows more than %d pointers", MOST_LOADS);
    place->offsets[place->loads++] = 0;
    return 0;
}

static int step(struct walk *walk, bool through_pointer, const char *name)
{
    const struct hp_type *type = walk->value.type;
    bool is_pointer = hp_type_describe(type)->kind == HP_TYPE_POINTER;

    if (!type)
        return fail("the type of '%s' is not known, so it has no members; start from a "
                    "parameter's name, which needs debugging information (-g)",
                    walk->text);
    if (is_pointer)
        type = hp_type_describe(type)->target;
    if (hp_type_describe(type)->kind != HP_TYPE_STRUCT)
        return fail("'%s' is neither a struct nor a pointer to one, so it has no member '%s'",
                    walk->text, name);
    if (is_pointer != through_pointer)
        return fail("'%s' is %s; write %s%s%s", walk->text, is_pointer ? "a pointer" : "a struct",
                    walk->text, is_pointer ? "->" : ".", name);

    const struct hp_member *member = type_find_member(type, name);
    if (!member)
        return fail_member(walk, type, name);
    if (member->within)
        return fail("'%s' is in a virtual base of '%s', which only kernel code can find; read it "
                    "in a kernel hook, or with `hookperf trace`",
                    name, walk->text);
    if (is_pointer && follow_pointer(walk))
        return -1;
    walk->value.type = member->type;
    walk->bit_offset += member->bit_offset;
    walk->bits = member->bits;
    return 0;
}

/* That of a member may start with a class, as in Base::size. */
static size_t name_length(const char *text)
{
    size_t length = identifier_length(text);

    while (length && starts_with(text + length, "::") && identifier_length(text + length + 2))
        length += 2 + identifier_length(text + length + 2);
    return length;
}

static int walk_along(struct walk *walk, const char *expression, const variable_list *variables,
                      const char *note, struct fetch *fetch)
{
    for (const char *at = expression; at == expression || *at;) {
        size_t separator = at == expression ? 0 : starts_with(at, "->") ? 2 : *at == '.';
        size_t length = name_length(at + separator);
        AUTO_FREE char *name = xstrndup(at + separator, length);

        if (!length)
            return fail("it is not well formed; write a name, then any ->MEMBER and .MEMBER");
        if (separator) {
            if (step(walk, separator == 2, name))
                return -1;
        } else {
            const struct variable *variable = variable_require(variables, name, note);

            if (!variable)
                return -1;
            walk->value = *variable;
            walk->bit_offset = variable->shift;
        }
        at += separator + length;
        snprintf(walk->text, sizeof(walk->text), "%.*s", (int)(at - expression), expression);
        snprintf(fetch->name, sizeof(fetch->name), "%s",
                 strrchr(name, ':') ? strrchr(name, ':') + 1 : name);
    }
    return 0;
}

/* The kernel keeps file names in unsigned char, and calls other bytes u8. */
static bool is_text(const struct hp_type *element, bool is_in_kernel)
{
    const struct hp_type_info *declared = type_unqualified(element);

    return hp_type_describe(element)->is_char ||
           (is_in_kernel && strcmp(declared->name ?: "", "unsigned char") == 0);
}

static int choose_type(struct fetch *fetch, const struct walk *walk)
{
    const struct hp_type_info *type = hp_type_describe(walk->value.type);
    bool is_pointer = type->kind == HP_TYPE_POINTER;

    if (!walk->value.type) {
        fetch->kind = walk->value.is_float ? FETCH_FLOAT : FETCH_NUMBER;
        fetch->size = walk->value.size;
        fetch->is_signed = walk->value.is_signed;
    } else if ((is_pointer || type->kind == HP_TYPE_ARRAY) &&
               is_text(type->target, walk->value.is_in_kernel)) {
        fetch->kind = FETCH_STRING;
    } else if (is_pointer || (type_is_integer(type) && type->size <= 8)) {
        fetch->kind = is_pointer ? FETCH_ADDRESS : FETCH_NUMBER;
        fetch->size = type->size;
        fetch->is_signed = type->is_signed;
    } else if (type->kind == HP_TYPE_STRUCT) {
        return fail_member(walk, walk->value.type, "");
    } else {
        return fail("'%s' is %s; only integers, pointers and strings can be fetched", walk->text,
                    type->kind == HP_TYPE_FLOAT   ? "a floating-point number"
                    : type->kind == HP_TYPE_ARRAY ? "an array"
                                                  : "of another type");
    }
    return 0;
}

static int cast(struct fetch *fetch, const char *name)
{
    uint64_t bits;

    if (strcmp(name, "string") == 0) {
        fetch->kind = FETCH_STRING;
        return 0;
    }
    if (!*name || !strchr("sux", *name) || parse_unsigned(name + 1, &bits) ||
        (bits != 8 && bits != 16 && bits != 32 && bits != 64))
        return fail("unknown type '%s'; use string, or s, u or x with 8, 16, 32 or 64", name);
    fetch->kind = *name == 'x' ? FETCH_ADDRESS : FETCH_NUMBER;
    fetch->is_signed = *name == 's';
    fetch->size = bits / 8;
    return 0;
}

static int locate_string(struct fetch *fetch, struct walk *walk)
{
    fetch->size = 0;
    fetch->is_signed = false;
    if (hp_type_describe(walk->value.type)->kind != HP_TYPE_ARRAY)
        return follow_pointer(walk);
    if (settle(walk))
        return -1;
    if (!walk->value.place.loads)
        return fail("'%s' is passed in a register, where it cannot be read as a string",
                    walk->text);
    fetch->longest = hp_type_describe(walk->value.type)->size;
    return 0;
}

static int locate_number(struct fetch *fetch, struct walk *walk)
{
    if (settle(walk))
        return -1;
    if (!walk->bits && !walk->bit_offset)
        return 0;
    fetch->shift = walk->bit_offset;
    fetch->bits = walk->bits ?: fetch->size * 8;
    if (fetch->bits > WORD_BITS ||
        (fetch->shift + fetch->bits > WORD_BITS && !walk->value.place.loads))
        return fail("'%s' lies across two words, and cannot be fetched", walk->text);
    for (fetch->size = 1; fetch->size * 8 < fetch->shift + fetch->bits;)
        fetch->size = MIN(2 * fetch->size, NINE_BYTES);
    return 0;
}

/* What follows a colon, unless that is one of two; else NULL. */
static char *cut_off_type(char *expression)
{
    char *colon = strrchr(expression, ':');

    if (!colon || (colon > expression && colon[-1] == ':'))
        return NULL;
    *colon = '\0';
    return colon + 1;
}

int fetch_plan(struct fetch *fetch, const char *argument, const variable_list *variables,
               const char *note)
{
    AUTO_FREE char *copy = xstrdup(argument);
    char *type_name = copy;
    const char *name = strchr(copy, '=') ? strsep(&type_name, "=") : NULL;
    const char *expression = type_name;
    struct walk walk = {0};

    type_name = cut_off_type(type_name);
    *fetch = (struct fetch){0};
    if (name && (!*name || name[identifier_length(name)] || strlen(name) >= sizeof(fetch->name)))
        return fail("'%s' cannot name a field; use up to 31 letters, digits and _", name);
    if (walk_along(&walk, expression, variables, note, fetch))
        return -1;
    if (name)
        snprintf(fetch->name, sizeof(fetch->name), "%s", name);
    if ((type_name ? cast(fetch, type_name) : choose_type(fetch, &walk)) ||
        (fetch->kind == FETCH_STRING ? locate_string(fetch, &walk) : locate_number(fetch, &walk)))
        return -1;
    fetch->place = walk.value.place;
    if (fetch->place.base != BASE_CONSTANT && fetch->place.loads) {
        fetch->place.offsets[0] += fetch->place.constant;
        fetch->place.constant = 0;
    }
    return 0;
}

bool fetch_same_type(const struct fetch *a, const struct fetch *b)
{
    return a->kind == b->kind && a->size == b->size && a->is_signed == b->is_signed &&
           !a->bits == !b->bits;
}

bool fetch_equal(const struct fetch *a, const struct fetch *b)
{
    return fetch_same_type(a, b) && a->shift == b->shift && a->bits == b->bits &&
           memcmp(&a->place, &b->place, sizeof(a->place)) == 0;
}
