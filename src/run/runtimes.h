/* Tells the modules of hp.runtime what the target maps. */
#pragma once

#include "base/memory.h"
#include "run/runtime_surface.h"

struct runtimes;

/* The other functions do nothing for NULL, which stands for a run without runtimes. */
struct runtimes *runtimes_new(struct hp_run *run);
void runtimes_free(struct runtimes *runtimes);

/*
 * The modules hear of the mappings among them at the next runtimes_attach(). What has been read of
 * processes so far may be older than the samples among them.
 */
void runtimes_note_records(struct runtimes *runtimes, const void *records, size_t size,
                           bool are_new);
/* The same for all that the run's tasks have mapped, as if no module had heard of any. */
void runtimes_start_over(struct runtimes *runtimes);

/*
 * Names can be read only while a process lives, and a new one may not live for long. While this is
 * true, the rings are to be emptied often.
 */
bool runtimes_are_alert(const struct runtimes *runtimes);
void runtimes_note_launch(struct runtimes *runtimes);
/* Whether it is such a process, and a module steps through its frames. */
bool runtimes_have_young_stepper(const struct runtimes *runtimes, int pid);

typedef ARRAY(uint64_t) process_keys;

/* Of the processes to which a module with a `step` has been attached since the last call. */
process_keys runtimes_take_stepped_keys(struct runtimes *runtimes);
/*
 * Reads now what the first samples would wait for, where a `step` names frames. What that finds in
 * the process is less sure the longer after a sample it looks.
 */
void runtimes_warm_up(struct runtimes *runtimes);

/* The rest enter Lua. */
void runtimes_attach(struct runtimes *runtimes);
/* Both at once, for a process whose blocked threads are to be read. */
void runtimes_meet(struct runtimes *runtimes, const void *records, size_t size);
/* Has the walks ready that a command is likely to need. False if it seems to have no runtime. */
bool runtimes_expect(struct runtimes *runtimes, char **command);
/* When a process has ended. */
void runtimes_forget(struct runtimes *runtimes, int pid);
