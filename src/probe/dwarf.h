/* A function's parameters and result, from DWARF. */
#pragma once

#include "probe/fetch.h"

/*
 * These return false if no function is described at that address. A clone is a variant that the
 * compiler made, which need not follow the calling convention.
 */
bool debug_info_parameters(Dwarf *dwarf, uint64_t entry, bool is_clone, variable_list *variables);
bool debug_info_result(Dwarf *dwarf, uint64_t entry, struct type_ref *result);
