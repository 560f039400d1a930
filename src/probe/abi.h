/* Registers and calling conventions: all that probes need to know about the architecture. */
#pragma once

#include "base/ctypes.h"

/* Registers go by their DWARF numbers. */
#define NO_REGISTER (-1)

#if defined(__x86_64__)
#define ABI_RESULT_REGISTER 0
#define ABI_FRAME_REGISTER 6
#define ABI_STACK_REGISTER 7
#define ABI_PC_REGISTER 16
#define ABI_CALL_PUSHES 8 /* bytes: the return address */
#define ABI_RETURN_ADDRESS             \
    {                                  \
        ABI_STACK_REGISTER, .loads = 1 \
    }                          /* its place, at entry and return */
#define ABI_INSTRUCTION_SIZE 0 /* it varies */
#define ABI_MACHINE EM_X86_64
#define ABI_RELATIVE_RELOCATION R_X86_64_RELATIVE
#define ABI_CHOOSER_RELOCATION R_X86_64_IRELATIVE
#define ABI_VARIABLE_RELOCATION R_X86_64_GLOB_DAT
#define ABI_GOROUTINE_REGISTER 14
#define ABI_GO_FLOAT_REGISTERS 15
#define ABI_SYSCALL_PREFIX "__x64_"
#define ABI_SYSCALL_NUMBER_OFFSET 120 /* in struct pt_regs */
#define ABI_COMPAT_MEMBER                                                   \
    "status" /* of struct thread_info, which has this flag in a 32-bit call \
              */
#define ABI_COMPAT_FLAG 0x2
#define ABI_COMPAT_OFFSET 16                  /* of that member, for a kernel without BTF */
#define ABI_COMPAT_REGISTERS 3, 2, 1, 4, 5, 6 /* that hold its arguments */
#define ABI_COMPAT_PAIR_ALIGNMENT 1           /* of the two that hold 64 bits */
#define ABI_MODE_OFFSET 136 /* in struct pt_regs, of what tells 32-bit code: its segment */
#define ABI_MODE_MASK 0xffff
#define ABI_MODE_OF_32_BITS 0x23
#define ABI_CONTEXT_SP gregs[REG_RSP] /* in mcontext_t */
#define ABI_LIBRARY_FLAGS 0x0303      /* of an entry in ld.so.cache */
#elif defined(__aarch64__)
#define ABI_RESULT_REGISTER 0
#define ABI_FRAME_REGISTER 29
#define ABI_STACK_REGISTER 31
#define ABI_PC_REGISTER 32
#define ABI_CALL_PUSHES 0
#define ABI_RETURN_ADDRESS \
    {                      \
        .base = 30         \
    }
#define ABI_INSTRUCTION_SIZE 4
#define ABI_MACHINE EM_AARCH64
#define ABI_RELATIVE_RELOCATION R_AARCH64_RELATIVE
#define ABI_CHOOSER_RELOCATION R_AARCH64_IRELATIVE
#define ABI_VARIABLE_RELOCATION R_AARCH64_GLOB_DAT
#define ABI_GOROUTINE_REGISTER 28
#define ABI_GO_FLOAT_REGISTERS 16
#define ABI_SYSCALL_PREFIX "__arm64_"
#define ABI_SYSCALL_NUMBER_OFFSET 280
#define ABI_COMPAT_MEMBER "flags"
#define ABI_COMPAT_FLAG 0x400000
#define ABI_COMPAT_OFFSET 0
#define ABI_COMPAT_REGISTERS 0, 1, 2, 3, 4, 5
#define ABI_COMPAT_PAIR_ALIGNMENT 2
#define ABI_MODE_OFFSET 264
#define ABI_MODE_MASK 0x10
#define ABI_MODE_OF_32_BITS 0x10
#define ABI_CONTEXT_SP sp
#define ABI_LIBRARY_FLAGS 0x0a03
#endif

/* How many integer arguments are in registers on every architecture, system calls included. */
#define ABI_ARGUMENTS 6

const char *abi_register_name(int number); /* as tracefs spells it */
int abi_register_offset(int number);       /* in struct pt_regs */
int abi_register_named(const char *name);  /* or a part of it; else NO_REGISTER */
int abi_argument_register(int index);
int abi_go_register(int index); /* for arguments and results; NO_REGISTER past the last */
int abi_syscall_register(int index);
bool abi_is_argument_register(int number);

/* What decides where a value is passed. */
struct abi_value {
    size_t size;
    size_t widest_scalar;
    size_t widest_float;
    bool word_has_integer[2];
};

struct abi_place {
    int registers[2]; /* one for each word; NO_REGISTER for a floating-point one */
    bool on_stack;
    int64_t stack_offset; /* from the stack pointer at the function's entry */
    bool by_reference;    /* the place holds the value's address */
};

/* What the arguments so far have used up. */
struct abi_call {
    int integers, floats;
    size_t stack;
};

struct abi_call abi_call_returning(const struct abi_value *result);
struct abi_place abi_place_next(struct abi_call *call, const struct abi_value *argument);
