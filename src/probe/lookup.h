/* From a name, as a stack shows it or as its source spells it, to the functions that have it. */
#pragma once

#include "probe/binary.h"

struct named_function {
    char *name;
    entry_points entries; /* its overloads, instances and copies */
};

typedef ARRAY(struct named_function) named_functions;

/* Appends one for a name or an address, and one for each name that a glob matches, until there are
 * more than `most`. There may be none. */
int lookup_functions(const struct binary *binary, const char *typed, size_t most,
                     named_functions *found);
/* Fails, with the names that come close. */
int lookup_fail(const struct binary *binary, const char *name);
void named_functions_free(named_functions *functions);

/* The compiler made it from another function, and may have dropped parameters or the result. */
bool function_is_clone(const struct function *function);
bool function_may_lack_result(const struct function *function);
