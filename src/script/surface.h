/* What Lua sees of the script engine. This header is also ffi.cdef text; see run/surface.h. */
#pragma once

#include "script/points.h"

enum {
    HP_GENEROUS_SECONDS = 60, /* for top levels, `record_start`, `status`, `record_end` */
};

enum hp_overrun {
    HP_OVERRUN_NONE,
    HP_OVERRUN_TIME,
    HP_OVERRUN_INTERRUPT, /* Ctrl-C at the prompt */
    HP_OVERRUN_STOP,      /* it went on for too long after a signal to stop */
    HP_OVERRUN_STACK,
    HP_OVERRUN_MEMORY, /* of two in one call, the later in this list is reported */
};

/* What the engine and the Lua runtime both work in. */
struct hp_shared {
    /* Goes up by one as a hook call begins, and again as it ends: views expire by it. */
    double serial;
    const char *running; /* the hook, in words, for when Lua can no longer be asked */

    uint64_t time_limit; /* of each call in the present entry into Lua */
    uint64_t memory_limit;
    int32_t overrun; /* enum hp_overrun. C sets it in the call that is to blame; Lua clears it */
    bool cancelled;  /* another thread wants the present line at the prompt ended */
    bool collecting; /* a full collection that the budget asked for is under way */
    double hurried_serial; /* of the call that a signal to stop found under way */
    bool is_reporting;     /* such a signal does not end `status` or `record_end` */

    /* A finalizer interrupts a call, or the runtime. While it runs, this is its own number. */
    double finalizer;
    bool has_unfired_faults; /* of finalizers */
    bool is_dropping_file;   /* the collector is closing one */
    bool has_moved;          /* some script has changed its working directory */

    double next_timer;             /* on the stream's clock */
    int32_t hooks[HP_POINT_COUNT]; /* how many are live */
    bool faulted;

    bool may_reenter;      /* the C function under way may call the modules of hp.runtime */
    uint32_t own_runtimes; /* how often a script's module has been switched on */
    bool has_kernel_hooks; /* or has had */
    bool has_aggregations; /* that have names */
    bool has_metrics;      /* some of those are for Prometheus */
    bool has_prometheus;   /* and there is a file for that */
    bool can_print_json;   /* some script has columns or aggregations, or has asked about --json */
    bool mentions_cgroups; /* the text of some script does, so samples are to have them */
    bool blanks_copies;    /* a one-liner's samples are not to hold memory that it has not read */
};

#ifndef HP_CDEF
#define is_in_hook(shared) ((uint64_t)(shared)->serial % 2 == 1)
#endif

struct hp_script {
    char *path; /* as messages show it */
    char *directory;
    char *file; /* to read it from again; NULL if there is none */
    char *source;
    size_t size;
    char *object;      /* the BPF object that the source came from, in `directory`; or NULL */
    char *source_path; /* the file whose lines the source follows, if that is not `path` */
};

enum hp_line_verdict {
    HP_LINE_FAILED,
    HP_LINE_DONE,
    HP_LINE_UNFINISHED,
};

/* A request from the prompt. lua/hookperf/repl/init.lua has the actions. */
struct hp_line {
    int32_t client;
    const char *action;
    const char *text;
    size_t size;
    int32_t longest; /* of what a line may hold */
    int32_t verdict; /* enum hp_line_verdict */
};

struct hp_engine;

struct hp_shared *hp_shared(struct hp_engine *engine);
/* Until the next call, what is printed is for this client of the prompt; zero for none. */
void hp_print_to(struct hp_engine *engine, int32_t client);
/* Once the present entry into Lua has returned, no hook runs any more. */
void hp_end_scripting(struct hp_engine *engine, const char *cause);

/* `text` is code if `is_inline`; else a shipped tool, or the path of a Lua file or a BPF object. */
struct hp_script *hp_script_read(const char *text, bool is_inline);
void hp_script_free(struct hp_script *script);
/* Prints the comment that the source opens with. */
void hp_print_manual(const char *source);

/* The limit that the running finalizer has passed, if any. */
int32_t hp_finalizer_overrun(void);
/* Ends the commands of io.popen that the call with this serial has started. */
void hp_end_children(double serial);

/* The argument is what hp_directory_leave() returned after the script's last call, or else -1. */
void hp_directory_enter(int32_t fd);
int32_t hp_directory_leave(void);

struct hp_output;

bool hp_output_is_stdout(const char *path);
/* Checks that the path can be written. After a failure, nothing is written until the next commit.
 */
struct hp_output *hp_output_new(const char *path, bool is_private);
int hp_output_write(struct hp_output *output, const char *text, size_t size);
void hp_stdout_write(const char *text, size_t size);
int hp_output_flush(struct hp_output *output);
int hp_output_commit(struct hp_output *output);
void hp_output_discard(struct hp_output *output);
void hp_output_free(struct hp_output *output);

const char *hp_failure(void);
void hp_fail(const char *message);
bool hp_is_verbose(void);
void hp_log(bool is_error, const char *message);
/* The message as hp_log() would show it. Valid until the next call. */
const char *hp_escape(const char *message);
int32_t hp_text_length(const void *text, int32_t size); /* up to the first NUL */
double hp_parse_time(const char *text);                 /* in seconds; -1 if it is none */
size_t hp_gzip_bound(size_t size);
size_t hp_gzip(const void *bytes, size_t size, void *packed, size_t room); /* gives the size */
bool hp_gunzip(const void *packed, size_t packed_size, void *bytes, size_t size);
const char *hp_errno_name(int32_t number);
const char *hp_embedded_text(const char *name); /* NULL if there is no such file */
