/* From an expression such as `file->f_path.dentry` to the loads that get its value. */
#pragma once

#include "base/memory.h"
#include "probe/abi.h"
#include "types/type.h"

/* The kernel's probes take a few more steps than this, and need them for storing the value. */
#define MOST_LOADS 12

#define NINE_BYTES 9 /* that a packed bit-field can reach over */

#define BASE_CONSTANT (-2)

/*
 * Start with a register, if any, and add the constant and the register `index` times `scale`. Then
 * each load gives *(value + offset).
 */
struct place {
    int base; /* a register, or BASE_CONSTANT */
    int loads;
    int64_t constant;
    int64_t offsets[MOST_LOADS];
    int index, scale; /* only a static probe has a scale, and only BPF can follow it */
};

enum fetch_kind {
    FETCH_NUMBER,
    FETCH_ADDRESS, /* a number that is shown in hexadecimal */
    FETCH_FLOAT,   /* the bits of one; only a static probe has them within reach */
    FETCH_STRING,  /* the text that starts where the last load would read */
};

struct fetch {
    char name[32];
    struct place place;
    enum fetch_kind kind;
    unsigned size;    /* of the last load; the others are of pointers. It may be NINE_BYTES */
    unsigned longest; /* a string's array has so many bytes; zero if there is no such limit */
    bool is_signed;
    bool is_absent;       /* at an inlined call, which has a zero of the field's type instead */
    unsigned shift, bits; /* the part of those bytes that is the value; zeros for all */
};

typedef ARRAY(struct fetch) fetch_list;

/* Some bytes of a variable, which are the low bytes of a register or lie in memory. */
struct piece {
    unsigned offset, size;
    struct place place; /* with NO_REGISTER, a floating-point register */
};

#define MOST_PIECES 16

/* What an expression can start with. */
struct variable {
    char name[64];
    const struct hp_type *type; /* NULL when it is not known */
    bool is_in_kernel;
    unsigned size; /* with the next two, stands in for a type that is not known */
    bool is_signed, is_float;
    struct place place;
    unsigned shift; /* how many bits of that register lie below the value */
    /* Unless there are none, these hold the value and `place` does not. They may leave gaps. */
    int piece_count;
    struct piece pieces[MOST_PIECES];
    const char *absence; /* why it cannot be fetched; else NULL */
};

typedef ARRAY(struct variable) variable_list;

/* Appends a 64-bit variable of no known type, for the caller to adjust. */
struct variable *variable_add(variable_list *variables, const char *name, struct place place);
/* Pieces beyond the most are left out. One that is the whole variable becomes its place. */
void variable_add_piece(struct variable *variable, struct piece piece);
struct variable *variable_find(const variable_list *variables, const char *name);

/* `argument` is [NAME=]EXPRESSION[:TYPE]. `note` is added to the message for an unknown name. */
int fetch_plan(struct fetch *fetch, const char *argument, const variable_list *variables,
               const char *note);

bool fetch_same_type(const struct fetch *a, const struct fetch *b);
bool fetch_equal(const struct fetch *a, const struct fetch *b);
