/* The way of every record: into time order, to its whole stack, past the hooks, into the sink. */
#pragma once

#include "run/state.h"

/* Takes over the chunk and handles all that is due by its horizon. Fails on a malformed record. */
int pipeline_feed(struct hp_run *run, struct chunk *chunk);
/* After the last chunk: runs the timers up to the end, and finishes the file. */
int pipeline_finish(struct hp_run *run, uint64_t end_time);

/* The raw time at which a chunk would fire a timer, or TIME_NEVER. */
uint64_t pipeline_next_timer(const struct hp_run *run);

/* Runs the hooks of a point, unless the run has stopped. */
void pipeline_fire(struct hp_run *run, enum hp_point point, const void *argument);
/* Its hooks may take snapshots, though the run may not have started. For a simulated run. */
void pipeline_fire_test(struct hp_run *run);
/* Counts a loss, and fires `lost`. */
void pipeline_add_loss(struct hp_run *run, const struct hp_loss *loss);
/* Safe inside a hook, as `lost` fires at the next pipeline_synchronize(). See losses_add(). */
void pipeline_lose_in_bpf(struct hp_run *run, uint64_t count, const char *what, const char *why);
/* The same for samples that found a ring full, which the file is told of too. */
void pipeline_lose(struct hp_run *run, uint64_t count, int cpu, uint64_t time);

/* `path` may be NULL. Returns the path that was written. */
const char *pipeline_snapshot(struct hp_run *run, const char *path);
/* What SIGUSR2 asks for: a snapshot of the window, or the next file of a series. */
void pipeline_cut(struct hp_run *run);
/* Fires `snapshot` for the files that are finished by now, but not for those that its hooks add. */
void pipeline_announce_files(struct hp_run *run);
/* Ends the source's events, and interrupts the hooks. Safe in a signal handler. */
void pipeline_wake_to_stop(void *run);
/* Sends on what is buffered for the file and for stdout. If either takes no more, the run stops. */
void pipeline_flush(struct hp_run *run);

/* Gives kernel hooks their settings, and reports their faults and what found no room. */
void pipeline_synchronize(struct hp_run *run);
