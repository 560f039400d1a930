/* One program of an object: where it is to run, and what must be put around it. */
#pragma once

#include "bpf/load/wrapper.h"
#include "capture/event_spec.h"

struct program {
    struct bpf_program *bpf;
    char *target; /* in the syntax of -e; NULL while libbpf is to go by the section */
    event_specs events;
    char *btf_name; /* in place of events, the function or tracepoint of a retargeted fentry or
                       tp_btf */
    bool is_filter;
    bool is_tail_call_target;
    struct wrapper wrapper;
};

typedef ARRAY(struct program) program_list;

/* Opens an object whose programs can be wrapped, and lists them. NULL as from libbpf. */
struct bpf_object *programs_open(const void *image, size_t size, const char *name,
                                 program_list *programs);
/* bpf_object__load(), with the wrappers. */
int programs_load(struct bpf_object *object, const program_list *programs);
void programs_free(program_list *programs);

/* Such a program is always loaded. It is attached only if it is wanted and has an event. */
void programs_mark_tail_call_target(program_list *programs, const char *name);
/* `target` may be NULL, to go by the section. */
void program_choose(struct program *program, bool wanted, const char *target);

/* Whether it is to be attached. */
bool program_is_wanted(const struct program *program);
/* Whether it is called with the BPF_USDT macro's arguments, which libbpf has to set up. */
bool program_is_usdt(const struct program *program);

/*
 * Finds the program's events, and plans its wrapper. With `filter_maps`, a program that names an
 * event becomes its filter; those maps must be there by the time it is loaded.
 */
int program_prepare(struct program *program, const struct btf *btf,
                    const struct target_maps *filter_maps, struct target_files *files);
/* After that: whether it would get its arguments rightly at this probe too. */
bool program_suits(const struct program *program, const struct probe *probe);

/* After that: has it skip the tasks that are not recorded. `maps` is as `filter_maps`. */
int program_keep_to_target(struct program *program, const struct target_maps *maps);

/* The function or tracepoint in a target such as "fentry:vfs_read" or "sched:sched_switch". */
char *program_kernel_name(const char *target);
