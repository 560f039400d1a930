/*
 * After a trap, the kernel emulates a few kinds of instruction and steps over all others, which
 * takes a second trap: in a virtual machine, fifteen times as long. A shortcut is an emulated
 * instruction that each call of a function reaches exactly once, right after its entry.
 */
#pragma once

#include "probe/binary.h"

struct shortcut {
    unsigned distance;    /* from the entry; zero if there is none, or no need of one */
    unsigned stack_depth; /* how far the stack pointer has fallen by then */
    uint64_t changed;     /* a bit for each other register that may have changed. No memory has */
};

struct shortcut shortcut_find(struct binary *binary, uint64_t entry);
