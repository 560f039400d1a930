/*
 * Unoptimized code is described as it is once the function has stored its arguments in its frame.
 * This follows those first instructions, to tell where the stored values were at the entry.
 */
#pragma once

#include "probe/binary.h"
#include "probe/fetch.h"

struct prologue;

/* The frame is complete at `end`. Code that cannot be read makes an empty prologue. */
struct prologue *prologue_read(struct binary *binary, uint64_t entry, uint64_t end);
void prologue_free(struct prologue *prologue);

/* Positions are relative to the stack pointer at the entry. This gives where a register points. */
bool prologue_position(const struct prologue *prologue, int base, int64_t *position);

/* Where the value was that the prologue has moved into the register; false if it has moved none. */
bool prologue_origin(const struct prologue *prologue, int number, struct place *origin);
/* Whether it stores a register there before the frame is complete. */
bool prologue_fills(const struct prologue *prologue, int64_t position);

/* Adds pieces for what is known of the `size` bytes at a position, which are those at `offset`. */
void prologue_add_pieces(const struct prologue *prologue, int64_t position, unsigned offset,
                         unsigned size, struct variable *variable);
