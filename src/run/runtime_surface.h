/* What lua/hookperf/runtimes and C tell each other. This header is also ffi.cdef text. */
#pragma once

#include "symbols/frame.h"

struct hp_run;

/* A file that a process has mapped as code. */
struct hp_mapped_file {
    const char *path;
    uint32_t index; /* among the run's dsos */
    int32_t pid;
    uint64_t key;      /* what the kernel's walks know the process by, and its forks */
    bool is_only_read; /* for its blocked threads, so the kernel need not walk */
    bool is_forecast;  /* a command is likely to map it; then it has only the path */
};

struct hp_file_symbol {
    uint64_t address; /* of a thread-local variable, its offset in the file's block of those */
    uint64_t size;
};

/* These five are for the file that Lua is being told of. NULL if it has no such symbol. */
const struct hp_file_symbol *hp_file_symbol(struct hp_run *run, const char *name);
/* The address at which its first byte is, or would be. */
uint64_t hp_file_base(struct hp_run *run);
/* Its unwind tables are wrong for this code, so a step is to be taken there. */
void hp_file_distrust(struct hp_run *run, uint64_t address, uint64_t size);
/* The number by which a walk says that its frames are of this file. */
uint32_t hp_runtime_attach(struct hp_run *run, bool walks, bool steps);
/* Has Lua told of it again in a while. False if that has gone on for too long. */
bool hp_runtime_postpone(struct hp_run *run);

/* Returns how many bytes were there, or -1 if the process has gone. */
int64_t hp_process_read(int32_t pid, uint64_t address, void *bytes, size_t size);
/* As in a `struct hp_mapped_file`. Zero if the process has gone, is hidden or is not ready. */
uint64_t hp_process_key(int32_t pid);
/* The address below which its main thread has its frames; zero likewise. */
uint64_t hp_process_stack_top(int32_t pid);
/* Whether this user may have the kernel walk. */
bool hp_runtime_can_walk(void);
/* An event whose stacks are only copied, so that no walk runs for it; or NULL. */
const char *hp_runtime_unwalked_event(struct hp_run *run);

/* As runtime_frames_intern(). */
uint64_t hp_runtime_frame(struct hp_run *run, const struct hp_frame *frame);
/*
 * While a walk is described or a step is taken, these add to its result. That of a walk starts with
 * the `index` of its file.
 */
void hp_runtime_emit(struct hp_run *run, uint64_t frame);
void hp_runtime_emit_position(struct hp_run *run, uint64_t address);

struct hp_blocked_thread {
    int32_t tid;
    uint64_t pc, sp, pointer;
};

/* What one runtime's walk has found: pairs of words, innermost first. */
struct hp_walked {
    int32_t pid;
    uint32_t attachment;
    const uint64_t *words;
    uint32_t count;
    const struct hp_blocked_thread *blocked; /* in place of those; Lua has to walk it */
};

/* A frame that has no unwind rule. A step turns the registers into its caller's. */
struct hp_step {
    int32_t pid;
    uint32_t attachment;
    uint64_t pc, sp, fp, link;
    bool is_in_call;
    bool is_generated;      /* no file holds the code at `pc` */
    double sampled_at, lag; /* in seconds */
    int32_t outcome;        /* enum hp_step_outcome */
    uint64_t word;          /* the result of hp_step_read() */
    void *context;
};

/* Ends a step whose outcome is set. True if it has become that of the caller, to be taken next. */
bool hp_step_finish(struct hp_step *step);

/* Reads the stack as it was at the sample. False beyond the copy. */
bool hp_step_read(struct hp_step *step, uint64_t address);
/* By its DWARF number. Only those of the first frame are all known. */
uint64_t hp_step_register(const struct hp_step *step, uint32_t number);

/* The path of each shipped module that is for files of that name; NULL after the last. */
const char *hp_shipped_runtime(const char *file_name, uint32_t index);
