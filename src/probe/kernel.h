/* The kernel's functions, as places for probes. */
#pragma once

#include "probe/fetch.h"
#include "types/kernel.h"

/* sys_NAME becomes the architecture's wrapper for that system call. The caller frees the result. */
char *kernel_symbol_for(const char *function);

/* Appends the name itself, or for a glob the functions that it matches. Fails if there are none. */
int kernel_find_functions(const char *typed, string_list *names);

/* Fails, with the nearest name, if the kernel has no such function. This takes some 50 ms. */
int kernel_check_symbol(const char *symbol);

/* Appends what a probe can fetch there. False if that is only registers, for want of BTF. */
bool kernel_add_variables(struct kernel_types *types, const char *symbol, bool at_return,
                          variable_list *variables);

/* Turns errno, from the kernel's refusal of a kprobe, into a message. */
int kernel_explain_refusal(const char *symbol);
