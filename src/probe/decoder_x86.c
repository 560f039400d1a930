#include "probe/decoder.h"

#if defined(__x86_64__)

#define NOTRACK X86_PREFIX_DS
#define VEX2 0xc5
#define VEX3 0xc4
#define EVEX 0x62
#define VZEROUPPER 0x77
#define REX 0x40
#define RDPKRU 0xee
#define WRPKRU 0xef
#define RDSSP 0x1ec8 /* the opcode, and ModRM without its register */
#define INCSSP 0xaee8
#define CALL 0xe8
#define JUMP 0xe9
#define SHORT_JUMP 0xeb
#define SHORT_BRANCH 0x70 /* these two have a condition in their low four bits */
#define BRANCH 0x80
#define ESCAPE 0x0f
#define FIRST_LOOP 0xe0
#define LAST_LOOP 0xe3
#define PUSH 0x50 /* with a register in its low three bits */
#define REX_B 0x41
#define ENDBR64 "\xf3\x0f\x1e\xfa"

const cs_arch decoder_architecture = CS_ARCH_X86;
const cs_mode decoder_mode = CS_MODE_64;

static const struct operand unknown = {.base = NO_REGISTER};

static bool is_in_group(const cs_insn *decoded, uint8_t group)
{
    return memchr(decoded->detail->groups, group, decoded->detail->groups_count);
}

static bool is_indexed(const cs_x86_op *operand)
{
    return operand->type == X86_OP_MEM && operand->mem.index != X86_REG_INVALID;
}

static bool is_high_byte(x86_reg name)
{
    return name == X86_REG_AH || name == X86_REG_BH || name == X86_REG_CH || name == X86_REG_DH;
}

static struct operand operand_of(const struct decoder *decoder, const cs_x86_op *operand)
{
    if (operand->type == X86_OP_REG && !is_high_byte(operand->reg))
        return (struct operand){.base = decoder_register(decoder, operand->reg)};
    if (operand->type == X86_OP_MEM && !is_indexed(operand) && !operand->mem.segment)
        return (struct operand){decoder_register(decoder, operand->mem.base), operand->mem.disp,
                                .in_memory = true};
    return unknown;
}

/* Zero unless the operand is memory at an address that is fixed, but for an index. */
static uint64_t fixed_address(const cs_insn *decoded, const cs_x86_op *operand)
{
    if (operand->type != X86_OP_MEM || operand->mem.segment == X86_REG_FS ||
        operand->mem.segment == X86_REG_GS)
        return 0;
    if (operand->mem.base == X86_REG_RIP)
        return decoded->address + decoded->size + operand->mem.disp;
    return operand->mem.base == X86_REG_INVALID ? operand->mem.disp : 0;
}

static void describe_jump(const struct decoder *decoder, const cs_insn *decoded,
                          struct instruction *instruction)
{
    const cs_x86_op *operand = &decoded->detail->x86.operands[0];

    instruction->pointer = fixed_address(decoded, operand);
    if (operand->type == X86_OP_IMM) {
        instruction->flow = decoded->id == X86_INS_JMP ? FLOW_JUMP : FLOW_BRANCH;
        instruction->target = operand->imm;
    } else if (decoded->bytes[0] == NOTRACK) {
        instruction->flow = FLOW_SWITCH;
    } else if (operand->type == X86_OP_REG) {
        instruction->flow = decoder_flow_through(decoder, decoder_register(decoder, operand->reg));
    } else {
        instruction->flow = is_indexed(operand) ? FLOW_INDEXED : FLOW_INDIRECT;
    }
}

static void describe_call(const cs_insn *decoded, struct instruction *instruction)
{
    const cs_x86_op *operand = &decoded->detail->x86.operands[0];

    instruction->flow = FLOW_CALL;
    instruction->target = operand->type == X86_OP_IMM ? operand->imm : 0;
    instruction->pointer = is_indexed(operand) ? 0 : fixed_address(decoded, operand);
}

static void describe_moves(struct decoder *decoder, const cs_insn *decoded,
                           struct instruction *instruction)
{
    const cs_x86_op *first = &decoded->detail->x86.operands[0], *second = first + 1;
    struct operand to = operand_of(decoder, first), from = operand_of(decoder, second);
    const struct operand stack = {.base = ABI_STACK_REGISTER};
    unsigned id = decoded->id, size = first->size;

