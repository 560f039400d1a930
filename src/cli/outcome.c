#include "cli/outcome.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"

static int stdout_error;

bool outcome_flush_stdout(void)
{
    /* After an earlier, buffered write has failed, errno is gone; a closed pipe is the likely one.
     */
    if (!stdout_error && fflush(stdout))
        stdout_error = errno;
    else if (!stdout_error && ferror(stdout))
        stdout_error = EPIPE;
    return !stdout_error;
}

void outcome_summarize(const struct pipeline *pipeline)
{
    const struct hp_shared *shared = &pipeline->engine->shared;
    const struct hp_counts *counts = &shared->counts;
    AUTO_BUFFER struct buffer line = {0};

    if (stdout_error == EPIPE || sink_error(pipeline->sink))
        return;
    buffer_printf(&line, "%" PRIu64 " sample%s", counts->samples, counts->samples == 1 ? "" : "s");
    if (counts->dropped)
        buffer_printf(&line, " kept, %" PRIu64 " dropped", counts->dropped);
    if (shared->output)
        log_notice("%s; wrote %s to %s", line.bytes,
                   format_size(sink_bytes_written(pipeline->sink)).text,
                   strcmp(shared->output, "-") == 0 ? "stdout" : shared->output);
    if (counts->lost)
        log_notice("%" PRIu64 " samples were lost%s", counts->lost,
                   shared->live ? "; sample less often, or raise -m or --backlog" : "");
    if (counts->skipped)
        log_notice("hooks were too slow to see %" PRIu64
                   " samples; make them faster, or raise --backlog",
                   counts->skipped);
}

int outcome_conclude(struct pipeline *pipeline, bool failed)
{
    const struct hp_shared *shared = &pipeline->engine->shared;

    engine_fire(pipeline->engine, HP_POINT_RECORD_END, NULL);
    if (!outcome_flush_stdout() && stdout_error != EPIPE) {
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
