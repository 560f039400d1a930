/* Go's own calling convention, and where it keeps a goroutine's stack. */
#pragma once

#include "probe/binary.h"
#include "probe/site.h"

/* False for assembly and for Go before 1.18, which pass everything on the stack. */
bool go_uses_registers(const struct binary *binary, const struct function *function);

/* Appends the parameters as they are at the entry, or if there are `results`, those at the return.
 */
void go_add_values(variable_list *variables, const c_members *parameters, const c_members *results,
                   bool uses_registers);

/* Appends arg1 to arg6: the first words of the arguments, whatever they hold. */
void go_add_words(variable_list *variables, bool uses_registers);

/* For a function that uses registers. */
void go_add_goroutine(struct call_key *key);
