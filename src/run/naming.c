#include "run/naming.h"

#include "base/arch.h"
#include "base/files.h"
#include "symbols/saved_names.h"

struct naming *naming_new(const struct event_set *events, const struct tasks *tasks,
                          const struct hp_stream *stream, struct source *source, const char *symfs)
{
    struct naming *naming = xzalloc(sizeof(*naming));

    *naming = (struct naming){
        .ops = source->ops->is_simulated ? &given_names : &recorded_names,
        .events = events,
        .tasks = tasks,
        .stream = stream,
        .source = source,
        .symfs = symfs ? path_from_root(symfs) : NULL,
    };
    naming->sources = (struct symbol_sources){
        .dsos = tasks->dsos,
        .symfs = naming->symfs,
        .arch = ARCH_NAME,
        .live = source->ops->has_kernel,
        .is_recording = source->ops->has_kernel,
    };
    naming->symbolizer = symbolizer_new(&naming->sources);
    naming->stacks = stacks_new(events, tasks, naming->symbolizer);
    return naming;
}

void naming_free(struct naming *naming)
{
    quality_free(&naming->quality);
    stacks_free(naming->stacks);
    table_free_values(&naming->hook_ids);
    symbolizer_free(naming->symbolizer);
    saved_names_free(naming->sources.saved);
    name_table_free(&naming->given);
    array_free(&naming->locations);
    array_free(&naming->frames);
    free(naming->symfs);
    strays_free(&naming->sources.strays);
    free(naming->recent_leaves);
    free(naming);
}

static struct hook_id *add_id(struct naming *naming, uint64_t id, struct hook_id entry)
{
    struct hook_id *kept = xzalloc(sizeof(*kept));

    *kept = entry;
    table_put(&naming->hook_ids, id, kept);
    return kept;
}

void naming_add_hook_id(struct naming *naming, uint64_t id, uint64_t final_id, uint32_t number)
{
    struct hook_id *final = table_get(&naming->hook_ids, final_id);

    if (table_get(&naming->hook_ids, id))
        return;
    final = final ?: add_id(naming, final_id, (struct hook_id){number, final_id, 0});
    if (id != final_id) {
        add_id(naming, id, *final);
        final->next_id = id;
    }
}

void naming_add_hook_stack(struct naming *naming, const struct hook_stack *stack,
                           const struct space *space)
{
    bool is_known = table_get(&naming->hook_ids, stack->final_id);

    naming_add_hook_id(
        naming, stack->id, stack->final_id,
        is_known ? 0 : stacks_intern_chain(naming->stacks, stack->chain, space, stack->time));
}
