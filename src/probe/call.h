/* Where the calling convention puts a function's parameters and its result. */
#pragma once

#include "probe/fetch.h"

/* Appends the parameters, as they are at the function's first instruction. */
void call_add_parameters(variable_list *variables, const struct hp_members *parameters,
                         const struct hp_type *result);

/* Appends `retval`, unless the type is known to be void. */
void call_add_result(variable_list *variables, const struct hp_type *result);

/* Appends arg1 to arg6: the registers, whatever they hold. */
void call_add_registers(variable_list *variables, bool is_signed);