    if (id == X86_INS_PUSH) {
        instruction_add_move(instruction, (struct operand){stack.base, -8, true}, to, 8);
        instruction_add_move(instruction, stack, (struct operand){stack.base, -8, false}, 8);
        return;
    }
    if (id == X86_INS_MOV || id == X86_INS_MOVZX || id == X86_INS_MOVSX || id == X86_INS_MOVSXD) {
        size = MIN(size, second->size);
        if (first->type == X86_OP_REG)
            instruction->constant =
                second->type == X86_OP_IMM ? (uint64_t)second->imm : fixed_address(decoded, second);
        decoder->indexed |= is_indexed(second) ? instruction->written : 0;
    } else if (id == X86_INS_LEA) {
        from.in_memory = false;
        instruction->pointer = fixed_address(decoded, second);
        decoder->summed |= is_indexed(second) ? instruction->written : 0;
    } else if ((id == X86_INS_ADD || id == X86_INS_SUB) && second->type == X86_OP_IMM) {
        from = to.in_memory ? unknown : to;
        from.offset = id == X86_INS_ADD ? second->imm : -second->imm;
    } else if (id == X86_INS_AND && size == 1 && second->type == X86_OP_IMM && second->imm == 1) {
        from = to; /* how LLVM widens a bool */
    } else {
        decoder->summed |= id == X86_INS_ADD ? instruction->written : 0;
        from = unknown;
    }
    if (to.in_memory || (to.base != NO_REGISTER && from.base != NO_REGISTER))
        instruction_add_move(instruction, to, from, size);
}

/* Compilers clear a register by combining it with itself, and align the stack by pushing any. */
static bool ignores_operands(const cs_insn *decoded)
{
    const cs_x86_op *first = &decoded->detail->x86.operands[0], *second = first + 1;
    unsigned id = decoded->id;

    return id == X86_INS_PUSH || id == X86_INS_NOP ||
           ((id == X86_INS_XOR || id == X86_INS_SUB || id == X86_INS_SBB) &&
            first->type == X86_OP_REG && second->type == X86_OP_REG && first->reg == second->reg);
}

/* The kernel refuses `lock`, and the segments that mean nothing, as in `notrack`. */
static bool has_refused_prefix(const cs_insn *decoded)
{
    const uint8_t *prefix = decoded->detail->x86.prefix;

    return decoded->bytes[0] == X86_PREFIX_LOCK || prefix[0] == X86_PREFIX_LOCK ||
           (prefix[1] && prefix[1] != X86_PREFIX_FS && prefix[1] != X86_PREFIX_GS);
}

static bool is_far_jump(const uint8_t *code, size_t size)
{
    return *code == CALL || *code == JUMP ||
           (*code == ESCAPE && size > 1 && (code[1] & ~15) == BRANCH);
}

/* A `nop` is left out: it may be a static probe, and one place can have only one semaphore. */
static bool is_emulated(const cs_insn *decoded)
{
    const uint8_t *code = decoded->bytes;

    return is_far_jump(code, decoded->size) || *code == SHORT_JUMP ||
           (*code & ~15) == SHORT_BRANCH || (code[*code == REX_B] & ~7) == PUSH;
}

/* The program's own variables, and the thread's. */
static bool is_surely_mapped(const x86_op_mem *memory)
{
    if (memory->index != X86_REG_INVALID)
        return false;
    if (memory->segment != X86_REG_INVALID)
        return memory->segment == X86_REG_FS && memory->base == X86_REG_INVALID;
    return memory->base == X86_REG_RIP;
}

static bool only_computes(unsigned id)
{
    static const unsigned ids[] = {
        X86_INS_MOV, X86_INS_MOVABS, X86_INS_MOVZX,  X86_INS_MOVSX,  X86_INS_MOVSXD, X86_INS_LEA,
        X86_INS_ADD, X86_INS_SUB,    X86_INS_AND,    X86_INS_OR,     X86_INS_XOR,    X86_INS_TEST,
        X86_INS_CMP, X86_INS_SHL,    X86_INS_SHR,    X86_INS_SAR,    X86_INS_NOT,    X86_INS_NEG,
        X86_INS_INC, X86_INS_DEC,    X86_INS_CMOVE,  X86_INS_CMOVNE, X86_INS_SETE,   X86_INS_SETNE,
        X86_INS_BT,  X86_INS_PXOR,   X86_INS_MOVAPD, X86_INS_MOVAPS, X86_INS_MOVQ,   X86_INS_MOVD,
    };

    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        if (ids[i] == id)
            return true;
    }
    return false;
}

static bool is_harmless(const struct decoder *decoder, const cs_insn *decoded,
                        struct instruction *instruction)
{
    const cs_x86 *detail = &decoded->detail->x86;
    unsigned id = decoded->id;
    bool only_reads = id == X86_INS_TEST || id == X86_INS_CMP || id == X86_INS_BT;

    /* Any kernel emulates the short `nop`. */
    if (id == X86_INS_NOP || memcmp(decoded->bytes, ENDBR64, strlen(ENDBR64)) == 0)
        return decoded->size > 1;
    if (!only_computes(id) || instruction->takes_no_trap)
        return false;
    for (int i = 0; i < detail->op_count; i++) {
        const cs_x86_op *operand = &detail->operands[i];
        bool is_result = i == 0 && !only_reads;

        if (operand->type == X86_OP_MEM && id != X86_INS_LEA &&
            (is_result || id == X86_INS_BT || operand->size > 8 ||
             !is_surely_mapped(&operand->mem)))
            return false;
        if (operand->type != X86_OP_REG)
            continue;

        int number = decoder_register(decoder, operand->reg);
        if (number == NO_REGISTER && (operand->reg < X86_REG_XMM0 || operand->reg > X86_REG_XMM15))
            return false;
        instruction->written |= is_result ? register_bit(number) : 0;
    }
    return true;
}

