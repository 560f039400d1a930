#include "probe/kernel.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "elf/kallsyms.h"
#include "events/tracepoints.h"
#include "probe/call.h"

#define WRAPPER_PREFIX ABI_SYSCALL_PREFIX "sys_"

char *kernel_symbol_for(const char *function)
{
    return xformat("%s%s", starts_with(function, "sys_") ? ABI_SYSCALL_PREFIX : "", function);
}

static const char *short_name(const char *symbol)
{
    return symbol + (starts_with(symbol, WRAPPER_PREFIX) ? strlen(ABI_SYSCALL_PREFIX) : 0);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* The list of tracefs has a call without arguments under another of its names. */
static void match_syscalls(const char *pattern, string_list *names)
{
    AUTO_KALLSYMS struct kallsyms_reader symbols = kallsyms_open(RUNNING_KALLSYMS);

    while (kallsyms_next(&symbols)) {
        const char *name = short_name(symbols.name);

        if (name != symbols.name && fnmatch(pattern, name, 0) == 0 && !strchr(name, '.'))
            array_push(names, xstrdup(name));
    }
}

/* Unlike kallsyms, this list leaves out the functions that must not be traced. */
static int match_traceable(const char *pattern, string_list *names)
{
    const char *tracefs = tracepoints_directory();

    if (!tracefs)
        return -1;

    AUTO_FREE char *list = file_read_text("%s/available_filter_functions", tracefs);
    if (!list)
        return fail("this kernel does not list the functions that can be traced "
                    "(CONFIG_DYNAMIC_FTRACE); name each one");
    for (char *rest = list, *line; (line = strsep(&rest, "\n"));) {
        const char *name = strsep(&line, " \t");

        if (*name && fnmatch(pattern, name, 0) == 0 && !strchr(name, '.') &&
            !starts_with(name, "__ftrace_invalid") && !starts_with(name, "sys_"))
            array_push(names, xstrdup(name));
    }
    return 0;
}

int kernel_find_functions(const char *typed, string_list *names)
{
    AUTO_STRINGS string_list all = {0};

    if (!strpbrk(typed, "*?["))
        array_push(&all, xstrdup(typed));
    else if (starts_with(typed, "sys_"))
        match_syscalls(typed, &all);
    else if (match_traceable(typed, &all))
        return -1;
    array_sort(&all, compare_names);
    for (size_t i = 0, next; i < all.count; i = next) {
        for (next = i + 1; next < all.count && strcmp(all.items[i], all.items[next]) == 0;)
            next++;
        if (next == i + 1)
            array_push(names, xstrdup(all.items[i]));
        else
            log_notice("%s is left out: several of the kernel's functions have that name",
                       all.items[i]);
    }
    return names->count ? 0
                        : fail("no function of the kernel matches; available_filter_functions in "
                               "tracefs lists them all");
}

int kernel_check_symbol(const char *symbol)
{
    AUTO_KALLSYMS struct kallsyms_reader symbols = kallsyms_open(RUNNING_KALLSYMS);
    struct suggestion suggestion = {.typed = short_name(symbol)};
    size_t length = strlen(suggestion.typed);
    AUTO_FREE char *clone = NULL;

    while (kallsyms_next(&symbols)) {
        const char *function = strsep(&symbols.name, "\t");
        const char *name = short_name(function);

        if (strcmp(function, symbol) == 0)
            return 0;
        if (starts_with(name, suggestion.typed) && name[length] == '.' && !strstr(name, ".cold"))
            clone = clone ?: xstrdup(name);
        else if (labs((long)strlen(name) - (long)length) <= 2)
            suggestion_consider(&suggestion, name);
    }
    if (clone)
        return fail("the compiler turned the kernel's '%s' into '%s'; probe that", symbol, clone);
    return fail("the kernel has no function '%s'%s; it may be inlined, or in a module that is not "
                "loaded. /proc/kallsyms lists them all",
                suggestion.typed, suggestion.hint);
}

/* A wrapper's only parameter points to the registers that the caller of the system call set. */
static struct place syscall_place(int index)
{
    return (struct place){
        .base = abi_argument_register(0),
        .loads = 1,
        .offsets = {abi_register_offset(abi_syscall_register(index))},
    };
}

/* BTF lacks them, but the call's tracepoint has a line "field:TYPE NAME;" for each. */
static void add_syscall_parameters(struct kernel_types *types, const char *call,
                                   variable_list *variables)
{
    AUTO_FREE char *format = file_read_text("%s/events/syscalls/sys_enter_%s/format",
                                            tracepoints_directory() ?: "", call);
    char *at = format ? strstr(format, "__syscall_nr;") : NULL;

    for (int i = 0; at && i < ABI_ARGUMENTS && (at = strstr(at, "field:")); i++) {
        char *type = strsep(&at, ";") + strlen("field:");
        char *space = strrchr(type, ' ');

        if (!space || starts_with(type, "__data_loc"))
            break;
        *space = '\0';
        variable_add(variables, space + 1, syscall_place(i))->type =
            kernel_types_parse(types, type);
    }
}

static void add_syscall_registers(variable_list *variables)
{
    size_t first = variables->count;

    call_add_registers(variables, true);
    for (int i = 0; i < ABI_ARGUMENTS; i++)
        variables->items[first + i].place = syscall_place(i);
}

bool kernel_add_variables(struct kernel_types *types, const char *symbol, bool at_return,
                          variable_list *variables)
{
    const struct hp_type *function = kernel_types_find(types, symbol, BTF_KINDS(FUNC)).type;
    const struct hp_type *result = hp_type_describe(function)->target;
    const struct hp_members *parameters = type_own_members(function);
    bool is_described = function;

    if (at_return) {
        call_add_result(variables, result);
    } else if (starts_with(symbol, WRAPPER_PREFIX)) {
        add_syscall_parameters(types, symbol + strlen(WRAPPER_PREFIX), variables);
        is_described |= variables->count > 0;
        add_syscall_registers(variables);
        call_add_parameters(variables, parameters, result);
    } else {
        call_add_parameters(variables, parameters, result);
        call_add_registers(variables, false);
    }
    array_each (variable, variables)
        variable->is_in_kernel = true;
    return is_described;
}

int kernel_explain_refusal(const char *symbol)
{
    int error = errno;

    if (!file_allows("/sys/bus/event_source/devices/kprobe", F_OK))
        return fail("this kernel has no kprobes (CONFIG_KPROBE_EVENTS); use a tracepoint");
    if (error == EADDRNOTAVAIL)
        return fail("several of the kernel's functions are named '%s'; probe a caller", symbol);
    if (kernel_check_symbol(symbol))
        return -1;
    return fail("the kernel refuses a probe there: %s; some functions cannot be traced, so try a "
                "caller. error_log in tracefs may say more",
                strerror(error));
}
