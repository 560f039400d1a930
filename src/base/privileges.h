/* What this process may do, for explaining why the kernel has refused something. */
#pragma once

#include <linux/capability.h>

#include "base/ctypes.h"

/* A set of capabilities is these, joined by |. */
#define CAPABILITY(name) (1ULL << CAP_##name)

/* Whether it has them all, or wider ones. Those of a user namespace do not count. */
bool privileges_include(uint64_t capabilities);

struct remedy {
    char text[160];
};

/* Names those that it lacks, as in "run as root, or with CAP_BPF and CAP_PERFMON". */
struct remedy privileges_remedy(uint64_t capabilities);

/* Whether the kernel is locked down for confidentiality, which binds root too. */
bool lockdown_hides_kernel(void);

/* `forbidden` is what that lockdown does not allow, such as "kprobes". Returns -1. */
int fail_lockdown(const char *forbidden);
