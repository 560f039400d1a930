#include "run/advice.h"

#include <unistd.h>

#include "base/files.h"
#include "base/privileges.h"
#include "capture/existing.h"
#include "elf/go_table.h"
#include "elf/kallsyms.h"
#include "events/sampling.h"
#include "stream/decode.h"

static void advise_on_files(const struct naming *naming, const char *what, struct buffer *line)
{
    if (naming->symfs)
        buffer_printf(line, "put %s under %s", what, naming->symfs);
    else
        buffer_printf(line, "give %s with --symfs", what);
    if (!naming->sources.saved && !naming->sources.live)
        buffer_printf(line, ", or record with --names");
}

/* False if the file is there. */
static bool explain_missing_file(const struct naming *naming, const struct location *location,
                                 struct buffer *line)
{
    const char *path = location->dso->path;

    if (symbolizer_has_file(naming->symbolizer, location))
        return false;
    buffer_printf(line, "%s %s; ", path,
                  !file_allows(path, F_OK) ? "cannot be found"
                                           : "has changed since it was recorded");
    advise_on_files(naming, "the recorded file", line);
    return true;
}

/* False unless the stack has gone on beyond the copy. */
static bool explain_short_copy(const struct naming *naming, const struct flaw *flaw,
                               struct buffer *line)
{
    const struct location *at = &flaw->location;

    if (flaw->follows_signal)
        buffer_printf(line, "a signal handler has a stack of its own, and only that is copied");
    else if (go_switches_stacks(symbolizer_name(naming->symbolizer, at).symbol ?: ""))
        buffer_printf(line, "Go has left the goroutine's stack, and only the other one is copied");
    else if (flaw->cause == STACK_TOO_DEEP)
        buffer_printf(line, "they are deeper than the copy of the stack");
    else if (symbolizer_rule(naming->symbolizer, at))
        buffer_printf(line,
                      "the copy of the stack ends at an untouched page of a large buffer in %s",
                      at->dso->path);
    return line->size;
}

static void advise_on_copy(const struct naming *naming, const struct flaw *flaw,
                           struct buffer *line)
{
    const struct event *event = flaw->event;
    uint64_t tracing = CAPABILITY(BPF) | CAPABILITY(PERFMON);
    bool could_be_larger = flaw->cause == STACK_TOO_DEEP && !flaw->follows_signal &&
                           event->copy_size < LARGEST_STACK_SIZE;

    if (attr_copies_stack(&event->attr))
        buffer_printf(line, "; record with --call-graph auto");
    else if (!naming->sources.live) /* a file does not tell what was in use */
        return;
    else if (event->rider && event->copy_size > sizeof(uint64_t))
        buffer_printf(line,
                      "; the kernel takes over from the first such stacks, so record for longer");
    else if (event->rider)
        buffer_printf(line, ", and than the kernel follows");
    else if (could_be_larger)
        buffer_printf(line, "; record with --call-graph auto,64K");
    else if (!privileges_include(tracing))
        buffer_printf(line,
                      "; build with -fno-omit-frame-pointer, or have the kernel unwind them: %s",
                      privileges_remedy(tracing).text);
    else if (event->has_given_copy_size)
        buffer_printf(line, "; leave the size out of --call-graph, and the kernel unwinds them");
    else
        buffer_printf(line, "; build with -fno-omit-frame-pointer");
}

void advise_on_partial(const struct naming *naming, const struct flaw *flaw, struct buffer *line)
{
    const struct location *at = &flaw->location;

    if (flaw->cause == STACK_NEVER_CAME)
        buffer_printf(line, "their deferred frames never came; record with --call-graph auto");
    else if (flaw->cause == STACK_AT_WALK_LIMIT)
        buffer_printf(line, "they are deeper than kernel.perf_event_max_stack; raise that, or "
                            "record with --call-graph auto");
    else if (location_kind(at) == HP_FRAME_GENERATED && flaw->runtime == RUNTIME_JAVA &&
             flaw->cause != STACK_TOO_DEEP && !flaw->has_runtime_frame)
        buffer_printf(line, "Java's code has no frame pointers; run java with "
                            "-XX:+PreserveFramePointer");
    else if (flaw->cause <= STACK_NO_CALLER && explain_short_copy(naming, flaw, line))
        advise_on_copy(naming, flaw, line);
    else if (location_kind(at) == HP_FRAME_RUNTIME ||
             (location_kind(at) == HP_FRAME_GENERATED && flaw->has_runtime_frame))
        buffer_printf(line, "the runtime's module has found no caller, as when a process ends "
                            "before its code has been read");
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
    else if (!explain_missing_file(naming, at, line))
        buffer_printf(line,
                      "code in %s has no unwind tables; build it with "
                      "-fasynchronous-unwind-tables or -fno-omit-frame-pointer",
                      at->dso->path);
}

static void explain_other_kernel(const struct naming *naming, struct buffer *line)
{
    buffer_printf(line, "another kernel was recorded; ");
    advise_on_files(naming, "its vmlinux", line);
}

void advise_on_unnamed(const struct naming *naming, const struct flaw *flaw, struct buffer *line)
{
    static const char *const map_remedies[] = {
        [RUNTIME_UNKNOWN] = "have its runtime write /tmp/perf-PID.map, as node --perf-basic-prof "
                            "and python -X perf do",
        [RUNTIME_JAVA] = "run java with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit, or "
                         "use jcmd PID Compiler.perfmap",
        [RUNTIME_NODE] = "run node with --perf-basic-prof",
    };
    const struct location *at = &flaw->location;

    if (flaw->cause == NAME_INTERPRETED && flaw->event->unwound_registers)
        buffer_printf(line,
                      "%s is a Python, but is not named like one; run it as a file whose name "
                      "starts with python",
                      at->dso->path);
    else if (flaw->cause == NAME_INTERPRETED)
        buffer_printf(line, "Python's functions show only as its interpreter; record with "
                            "--call-graph auto as root, or run Python 3.12 or later with -X perf");
    else if (flaw->cause == NAME_UNDESCRIBED)
        buffer_printf(line, "their code was freed, or their process had ended, before it was read");
    else if (at->kernel && sources_share_kernel(&naming->sources))
        buffer_printf(line, "%s", kallsyms_why_hidden());
    else if (at->kernel)
        explain_other_kernel(naming, line);
    else if (location_kind(at) == HP_FRAME_GENERATED)
        buffer_printf(line, "generated code has no map; %s", map_remedies[flaw->runtime]);
    else if (!explain_missing_file(naming, at, line))
        buffer_printf(line, "%s is stripped; install its debug package%s", at->dso->path,
                      *(getenv("DEBUGINFOD_URLS") ?: "") ? "" : ", or set DEBUGINFOD_URLS");
}
