/* Records for what was there before the recording: the kernel, and running tasks with their code.
 */
#pragma once

#include "capture/target.h"
#include "stream/encode.h"

void existing_encode_kernel(const struct encoder *encoder);
/* The BPF programs that are loaded; a part of the above. */
void existing_encode_bpf(const struct encoder *encoder);
/* `build_ids` is a cache for a series of calls: it starts zeroed, and table_free_values() ends it.
 */
void existing_encode_process(const struct encoder *encoder, int pid, struct table *build_ids);
void existing_encode_tasks(const struct encoder *encoder, const struct target *target);

/* Whether this user was refused the mappings of some process. */
bool existing_has_hidden_mappings(void);
