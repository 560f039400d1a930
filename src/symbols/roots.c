#include "symbols/roots.h"

#include "base/text.h"
#include "symbols/cfi.h"

/* A walk may pick up a few stray words after the root. */
#define FRAMES_SEARCHED 4

bool location_is_libc_caller(const struct location *location)
{
    const char *file = location->dso ? basename(location->dso->path) : "";

    return location->is_return_address &&
           (starts_with(file, "libc.so") || starts_with(file, "libc-2.") ||
            starts_with(file, "ld-musl-"));
}

bool location_is_fiber_root(struct symbolizer *symbolizer, const struct location *location)
{
    struct location exact = *location;

    if (!location->is_return_address || !location->dso || location->dso->anonymous)
        return false;
    /* makecontext() plants the start of a function, where no call could have left it. */
    exact.is_return_address = false;
    return (location_is_libc_caller(location) && symbolizer_rule(symbolizer, &exact)) ||
           ends_with(symbolizer_name(symbolizer, location).symbol ?: "", "make_fcontext");
}

/* Most C libraries have no frame pointers, so a good walk ends where theirs calls the program. */
bool location_is_root(struct symbolizer *symbolizer, const struct location *location)
{
    static const char *const prefixes[] = {
        "__libc_start_",  "libc_start_main", "start_thread",   "_dl_start",
        "runtime.goexit", "runtime.mstart",  "runtime.rt0_go", "runtime.mcall",
    };
    const struct cfi_rule *rule = symbolizer_rule(symbolizer, location);

    if (rule && cfi_rule_is_outermost(rule))
        return true;

    const char *symbol = symbolizer_name(symbolizer, location).symbol;
    for (size_t i = 0; symbol && i < COUNT_OF(prefixes); i++) {
        if (starts_with(symbol, prefixes[i]))
            return true;
    }
    return symbol ? strcmp(symbol, "main") == 0 : location_is_libc_caller(location);
}

/* Code without frame pointers may leave that register zero all the way, as musl does. */
bool location_may_be_root(struct symbolizer *symbolizer, const struct location *location)
{
    static const char *const starters[] = {"_start", "_start_c", "_dlstart", "_dlstart_c",
                                           "clone",  "__clone",  "start"};

    if (!location->is_return_address || location->dso->anonymous)
        return false;

    const char *symbol = symbolizer_name(symbolizer, location).symbol;
    for (size_t i = 0; symbol && i < COUNT_OF(starters); i++) {
        if (strcmp(symbol, starters[i]) == 0)
            return true;
    }
    return !symbol || location_is_root(symbolizer, location);
}

enum stack_end roots_judge_walk(struct symbolizer *symbolizer, const location_list *stack,
                                unsigned limit)
{
    const struct location *last = NULL;
    int searched = 0;

    if (!symbolizer_registers(symbolizer))
        return STACK_WHOLE;
    for (size_t i = stack->count; i-- && !stack->items[i].kernel && searched < FRAMES_SEARCHED;) {
        const struct location *location = &stack->items[i];

        if (!location->dso)
            continue;
        if (location_is_root(symbolizer, location))
            return STACK_WHOLE;
        last = last ?: location;
        searched++;
    }
    if (!last)
        return STACK_WHOLE;
    if (stack->count == (limit ?: KERNEL_WALK_LIMIT) && last == &stack->items[stack->count - 1])
        return STACK_AT_WALK_LIMIT;
    /* No thread begins in generated code. For other code, only an unwind table can tell. */
    return last->dso->anonymous || symbolizer_rule(symbolizer, last) ? STACK_NO_FRAME_POINTER
                                                                     : STACK_WHOLE;
}
