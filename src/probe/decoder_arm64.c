#include "probe/decoder.h"

#include "base/text.h"

#if defined(__aarch64__)

/* Instructions that authenticate a pointer first, less the bits that choose the key or a register.
 */
#define RETAA 0xd65f0bff
#define BRAA 0xd61f0800
#define BLRAA 0xd63f0800
#define KEY_BIT 0x400
#define BRANCH_OPERAND_BITS 0x010007ff

/* B and BL, which differ in their highest bit. */
#define BRANCH 0x14000000
#define LINK_BIT 0x80000000
#define DISTANCE_BITS 0x03ffffff

const cs_arch decoder_architecture = CS_ARCH_ARM64;
const cs_mode decoder_mode = CS_MODE_ARM;

static const struct operand unknown = {.base = NO_REGISTER};

/* Of what a load or a store moves for each register. Zero for any other instruction. */
static unsigned transfer_size(const cs_insn *decoded, bool *is_load)
{
    const char *name = decoded->mnemonic;
    const char *letters = "bhsdqwx";
    const char *kind = strchr(letters, decoded->op_str[0]);
    unsigned size = kind && *kind ? (unsigned[]){1, 2, 4, 8, 16, 4, 8}[kind - letters] : 0;
    char last = name[strlen(name) - 1];

    *is_load = *name == 'l';
    if (strncmp(name, *is_load ? "ld" : "st", 2) != 0 || !name[2] || !strchr("rup", name[2]))
        return 0;
    return last == 'b' ? 1 : last == 'h' ? 2 : last == 'w' ? 4 : size;
}

static void describe_transfer(struct decoder *decoder, const cs_arm64 *detail, unsigned size,
                              bool is_load, struct instruction *instruction)
{
    int count = detail->operands[1].type == ARM64_OP_REG ? 2 : 1;
    const cs_arm64_op *memory = &detail->operands[count];

    if (memory->type != ARM64_OP_MEM || memory->mem.index != ARM64_REG_INVALID) {
        decoder->indexed |= is_load ? instruction->written : 0;
        return;
    }

    int base = decoder_register(decoder, memory->mem.base);
    for (int i = 0; i < count; i++) {
        struct operand value = {.base = decoder_register(decoder, detail->operands[i].reg)};
        struct operand slot = {base, memory->mem.disp + (int64_t)i * size, .in_memory = true};

        /* A pair's second load does not go through a register that its first has changed. */
        if (is_load && i && instruction->moves[0].to.base == base)
            slot = unknown;
        instruction_add_move(instruction, is_load ? value : slot, is_load ? slot : value, size);
    }

    int64_t step = detail->op_count > count + 1 ? memory[1].imm : memory->mem.disp;
    if (detail->writeback)
        instruction_add_move(instruction, (struct operand){.base = base},
                             (struct operand){base, step, false}, sizeof(uint64_t));
}

static void describe_moves(struct decoder *decoder, const cs_insn *decoded,
                           struct instruction *instruction)
{
    const cs_arm64 *detail = &decoded->detail->arm64;
    const cs_arm64_op *last = &detail->operands[MAX(detail->op_count, 1) - 1];
    unsigned id = decoded->id;
    bool is_load;
    unsigned size = transfer_size(decoded, &is_load);

    if (size) {
        describe_transfer(decoder, detail, size, is_load, instruction);
        return;
    }
    if (detail->op_count < 2 || detail->operands[1].type != ARM64_OP_REG)
        return;

    struct operand to = {.base = decoder_register(decoder, detail->operands[0].reg)};
    struct operand from = {.base = decoder_register(decoder, detail->operands[1].reg)};
    size = *decoded->op_str == 'w' ? 4 : 8;
    if ((id == ARM64_INS_ADD || id == ARM64_INS_SUB) && last->type == ARM64_OP_IMM) {
        from.offset = (id == ARM64_INS_ADD ? 1 : -1) * (last->imm << last->shift.value);
        instruction_add_move(instruction, to, from, size);
    } else if (id == ARM64_INS_AND && last->type == ARM64_OP_IMM && last->imm == 1) {
        instruction_add_move(instruction, to, from, 1); /* how LLVM widens a bool */
    } else if (id == ARM64_INS_MOV) {
        instruction_add_move(instruction, to, from, size);
    } else if (id == ARM64_INS_ADD) {
        decoder->summed |= register_bit(to.base);
    }
}

