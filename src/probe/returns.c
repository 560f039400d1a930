#include "probe/returns.h"

#include "base/text.h"
#include "probe/exits.h"
#include "probe/instructions.h"

#define MOST_CALLEES 256

#define RISK                                                                                    \
    "so it uses the kernel's trampoline, and an exception or a panic that passes one ends the " \
    "program"

static const char unreadable[] = "its return instructions cannot be found, " RISK;
static const char indirect[] = "it ends in a jump through a pointer or into a library, " RISK;
static const char unpaired[] =
    "it ends in a tail call, which is followed only when every return is recorded, " RISK;
static const char missed[] = "calls that it ends with a jump to another function are not seen";
static const char endless[] = "it never returns";

static void add_point(struct return_plan *plan, uint64_t address, unsigned role, size_t function)
{
    array_each (point, &plan->points) {
        if (point->address == address) {
            point->role |= role;
            return;
        }
    }
    array_push(&plan->points, (struct return_point){address, role, function});
}

/* Set at an exit, a trampoline is in place for a tail call only, and not while the function runs.
 */
static void plan_plainly(struct return_plan *plan, const struct exits *exits, uint64_t entry,
                         size_t function, bool is_go)
{
    bool needs_entry = !exits->is_complete;

    array_each (exit, &exits->list) {
        /* Without calls, it is as safe there, and the jump may yet be that of a `switch`. */
        needs_entry |= !exit->is_final || (exit->kind == EXIT_INDIRECT_CALL && !exits->makes_calls);
        if (exit->kind != EXIT_RETURN)
            plan->caveat = is_go ? missed : indirect;
        /* An empty function's return must come after its entry, and nothing can be thrown in it. */
        plan->uses_trampoline |= exit->address == entry && !is_go;
    }
    if (!exits->is_complete)
        plan->caveat = unreadable;
    plan->uses_trampoline |= plan->caveat && !is_go;
    if (needs_entry && !is_go) {
        add_point(plan, entry, SITE_OWN, function);
        return;
    }
    array_each (exit, &exits->list) {
        if (exit->kind == EXIT_RETURN || !is_go)
            add_point(plan, exit->address, SITE_OWN, function);
    }
}

/* A probed function, or one that tail calls lead to from it. */
struct callee {
    uint64_t entry;
    size_t function; /* the index of that probed one */
};

typedef ARRAY(struct callee) callee_list;

/*
 * A library calls its own functions through the PLT. Another library may replace those, but where
 * exceptions are thrown that is the smaller risk. Allocators are replaced all the time.
 */
static uint64_t behind_plt(const struct binary *binary, uint64_t target)
{
    const struct function *stub = binary_function_at(binary, target);

    if (!stub || !binary->throws || !ends_with(stub->name, "@plt") ||
        starts_with(stub->name, "_Zn") || starts_with(stub->name, "_Zd"))
        return target;

    AUTO_FREE char *name = xstrndup(stub->name, strcspn(stub->name, "@"));
    array_each (function, &binary->functions) {
        if (function->is_global && !function->is_chooser && strcmp(function->name, name) == 0)
            return function->address;
    }
    return target;
}

static void add_callee(callee_list *callees, struct callee callee)
{
    array_each (known, callees) {
        if (known->entry == callee.entry)
            return;
    }
    array_push(callees, callee);
}

/* False if the call may end at a return instruction that cannot be found. */
static bool follow_one(struct return_plan *plan, struct binary *binary, callee_list *callees,
                       struct callee callee, bool is_probed)
{
    AUTO_EXITS struct exits exits = exits_find(binary, callee.entry);
    uint64_t start = exits_true_entry(binary, callee.entry);
    bool is_complete = true;

    if (!exits.is_complete)
        return false;
    if (!exits.loops_to_start || start != callee.entry)
        add_point(plan, start, SITE_ARRIVAL, callee.function);
    array_each (exit, &exits.list) {
        if (exit->kind == EXIT_RETURN) {
            add_point(plan, exit->address, is_probed ? SITE_OWN : SITE_SHARED_RETURN,
                      callee.function);
        } else if (exit->kind == EXIT_TAIL_CALL) {
            add_point(plan, exit->address, is_probed ? SITE_TAIL_CALL : SITE_ONWARD_CALL,
                      callee.function);
            add_callee(callees, (struct callee){behind_plt(binary, exit->target), callee.function});
        } else {
            is_complete = false;
        }
    }
    return is_complete;
}

static bool follow(struct return_plan *plan, struct binary *binary, const entry_points *entries)
{
    AUTO_ARRAY callee_list callees = {0};
    size_t most = entries->count + MOST_CALLEES;
    bool is_complete = true;

    for (size_t i = 0; i < entries->count; i++)
        array_push(&callees, (struct callee){entries->items[i].address, i});
    for (size_t i = 0; i < MIN(callees.count, most); i++)
        is_complete &= follow_one(plan, binary, &callees, callees.items[i], i < entries->count);
    return is_complete && callees.count <= most;
}

int returns_plan(struct binary *binary, const entry_points *entries, struct return_plan *plain,
                 struct return_plan *followed)
{
    if (instructions_prepare())
        return -1;
    for (size_t i = 0; i < entries->count; i++) {
        AUTO_EXITS struct exits exits = exits_find(binary, entries->items[i].address);

        if (binary->is_go && !exits.is_complete)
            return fail(
                "its return instructions cannot be found, and the kernel's trampoline would "
                "crash a Go program; probe a caller");
        plan_plainly(plain, &exits, entries->items[i].address, i, binary->is_go);
    }
    if (plain->caveat && follow(followed, binary, entries))
        plain->caveat = binary->is_go ? missed : unpaired;
    else if (binary->is_go)
        followed->caveat = missed;
    else
        array_free(&followed->points);
    /* An event needs a site, though no hit at this one is passed on. */
    if (!plain->points.count) {
        add_point(plain, entries->items[0].address, SITE_ARRIVAL, 0);
        plain->caveat = plain->caveat ?: endless;
    }
    return 0;
}
