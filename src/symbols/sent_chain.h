/* The chain of a stack that the kernel's unwinder has sent. */
#pragma once

#include "stream/sent_stacks.h"
#include "symbols/unwind.h"

/*
 * Fills `chain` as unwind() does. Where the kernel has sent a copy, this unwinds it. `offsets` says
 * where a `struct pt_regs` has each register, by its DWARF number. For `stepped`, see unwind.h.
 */
void sent_chain(struct symbolizer *symbolizer, const struct space *space,
                const struct sent_stack *sent, int (*offsets)(int number), struct buffer *chain,
                stepped_frames *stepped);
