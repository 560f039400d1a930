/* Everything that depends on the processor architecture. */
#pragma once

#include "base/ctypes.h"

#if defined(__x86_64__)
#define ARCH_NAME "x86_64"
#define ARCH_BPF_TARGET "x86"
#define ARCH_UNWIND_REGISTERS 0xff0fffULL /* of enum perf_event_x86_regs: all but four segments */
#define ARCH_KERNEL_TEXT_LIMIT 0xffffffffc0000000ULL /* modules and BPF programs lie above */
#define ARCH_LEAF_REGISTERS 0
#define ARCH_BREAKPOINT_LENGTH 8 /* what the kernel wants of a breakpoint on code */
#elif defined(__aarch64__)
#define ARCH_NAME "aarch64"
#define ARCH_BPF_TARGET "arm64"
#define ARCH_UNWIND_REGISTERS 0x1ffffffffULL /* x0 to x30, sp and pc */
#define ARCH_KERNEL_TEXT_LIMIT UINT64_MAX
#define ARCH_LEAF_REGISTERS \
    (1ULL << 30) /* what it takes, beside a chain, to find a leaf's caller */
#define ARCH_BREAKPOINT_LENGTH 4
#else
#error "hookperf supports x86-64 and aarch64"
#endif

#define ARCH_MAX_REGISTERS 33

/* The registers that an unwinder follows, by their DWARF numbers. */
struct arch_registers {
    unsigned count;
    unsigned pc, sp, fp;
    unsigned link;      /* where a call leaves the return address; zero if that is the stack */
    uint64_t code_mask; /* leaves out the signature of a return address */
    uint8_t perf_number[ARCH_MAX_REGISTERS];
    /* When a signal handler returns, each is in this word from `signal_frame` above the stack's. */
    unsigned signal_frame;
    uint8_t signal_slot[ARCH_MAX_REGISTERS];
};

/* `arch` is as in `uname -m`. NULL for one that is not known. */
const struct arch_registers *arch_registers(const char *arch);

/*
 * The address of the GOT slot that the PLT entry at `address` jumps through. Zero if `code` does
 * not start such an entry. `machine` is as in an ELF header.
 */
uint64_t arch_plt_slot(unsigned machine, const uint8_t *code, size_t size, uint64_t address);

/* Where the code of a function starts, given its ELF symbol's value. */
uint64_t arch_function_start(unsigned machine, uint64_t value);
