/* From a name, as a stack shows it or as its source spells it, to the functions that have it. */
#pragma once

#include "probe/binary.h"

struct named_function {
    char *name;
    entry_points entries; /* its overloads, instances and copies */
    bool is_by_glob;
    bool has_parts;      /* gcc has split off its rest, so that its start can be inlined */
    bool has_only_parts; /* and those are the entries */
};

typedef ARRAY(struct named_function) named_functions;

/* Appends one for a name or an address, and one for each name that a glob matches, until there are
 * more than `most`. There may be none. */
void lookup_functions(const struct binary *binary, const char *typed, size_t most,
                      named_functions *found);
/* Whether the function of that symbol goes by the name. A loose fit has to be allowed. */
bool lookup_fits(const struct function *function, const char *typed, bool may_be_loose);
/* Fails, with the names that come close. */
int lookup_fail(const struct binary *binary, const char *name);
void named_functions_free(named_functions *functions);

/* The compiler made it from another function, and may have dropped parameters or the result. */
bool function_is_clone(const struct function *function);
bool function_may_lack_result(const struct function *function);
