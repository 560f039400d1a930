/*
 * The hook points. The C enum, the Lua registry and `hookperf list points` all come from this
 * list. This header is also ffi.cdef text.
 */
#pragma once

#include "base/ctypes.h"

/* X(ID, name, argument, breakable, summary). lua/hookperf/runtime/arguments.lua builds each
 * argument. */
#define HP_POINTS(X)                                                                    \
    X(RECORD_START, record_start, run, true, "before any event; false cancels the run") \
    X(FILTER, filter, sample, true, "each sample; false drops it")                      \
    X(SAMPLE, sample, sample, false, "each sample that the filters keep")               \
    X(FORK, fork, task, false, "a new process or thread")                               \
    X(EXEC, exec, task, false, "a process runs another program")                        \
    X(EXIT, exit, task, false, "a thread ends")                                         \
    X(SWITCH, switch, switch, false, "a task leaves or enters a CPU")                   \
    X(BLOCKED, blocked, blocked, false, "a thread was already blocked at the start")    \
    X(LOST, lost, loss, false, "samples that hooks will never see")                     \
    X(SNAPSHOT, snapshot, file, false, "a snapshot or a rotated file is complete")      \
    X(FAULT, fault, fault, false, "another hook was disabled")                          \
    X(STATUS, status, counts, false, "SIGUSR1 asks for what there is so far")           \
    X(RECORD_END, record_end, result, false, "after the file is finished")              \
    X(TEST, test, none, false, "fired by `hookperf doctor`")

#define HP_POINT_ID(id, name, argument, breakable, summary) HP_POINT_##id,

enum hp_point {
    HP_POINTS(HP_POINT_ID) HP_POINT_COUNT
};

struct hp_point_info {
    const char *name;
    const char *argument;
    bool breakable;
    const char *summary;
};

extern const struct hp_point_info hp_points[HP_POINT_COUNT];

struct hp_task_event {
    int32_t pid, tid, ppid; /* -1 when unknown */
    const char *comm;       /* NULL when unknown */
};

struct hp_switch_event {
    int32_t pid, tid, cpu;
    bool out, preempt;
    const char *comm; /* NULL when unknown */
};

struct hp_blocked_event {
    int32_t pid, tid, kernel_tid; /* -1 when unknown */
    uint32_t stack_id;            /* zero when it has none */
    uint64_t futex;               /* likewise */
    uint32_t futex_op, futex_value;
    const char *comm;
};

struct hp_file {
    const char *path;
    uint64_t samples;
};

struct hp_loss {
    uint64_t count;
    int32_t cpu; /* -1 when it was not one CPU */
    const char *reason;
};
