/* What Lua asks about addresses, stacks and threads. */
#include "base/arch.h"
#include "base/own_code.h"
#include "run/state.h"

const struct hp_frames *hp_locate(struct hp_run *run, uint64_t address, int32_t pid, bool kernel,
                                  enum hp_detail detail)
{
    OWN_CODE;
    return run->naming->ops->address(run->naming, address, pid, kernel, detail);
}

const struct hp_frames *hp_locate_stack(struct hp_run *run, const uint64_t *addresses,
                                        int32_t count, int32_t pid)
{
    OWN_CODE;
    AUTO_BUFFER struct buffer words = {0};

    for (int i = 0; i < count; i++) {
        bool in_kernel = (int64_t)addresses[i] < 0;

        if (i == 0 || in_kernel != ((int64_t)addresses[i - 1] < 0))
            buffer_append_u64(&words, in_kernel ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER);
        buffer_append_u64(&words, MIN(addresses[i], (uint64_t)PERF_CONTEXT_MAX - 1));
    }
    return run->naming->ops->chain(run->naming, chain_in(&words), pid, HP_NAMES);
}

struct stacks *hp_stacks_new(struct hp_run *run)
{
    OWN_CODE;
    return stacks_new(&run->events, run->tasks, run->naming->symbolizer);
}

void hp_stacks_free(struct stacks *stacks)
{
    OWN_CODE;
    stacks_free(stacks);
}

const struct hp_frames *hp_stack(struct hp_run *run, struct stacks *stacks, uint32_t id,
                                 enum hp_detail detail)
{
    OWN_CODE;
    return run->naming->ops->stack(run->naming, stacks ?: run->naming->stacks, id, detail);
}

/* A map can be read before the stream has reached the records of the stacks in it. */
static const struct hook_id *find_hook_id(struct hp_run *run, uint64_t id)
{
    if (!table_get(&run->naming->hook_ids, id) && run->source->ops->look_ahead_stack)
        run->source->ops->look_ahead_stack(run->source, id);
    return table_get(&run->naming->hook_ids, id);
}

const struct hp_frames *hp_hook_stack(struct hp_run *run, uint64_t id, enum hp_detail detail)
{
    OWN_CODE;
    const struct hook_id *found = find_hook_id(run, id);

    return found ? hp_stack(run, NULL, found->number, detail) : NULL;
}

int64_t hp_final_stack_id(struct hp_run *run, int64_t id)
{
    OWN_CODE;
    const struct hook_id *found = find_hook_id(run, id);

    return found ? (int64_t)found->final_id : id;
}

int64_t hp_next_stack_id(struct hp_run *run, int64_t id)
{
    OWN_CODE;
    const struct hook_id *found = table_get(&run->naming->hook_ids, id);

    return found ? (int64_t)found->next_id : 0;
}

const struct hp_frames *hp_sample_stack(struct hp_run *run, const struct hp_sample *sample,
                                        bool source)
{
    OWN_CODE;
    return run->naming->ops->sample_stack(run->naming, sample, source ? HP_SOURCE : HP_NAMES);
}

uint32_t hp_sample_stack_id(struct hp_run *run, struct stacks *stacks,
                            const struct hp_sample *sample, enum hp_stack_identity identity)
{
    OWN_CODE;
    return run->naming->ops->intern(run->naming, stacks ?: run->naming->stacks, sample, identity);
}

bool hp_sample_is_partial(struct hp_run *run, const struct hp_sample *sample)
{
    OWN_CODE;
    return run->naming->ops->is_partial(run->naming, sample);
}

bool hp_is_kernel_address(struct hp_run *run, uint64_t address)
{
    OWN_CODE;
    const struct mapping *mapping = space_find(run->tasks->kernel, address);

    /* A 32-bit kernel is told by its mapping, unless perf had to let that start at zero. */
    return (int64_t)address < 0 || (mapping && mapping->start > 0);
}

const char *hp_comm(struct hp_run *run, int32_t tid)
{
    OWN_CODE;
    return run->naming->ops->comm(run->naming, tid);
}

const char *hp_arch(struct hp_run *run)
{
    return run->naming->sources.arch;
}

const char *hp_syscall_name(struct hp_run *run, int32_t number)
{
    OWN_CODE;
    return syscall_name(run->naming->sources.arch, number);
}

bool hp_is_32_bit(struct hp_run *run, int32_t pid)
{
    OWN_CODE;
    return space_is_32_bit(tasks_space(run->tasks, pid));
}

const char *hp_variable_name(struct hp_run *run, uint64_t address, int32_t pid)
{
    OWN_CODE;
    return symbolizer_variable(run->naming->symbolizer, tasks_space(run->tasks, pid), address);
}
