#include "probe/routines.h"

#include <inttypes.h>

#include "base/text.h"
#include "elf/demangle.h"
#include "probe/linkage.h"
#include "probe/stack_use.h"

static const char through_pointer[] = "calls through a pointer";

struct routine *routine_at(struct routines *routines, struct library *library, uint64_t address)
{
    uint64_t key = hash_mix(hash_mix(0, (uintptr_t)library), address);
    struct routine *routine = table_get(&routines->by_place, key);

    if (!routine) {
        table_put(&routines->by_place, key, routine = xzalloc(sizeof(*routine)));
        *routine = (struct routine){.library = library, .address = address};
        routine->promise = routines->is_strict ? PROMISE_NONE : promise_at(library, address);
    }
    return routine;
}

static const char *add_own(struct routines *routines, struct library *library, struct link link,
                           routine_list *callees)
{
    if (!library_binary(library))
        return "calls into a library that cannot be read";

    struct routine *callee = routine_at(routines, library, link.address);
    array_push(callees, callee);
    return link.is_chooser && !callee->promise ? "calls one of several variants" : NULL;
}

/* A library may have several versions of the symbol. */
static const char *add_imported(struct routines *routines, const char *symbol,
                                routine_list *callees)
{
    size_t before = callees->count;
    const char *hazard = NULL;

    array_each (library, &routines->libraries.list) {
        struct link_table table = link_table_of(&library->file);
        struct link link;

        for (size_t i = 1; link_table_get(&table, i, &link); i++) {
            if (link.address && strcmp(link.symbol, symbol) == 0)
                hazard = add_own(routines, library, link, callees) ?: hazard;
        }
        if (hazard || callees->count > before)
            return hazard;
    }
    return "calls into a library that is not found";
}

static const char *add_linked(struct routines *routines, struct library *from, uint64_t slot,
                              routine_list *callees)
{
    struct link link = linkage_follow(from->binary, slot);

    if (routines->is_strict)
        return strcmp(link.symbol ?: "", "__stack_chk_fail") == 0 ? NULL : through_pointer;
    if (link.symbol && promise_of_name(link.symbol))
        return NULL;
    if (link.address)
        return add_own(routines, from, link, callees);
    return link.symbol ? add_imported(routines, link.symbol, callees) : through_pointer;
}

const char *routines_after(struct routines *routines, struct library *from, const struct exit *exit,
                           routine_list *callees)
{
    if (exit->kind == EXIT_LINKED_CALL)
        return add_linked(routines, from, exit->target, callees);
    if (exit->kind == EXIT_TAIL_CALL)
        array_push(callees, routine_at(routines, from, exit->target));
    return exit->kind == EXIT_INDIRECT_CALL ? through_pointer : NULL;
}

static const char *examine(struct routines *routines, struct routine *routine,
                           const struct instruction *instruction)
{
    struct library *library = routine->library;
    uint64_t target = instruction->target;

    routine->reads_return_address |= reads_return_address(library->binary, instruction);
    if (switches_stacks(library->binary, instruction))
        return "switches stacks";
    if (instruction->flow != FLOW_CALL)
        return NULL;
    if (target && !linkage_is_stub(library->binary, target))
        return add_own(routines, library, (struct link){.address = target}, &routine->callees);
    return add_linked(routines, library,
                      target ? linkage_slot_of_stub(library->binary, target) : instruction->pointer,
                      &routine->callees);
}

static const char *read_body(struct routines *routines, struct routine *routine)
{
    struct library *library = routine->library;
    AUTO_BODY struct body body = body_read(library->binary, routine->address);
    AUTO_EXITS struct exits exits = exits_find(&body);
    AUTO_ARRAY address_list cases = body_switch_targets(&body);
    const char *hazard = NULL;

    array_each (instruction, &body.code)
        hazard = examine(routines, routine, instruction) ?: hazard;
    array_each (exit, &exits.list)
        hazard = routines_after(routines, library, exit, &routine->tail_callees) ?: hazard;
    array_each (target, &cases) {
        if (!body_has(&body, *target))
            array_push(&routine->tail_callees, routine_at(routines, library, *target));
    }
    return exits.is_complete ? hazard : "has code that cannot be read";
}

void routine_read(struct routines *routines, struct routine *routine)
{
    const struct binary *binary = routine->library->binary;

    if (routine->is_read)
        return;
    routine->is_read = true;
    if (binary_is_go_at(binary, routine->address))
        routine->hazard = "is Go, whose stacks move";
    else if (linkage_is_stub(binary, routine->address))
        routine->hazard =
            add_linked(routines, routine->library, linkage_slot_of_stub(binary, routine->address),
                       &routine->tail_callees);
    else
        routine->hazard = read_body(routines, routine);
}

char *routine_name(const struct routine *routine)
{
    const struct binary *binary = routine->library->binary;
    const struct function *function = binary_function_at(binary, routine->address);

    if (!function)
        return xformat("the code at 0x%" PRIx64 " in %s", routine->address, binary->path);
    /* The plainest of its names comes first. */
    while (function > binary->functions.items && function[-1].address == function->address)
        function--;
    return demangle_name(function->name) ?: xstrndup(function->name, strcspn(function->name, "@"));
}

void routines_free(struct routines *routines)
{
    table_each (slot, &routines->by_place) {
        struct routine *routine = slot->value;

        array_free(&routine->callees);
        array_free(&routine->tail_callees);
    }
    table_free_values(&routines->by_place);
    libraries_free(&routines->libraries);
}
