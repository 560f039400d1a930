/* Programs in SEC("perfhook:POINT"), which attach to nothing and are run once, by hookperf. */
#pragma once

#include <bpf/libbpf.h>

#include "base/ctypes.h"

/* struct hp_record_end of <hookperf.bpf.h>. Compiled objects depend on the order. */
struct perfhook_result {
    uint64_t samples, dropped, lost, skipped, duration;
    int64_t exit_status;
};

/* Before loading. Fails on a point that programs cannot hook. */
int perfhooks_prepare(struct bpf_object *object);

/* Fails if a program returns anything but zero. */
int perfhooks_run_start(const struct bpf_object *object);
int perfhooks_run_end(const struct bpf_object *object, const struct perfhook_result *result);
