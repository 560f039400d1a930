/* Code cannot be decoded backwards, and a disassembler may be missing, so this goes by patterns. */
#include "threads/calls.h"

#include <elf.h>

#include "base/arch.h"

#define SEARCHED_CODE 2048
#define PLT_ENTRY 16

#if defined(__x86_64__)

#define MACHINE EM_X86_64
#define ALIGNMENT 1
#define LONGEST_CALL 7 /* without its prefixes */

enum {
    CALL = 0xe8,
    JUMP = 0xe9,
    SHORT_JUMP = 0xeb,
    INDIRECT = 0xff,
};

/* The target of a direct call or jump whose bytes come just before `end`; else zero. */
static uint64_t branch_before(const uint8_t *end, uint64_t address, bool *is_call)
{
    int32_t distance;

    memcpy(&distance, end - sizeof(distance), sizeof(distance));
    *is_call = end[-5] == CALL;
    if (*is_call || end[-5] == JUMP)
        return address + distance;
    return end[-2] == SHORT_JUMP ? address + (int8_t)end[-1] : 0;
}

static bool is_after_indirect_call(const uint8_t *end)
{
    for (int size = 2; size <= LONGEST_CALL; size++) {
        unsigned modrm = end[1 - size], mode = modrm >> 6, base = modrm & 7;
        bool has_sib = mode != 3 && base == 4;
        int displacement = mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0;
        bool is_table = mode == 0 && has_sib && size == LONGEST_CALL; /* *table(,%rax,8) */

        if (end[-size] == INDIRECT && (modrm >> 3 & 7) == 2 &&
            (size == 2 + has_sib + displacement || is_table))
            return true;
    }
    return false;
}

#else

#define MACHINE EM_AARCH64
#define ALIGNMENT 4
#define LONGEST_CALL 4

static uint32_t word_before(const uint8_t *end)
{
    return ((const loose_u32 *)end)[-1];
}

/* b and bl. */
static uint64_t branch_before(const uint8_t *end, uint64_t address, bool *is_call)
{
    uint32_t word = word_before(end);
    int64_t words = (int32_t)(word << 6) >> 6;

    *is_call = word >> 26 == 0x25;
    return *is_call || word >> 26 == 0x05 ? address + (words - 1) * sizeof(word) : 0;
}

/* blr, with or without pointer authentication. */
static bool is_after_indirect_call(const uint8_t *end)
{
    return (word_before(end) & 0xfefff000) == 0xd63f0000;
}

#endif

static uint64_t past_plt(const struct glimpse *glimpse, uint64_t target)
{
    uint8_t code[PLT_ENTRY];
    size_t size = glimpse_read(glimpse, target, code, sizeof(code));
    uint64_t slot = arch_plt_slot(MACHINE, code, size, target);

    if (slot)
        glimpse_read(glimpse, slot, &target, sizeof(target));
    return size ? target : 0;
}

struct call call_before(const struct glimpse *glimpse, uint64_t return_address)
{
    uint8_t code[LONGEST_CALL];
    bool is_call;

    if (return_address % ALIGNMENT ||
        glimpse_read(glimpse, return_address - sizeof(code), code, sizeof(code)) < sizeof(code))
        return (struct call){0};

    uint64_t target = branch_before(code + sizeof(code), return_address, &is_call);
    target = is_call ? past_plt(glimpse, target) : 0;
    return (struct call){target || is_after_indirect_call(code + sizeof(code)), target};
}

uint64_t call_find(const struct glimpse *glimpse, uint64_t start, uint64_t target, bool is_call)
{
    /* The zeros before the code are no instruction's first bytes. */
    uint8_t bytes[LONGEST_CALL + SEARCHED_CODE] = {0}, *code = bytes + LONGEST_CALL;
    size_t size = glimpse_read(glimpse, start, code, SEARCHED_CODE);
    bool links;

    for (size_t end = ALIGNMENT; end <= size; end += ALIGNMENT) {
        uint64_t found = branch_before(code + end, start + end, &links);

        if (found && links == is_call && (found == target || past_plt(glimpse, found) == target))
            return start + end;
    }
    return 0;
}
