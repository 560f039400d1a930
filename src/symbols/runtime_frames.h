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
    struct table by_content; /* the same, of those that have not come from a file */
    struct string_pool strings;
};

void runtime_frames_free(struct runtime_frames *frames);

/* The address for a frame with those names, that line and those flags. */
uint64_t runtime_frames_intern(struct runtime_frames *frames, const struct hp_frame *frame);
void runtime_frames_read(struct runtime_frames *frames, const struct frame_record *record);
/* It has no names if the record is missing. */
struct hp_frame runtime_frames_find(const struct runtime_frames *frames, uint64_t address);

/* Appends a record for each frame that `records` have and a file lacks. `held` is that file's. */
void runtime_frames_supply(const struct runtime_frames *frames, const void *records, size_t size,
                           struct table *held, struct buffer *out);
