#include "run/runtime_steps.h"

#include "base/clock.h"
#include "run/runtime_state.h"

#define PAGE_LIFE (5 * MILLISECOND)

static bool is_in(const struct attachment *attachment, const struct space *space)
{
    const struct mapping *mapping = space_find(space, attachment->mapping.start);

    return mapping && mapping->dso == attachment->mapping.dso;
}

static const struct attachment *find_stepper(const struct runtimes *runtimes,
                                             const struct space *space)
{
    const attachment_list *list = space ? attachments_of(runtimes, space->process.pid) : NULL;

    for (size_t i = list ? list->count : 0; i-- > 0;) {
        if (list->items[i].steps && is_in(&list->items[i], space))
            return &list->items[i];
    }
    return NULL;
}

static bool has_stepper(void *runtimes, const struct space *space)
{
    return find_stepper(runtimes, space);
}

static bool stepper_names(void *runtimes, const struct space *space)
{
    return !find_stepper(runtimes, space)->walks;
}

/* One entry into Lua, which costs far more than a step, serves for a whole run of frames. */
struct steps {
    struct stepping *stepping;
    const struct mapping *code; /* where the last frame was, once there has been one */
    size_t frames_size;         /* before the present one */
    enum hp_step_outcome outcome;
};

static bool is_anonymous(const struct mapping *code)
{
    return code && code->dso && code->dso->anonymous;
}

static bool is_generated(struct steps *steps, uint64_t pc)
{
    if (!steps->code || pc < steps->code->start || pc >= steps->code->end)
        steps->code = space_find(steps->stepping->space, pc);
    return is_anonymous(steps->code);
}

bool hp_step_finish(struct hp_step *step)
{
    struct steps *steps = step->context;
    const struct stepping *stepping = steps->stepping;
    struct thread_state *thread = stepping->thread;
    const struct arch_registers *arch = thread->arch;
    uint64_t *registers = thread->registers, sp = registers[arch->sp];

    /* The unwinder will come to a later frame that leads nowhere, and ask again. */
    if (step->outcome != HP_STEP_TAKEN && steps->code) {
        buffer_truncate(stepping->frames, steps->frames_size);
        return false;
    }
    steps->outcome = step->outcome;
    if (step->outcome != HP_STEP_TAKEN)
        return false;
    registers[arch->pc] = step->pc &= arch->code_mask;
    registers[arch->sp] = step->sp;
    registers[arch->fp] = step->fp;
    step->is_in_call = step->is_generated = true; /* or else it is not taken */
    steps->frames_size = stepping->frames->size;
    return stepping->may_go_on && step->sp > sp &&
           step->sp - thread->stack_start < thread->stack_size && is_generated(steps, step->pc);
}

static enum hp_step_outcome step(void *context, struct stepping *stepping)
{
    struct runtimes *runtimes = context;
    const struct attachment *attachment = find_stepper(runtimes, stepping->space);
    const struct arch_registers *arch = stepping->thread->arch;
    const uint64_t *registers = stepping->thread->registers;
    struct steps steps = {stepping, .frames_size = stepping->frames->size};

    if (!attachment)
        return HP_STEP_DECLINED;

    struct hp_step own = {attachment->pid,      attachment->number,
                          registers[arch->pc],  registers[arch->sp],
                          registers[arch->fp],  arch->link ? registers[arch->link] : 0,
                          stepping->is_in_call, .context = &steps};
    uint64_t now = clock_now(), time = MIN(stepping->thread->time ?: now, now);

    /* A backlog takes long, and pages from both sides of a collection must not be read as one. */
    if (now - runtimes->refreshed_time > PAGE_LIFE) {
        runtimes->refreshed_time = now;
        runtimes->run->info.memory_age++;
    }
    own.is_generated = is_anonymous(space_find(stepping->space, own.pc));
    own.sampled_at = (double)time / SECOND;
    own.lag = (double)(now - time) / SECOND;
    runtimes->out = stepping->frames;
    engine_call_runtime(runtimes->run->engine, "step_runtime", &own);
    runtimes->out = NULL;
    return steps.outcome;
}

struct stepper runtime_steps_stepper(struct runtimes *runtimes)
{
    return (struct stepper){runtimes, has_stepper, stepper_names, step};
}

/* With positions, the unwinder has kept them. One that is the last has led nowhere, and stays. */
void runtime_steps_drop_addresses(struct runtimes *runtimes, const struct space *space,
                                  struct buffer *chain)
{
    struct chain all = chain_in(chain);
    uint64_t *words = (void *)chain->bytes;
    size_t kept = 0, markers = chain_end_of(all);

    if (!runtimes || !has_stepper(runtimes, space) || !stepper_names(runtimes, space))
        return;
    for (size_t i = 0; i < all.length; i++) {
        const struct dso *dso = location_in(space, words[i], false).dso;

        if (!dso || !dso->anonymous || i + 1 + markers >= all.length)
            words[kept++] = words[i];
    }
    buffer_truncate(chain, kept * sizeof(uint64_t));
}

static struct stepping *stepping_of(const struct hp_step *step)
{
    return ((struct steps *)step->context)->stepping;
}

bool hp_step_read(struct hp_step *step, uint64_t address)
{
    return cfi_read_stack(stepping_of(step)->thread, address, &step->word);
}

uint64_t hp_step_register(const struct hp_step *step, uint32_t number)
{
    const struct thread_state *thread = stepping_of(step)->thread;

    stepping_of(step)->has_read_register = true;
    return number < thread->arch->count ? thread->registers[number] : 0;
}