static void follow_exclusives(struct decoder *decoder, const char *name,
                              struct instruction *instruction)
{
    decoder->is_exclusive |= starts_with(name, "ldx") || starts_with(name, "ldax");
    instruction->takes_no_trap = decoder->is_exclusive && strcmp(name, "ret") != 0;
    if (starts_with(name, "stx") || starts_with(name, "stlx") || !instruction->takes_no_trap)
        decoder->is_exclusive = false;
}

void decoder_describe(struct decoder *decoder, const cs_insn *decoded,
                      struct instruction *instruction)
{
    const cs_arm64 *detail = &decoded->detail->arm64;
    const cs_arm64_op *last = &detail->operands[MAX(detail->op_count, 1) - 1];

    follow_exclusives(decoder, decoded->mnemonic, instruction);
    switch (decoded->id) {
    case ARM64_INS_RET:
        instruction->flow = FLOW_RETURN;
        break;
    case ARM64_INS_NOP:
        instruction->flow = FLOW_PADDING;
        break;
    case ARM64_INS_ADR:
    case ARM64_INS_ADRP:
        instruction->constant = last->imm;
        instruction->is_page = decoded->id == ARM64_INS_ADRP;
        break;
    case ARM64_INS_BRK:
        instruction->flow = FLOW_TRAP;
        break;
    case ARM64_INS_BL:
    case ARM64_INS_BLR:
        instruction->flow = FLOW_CALL;
        instruction->target = last->type == ARM64_OP_IMM ? last->imm : 0;
        break;
    case ARM64_INS_BR:
        instruction->flow = decoder_flow_through(decoder, decoder_register(decoder, last->reg));
        break;
    case ARM64_INS_B:
    case ARM64_INS_CBZ:
    case ARM64_INS_CBNZ:
    case ARM64_INS_TBZ:
    case ARM64_INS_TBNZ:
        instruction->flow = strcmp(decoded->mnemonic, "b") == 0 ? FLOW_JUMP : FLOW_BRANCH;
        instruction->target = last->imm;
        break;
    default:
        describe_moves(decoder, decoded, instruction);
    }
}

/* No instruction is marked as emulated, so no probe moves, and nobody asks for these two. */
uint64_t instruction_seeming_target(const uint8_t *code, size_t size, uint64_t address, bool is_far)
{
    (void)code, (void)size, (void)address, (void)is_far;
    return 0;
}

size_t instructions_skip_to_far_jump(const uint8_t *code, size_t size)
{
    (void)code;
    return size;
}

bool instruction_seems_to_reach(const uint8_t *code, size_t size, uint64_t address, uint64_t target)
{
    uint32_t word = 0;

    memcpy(&word, code, MIN(size, sizeof(word)));
    return (word & ~LINK_BIT) == (BRANCH | ((target - address) / sizeof(word) & DISTANCE_BITS));
}

size_t decoder_guess(const uint8_t *code, size_t size, struct instruction *instruction)
{
    uint32_t word = 0;

    memcpy(&word, code, MIN(size, sizeof(word)));
    if ((word & ~KEY_BIT) == RETAA)
        instruction->flow = FLOW_RETURN;
    else if ((word & ~BRANCH_OPERAND_BITS) == BRAA)
        instruction->flow = FLOW_INDIRECT;
    else if ((word & ~BRANCH_OPERAND_BITS) == BLRAA)
        instruction->flow = FLOW_CALL;
    else if (word == 0)
        instruction->flow = FLOW_PADDING;
    else
        return 0;
    return size < sizeof(word) ? 0 : sizeof(word);
}

#endif
