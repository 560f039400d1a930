/* What a probe can fetch at the entry or the return of a function in a program. */
#pragma once

#include "probe/binary.h"
#include "probe/fetch.h"

/* Appends the parameters, and arg1 to arg6. False if there is no debugging information for it. */
bool parameters_add(struct binary *binary, const struct entry_point *entry,
                    variable_list *variables);

/* Likewise for the inlined call that starts at the address. There argN is the Nth integer. */
void parameters_add_inlined(struct binary *binary, Dwarf_Die *call, uint64_t address,
                            variable_list *variables);

/* Appends `retval`, unless there is known to be none. In Go, all the results follow it. */
void parameters_add_results(struct binary *binary, const struct entry_point *entry,
                            variable_list *variables);
