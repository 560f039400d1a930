/* The BPF objects of one run, from the recorder's side. Scripts reach them through surface.h. */
#pragma once

#include "bpf/kernel/machine.h"
#include "bpf/load/perfhooks.h"
#include "capture/event_spec.h"
#include "capture/sampler.h"

struct hp_bpf;
struct hp_object;

/* `target` outlives the session. Without one there is no kernel, and maps live in memory. */
struct hp_bpf *bpf_session_new(const struct target *target);
void bpf_session_free(struct hp_bpf *session);

/* Loads an object that -e names. The path is relative to the working directory. NULL on failure. */
struct hp_object *bpf_session_load_filter(struct hp_bpf *session, const char *path);
struct filter_loader bpf_session_filter_loader(struct hp_bpf *session);

/* Makes what kernel hooks need, on the first call. The arguments are those of machine_new(). */
struct machine *bpf_session_machine(struct hp_bpf *session, struct call_ring *ring,
                                    size_t ring_size);

/* Whether there are BPF objects or kernel hooks. */
bool bpf_session_has_programs(const struct hp_bpf *session);
bool bpf_session_has_objects(const struct hp_bpf *session);

/* How many runs the kernel has skipped since the last call; see bpf/load/skips.h. */
uint64_t bpf_session_take_skips(struct hp_bpf *session);

/* NULL without a kernel. */
struct hp_poller *bpf_session_poller(const struct hp_bpf *session);

/* These run the perfhook programs. An object loaded in between has its first kind run at once. */
int bpf_session_begin(struct hp_bpf *session);
void bpf_session_conclude(struct hp_bpf *session, const struct perfhook_result *result);

/* Called while the workload is still held. An object loaded after this attaches at once. */
int bpf_session_attach(struct hp_bpf *session);
/* Attaches the objects' programs in the files that the target has mapped since the last call. */
void bpf_session_follow_files(struct hp_bpf *session);
/* For samplers_await_loader(). The caller frees the list. */
sampler_list bpf_session_waiting_carriers(const struct hp_bpf *session);
/* Programs stop running. Maps stay readable until the session is freed. */
void bpf_session_detach(struct hp_bpf *session);

/* As riders_add() and riders_count_skips(). */
int bpf_session_add_rider(struct hp_bpf *session, enum hp_rider_kind kind,
                          const struct sampler *sampler);
uint64_t bpf_session_rider_skips(const struct hp_bpf *session);
