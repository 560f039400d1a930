/* The arguments of a static probe, which are operands in the assembler's own syntax. */
#pragma once

#include "probe/abi.h"

/* A register or a constant; or memory at `base` + `index` * `scale` + `symbol` + `number`. */
struct asm_operand {
    int base; /* may be NO_REGISTER. With ABI_PC_REGISTER, the symbol alone gives the address */
    int index, scale;
    unsigned shift; /* how many bits of the register lie below the value */
    int64_t number;
    bool in_memory;
    char symbol[512]; /* may be empty */
};

/* False for any other form. */
bool operand_parse(const char *text, struct asm_operand *operand);
