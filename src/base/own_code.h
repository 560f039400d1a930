/*
 * Marks the time that the main thread spends in hookperf's own code while a hook is being called.
 * A crash in it is not the script's, and script/watchdog.c charges only some of it to the hook.
 */
#pragma once

#include <signal.h>
#include <stdatomic.h>

extern volatile sig_atomic_t own_code_depth;
extern volatile unsigned own_code_calls; /* but for those within another */
extern atomic_int one_off_work_depth;

/* The fences keep the compiler from moving any of the marked code out from between these two. */
static inline int own_code_enter(void)
{
    own_code_calls += !own_code_depth++;
    atomic_signal_fence(memory_order_seq_cst);
    return 0;
}

static inline void own_code_leave(const int *unused)
{
    (void)unused;
    atomic_signal_fence(memory_order_seq_cst);
    own_code_depth--;
}

/* Lasts to the end of the enclosing block. Every function that Lua can call starts with it. */
#define OWN_CODE __attribute__((cleanup(own_code_leave), unused)) int own_code_ = own_code_enter()

static inline void one_off_work_leave(const int *unused)
{
    (void)unused;
    one_off_work_depth--;
}

/* Likewise, for work whose result is kept. The hook that is first to need it pays nothing. */
#define ONE_OFF_WORK \
    __attribute__((cleanup(one_off_work_leave), unused)) int one_off_work_ = one_off_work_depth++
