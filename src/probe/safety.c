#include "probe/safety.h"

#include "base/error.h"
#include "probe/survey.h"

#define MOST_ROUTINES 4096

static bool may_cancel(struct safety *safety)
{
    if (!safety->cancelling)
        safety->cancelling =
            survey_may_cancel(&safety->routines.libraries) ? FOUND_POSSIBLE : FOUND_IMPOSSIBLE;
    return safety->cancelling == FOUND_POSSIBLE;
}

static bool may_unwind(struct safety *safety)
{
    if (!safety->unwinding)
        safety->unwinding =
            survey_may_unwind(&safety->routines.libraries) ? FOUND_POSSIBLE : FOUND_IMPOSSIBLE;
    return safety->unwinding == FOUND_POSSIBLE;
}

static struct routine *own_routine(struct safety *safety, uint64_t address)
{
    struct routines *routines = &safety->routines;

    if (!routines->libraries.list.count)
        routines->libraries = libraries_find(safety->binary);
    return routine_at(routines, routines->libraries.list.items, address);
}

static int fail_at(const struct routine *routine, const char *hazard)
{
    AUTO_FREE char *name = routine_name(routine);

    return fail("%s %s", name, hazard);
}

static void append(routine_list *list, const routine_list *more)
{
    array_each (routine, more)
        array_push(list, *routine);
}

/* It checks one function, and adds the next ones to `pending`. */
typedef int check(struct safety *safety, struct routine *routine, routine_list *pending);

/* A function that is reached by jumps alone has the trampoline for its return address. */
static int check_return_address(struct safety *safety, struct routine *routine,
                                routine_list *pending)
{
    if (routine->promise >= PROMISE_UNLESS_CANCELLED)
        return 0;
    routine_read(&safety->routines, routine);
    append(pending, &routine->tail_callees);
    return routine->reads_return_address ? fail_at(routine, "reads its return address") : 0;
}

static int check_unwinding(struct safety *safety, struct routine *routine, routine_list *pending)
{
    if (routine->promise == PROMISE_UNLESS_CANCELLED && may_cancel(safety))
        return fail_at(routine, "is where a thread can be cancelled");
    if (routine->promise >= PROMISE_UNLESS_CANCELLED)
        return 0;
    routine_read(&safety->routines, routine);
    append(pending, &routine->tail_callees);
    append(pending, &routine->callees);
    return routine->hazard && may_unwind(safety) ? fail_at(routine, routine->hazard) : 0;
}

/*
 * It starts from `first`, or without that from the owner. The kernel sets 64 trampolines in a
 * thread, and passes over further calls without a word, so the owner must not be met on the way.
 */
static int walk(struct safety *safety, struct routine *owner, const routine_list *first,
                check *check_one)
{
    AUTO_ARRAY routine_list pending = {0};
    struct table seen = {0};
    int result = first ? 0 : check_one(safety, owner, &pending);

    if (first)
        append(&pending, first);
    for (size_t i = 0; i < pending.count && result == 0; i++) {
        struct routine *routine = pending.items[i];

        if (table_get(&seen, (uintptr_t)routine))
            continue;
        table_put(&seen, (uintptr_t)routine, routine);
        if (routine == owner)
            result = fail_at(routine, "may recur more deeply than trampolines can nest");
        else if (seen.count > MOST_ROUTINES && may_unwind(safety))
            result = fail_at(owner, "leads to too many functions to read");
        else
            result = check_one(safety, routine, &pending);
    }
    table_free(&seen);
    return result;
}

static int check_all(struct safety *safety, struct routine *owner, const routine_list *first)
{
    return walk(safety, owner, first, check_return_address)
               ?: walk(safety, owner, first, check_unwinding);
}

struct safety safety_strict(struct binary *binary)
{
    return (struct safety){.binary = binary,
                           .routines.is_strict = true,
                           .cancelling = FOUND_POSSIBLE,
                           .unwinding = FOUND_POSSIBLE};
}

int safety_check_exit(struct safety *safety, uint64_t entry, const struct exit *exit)
{
    struct routine *owner = own_routine(safety, entry);
    AUTO_ARRAY routine_list first = {0};

    if (owner->promise == PROMISE_NEVER_UNWINDS || owner->promise == PROMISE_OF_EXITS)
        return 0;
    if (binary_is_go_at(safety->binary, entry))
        return fail("Go moves its stacks");

    const char *hazard = routines_after(&safety->routines, owner->library, exit, &first);
    return hazard && may_unwind(safety) ? fail_at(owner, hazard) : check_all(safety, owner, &first);
}

int safety_check_entry(struct safety *safety, uint64_t entry)
{
    return check_all(safety, own_routine(safety, entry), NULL);
}

void safety_free(struct safety *safety)
{
    routines_free(&safety->routines);
}
