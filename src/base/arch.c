#include "base/arch.h"

#include <elf.h>
#include <string.h>

#include "base/memory.h"

#define IN_ORDER                                                                                  \
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, \
        26, 27, 28, 29, 30, 31, 32

const struct arch_registers *arch_registers(const char *arch)
{
    static const struct arch_registers x86_64 = {
        .count = 17,
        .pc = 16,
        .sp = 7,
        .fp = 6,
        .code_mask = UINT64_MAX,
        .perf_number = {0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8},
        .signal_frame = 40,
        .signal_slot = {13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16},
    };
    static const struct arch_registers aarch64 = {
        .count = 33,
        .pc = 32,
        .sp = 31,
        .fp = 29,
        .link = 30,
        .code_mask = (1ULL << 48) - 1,
        .perf_number = {IN_ORDER},
        .signal_frame = 312,
        .signal_slot = {IN_ORDER},
    };

    if (strcmp(arch, "x86_64") == 0)
        return &x86_64;
    return strcmp(arch, "aarch64") == 0 ? &aarch64 : NULL;
}

/* [endbr64] [bnd] jmp *slot(%rip) */
static uint64_t x86_64_plt_slot(const uint8_t code[static 16], uint64_t address)
{
    size_t at = memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0;
    int32_t distance;

    at += code[at] == 0xf2;
    if (code[at] != 0xff || code[at + 1] != 0x25)
        return 0;
    memcpy(&distance, code + at + 2, sizeof(distance));
    return address + at + 2 + sizeof(distance) + distance;
}

/* [bti c] adrp x16, page; ldr x17, [x16, offset] */
static uint64_t aarch64_plt_slot(const uint8_t code[static 16], uint64_t address)
{
    uint32_t words[3];

    memcpy(words, code, sizeof(words));

    size_t at = words[0] == 0xd503245f;
    uint32_t adrp = words[at];
    uint32_t ldr = words[at + 1];

    if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
        return 0;

    uint64_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
    pages -= (pages & 1 << 20) << 1; /* the sign */
    return (((address + at * sizeof(*words)) >> 12) + pages) * 4096 + (ldr >> 10 & 0xfff) * 8ULL;
}

uint64_t arch_plt_slot(unsigned machine, const uint8_t *code, size_t size, uint64_t address)
{
    uint8_t padded[16] = {0};

    memcpy(padded, code, MIN(size, sizeof(padded)));
    if (machine == EM_X86_64)
        return x86_64_plt_slot(padded, address);
    return machine == EM_AARCH64 ? aarch64_plt_slot(padded, address) : 0;
}

uint64_t arch_function_start(unsigned machine, uint64_t value)
{
    return machine == EM_ARM ? value & ~1ULL : value; /* the low bit means Thumb code */
}
