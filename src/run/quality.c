#include "run/quality.h"

#include "base/log.h"
#include "base/text.h"
#include "run/advice.h"
#include "run/runtime_surface.h"
#include "symbols/cfi.h"

/* So many samples are all examined, then every second of as many more, and so on. */
#define EXAMINED_IN_FULL 1024
#define POOR_PERCENT 5
/* Fewer say little: the start and the end of any process have some. */
#define FEWEST_FLAWED 25
/* How lua/hookperf/runtimes/names.lua begins the name of such a frame. */
#define UNDESCRIBED "[unknown "

static enum runtime runtime_of(struct naming *naming, int pid)
{
    const char *comm = naming->ops->comm(naming, pid) ?: "";

    return starts_with(comm, "java")   ? RUNTIME_JAVA
           : starts_with(comm, "node") ? RUNTIME_NODE
                                       : RUNTIME_UNKNOWN;
}

static bool is_in_library(const struct location *location)
{
    return location->kernel || (location->dso && strstr(basename(location->dso->path), ".so"));
}

/* The tools leave out the native frames of a runtime, so only its own need names. */
static bool examine_runtime(struct naming *naming, const location_list *stack, struct flaw flaw)
{
    bool has_runtime = false;

    array_each (location, stack) {
        if (location_kind(location) != HP_FRAME_RUNTIME)
            continue;
        has_runtime = true;
        if (starts_with(symbolizer_name(naming->symbolizer, location).symbol ?: UNDESCRIBED,
                        UNDESCRIBED)) {
            flaw.cause = NAME_UNDESCRIBED;
            flaw.location = *location;
            array_push(&naming->quality.unnamed, flaw);
            break;
        }
    }
    return has_runtime;
}

/*
 * The innermost frame whose lack of a name hides where the time goes. A lone caller in a library
 * does not, such as the one that starts each thread of C++. Stray words lie in no mapping.
 */
static void examine_names(struct naming *naming, const location_list *stack, struct flaw flaw)
{
    const struct location *interpreter = NULL, *unnamed = NULL, *postponed = NULL;
    bool has_generated_code = false, callee_has_name = false;

    naming->quality.named += flaw.weight;
    if (examine_runtime(naming, stack, flaw))
        return;
    array_each (location, stack) {
        if (symbolizer_postpone(naming->symbolizer, location)) {
            postponed = postponed ?: location;
            continue;
        }

        const char *symbol = symbolizer_name(naming->symbolizer, location).symbol;

        has_generated_code |= location_kind(location) == HP_FRAME_GENERATED;
        if (symbol && starts_with(symbol, "_PyEval_EvalFrameDefault"))
            interpreter = location;
        if (!symbol && !unnamed && (location->dso || location->kernel) &&
            !location_is_libc_caller(location) && !(callee_has_name && is_in_library(location)))
            unnamed = location;
        callee_has_name = symbol;
    }
    /* Under `auto`, the module has said why it gives no frames, or the user has asked for none. */
    if (interpreter && flaw.event->unwound_registers &&
        hp_shipped_runtime(basename(interpreter->dso->path), 0))
        return;
    /* One name of a Python function tells more than all those of the interpreter. */
    if (interpreter && !has_generated_code && naming->quality.uses_stacks) {
        flaw.cause = NAME_INTERPRETED;
        unnamed = interpreter;
    }
    /* The report looks each name up again, and by then the kernel's symbols have been read. */
    if (unnamed || postponed) {
        flaw.location = *(unnamed ?: postponed);
        array_push(&naming->quality.unnamed, flaw);
    }
}

static void examine_end(struct naming *naming, const location_list *stack, enum stack_end end,
                        struct flaw flaw)
{
    const struct location *last = NULL, *callee = NULL;

    if (end == STACK_WHOLE && (!stack->count || stack->items[stack->count - 1].kernel))
        return;
    naming->quality.stacks += flaw.weight;
    if (end == STACK_WHOLE)
        return;
    array_each (location, stack) {
        if (location->dso && !location->kernel)
            callee = last, last = location;
        flaw.has_runtime_frame |= location_kind(location) == HP_FRAME_RUNTIME;
    }

    const struct cfi_rule *rule = callee ? symbolizer_rule(naming->symbolizer, callee) : NULL;
    flaw.cause = end;
    flaw.location = last ? *last : flaw.location;
    flaw.follows_signal = rule && cfi_rule_is_signal(rule);
    array_push(&naming->quality.partial, flaw);
}

