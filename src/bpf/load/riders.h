/*
 * A rider is a program on a recorded event that unwinds the stack of each sample. What is attached
 * only passes on to a slot, which lua/hookperf/kernel/live/riders.lua fills when there is need:
 * an event that has been inherited cannot be given a program later.
 */
#pragma once

#include "capture/sampler.h"

struct rider {
    const struct sampler *sampler;
    int program_fd;
    int runs_fd; /* zero unless it has to run for each occurrence of its event */
};

/* A zeroed one is empty. */
struct riders {
    int slots[HP_RIDER_KINDS]; /* zero for those that no event has */
    ARRAY(struct rider) list;
    bool have_started; /* some slot is filled */
};

int riders_program_type(enum hp_rider_kind kind);
/* Fills the slot, before or after its samplers have been added. */
int riders_start(struct riders *riders, enum hp_rider_kind kind, int program);
/* The program for that sampler, which `riders` keeps. */
int riders_add(struct riders *riders, enum hp_rider_kind kind, const struct sampler *sampler);
/* For events that have stopped: how many samples the kernel has dropped, by skipping a rider. */
uint64_t riders_count_skips(const struct riders *riders);
void riders_free(struct riders *riders);
