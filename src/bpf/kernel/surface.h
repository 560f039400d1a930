/*
 * What lua/hookperf/kernel needs of the kernel to run the programs that it compiles. This header is
 * also ffi.cdef text; see run/surface.h.
 */
#pragma once

#include "base/syscalls.h"
#include "bpf/base/surface.h"
#include "bpf/load/task_layout.h"
#include "stream/sample.h"

enum {
    HP_GLOBAL_WORDS = 32768, /* the first says whether hooks are to run */
    HP_MOST_LOADS = 12,
    HP_NO_REGISTER = -1,
    HP_PROGRAM_ON_LINK = -1, /* as a type of program: that for hp_sites_link() */
};

enum hp_target_kind {
    HP_TARGET_TASKS,
    HP_TARGET_CGROUP,
    HP_TARGET_ALL,
};

/* Offsets in `struct pt_regs`. */
struct hp_registers {
    int32_t ip, syscall_number, syscall_arguments[6];
    int32_t compat_arguments[6]; /* of a 32-bit call */
    int32_t pair_alignment;      /* there 64 bits take two, from an index that this divides */
};

/* What all of a run's kernel hooks share. */
struct hp_machine {
    struct hp_map *globals;
    int32_t target_kind;                  /* enum hp_target_kind */
    int32_t scope_fd, tasks_fd, group_fd; /* the maps behind hp_is_target() */
    int32_t verdict_fd;                   /* see bpf/load/relay_state.h */
    int32_t cpu_count;                    /* of those that could ever be online */
    uint32_t ring_size;
    struct hp_registers registers;
    const struct hp_task_layout *task;
    uint32_t compat_flag;
    /* See bpf/base/features.h. */
    bool reads_task, allocates, exchanges, has_loops, mixes_calls, preempts_syscalls;
    uint32_t pid_namespace; /* its inode; zero for the first one */
};

/* The descriptor of the ring buffer for records, which is made on the first call. */
int hp_machine_ring(struct hp_machine *machine);

/* What the unwinder of stacks needs. See stream/hook_stacks.h. */
struct hp_unwinder {
    int32_t files_fd, rules_fd;
    int32_t pc, sp, fp, link; /* offsets in `struct pt_regs`, or HP_NO_REGISTER */
    int32_t mode, mode_mask, mode_of_32_bits;
    int32_t page_size;
    int32_t signal_sp; /* in a signal's frame, from `uc_stack` to the interrupted stack pointer */
    int64_t code_mask;
};

/* In `struct pt_regs`, by its DWARF number; HP_NO_REGISTER if there is none. */
int32_t hp_register_offset(int32_t number);

/* Its maps are made on the first call. */
const struct hp_unwinder *hp_machine_unwinder(struct hp_machine *machine);

/* For a rider (bpf/load/riders.h): its `enum bpf_prog_type`, and how it gets into its slot. */
int32_t hp_rider_type(int32_t kind);
bool hp_rider_is_used(const struct hp_bpf *session, int32_t kind);
int hp_rider_start(struct hp_bpf *session, int32_t kind, int32_t program);

/* A function of a program. A global one is from one integer to another. */
struct hp_function {
    int32_t start; /* the index of an instruction */
    bool is_global;
};

/*
 * Hands the kernel a program. A long one is verified on another thread, while the caller goes on.
 * `instructions` are `struct bpf_insn`, and `type` an `enum bpf_prog_type`.
 */
struct hp_loading *hp_loading_start(int32_t type, const char *name, const void *instructions,
                                    int32_t count, const struct hp_function *functions,
                                    int32_t function_count);
/* Waits for the verdict, and gives a descriptor. Call it once. */
int hp_loading_take(struct hp_loading *loading);
void hp_loading_free(struct hp_loading *loading);
void hp_program_close(int32_t fd);

/* Puts a program into an array, or with -1 takes out what is there. */
int hp_slot_set(const struct hp_map *programs, uint32_t index, int32_t program);
/* Stores a word that programs read, after all that was stored before. */
void hp_publish(int64_t *word, int64_t value);

/* Waits a little for each of a map of frames to be seen unclaimed, and says whether all were. */
bool hp_frames_settle(const struct hp_map *frames);
/* Waits for all the runs of programs that are under way, which takes some milliseconds. */
void hp_programs_quiesce(void);

bool hp_task_exists(int32_t tid);
bool hp_glob_matches(const char *glob, const char *text);

enum hp_site_kind {
    HP_SITE_TRACEPOINT,
    HP_SITE_KERNEL_PROBE,
    HP_SITE_USER_PROBE,
    HP_SITE_OCCURRENCES, /* a software event or a watchpoint; see chains.h */
    HP_SITE_SAMPLES,
};

/* As probe/fetch.h has it, with registers as offsets in `struct pt_regs`. */
struct hp_fetch {
    int32_t base, index, scale, loads;
    int64_t constant;
    int64_t offsets[HP_MOST_LOADS];
    uint32_t size, shift, bits;
    bool is_signed, is_text;
};

/* Something that a probe can read by its name. */
struct hp_variable {
    const char *name;
    const struct hp_type *type; /* NULL when it is not known */
    bool is_declared;           /* by the spec, as an expression */
};

