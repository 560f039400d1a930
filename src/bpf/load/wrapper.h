/* The instructions that hookperf puts around a program, just before the kernel is given it. */
#pragma once

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "probe/fetch.h"

/* A function takes five arguments, and the context and `err` are two of them. */
#define MOST_PROGRAM_ARGUMENTS 3
/* A jump has 16 bits, and must reach the wrapper from the program's end. */
#define LONGEST_WRAPPED_PROGRAM 32000

/* The descriptors of the maps behind hp_is_target(), and of that for a filter's verdict. */
struct target_maps {
    int scope, tasks, group, verdict;
};

/* The kernel hides a tracepoint's sample from every perf user unless bit 0 of the result is set. */
enum wrapped_result {
    RESULT_UNCHANGED,
    RESULT_ALWAYS_KEEPS,
    RESULT_INT_KEEPS, /* when it is not zero */
    RESULT_LONG_KEEPS,
};

struct wrapper {
    size_t main_length; /* in instructions, without the functions that libbpf appends */
    enum wrapped_result result;
    /* Unless NULL, other tasks skip the program and keep the sample. */
    const struct target_maps *only_for;
    const struct fetch *arguments;
    size_t argument_count;
    bool in_user_space;
};

/* For libbpf's prog_prepare_load_fn, when the program has been relocated. */
int wrapper_apply(const struct wrapper *wrapper, struct bpf_program *program,
                  struct bpf_prog_load_opts *options);
