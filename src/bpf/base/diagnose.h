/* Turns libbpf's running commentary into one short failure message. -v shows all of it. */
#pragma once

#include <bpf/libbpf.h>

#define KERNEL_ENOTSUPP 524 /* leaks out of the kernel, and is in no header */

/* Call before the libbpf operation that may need explaining. */
void diagnose_begin(void);
void diagnose_end(void);

/* Fails if this user may load no program that traces. */
int diagnose_permission(void);

/* Explains EPERM from the making of a map. Returns -1. */
int diagnose_refused_memory(void);

/* These read errno, set the failure message and return -1. */
int diagnose_failure(void);
int diagnose_load_failure(const struct bpf_object *object);
int diagnose_attach_failure(void);
