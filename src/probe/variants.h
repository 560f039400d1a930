/*
 * An IFUNC is a function that the loader asks which variant is to run. The answer may differ from
 * process to process, and asking would mean running the target's code. So a probe is in all the
 * variants that the function names, of which one runs.
 */
#pragma once

#include "probe/binary.h"

/* Puts its variants in the place of each IFUNC. This needs instructions_prepare(). */
int variants_expand(struct binary *binary, entry_points *entries);

/* An IFUNC that is not among `own`, and has one of their variants too; else NULL. */
const struct function *variants_find_sharer(struct binary *binary, const entry_points *own,
                                            const entry_points *variants);

/* One variant may leave some cases to another, which is then no call of its own. */
bool variants_include(const entry_points *entries, uint64_t address);