static void examine(struct naming *naming, const struct hp_sample *sample, uint64_t weight)
{
    const struct quality *quality = &naming->quality;
    const struct flaw flaw = {.weight = weight,
                              .runtime = runtime_of(naming, sample->pid),
                              .event = naming->events->list.items[sample->event]};
    const location_list *stack = NULL;
    enum stack_end end;

    if (quality->uses_stacks || flaw.event->unwound_registers) {
        stack = stacks_examine(naming->stacks, sample, &end);
        examine_end(naming, stack, end, flaw);
    }
    if (quality->uses_stacks && stack->count) {
        examine_names(naming, stack, flaw);
    } else if (quality->uses_leaves && sample->ip) {
        struct location leaf = stacks_leaf(naming->stacks, sample);

        examine_names(naming, &(location_list){&leaf, 1, 1}, flaw);
    }
}

void quality_examine(struct naming *naming, const struct hp_sample *samples, int count)
{
    struct quality *quality = &naming->quality;

    if (!(quality->uses_stacks || quality->uses_leaves || naming->events->unwinds))
        return;
    while (quality->next < quality->seen + count) {
        const struct hp_sample *sample = &samples[quality->next - quality->seen];
        uint64_t stride = 1 + quality->next / EXAMINED_IN_FULL;

        if (sample->verdict != HP_DROPPED)
            examine(naming, sample, stride);
        quality->next += stride;
    }
    quality->seen += count;
}

static uint64_t kind_of(const struct flaw *flaw)
{
    const struct location *at = &flaw->location;
    uint64_t cause = hash_mix(hash_mix(0, flaw->cause), flaw->follows_signal);

    return hash_mix(cause, at->kernel                                ? 1
                           : location_kind(at) == HP_FRAME_GENERATED ? 2
                                                                     : (uintptr_t)at->dso);
}

/* One of the commonest kind, or NULL if there are too few to tell of. */
static const struct flaw *commonest(const flaw_list *flaws, uint64_t examined, int *percent)
{
    AUTO_FREE uint64_t *sums = xzalloc((flaws->count + 1) * sizeof(*sums));
    struct table by_kind = {0};
    const struct flaw *found = NULL;
    uint64_t total = 0, most = 0;

    array_each (flaw, flaws) {
        uint64_t *sum = table_get(&by_kind, kind_of(flaw)) ?: &sums[by_kind.count];

        table_put(&by_kind, kind_of(flaw), sum);
        total += flaw->weight;
        *sum += flaw->weight;
        found = *sum > most ? flaw : found;
        most = MAX(most, *sum);
    }
    table_free(&by_kind);
    if (total < FEWEST_FLAWED || 100 * total <= POOR_PERCENT * examined)
        return NULL;
    *percent = (int)((100 * total + examined / 2) / examined);
    return found;
}

void quality_report(const struct naming *naming)
{
    const struct quality *quality = &naming->quality;
    AUTO_BUFFER struct buffer line = {0};
    AUTO_BUFFER struct buffer first_cause = {0};
    AUTO_BUFFER struct buffer last_cause = {0};
    AUTO_ARRAY flaw_list unnamed = {0};
    const struct flaw *flaw;
    int percent;

    /* Names may have come since: from a download, or from a map that was written at exit. */
    array_each (one, &quality->unnamed) {
        if (one->cause != NAME_UNKNOWN ||
            !symbolizer_name(naming->symbolizer, &one->location).symbol)
            array_push(&unnamed, *one);
    }
    if ((flaw = commonest(&quality->partial, quality->stacks, &percent))) {
        buffer_printf(&line, "%d%% of the stacks stop short of their root", percent);
        advise_on_partial(naming, flaw, &first_cause);
    }
    if ((flaw = commonest(&unnamed, quality->named, &percent))) {
        advise_on_unnamed(naming, flaw, &last_cause);
        /* A missing file causes both. */
        if (line.size && strcmp(first_cause.bytes, last_cause.bytes) == 0)
            buffer_printf(&line, ", and ");
        else if (line.size)
            buffer_printf(&line, ": %s. ", first_cause.bytes);
        buffer_printf(&line, "%d%% of the %s", percent,
                      quality->uses_stacks ? "stacks lack names" : "samples have no name");
    }
    if (line.size && !quality->has_unreadable_runtime)
        log_notice("%s: %s", line.bytes, last_cause.size ? last_cause.bytes : first_cause.bytes);
}

void quality_free(struct quality *quality)
{
    array_free(&quality->partial);
    array_free(&quality->unnamed);
}
