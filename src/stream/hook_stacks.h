/*
 * What the unwinder in the kernel (lua/hookperf/kernel/compiler/unwinder.lua) and hookperf tell
 * each other. It starts with no rules. Where it lacks one, it sends a copy of the stack under a
 * provisional id. hookperf unwinds that, and teaches it the rules that it took. This is cdef text.
 */
#pragma once

#include "base/ctypes.h"

enum {
    HP_STACK_DEPTH = 127, /* of what the kernel walks by itself */
    HP_PIECE_SIZE = 2048, /* which divides a page */
    HP_REGISTER_WORDS = 34,
    /* An id has the first of these bits, and a provisional one has both. The rest is a hash. */
    HP_ID_BIT = 52,
    HP_PROVISIONAL_BIT = 51,
    /* A place is an offset in a file, with the file's number from this bit up. */
    HP_FILE_SHIFT = 40,
    HP_BLOCK_SHIFT = 4,
    /* The id of a sample's stack changes whenever this bit of the time does. */
    HP_RIDE_EPOCH_BIT = 32,
};

enum hp_stack_part {
    HP_PART_KERNEL,      /* addresses */
    HP_PART_USER,        /* a chain, as far as there were rules */
    HP_PART_WALKED,      /* the user addresses that frame pointers give */
    HP_PART_COPY,        /* the stack from its pointer up, but for what could not be read */
    HP_PART_INTERRUPTED, /* likewise the one that a signal has left for a stack of its own */
    HP_PART_RETURNS,  /* where return probes have replaced an address, and that; innermost first */
    HP_PART_RUNTIMES, /* pairs of words: those of a runtime's frames, or as below */
    HP_STACK_PARTS,
};

enum {
    HP_WALK_BEGINS = -1,  /* with the number of an attachment */
    HP_WALK_ENTERED = -2, /* with a position: see symbols/interleave.h */
};

struct __attribute__((packed)) hp_stack_piece {
    uint64_t header;
    uint64_t time;
    uint64_t sender; /* the same for all records of one stack */
    uint64_t part, offset;
    uint64_t words[];
};

enum hp_stack_flag {
    HP_STACK_HAS_COPY = 1,
    HP_STACK_IS_CUT = 2,       /* it may go on beyond the copy */
    HP_STACK_RESUMES = 4,      /* the copy follows HP_PART_USER, and lacks most registers */
    HP_STACK_IN_CALL = 8,      /* then the first address is a return address */
    HP_STACK_AT_ENTRY = 16,    /* or at a return instruction: the function has no frame */
    HP_STACK_ONLY_WALKED = 32, /* frame pointers are all that there is to go by */
    HP_STACK_OF_SAMPLE = 64,
};

/* Follows the pieces of a stack that has just been given its id. */
struct __attribute__((packed)) hp_stack_record {
    uint64_t header;
    uint64_t time;
    uint64_t sender, pieces;
    uint64_t id, pid;
    uint64_t process; /* tells apart what it runs before and after an exec */
    uint64_t flags, end;
    /* With a copy: where the rules ran out. The key is zero if they say to ask each time. */
    uint64_t address, file_key, file_offset;
    uint64_t interrupted_sp;
    uint64_t registers[HP_REGISTER_WORDS]; /* the start of a `struct pt_regs` */
};

/* See bpf/load/riders.h. */
enum hp_rider_kind {
    HP_NO_RIDER,
    HP_RIDER_ON_SAMPLES,
    HP_RIDER_ON_PROBE,
    HP_RIDER_ON_TRACEPOINT,
    HP_RIDER_KINDS,
};

struct __attribute__((packed)) hp_ride_record {
    uint64_t header;
    uint64_t time;
    uint64_t tid, kind;
    uint64_t id; /* zero if the stack could not be sent */
};

enum hp_code_kind {
    HP_CODE_IN_FILE,
    HP_CODE_GENERATED, /* one rule holds for all of it, that of offset zero */
    HP_CODE_ASKS,      /* only a copy will do */
};

/* By the kernel's key for a file, or for memory without one. */
struct hp_unwind_file {
    uint64_t number, kind;
};

enum hp_rule_flag {
    HP_RULE_ASKS = 1,
    HP_RULE_IS_ROOT = 2,
    HP_RULE_FROM_FP = 4,        /* the base is the frame pointer, and not the stack pointer */
    HP_RULE_LOADS = 8,          /* the caller's stack pointer is read from memory, */
    HP_RULE_PC_VIA_LOAD = 16,   /* and what was read is the base of the return address, */
    HP_RULE_FP_VIA_LOAD = 32,   /* or of the frame pointer */
    HP_RULE_PC_IN_LINK = 64,    /* the return address is still in its register */
    HP_RULE_KEEPS_FP = 128,     /* and so is the frame pointer */
    HP_RULE_IS_EXACT = 256,     /* its own address follows no call */
    HP_RULE_INTERRUPTS = 512,   /* nor does its caller's */
    HP_RULE_IS_GUESSED = 1024,  /* there is no unwind table */
    HP_RULE_MAY_BE_ROOT = 2048, /* and then it is one if the frame pointer is zero */
    HP_RULE_IS_STUB = 4096, /* it has saved the frame pointer only if that is the stack pointer */
};

/*
 * By twice the place, plus one for a return address. Key 0 is that of HP_STACK_AT_ENTRY. A sample
 * can fall anywhere, so a rule that holds for a whole block of places is under minus its number
 * too.
 */
struct hp_unwind_rule {
    int64_t flags;
    int64_t sp_offset, sp_addend; /* before and after the load */
    int64_t pc_offset, fp_offset;
    int64_t link_offset; /* from the base, with HP_RULE_INTERRUPTS */
};