void decoder_describe(struct decoder *decoder, const cs_insn *decoded,
                      struct instruction *instruction)
{
    unsigned id = decoded->id;

    instruction->takes_no_trap = has_refused_prefix(decoded);
    instruction->is_emulated = is_emulated(decoded);
    instruction->is_harmless = is_harmless(decoder, decoded, instruction);
    if (ignores_operands(decoded))
        instruction->read = 0;
    if (id == X86_INS_RET)
        instruction->flow = FLOW_RETURN;
    else if (id == X86_INS_NOP || id == X86_INS_INT3)
        instruction->flow = FLOW_PADDING;
    else if (id == X86_INS_UD2 || id == X86_INS_HLT)
        instruction->flow = FLOW_TRAP;
    else if (is_in_group(decoded, CS_GRP_JUMP))
        describe_jump(decoder, decoded, instruction);
    else if (id == X86_INS_CALL)
        describe_call(decoded, instruction);
    else
        describe_moves(decoder, decoded, instruction);
}

uint64_t instruction_seeming_target(const uint8_t *code, size_t size, uint64_t address, bool is_far)
{
    bool is_short = *code == SHORT_JUMP || (*code & ~15) == SHORT_BRANCH ||
                    (*code >= FIRST_LOOP && *code <= LAST_LOOP);
    size_t opcode_size = *code == ESCAPE ? 2 : 1;
    int32_t distance;

    if (!is_far)
        return is_short && size >= 2 ? address + 2 + (int8_t)code[1] : 0;
    if (!is_far_jump(code, size) || size < opcode_size + sizeof(distance))
        return 0;
    memcpy(&distance, code + opcode_size, sizeof(distance));
    return address + opcode_size + sizeof(distance) + distance;
}

size_t instructions_skip_to_far_jump(const uint8_t *code, size_t size)
{
    size_t at = 0;

    while (at < size && !is_far_jump(code + at, size - at))
        at++;
    return at;
}

bool instruction_seems_to_reach(const uint8_t *code, size_t size, uint64_t address, uint64_t target)
{
    return (*code == CALL || *code == JUMP || *code == SHORT_JUMP) &&
           instruction_seeming_target(code, size, address, *code != SHORT_JUMP) == target;
}

/* Of the ModRM byte, and the SIB byte and the displacement that it brings. */
static size_t addressing_size(uint8_t modrm, uint8_t next)
{
    unsigned mode = modrm >> 6;
    bool has_sib = mode != 3 && (modrm & 7) == 4;
    bool is_absolute = mode == 0 && ((has_sib ? next : modrm) & 7) == 5;

    return 1 + has_sib + (mode == 1 ? 1 : mode == 2 || is_absolute ? 4 : 0);
}

/* Of the instructions for protection keys and the shadow stack; else zero. */
static size_t protection_size(const uint8_t *bytes)
{
    if (memcmp(bytes, "\x0f\x01", 2) == 0)
        return bytes[2] == RDPKRU || bytes[2] == WRPKRU ? 3 : 0;

    const uint8_t *rest = bytes + 1 + (bytes[1] >> 4 == REX >> 4);
    unsigned form = rest[1] << 8 | (rest[2] & ~7);
    return *bytes == X86_PREFIX_REP && *rest == 0x0f && (form == RDSSP || form == INCSSP)
               ? rest + 3 - bytes
               : 0;
}

/* Vector instructions are added faster than Capstone learns them, but their sizes are regular. */
size_t decoder_guess(const uint8_t *code, size_t size, struct instruction *instruction)
{
    static const uint8_t with_immediate[] = {0x70, 0x71, 0x72, 0x73, 0xc2, 0xc4, 0xc5, 0xc6};
    uint8_t bytes[8] = {0};

    memcpy(bytes, code, MIN(size, sizeof(bytes)));
    if (*bytes != VEX2 && *bytes != VEX3 && *bytes != EVEX)
        return protection_size(bytes) <= size ? protection_size(bytes) : 0;

    size_t prefix = *bytes == VEX2 ? 2 : *bytes == VEX3 ? 3 : 4;
    unsigned map = *bytes == VEX2 ? 1 : bytes[1] & (*bytes == VEX3 ? 31 : 7);
    uint8_t opcode = bytes[prefix];
    bool has_immediate =
        map == 3 || (map == 1 && memchr(with_immediate, opcode, sizeof(with_immediate)));
    size_t length = prefix + 1 + has_immediate;

    if (map != 1 || opcode != VZEROUPPER)
        length += addressing_size(bytes[prefix + 1], bytes[prefix + 2]);
    instruction->flow = FLOW_NEXT;
    /* The other maps hold general instructions, whose immediates vary. */
    return length <= size && map != 0 && map != 4 && map < 7 ? length : 0;
}

#endif
