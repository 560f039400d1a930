/* Between Capstone and the part of instructions.h that each architecture has its own file for. */
#pragma once

#include <capstone/capstone.h>

#include "probe/instructions.h"

/* What the instructions so far say of the registers, with a bit for each. */
struct decoder {
    csh handle;
    uint64_t summed;   /* it is the sum of two registers */
    uint64_t indexed;  /* it was loaded from an array */
    bool is_exclusive; /* an exclusive load awaits its store, which a trap would make fail */
};

/* The DWARF number of the register that Capstone's is a part of, or NO_REGISTER. */
int decoder_register(const struct decoder *decoder, unsigned capstone_register);

static inline uint64_t register_bit(int number)
{
    return number < 0 ? 0 : 1ULL << number;
}

/* A compiler adds up the target of a `switch` from a table's address and one of its entries. */
static inline enum flow decoder_flow_through(const struct decoder *decoder, int number)
{
    return decoder->summed & register_bit(number)    ? FLOW_SWITCH
           : decoder->indexed & register_bit(number) ? FLOW_INDEXED
                                                     : FLOW_INDIRECT;
}

static inline void instruction_add_move(struct instruction *instruction, struct operand to,
                                        struct operand from, unsigned size)
{
    instruction->moves[instruction->move_count++] = (struct move){to, from, size};
}

extern const cs_arch decoder_architecture;
extern const cs_mode decoder_mode;

/* Sets the flow, the target and the moves. */
void decoder_describe(struct decoder *decoder, const cs_insn *decoded,
                      struct instruction *instruction);

/* For what Capstone may be too old for: sets the flow and returns the size. Else returns zero. */
size_t decoder_guess(const uint8_t *code, size_t size, struct instruction *instruction);
