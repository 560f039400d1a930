/*
 * All that Lua sees of C. The build runs this header through the preprocessor and embeds the
 * result as the ffi.cdef text, so the two cannot drift apart.
 *
 * Nothing here takes a lua_State. One that may enter a runtime's module is called through
 * `native.reenter`. A function that fails returns -1 or NULL, and hp_failure() says why. Lua
 * checks what scripts pass before it gets here.
 */
#pragma once

#include "bpf/kernel/surface.h"
#include "probe/globals.h"
#include "run/fed_surface.h"
#include "run/runtime_surface.h"
#include "script/surface.h"
#include "stream/state.h"
#include "symbols/frame.h"

struct hp_counts {
    uint64_t samples, dropped, lost, skipped;
};

/* Lua only reads these. */
struct hp_run_info {
    struct hp_stream *stream;
    bool has_kernel;
    bool is_replay;
    bool live; /* what scripts are told, which a spec may choose */
    bool has_switches;
    uint32_t memory_age;     /* what was read of a process before this changed is out of date */
    bool shows_native;       /* the tools keep an interpreter's own frames */
    bool has_prompt;         /* so scripts may be reloaded, and hooks come and go */
    bool prints_json;        /* results are printed as JSON lines */
    const char *prometheus;  /* the path of that flag; NULL without it */
    bool wants_file;         /* if there are events, they are written or kept */
    bool saves_hooks;        /* all kernel hooks are saved, and not only those with `record` */
    const char *tool;        /* as in `hookperf NAME`; NULL for `record` and `replay` */
    bool is_strict;          /* a spec has asked for that */
    int32_t cpu_count;       /* likewise, for the maps that have a value for each CPU; else zero */
    bool describing;         /* scripts are loaded only to learn their options */
    int32_t given_events;    /* how many of the first events come from -e */
    int32_t target_pid;      /* zero when there is none */
    const char *target_text; /* such as "3 processes", once a recording has ended; else NULL */
    int32_t exit_status;     /* the workload's; -1 when it has none */
    const char *output;      /* NULL when no file is written */
    const char *call_graph;  /* the command line's; NULL when it has none */
    double start;            /* where the records begin, on the stream's clock */
    double unix_origin;      /* time 0 in nanoseconds since 1970; zero when unknown */
    struct hp_bpf *bpf;
    struct hp_poller *poller; /* NULL without a kernel */
    struct hp_counts counts;
    uint64_t lost_in_hooks; /* the part of `counts.lost` that is not samples */
    uint64_t backlog;       /* in bytes */
};

struct hp_event_request {
    const char *spec;
    const char *name, *filter, *call_graph; /* NULL when not given */
    uint64_t period, frequency;             /* zero when not given */
    const int32_t *programs;                /* a filter for each of its events; NULL for none */
    int32_t program_count;
};

struct hp_event_info {
    const char *name;
    const struct hp_field *fields;
    int32_t field_count;
    bool has_time, has_ip, has_addr, has_period, has_cgroup;
    bool is_hidden, is_tracking;
};

struct hp_indexes {
    const int32_t *items;
    int32_t count;
};

/* What is absent is zero. */
struct hp_thread {
    int32_t pid, tid;
    const char *comm;
    char state;      /* as ps shows it */
    int32_t syscall; /* -1 for none */
    const char *wchan;
    uint32_t stack_id;
    bool is_partial;
    uint64_t sp; /* in user space, while it is blocked */

    uint64_t mutex; /* that it waits for */
    const char *mutex_name;
    int32_t holder_pid, holder_tid;
    bool is_abandoned;
};

struct hp_threads {
    const struct hp_thread *items;
    int32_t count;
};

/* Never defined: lua/hookperf/runtime/sample.lua gives pointers to these their behaviour. */
struct hp_view;
struct hp_fields_view;

const struct hp_run_info *hp_run_info(struct hp_run *run);
double hp_wall_clock(struct hp_run *run);
/* Time 0 in nanoseconds since 1970; zero when that is unknown. */
double hp_unix_origin(struct hp_run *run);

/* What these return is valid until the next call of any of them. */
const struct hp_indexes *hp_event_add(struct hp_run *run, const struct hp_event_request *request);
const struct hp_event_info *hp_event_info(struct hp_run *run, int32_t index);
const struct hp_frames *hp_locate(struct hp_run *run, uint64_t address, int32_t pid, bool kernel,
                                  enum hp_detail detail);
/* `addresses` are a leaf and the return addresses above it. */
const struct hp_frames *hp_locate_stack(struct hp_run *run, const uint64_t *addresses,
                                        int32_t count, int32_t pid);
