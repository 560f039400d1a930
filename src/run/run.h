/* A run takes the records of one source through the scripts and into the output. */
#pragma once

#include "capture/target.h"
#include "events/syntax.h"
#include "run/narrowing.h"
#include "run/shared_flags.h"
#include "run/sink.h"

#define EXIT_HOOK_FAULTED 123

struct script_choice {
    const char *text; /* a path, the name of a shipped tool, or code */
    bool is_inline;
};

struct run_options {
    ARRAY(struct script_choice) scripts;
    ARRAY(const char *) settings; /* each NAME=VALUE, or a tool's flag: --NAME or --NAME=VALUE */
    const char *tool; /* the name or the path by which the script is run as a command; or NULL */
    struct shared_flags *shared_flags; /* likewise */
    bool json;
    bool shows_native, no_runtimes;
    const char *prometheus;
    /* For a spec. */
    bool is_strict;
    uint64_t cpu_count;                 /* zero for this machine's */
    uint64_t hook_timeout, hook_memory; /* zero for the default */
    const char *symfs;
    bool repl;
    const char *listen;
    struct sink_options sink;
};

struct live_options {
    ARRAY(struct event_request) events;
    struct sampling sampling;
    struct target_options target;
    bool switch_events, all_cgroups;
    uint64_t ring_size;
    uint64_t delay; /* TIME_NEVER leaves the start to hp.resume */
    uint64_t duration;
    uint64_t backlog;
    char **command; /* NULL when there is none */
    char **argv;    /* hookperf's own, for the file's header */
};

struct file_options {
    const char *path; /* "-" is stdin */
    struct narrowing narrowing;
    bool lists_samples; /* as `perf script` does */
    bool lists_contents;
};

/* A recording. The options outlive it. */
struct source *live_source_new(const struct live_options *options);
/* A replay. Likewise. */
struct source *file_source_new(const struct file_options *options);
/* What a spec makes up. It takes over `channel`, the socket to the spec; with -1 there is none. */
struct source *fed_source_new(int channel, int target_pid);

/* The whole life cycle. It frees the source, reports any failure, and returns the exit status. */
int run_to_end(const struct run_options *options, struct source *source);

/* Loads the scripts and fires `test`. Returns an exit status, or -1 if they do not load. */
int run_tests(const struct run_options *options, bool *faulted);

/* Loads the scripts, and prints their manuals and options. */
int run_print_help(const struct run_options *options);
