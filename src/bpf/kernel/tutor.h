/* Teaches the kernel's unwinder the rules that it has lacked: see stream/hook_stacks.h. */
#pragma once

#include "bpf/kernel/surface.h"
#include "stream/hook_records.h"
#include "symbols/unwind.h"

/* A zeroed one has no maps yet. */
struct tutor {
    struct hp_unwinder unwinder;
    struct table lessons; /* when each rule was taught, by its key */
    struct table answers; /* and when the kernel was last told of each place that it asked about */
};

/* Makes the maps, unless it has them. */
int tutor_open(struct tutor *tutor);
void tutor_close(struct tutor *tutor);

static inline bool tutor_is_open(const struct tutor *tutor)
{
    return tutor->unwinder.rules_fd > 0;
}

/* Whether the stack was sent for want of something that has not been taught since. */
bool tutor_is_needed(const struct tutor *tutor, const struct hp_stack_record *sent);
/* `chain` is what has come of that stack. */
void tutor_teach(struct tutor *tutor, struct symbolizer *symbolizer, const struct space *space,
                 const struct hp_stack_record *sent, struct chain chain);
/* Likewise the frames of it that have no rules, which a runtime's module has been asked about. */
void tutor_teach_steps(struct tutor *tutor, struct symbolizer *symbolizer,
                       const struct space *space, const struct hp_stack_record *sent,
                       const stepped_frames *frames);
/* By its hp_process_key(). The kernel must not take two of its stacks for one without rules. */
void tutor_note_stepped_process(struct tutor *tutor, uint64_t key);

/* The id that the kernel gives that chain once it has the rules. */
uint64_t tutor_final_id(const struct space *space, const struct hp_stack_record *sent,
                        struct chain chain);
