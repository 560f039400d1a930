#include "run/outcome.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "bpf/session.h"
#include "cli/commands.h"
#include "run/signals.h"
#include "script/stdio.h"

bool outcome_flush_stdout(void)
{
    return stdio_flush() == 0;
}

void outcome_summarize(const struct pipeline *pipeline)
{
    const struct hp_shared *shared = &pipeline->engine->shared;
    const struct hp_counts *counts = &shared->counts;
    AUTO_BUFFER struct buffer line = {0};

    if (stdio_flush() == EPIPE || sink_error(pipeline->sink))
        return;
    buffer_printf(&line, "%" PRIu64 " sample%s", counts->samples, counts->samples == 1 ? "" : "s");
    if (counts->dropped)
        buffer_printf(&line, " kept, %" PRIu64 " dropped", counts->dropped);
    buffer_printf(&line, "; wrote %s to ", format_size(sink_bytes_written(pipeline->sink)).text);
    if (sink_retired_files(pipeline->sink) > 1)
        log_notice("%s%" PRIu64 " files", line.bytes, sink_retired_files(pipeline->sink));
    else if (shared->output)
        log_notice("%s%s", line.bytes,
                   strcmp(shared->output, "-") == 0 ? "stdout" : shared->output);
    if (counts->lost)
        log_notice("%" PRIu64 " samples%s were lost%s", counts->lost,
                   bpf_session_has_objects(shared->bpf) ? " or BPF records" : "",
                   shared->live ? "; make fewer, or enlarge the rings (-m) or --backlog" : "");
    if (counts->skipped)
        log_notice("hooks were too slow to see %" PRIu64
                   " samples; make them faster, or raise --backlog",
                   counts->skipped);
}

int outcome_conclude(struct pipeline *pipeline, bool failed)
{
    const struct hp_shared *shared = &pipeline->engine->shared;

    engine_conclude(pipeline->engine);

    /* Nothing is left to lose, so a signal may now end the wait for a reader that has stalled. */
    outcome_flush_stdout();
    if (stdio_are_holding())
        signals_release();

    int stdout_error = stdio_drain();
    /* EIO is a terminal that has hung up. */
    if (stdout_error && stdout_error != EPIPE && stdout_error != EIO) {
        log_error("cannot write what scripts print: %s; redirect stdout elsewhere",
                  strerror(stdout_error));
        failed = true;
    }
    if (failed)
        return EXIT_CANNOT_RUN;
    if (shared->stop_status)
        return shared->stop_status;
    if (shared->exit_status > 0)
        return shared->exit_status;
    return shared->faulted ? EXIT_HOOK_FAULTED : 0;
}
