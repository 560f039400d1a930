#include "probe/returns.h"

#include "base/error.h"
#include "base/text.h"
#include "probe/entries.h"
#include "probe/linkage.h"
#include "probe/target_files.h"
#include "probe/variants.h"
#include "stream/probe_layout.h"

#define MOST_CALLEES 256

static void add_point(return_points *points, struct return_point point)
{
    array_each (known, points) {
        if (known->address == point.address && known->uses_trampoline == point.uses_trampoline) {
            known->role |= point.role;
            return;
        }
    }
    array_push(points, point);
}

/* A call that goes on anywhere in another variant ends at the returns of that. */
static struct exits exits_among(const struct body *body, const entry_points *entries)
{
    struct exits exits = exits_find(body);
    size_t kept = 0;

    array_each (exit, &exits.list) {
        if (exit->kind != EXIT_TAIL_CALL ||
            !variants_include(entries, binary_bounds(body->binary, exit->target).start))
            exits.list.items[kept++] = *exit;
    }
    exits.list.count = kept;
    return exits;
}

static bool has_tail_calls(const struct exits *exits)
{
    array_each (exit, &exits->list) {
        if (exit->kind != EXIT_RETURN)
            return true;
    }
    return false;
}

/* Anywhere else, the kernel would write over a word that is no return address. */
static bool is_function_start(const struct body *body)
{
    const struct function *function = binary_function_at(body->binary, body->entry);
    struct frame frame = frame_at(body->binary, body->entry);

    if (linkage_is_stub(body->binary, body->entry) || frame.state == FRAME_UNKNOWN)
        return function && function->address == body->entry && !function_is_cold(function);
    return frame.state == FRAME_EMPTY;
}

static int check_entry(struct safety *safety, const struct body *body)
{
    if (!is_function_start(body))
        return fail("no function is known to start there");
    if (entry_heads_loop(body))
        return fail("it starts with a loop, which would set one at each turn");
    return safety_check_entry(safety, body->entry);
}

int returns_check_entry(struct safety *safety, uint64_t entry)
{
    AUTO_BODY struct body body = body_read(safety->binary, entry);

    return check_entry(safety, &body);
}

/* Set at an exit, a trampoline is in place for a tail call only, and not while the function runs.
 */
static int plan_one_alone(struct safety *safety, const entry_points *entries, size_t function,
                          return_points *points)
{
    uint64_t entry = entries->items[function].address;
    AUTO_BODY struct body body = body_read(safety->binary, entry);
    AUTO_EXITS struct exits exits = exits_among(&body, entries);
    bool needs_entry = !exits.is_complete;

    array_each (exit, &exits.list)
        needs_entry |= !exit->is_final;
    if (needs_entry) {
        add_point(points, (struct return_point){entry, SITE_OWN, true, function});
        return check_entry(safety, &body);
    }
    array_each (exit, &exits.list) {
        bool returns = exit->kind == EXIT_RETURN;
        /* With one, an empty function's return comes after its entry. */
        bool is_empty = exit->address == entry && !safety->binary->is_go;

        if (!returns && safety_check_exit(safety, entry, exit))
            return -1;
        add_point(points,
                  (struct return_point){exit->address, SITE_OWN, !returns || is_empty, function});
    }
    return 0;
}

/* Each hit is a return. At a return instruction, a trampoline is gone as soon as it is set. */
static int plan_alone(struct safety *safety, const entry_points *entries, return_points *points)
{
    bool uses_trampoline = false;

    points->count = 0;
    for (size_t i = 0; i < entries->count; i++) {
        if (plan_one_alone(safety, entries, i, points))
            return -1;
    }
    array_each (point, points)
        uses_trampoline |= point->uses_trampoline;
    array_each (point, points) {
        if (uses_trampoline && binary_is_go_at(safety->binary, point->address))
            return fail("Go moves its stacks");
        point->uses_trampoline = uses_trampoline;
    }
    return 0;
}

/* From the best to the worst. A trampoline in a callee is set for all its callers. */
enum way {
    WAY_INTO_CALLEES,
    WAY_OWN_TRAMPOLINES,
    WAY_TRAMPOLINES_IN_CALLEES,
    WAY_COUNT,
};

/* A probed function, or one that tail calls lead to from it. */
struct callee {
    uint64_t entry;
    size_t function; /* the index of that probed one */
};

struct follower {
    struct safety *safety;
    enum way way;
    return_points *points;
    ARRAY(struct callee) callees; /* the probed functions come first */
    const entry_points *probed;
};

static void add_callee(struct follower *follower, struct callee callee)
{
    array_each (known, &follower->callees) {
        if (known->entry == callee.entry)
            return;
    }
    array_push(&follower->callees, callee);
}

