/*
 * Marks the time that the main thread spends in hookperf's own code while a hook is being called.
 * That time is not charged to the hook, and a crash in it is not the script's.
 */
#pragma once

#include <signal.h>

extern volatile sig_atomic_t own_code_depth;

static inline void own_code_leave(const int *unused)
{
    (void)unused;
    own_code_depth--;
}

/* Lasts to the end of the enclosing block. Every function that Lua can call starts with it. */
#define OWN_CODE __attribute__((cleanup(own_code_leave), unused)) int own_code_ = own_code_depth++
