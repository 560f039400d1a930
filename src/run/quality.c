#include "run/quality.h"

#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/privileges.h"
#include "base/text.h"
#include "capture/existing.h"
#include "elf/kallsyms.h"
#include "run/naming.h"

/* So many samples are all examined, then every second of as many more, and so on. */
#define EXAMINED_IN_FULL 1024
#define POOR_PERCENT 5
/* Fewer say little: the start and the end of any process have some. */
#define FEWEST_FLAWED 25

enum name_cause {
    NAME_UNKNOWN,
    NAME_INTERPRETED, /* the frames are named, but are those of Python's interpreter */
};

enum runtime {
    RUNTIME_UNKNOWN,
    RUNTIME_JAVA,
    RUNTIME_NODE,
};

static enum runtime runtime_of(struct naming *naming, int pid)
{
    const char *comm = naming->ops->comm(naming, pid) ?: "";

    return starts_with(comm, "java")   ? RUNTIME_JAVA
           : starts_with(comm, "node") ? RUNTIME_NODE
                                       : RUNTIME_UNKNOWN;
}

/* The innermost frame that lacks a name. Stray words of a partial stack lie in no mapping. */
static void examine_names(struct naming *naming, const location_list *stack, struct flaw flaw)
{
    const struct location *interpreter = NULL, *unnamed = NULL, *postponed = NULL;
    bool has_generated_code = false;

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
            !location_is_libc_caller(location))
            unnamed = location;
    }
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

static void examine(struct naming *naming, const struct hp_sample *sample, uint64_t weight)
{
    struct quality *quality = &naming->quality;
    struct flaw flaw = {.weight = weight, .runtime = runtime_of(naming, sample->pid)};
    bool is_unwound = naming->events->list.items[sample->event]->unwound_registers;
    const location_list *stack = NULL;
    enum stack_end end = STACK_WHOLE;

    if (quality->uses_stacks || is_unwound)
        stack = stacks_examine(naming->stacks, sample, &end);
    quality->examined += weight;
    if (end != STACK_WHOLE) {
        struct flaw partial = flaw;

        partial.cause = end;
        array_each (location, stack)
            partial.location = location->dso && !location->kernel ? *location : partial.location;
        array_push(&quality->partial, partial);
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

    return hash_mix(flaw->cause, at->kernel                                ? 1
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

/* False if the file is there. */
static bool explain_missing_file(const struct naming *naming, const struct location *location,
                                 struct buffer *line)
{
    const char *path = location->dso->path;

    if (symbolizer_has_file(naming->symbolizer, location))
        return false;
    buffer_printf(line, "%s %s; give the recorded file with --symfs, or record with --names", path,
                  !file_allows(path, F_OK) ? "cannot be found"
                                           : "has changed since it was recorded");
    return true;
}

static void explain_partial(const struct naming *naming, const struct flaw *flaw,
                            struct buffer *line)
{
    const struct location *at = &flaw->location;

    if (flaw->cause == STACK_NEVER_CAME)
        buffer_printf(line, "their deferred frames never came; record with --call-graph auto");
    else if (flaw->cause == STACK_AT_WALK_LIMIT)
        buffer_printf(line, "they are deeper than kernel.perf_event_max_stack; raise that, or "
                            "record with --call-graph auto");
    else if (location_kind(at) == HP_FRAME_GENERATED && flaw->runtime == RUNTIME_JAVA &&
             flaw->cause != STACK_TOO_DEEP)
        buffer_printf(line, "Java's code has no frame pointers; run java with "
                            "-XX:+PreserveFramePointer");
    else if (flaw->cause == STACK_TOO_DEEP)
        buffer_printf(line, "they are deeper than the copy of the stack; record with --call-graph "
                            "auto,64K, and beyond that build with frame pointers");
    else if (location_kind(at) == HP_FRAME_GENERATED)
        buffer_printf(line, "generated code has no frame pointers; have its runtime keep them");
    else if (!at->dso)
        buffer_printf(line, "the processes' mappings were not recorded; %s",
                      existing_has_hidden_mappings()
                          ? privileges_remedy(CAPABILITY(SYS_PTRACE)).text
                          : "enlarge the rings (-m)");
    else if (flaw->cause == STACK_NO_FRAME_POINTER)
        buffer_printf(line, "%s has no frame pointers; record with --call-graph auto",
                      at->dso->path);
    else if (symbolizer_rule(naming->symbolizer, at))
        buffer_printf(line,
                      "the copy of the stack ends at an untouched page of a large buffer in %s; "
                      "build that with -fno-omit-frame-pointer",
                      at->dso->path);
    else if (!explain_missing_file(naming, at, line))
        buffer_printf(line,
                      "code in %s has no unwind tables; build it with "
                      "-fasynchronous-unwind-tables or -fno-omit-frame-pointer",
                      at->dso->path);
}

static void explain_unnamed(const struct naming *naming, const struct flaw *flaw,
                            struct buffer *line)
{
    static const char *const map_remedies[] = {
        [RUNTIME_UNKNOWN] = "have its runtime write /tmp/perf-PID.map, as node --perf-basic-prof "
                            "and python -X perf do",
        [RUNTIME_JAVA] = "run java with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit, or "
                         "use jcmd PID Compiler.perfmap",
        [RUNTIME_NODE] = "run node with --perf-basic-prof",
    };
    const struct location *at = &flaw->location;

    if (flaw->cause == NAME_INTERPRETED)
        buffer_printf(line, "Python's functions show only as its interpreter; run Python 3.12 or "
                            "later with -X perf");
    else if (at->kernel && sources_share_kernel(&naming->sources))
        buffer_printf(line, "%s", kallsyms_why_hidden());
    else if (at->kernel)
        buffer_printf(line, "another kernel was recorded; give its vmlinux with --symfs, or record "
                            "with --names");
    else if (location_kind(at) == HP_FRAME_GENERATED)
        buffer_printf(line, "generated code has no map; %s", map_remedies[flaw->runtime]);
    else if (!explain_missing_file(naming, at, line))
        buffer_printf(line, "%s is stripped; install its debug package, or set DEBUGINFOD_URLS",
                      at->dso->path);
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
    if ((flaw = commonest(&quality->partial, quality->examined, &percent))) {
        buffer_printf(&line, "%d%% of the stacks stop short of their root", percent);
        explain_partial(naming, flaw, &first_cause);
    }
    if ((flaw = commonest(&unnamed, quality->examined, &percent))) {
        explain_unnamed(naming, flaw, &last_cause);
        /* A missing file causes both. */
        if (line.size && strcmp(first_cause.bytes, last_cause.bytes) == 0)
            buffer_printf(&line, ", and ");
        else if (line.size)
            buffer_printf(&line, ": %s. ", first_cause.bytes);
        buffer_printf(&line, "%d%% of the %s", percent,
                      quality->uses_stacks ? "stacks lack names" : "samples have no name");
    }
    if (line.size)
        log_notice("%s: %s", line.bytes, last_cause.size ? last_cause.bytes : first_cause.bytes);
}

void quality_free(struct quality *quality)
{
    array_free(&quality->partial);
    array_free(&quality->unnamed);
}
