/* Attaching programs. */
#pragma once

#include "bpf/load/program.h"
#include "capture/sampler.h"

/* What keeps an object's programs attached. A zeroed one is empty. */
struct attachments {
    ARRAY(struct bpf_link *) links;
    ARRAY(struct sampler) samplers;
};

/* Sampling events are opened on `target`. Unless `late`, its workload is still held. */
int attach_program(struct attachments *attachments, const struct program *program,
                   const struct target *target, bool late);
/* After that: follows its probes into the files that the target has mapped since. */
void attach_to_new_files(struct attachments *attachments, const struct program *program,
                         struct target_files *files);
/* The event gets no ring, so its samples go nowhere. */
int attach_to_samples(struct attachments *attachments, int program_fd, struct event_spec *event,
                      const struct target *target, bool late);
void attachments_clear(struct attachments *attachments);
