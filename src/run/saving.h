/*
 * The saved runs of kernel hooks, on their way into a file and out of one. A saved event travels
 * among the calls of a batch: live only to be written, and in a replay for Lua to run it again.
 */
#pragma once

#include "run/state.h"

/* Writes the saved events among the batch's calls before `end`. */
void saving_commit(struct hp_run *run, int end);
/* The same up to a raw time. An event follows the calls that it has made, and has their time. */
void saving_commit_until(struct hp_run *run, uint64_t time);

/* Takes a file's record of notes, of a stack or of a loss. */
void saving_take(struct hp_run *run, const struct record *record);
/*
 * Newer kernels copy a system call's paths and buffers into its samples. This zeroes those in the
 * batch, except in the events that -e has asked for.
 */
void saving_blank_copies(struct hp_run *run);
