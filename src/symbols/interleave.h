/* Puts the frames that a runtime's walk has found among the native ones. */
#pragma once

#include "stream/chain.h"
#include "symbols/symbolizer.h"

/*
 * `chain` has a position after each native address whose stack pointer is known. `walked` has a
 * runtime's frames, innermost first, and a position after each group of them: an address in the
 * native frame that runs the group, or that of its function, or zero for the next frames in
 * `interpreter`.
 */
void interleave(struct symbolizer *symbolizer, const struct space *space,
                const struct dso *interpreter, struct chain walked, struct buffer *chain);
/* Comes after the last of those. */
void interleave_finish(struct buffer *chain);
