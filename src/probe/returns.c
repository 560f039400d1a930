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
    "it ends in a tail call, which cannot be followed with a frequency or a BPF program, " RISK;
static const char missed[] = "calls that it ends with a jump to another function are not seen";
static const char endless[] = "it never returns";

static void add_point(struct return_plan *plan, struct return_point point)
{
    array_each (known, &plan->points) {
        if (known->address == point.address && known->uses_trampoline == point.uses_trampoline) {
            known->role |= point.role;
            return;
        }
    }
    array_push(&plan->points, point);
}

/*
 * Set at an exit, a trampoline is in place for a tail call only, and not while the function runs.
 * Returns whether it takes one.
 */
static bool plan_plainly(struct return_plan *plan, const struct exits *exits, uint64_t entry,
                         size_t function, bool is_go)
{
    bool needs_entry = !exits->is_complete, is_empty = false;

    array_each (exit, &exits->list) {
        /* Without calls, it is as safe there, and the jump may yet be that of a `switch`. */
        needs_entry |= !exit->is_final || (exit->kind == EXIT_INDIRECT_CALL && !exits->makes_calls);
        if (exit->kind != EXIT_RETURN)
            plan->caveat = is_go ? missed : indirect;
        /* With one, an empty function's return comes after its entry. It cannot throw. */
        is_empty |= exit->address == entry;
    }
    if (!exits->is_complete)
        plan->caveat = unreadable;
    if (needs_entry && !is_go) {
        add_point(plan, (struct return_point){entry, SITE_OWN, .function = function});
        return true;
    }
    array_each (exit, &exits->list) {
        if (exit->kind == EXIT_RETURN || !is_go)
            add_point(plan, (struct return_point){exit->address, SITE_OWN, .function = function});
    }
    return !is_go && (plan->caveat || is_empty);
}

/* A probed function, or one that tail calls lead to from it. */
struct callee {
    uint64_t entry;
    size_t function; /* the index of that probed one */
};

struct follower {
    struct binary *binary;
    struct return_plan *plan;
    ARRAY(struct callee) callees; /* the probed functions come first */
    size_t probed;
    bool goes_on; /* into other functions. Otherwise every tail call gets a trampoline */
};

static void add_callee(struct follower *follower, struct callee callee)
{
    array_each (known, &follower->callees) {
        if (known->entry == callee.entry)
            return;
    }
    array_push(&follower->callees, callee);
}

/* One in a callee is set for all its callers, which is worth it only where exceptions are thrown.
 */
static bool can_set_trampoline(const struct follower *follower, const struct exits *exits,
                               const struct exit *exit, bool is_probed)
{
    return exit->is_final && !(exit->may_be_switch && !exits->makes_calls) &&
           !follower->binary->is_go && (is_probed || follower->binary->throws);
}

/* False if the call may end where no probe sees it. */
static bool follow_one(struct follower *follower, size_t index)
{
    struct callee callee = follower->callees.items[index];
    AUTO_EXITS struct exits exits = exits_find(follower->binary, callee.entry);
    uint64_t start = exits_true_entry(follower->binary, callee.entry);
    struct return_plan *plan = follower->plan;
    bool is_probed = index < follower->probed, is_complete = true;

    if (!exits.is_complete)
        return false;
    if (!exits.loops_to_start || start != callee.entry)
        add_point(plan, (struct return_point){start, SITE_ARRIVAL, .function = callee.function});
    array_each (exit, &exits.list) {
        struct return_point point = {exit->address, .function = callee.function};

        if (exit->kind == EXIT_RETURN)
            point.role = is_probed ? SITE_OWN : SITE_SHARED_RETURN;
        else
            point.role = is_probed ? SITE_TAIL_CALL : SITE_ONWARD_CALL;
        add_point(plan, point);
        if (exit->kind == EXIT_RETURN)
            continue;
        if (exit->kind == EXIT_TAIL_CALL && follower->goes_on) {
            add_callee(follower, (struct callee){exit->target, callee.function});
        } else if (can_set_trampoline(follower, &exits, exit, is_probed)) {
            add_point(plan, (struct return_point){exit->address, SITE_SHARED_RETURN, true,
                                                  callee.function});
            plan->caveat = indirect;
        } else {
            is_complete = false;
        }
    }
    return is_complete;
}

static bool follow(struct return_plan *plan, struct binary *binary, const entry_points *entries,
                   bool goes_on)
{
    struct follower follower = {binary, plan, .probed = entries->count, .goes_on = goes_on};
    size_t most = entries->count + MOST_CALLEES;
    bool is_complete = true;

    for (size_t i = 0; i < entries->count; i++)
        array_push(&follower.callees, (struct callee){entries->items[i].address, i});
    for (size_t i = 0; i < MIN(follower.callees.count, most); i++)
        is_complete &= follow_one(&follower, i);
    is_complete &= follower.callees.count <= most;
    array_free(&follower.callees);
    /* Go has nothing else to turn to. */
    if (!is_complete && binary->is_go)
        plan->caveat = missed;
    else if (!is_complete)
        array_free(&plan->points);
    return plan->points.count;
}

int returns_plan(struct binary *binary, const entry_points *entries, struct return_plan *plain,
                 struct return_plan *followed)
{
    bool uses_trampoline = false;

    if (instructions_prepare())
        return -1;
    for (size_t i = 0; i < entries->count; i++) {
        AUTO_EXITS struct exits exits = exits_find(binary, entries->items[i].address);

        if (binary->is_go && !exits.is_complete)
            return fail(
                "its return instructions cannot be found, and the kernel's trampoline would "
                "crash a Go program; probe a caller");
        uses_trampoline |= plan_plainly(plain, &exits, entries->items[i].address, i, binary->is_go);
    }
    array_each (point, &plain->points)
        point->uses_trampoline = uses_trampoline;
    if (plain->caveat && !follow(followed, binary, entries, true))
        follow(followed, binary, entries, false);
    if (followed->points.count && !followed->caveat && !binary->is_go)
        plain->caveat = unpaired;
    /* An event needs a site, though no hit at this one is passed on. */
    if (!plain->points.count) {
        add_point(plain, (struct return_point){entries->items[0].address, .role = SITE_ARRIVAL});
        plain->caveat = plain->caveat ?: endless;
    }
    return 0;
}