/* What a site is to the calls that a span follows. It may be several of these. */
enum hp_site_role {
    HP_ROLE_BEGINS = 1,
    HP_ROLE_ARRIVES = 2, /* the start of a function that a tail call may lead to */
    HP_ROLE_JUMPS = 4,   /* a tail call */
    HP_ROLE_ENDS = 8,
    /* A plain hook has these too. A site with only the last two does not run it. */
    HP_ROLE_HEADS_LOOP = 16,  /* an entry, unless the call is marked. It takes the mark */
    HP_ROLE_LOOPS_BACK = 32,  /* a jump that may lead back there. It marks the call */
    HP_ROLE_LEAVES_LOOP = 64, /* where that jump leads otherwise. It clears the mark */
};

/* These are offsets in a file. */
struct hp_trap {
    uint64_t offset, semaphore;
};

/* A place that needs a program of its own: an event, or those of a probe's traps that are alike. */
struct hp_site {
    const char *name; /* of its event */
    int32_t kind;     /* enum hp_site_kind */
    int32_t event;    /* equal for the sites of one event, and counts from 0 */
    int32_t roles;    /* of enum hp_site_role */

    const struct hp_field *fields;
    int32_t field_count;

    const struct hp_variable *variables;
    int32_t variable_count;
    const char *note; /* why one may be missing; or NULL */
    /* See struct call_key in probe/site.h. */
    bool has_goroutine, is_frameless, uses_trampoline;
    bool is_inlined; /* so a variable that the function has may not be there */
    int32_t stack_offset;
    struct hp_fetch stack_pointer, goroutine, stack_top;

    const char *symbol; /* of a kernel probe */
    bool may_be_linked; /* see hp_sites_link() */

    /* There are none unless it is in a program, and can be on an event with other sites. */
    const struct hp_trap *traps;
    int32_t trap_count;
    uint64_t device, inode; /* of their file */
};

struct hp_sites {
    const struct hp_site *items;
    int32_t count;
    int32_t files_seen; /* hp_machine_files() as it was then */
};

enum hp_site_use {
    HP_USE_HOOK,
    HP_USE_SPAN,   /* a probe gets the sites of its returns too */
    HP_USE_FILTER, /* each event has one site */
};

/* See struct probe_search in probe/resolve.h. */
struct hp_site_search {
    bool is_optional, is_for_everyone, is_for_new_files;
    int32_t first_file;
};

/* How many binaries the target is known to have. It grows as it maps more. */
int32_t hp_machine_files(struct hp_machine *machine);

/* The caller frees the result, or else the machine does. */
struct hp_sites *hp_sites_resolve(struct hp_machine *machine, const char *spec, int32_t use,
                                  const struct hp_site_search *search);
void hp_sites_free(struct hp_machine *machine, struct hp_sites *sites);

/* These results are valid until the next call. */
const struct hp_fetch *hp_site_fetch(struct hp_sites *sites, int32_t site, const char *expression,
                                     bool is_declared);
const struct hp_type *hp_site_type(struct hp_sites *sites, int32_t site, const char *text);

/* A cheaper trap for a site that has `traps`: see probe/shortcut.h. */
struct hp_shortcut {
    uint64_t entry;      /* the offset of its function */
    int32_t distance;    /* from there */
    int32_t stack_depth; /* what the stack pointer lacks of that at the site's own traps */
    uint32_t changed;    /* a bit for each word of `struct pt_regs` that may differ otherwise */
    bool uses_trampoline;
};

bool hp_site_shortcut(struct hp_machine *machine, struct hp_sites *sites, int32_t site,
                      struct hp_shortcut *found);

/* The number of the system call whose tracepoint the site is; else -1. */
int32_t hp_site_syscall(struct hp_sites *sites, int32_t site);

/* What the program on a site has to do beside its own work. A descriptor is -1 for "not that". */
struct hp_duties {
    int32_t runs_fd;  /* add each of its runs to this array of one count for each CPU */
    int32_t chain_fd; /* end with a tail call of the program at `next` in this array */
    int32_t next;
};

/* Comes before hp_site_attach(), once. The result lasts until the next call. */
const struct hp_duties *hp_site_prepare(struct hp_machine *machine, struct hp_sites *sites,
                                        int32_t site, bool is_for_everyone);
/*
 * One of these may come next, for a site that has `traps`. The first gives it an event with any
 * traps in its file. The second gives it the event of an attached site.
 */
int hp_site_define(struct hp_machine *machine, struct hp_sites *sites, int32_t site,
                   const struct hp_trap *traps, int32_t count, bool uses_trampoline);
int hp_site_join(struct hp_sites *sites, int32_t site, struct hp_sites *hosts, int32_t host);
/* The program runs from now until the sites are freed or the run ends. Its descriptor may close. */
int hp_site_attach(struct hp_machine *machine, struct hp_sites *sites, int32_t site,
                   int32_t program);
/* The same for several sites at once. The program's cookie is the position in `indexes`. */
int hp_sites_link(struct hp_machine *machine, struct hp_sites *sites, const int32_t *indexes,
                  int32_t count, int32_t program);
/* Counts the skipped runs of a program that is attached elsewhere, as a filter is. */
void hp_sites_watch(struct hp_machine *machine, struct hp_sites *sites, int32_t program);
/* hp_site_attach() for "sys_enter" or "sys_exit", as a raw tracepoint or as the classic one. */
int hp_sites_attach_syscalls(struct hp_machine *machine, struct hp_sites *sites,
                             const char *tracepoint, int32_t program, bool is_raw);
