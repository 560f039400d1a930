/* The BPF objects of one run, from the recorder's side. Scripts reach them through surface.h. */
#pragma once

#include "capture/target.h"

struct hp_bpf;

/* `target` outlives the session. Without one there is no kernel, and maps live in memory. */
struct hp_bpf *bpf_session_new(const struct target *target);
void bpf_session_free(struct hp_bpf *session);

bool bpf_session_has_objects(const struct hp_bpf *session);

/* Called while the workload is still held. An object loaded after this attaches at once. */
int bpf_session_attach(struct hp_bpf *session);
/* Programs stop running. Maps stay readable until the session is freed. */
void bpf_session_detach(struct hp_bpf *session);
