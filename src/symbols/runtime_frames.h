/*
 * The frames of languages' own functions. A chain has each as a made-up address, and a record of
 * the file says what that stands for. So they pass through all that handles chains, and through
 * perf.
 */
#pragma once

#include "base/intern.h"
#include "stream/mappings.h"
#include "stream/saved.h"
#include "symbols/frame.h"

/* What such an address is in. */
extern const struct dso runtime_dso;

/* A zeroed one is empty. */
struct runtime_frames {
    struct table by_address; /* of struct hp_frame */
    struct string_pool strings;
};

void runtime_frames_add(struct runtime_frames *frames, const struct frame_record *record);
/* It has no names if the record is missing. */
struct hp_frame runtime_frames_find(const struct runtime_frames *frames, uint64_t address);
void runtime_frames_free(struct runtime_frames *frames);