const struct hp_frames *hp_sample_stack(struct hp_run *run, const struct hp_sample *sample,
                                        bool source);
/* A table of stacks, for those that are not to last as long as the run. NULL means the run's own.
 */
struct stacks *hp_stacks_new(struct hp_run *run);
void hp_stacks_free(struct stacks *stacks);
const struct hp_frames *hp_stack(struct hp_run *run, struct stacks *stacks, uint32_t id,
                                 enum hp_detail detail);
const struct hp_frames *hp_hook_stack(struct hp_run *run, uint64_t id, enum hp_detail detail);
/* The id that a provisional one stands for: see stream/hook_stacks.h. Other numbers stay. */
int64_t hp_final_stack_id(struct hp_run *run, int64_t id);
/* Leads from a final id through all those that are known to stand for it, and then gives zero. */
int64_t hp_next_stack_id(struct hp_run *run, int64_t id);
/* Only with a kernel. If `is_afresh`, the modules of runtimes attach again first. */
const struct hp_threads *hp_threads(struct hp_run *run, bool is_afresh);
/* The names that a recording would give the events of the spec, with a newline after each. */
const char *hp_event_names(struct hp_run *run, const char *spec);
/* Whether it takes a period of 1 to see each of its events, as with page-faults, and can have it.
 */
bool hp_event_needs_period(const char *spec);

/* The fields of this machine's tracepoint of that name; NULL if they cannot be read. */
const struct hp_event_info *hp_real_event(struct hp_run *run, const char *name);

/*
 * A type of that program or library, or with NULL of the kernel. `text` is as in C. The result
 * lasts as long as the run.
 */
const struct hp_type *hp_find_type(struct hp_run *run, const char *text, const char *file);
/* Likewise a variable. */
int hp_find_global(struct hp_run *run, const char *name, const char *file,
                   struct hp_global *global);

/* Only with a kernel. The result is the same each time, and lasts as long as the run. */
struct hp_machine *hp_machine(struct hp_run *run);

/* Zero if it was not recorded. With `is_asked_for`, the first such case gets a notice. */
uint64_t hp_sample_cgroup(struct hp_run *run, const struct hp_sample *sample, bool is_asked_for);
const char *hp_cgroup_path(struct hp_run *run, uint64_t id); /* NULL if it is not known */
bool hp_sample_is_partial(struct hp_run *run, const struct hp_sample *sample);
uint32_t hp_sample_stack_id(struct hp_run *run, struct stacks *stacks,
                            const struct hp_sample *sample, enum hp_stack_identity identity);

/* See shared_flags.h. This gives the word as it was typed, "" if there is none, or NULL. */
const char *hp_claim_flag(struct hp_run *run, const char *flag);
/* Comes before whatever depends on the flags for events. */
int hp_need_event_flags(struct hp_run *run);
bool hp_is_kernel_address(struct hp_run *run, uint64_t address);
const char *hp_variable_name(struct hp_run *run, uint64_t address, int32_t pid);
const char *hp_comm(struct hp_run *run, int32_t tid);
const char *hp_arch(struct hp_run *run);
const char *hp_syscall_name(struct hp_run *run, int32_t number);
bool hp_is_32_bit(struct hp_run *run, int32_t pid);
bool hp_event_matches(struct hp_run *run, int32_t index, const char *pattern);
void hp_event_release(struct hp_run *run, int32_t index);

/* For the notice "N `what`s were lost: `why`". */
void hp_lose(struct hp_run *run, uint64_t count, const char *what, const char *why);

/* Notes on saved kernel hooks: those of the file that is read, and for the files to be written. */
const char *hp_saved_notes(struct hp_run *run, size_t *size);
void hp_save_notes(struct hp_run *run, const char *text, size_t size);
/* Tells the file of events that it lacks. The live run may have had them all the same. */
void hp_save_loss(struct hp_run *run, uint64_t count, const char *why, bool is_only_in_file);
void hp_stop(struct hp_run *run, int32_t status);
void hp_pause(struct hp_run *run, bool paused);
/* Has `blocked` fire again, for a hook that has come after the start. */
void hp_list_blocked(struct hp_run *run);
/* Brings the counts up to date with the samples before `end` in the batch. */
void hp_commit(struct hp_run *run, int32_t end);
int hp_keep_last(struct hp_run *run, const char *window);
bool hp_keeps_window(struct hp_run *run);
const char *hp_snapshot(struct hp_run *run, const char *path);
