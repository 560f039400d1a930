/* Go's own calling convention, and where it keeps a goroutine's stack. */
#pragma once

#include "probe/binary.h"
#include "probe/site.h"

/* False for assembly and for Go before 1.18, which pass everything on the stack. */
bool go_uses_registers(const struct binary *binary, const struct function *function);

/*
 * Go's debugging information leaves out blank parameters and the dictionary of a generic function,
 * and often parts of the others. So `located` tells where a value starts, and the convention where
 * the rest of it is. That of a result is needed only if it is on the stack.
 */
void go_add_parameter(variable_list *variables, const struct variable *located,
                      bool uses_registers);
void go_add_results(variable_list *variables, const variable_list *located, bool uses_registers);

/* Appends arg1 to arg6: the first words of the arguments, whatever they hold. */
void go_add_words(variable_list *variables, bool uses_registers);

/* For a function that uses registers. */
void go_add_goroutine(struct call_key *key);