/* Its address is zero unless it is in this binary. Allocators are replaced all the time. */
static struct link destination_of(struct binary *binary, const struct exit *exit)
{
    if (exit->kind != EXIT_LINKED_CALL)
        return (struct link){.address = exit->target};

    struct link link = linkage_follow(binary, exit->target);
    if (link.is_chooser ||
        (link.symbol && (starts_with(link.symbol, "_Zn") || promise_of_name(link.symbol))))
        link.address = 0;
    return link;
}

static bool follow_exit(struct follower *follower, struct callee callee, const struct exit *exit,
                        bool is_probed)
{
    struct link link = destination_of(follower->safety->binary, exit);
    bool can_go_on = link.address && follower->way != WAY_OWN_TRAMPOLINES;
    bool may_set = exit->is_final && (is_probed || follower->way == WAY_TRAMPOLINES_IN_CALLEES);

    /* Another file may replace a function that goes by a symbol, and a trampoline sees that too. */
    if (may_set && (!can_go_on || link.symbol) &&
        safety_check_exit(follower->safety, callee.entry, exit) == 0) {
        add_point(follower->points,
                  (struct return_point){exit->address, SITE_SHARED_RETURN, true, callee.function});
        return true;
    }
    can_go_on = can_go_on && !(link.symbol &&
                               target_files_replace(follower->safety->files,
                                                    &follower->safety->binary->file, link.symbol));
    if (can_go_on)
        add_callee(follower, (struct callee){link.address, callee.function});
    return can_go_on;
}

/* False if the call may end where no probe sees it. */
static bool follow_one(struct follower *follower, size_t index)
{
    struct callee callee = follower->callees.items[index];
    AUTO_BODY struct body body = body_read(follower->safety->binary, callee.entry);
    AUTO_EXITS struct exits exits = exits_among(&body, follower->probed);
    bool is_probed = index < follower->probed->count;

    if (!exits.is_complete)
        return false;
    if (!entry_heads_loop(&body))
        add_point(follower->points, (struct return_point){entry_start(&body), SITE_ARRIVAL,
                                                          .function = callee.function});
    array_each (exit, &exits.list) {
        struct return_point point = {exit->address, .function = callee.function};

        if (exit->kind == EXIT_RETURN)
            point.role = is_probed ? SITE_OWN : SITE_SHARED_RETURN;
        else
            point.role = is_probed ? SITE_TAIL_CALL : SITE_ONWARD_CALL;
        add_point(follower->points, point);
        if (exit->kind != EXIT_RETURN && !follow_exit(follower, callee, exit, is_probed))
            return false;
    }
    return true;
}

static bool follow(struct safety *safety, const entry_points *entries, enum way way,
                   return_points *points)
{
    struct follower follower = {safety, way, points, .probed = entries};
    bool is_complete = true;

    points->count = 0;
    for (size_t i = 0; i < entries->count; i++)
        array_push(&follower.callees, (struct callee){entries->items[i].address, i});
    for (size_t i = 0; i < follower.callees.count && is_complete; i++)
        is_complete = i < entries->count + MOST_CALLEES && follow_one(&follower, i);
    array_free(&follower.callees);
    return is_complete;
}

static bool plan_paired(struct safety *safety, const entry_points *entries, return_points *points)
{
    for (enum way way = 0; way < WAY_COUNT; way++) {
        if (follow(safety, entries, way, points))
            return true;
    }
    return false;
}

int returns_plan(struct safety *safety, const entry_points *entries, bool can_pair,
                 return_points *points)
{
    bool is_readable = true, jumps = false;

    for (size_t i = 0; i < entries->count; i++) {
        AUTO_BODY struct body body = body_read(safety->binary, entries->items[i].address);
        AUTO_EXITS struct exits exits = exits_among(&body, entries);

        is_readable &= exits.is_complete;
        jumps |= has_tail_calls(&exits);
    }
    if ((can_pair && jumps && plan_paired(safety, entries, points)) ||
        plan_alone(safety, entries, points) == 0)
        return 0;

    AUTO_FREE char *cause = xstrdup(failure_message());
    const char *remedy = "probe a caller or the function that it jumps to, or build it with "
                         "-fno-optimize-sibling-calls";

    if (!can_pair && plan_paired(safety, entries, points))
        remedy = "a filter or a BPF program cannot follow the jump, so use hp.kernel, hp.span or "
                 "a `filter` hook";
    else if (!is_readable || safety->binary->is_go)
        remedy = "probe a caller";
    return fail("%s, and the kernel's trampoline is not safe there (%s); %s",
                is_readable ? "it ends in a jump to another function"
                            : "its return instructions cannot be found",
                cause, remedy);
}
