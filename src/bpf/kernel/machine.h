/* The kernel's side of a run's kernel hooks, as the run sees it. Lua has surface.h. */
#pragma once

#include "bpf/kernel/tutor.h"
#include "bpf/load/skips.h"
#include "bpf/load/wrapper.h"
#include "capture/call_ring.h"
#include "capture/sampler.h"

struct machine {
    struct hp_machine shared;
    const struct target *target;
    struct call_ring *ring;
    struct skips *skips;
    struct tutor tutor;
    bool has_started, has_ended;
    ARRAY(struct hp_sites *) sites;
    ARRAY(struct chain_of_gates *) chains;

    /* Where the functions of surface.h put what they return. */
    struct hp_duties duties;
};

static inline struct machine *machine_of(struct hp_machine *shared)
{
    return (struct machine *)shared;
}

/* The pointers outlive the result. A `ring_size` of zero stands for the default. */
struct machine *machine_new(const struct target *target, struct target_maps maps,
                            struct skips *skips, struct call_ring *ring, size_t ring_size);
void machine_free(struct machine *machine);

/* Programs run their hooks only while this word is not zero. */
volatile uint64_t *machine_switch(const struct machine *machine);
/* Those that are not open yet, because their static probes wait for the loader. */
sampler_list machine_waiting_carriers(const struct machine *machine);
/* hp_programs_quiesce() for any thread. */
void machine_quiesce(void);
/* Takes all programs off their events, for good. */
void machine_detach(struct machine *machine);
