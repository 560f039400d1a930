/* All the events of a recording in the kernel: adding, opening, pausing and stopping them. */
#pragma once

#include "capture/event_spec.h"
#include "capture/tracking.h"
#include "capture/workload.h"

struct samplers;

/* `defaults` is what -F, -c and -g said. The pointers outlive the result. */
struct samplers *samplers_new(struct event_set *events, const struct target *target,
                              const struct sampling *defaults, struct filter_loader loader);
void samplers_free(struct samplers *samplers);

/*
 * Appends the events' indexes to `indexes`. A request for an event that is there already shares
 * it. After samplers_open(), an event opens at once and is for hooks only.
 */
int samplers_add(struct samplers *samplers, const struct event_request *request, int_list *indexes);
/* Gives an event that is not open yet the stacks of `sampling`, unless its own were chosen. */
void samplers_suggest_call_graph(struct samplers *samplers, int index,
                                 const struct sampling *sampling);
const struct sampler *samplers_at(const struct samplers *samplers, int index);
/* Before samplers_open(). A frequent event then leaves its stacks to the rider alone. */
void samplers_set_rider(struct samplers *samplers, int index, enum hp_rider_kind kind, int program);
/* Has every event record the cgroup. Comes before samplers_open(). */
void samplers_add_cgroups(struct samplers *samplers);
/* Undoes one samplers_add() of an event that is for hooks only. */
void samplers_release(struct samplers *samplers, int index);

int samplers_open(struct samplers *samplers, size_t ring_size, bool switches);
/* With a workload, the kernel starts the events at its exec; otherwise they start now. */
int samplers_start(struct samplers *samplers);
/*
 * After that, and before other threads use them: opens the static probes that wait for the loader
 * (capture/loader.h), and `carriers`, which do so for kernel hooks.
 */
int samplers_await_loader(struct samplers *samplers, struct workload *workload,
                          const sampler_list *carriers);
/* Sets the probes in the files that the target has mapped since the last call. */
void samplers_follow_files(struct samplers *samplers);
void samplers_pause(struct samplers *samplers, bool paused);
bool samplers_are_paused(struct samplers *samplers);
/* Before the start: a pause that samplers_end_delay() ends, unless samplers_pause() comes first. */
void samplers_delay(struct samplers *samplers);
/* When the events came on after that: TIME_NEVER until they do, and zero without a delay. */
uint64_t samplers_first_enabled(struct samplers *samplers);

/* From now on the word is not zero exactly while the events are started and not paused. */
void samplers_mirror(struct samplers *samplers, volatile uint64_t *word);

/* Unlike the others, these two may be called from any thread. Stopping is for good. */
void samplers_end_delay(struct samplers *samplers);
void samplers_stop(struct samplers *samplers);

struct tracking *samplers_tracking(struct samplers *samplers);

/*
 * How many samples were lost on a CPU since the last call, up to `most`. A LOST record also
 * counts other records, and the last losses of a recording have none, so the kernel is asked.
 * Before Linux 6.0 it cannot say, and the answer is `fallback`.
 */
uint64_t samplers_take_lost(struct samplers *samplers, int cpu, uint64_t most, uint64_t fallback);
