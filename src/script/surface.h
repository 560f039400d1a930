/*
 * All that Lua sees of C. The build runs this header through the preprocessor and embeds the
 * result as the ffi.cdef text, so the two cannot drift apart.
 *
 * Nothing here takes a lua_State or calls back into Lua. A function that fails returns -1 or
 * NULL, and hp_failure() says why. Lua checks what scripts pass before it gets here.
 */
#pragma once

#include "bpf/surface.h"
#include "script/points.h"
#include "stream/sample.h"
#include "symbols/frame.h"

enum {
    HP_BATCH_SIZE = 1024,     /* small enough to stay in the cache between decoding and writing */
    HP_GENEROUS_SECONDS = 60, /* for top levels, `record_start` and `record_end` */
};

struct hp_counts {
    uint64_t samples, dropped, lost, skipped;
};

enum hp_overrun {
    HP_OVERRUN_NONE,
    HP_OVERRUN_TIME,
    HP_OVERRUN_INTERRUPT, /* Ctrl-C at the prompt */
    HP_OVERRUN_STACK,
    HP_OVERRUN_MEMORY, /* the gravest comes last */
};

/* Memory that C and Lua both work in. Times that are doubles count from `origin`. */
struct hp_shared {
    /* The batch. Lua delivers from `cursor` up to `limit`, or until it is interrupted. */
    int32_t cursor, limit, count;
    int32_t interrupted; /* any thread or signal handler may set it */
    bool dispatching;

    /* Goes up by one as a hook call begins, and again as it ends: views expire by it. */
    double serial;
    const char *running; /* the hook, in words, for when Lua can no longer be asked */

    uint64_t time_limit; /* of each call in the present entry into Lua */
    uint64_t memory_limit;
    int32_t overrun; /* enum hp_overrun. C sets it in the call that is to blame; Lua clears it */
    bool cancelled;  /* another thread wants the present line at the prompt ended */
    bool collecting; /* a full collection that the budget asked for is under way */

    uint64_t origin;
    double now; /* when not dispatching */
    double next_timer;
    int32_t hooks[HP_POINT_COUNT]; /* how many are live */

    bool live;
    bool has_switches;
    bool describing; /* scripts are loaded only to learn their options */
    bool faulted;
    bool stopped;
    int32_t stop_status;

    int32_t target_pid;  /* zero when there is none */
    int32_t exit_status; /* the workload's; -1 when it has none */
    const char *output;  /* NULL when no file is written */
    struct hp_bpf *bpf;
    struct hp_poller *poller; /* NULL without a kernel */
    struct hp_counts counts;
    uint64_t backlog; /* in bytes */

    struct hp_sample samples[HP_BATCH_SIZE];
};

struct hp_script {
    const char *path; /* as messages show it */
    const char *directory;
    const char *file; /* to read it from again; NULL if there is none */
    const char *source;
    size_t size;
    bool is_inline;
    const char *object;      /* the BPF object that the source came from, in `directory`; or NULL */
    const char *source_path; /* the file whose lines the source follows, if that is not `path` */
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

struct hp_event_request {
    const char *spec;
    const char *name, *filter, *call_graph; /* NULL when not given */
    uint64_t period, frequency;             /* zero when not given */
};

struct hp_event_info {
    const char *name;
    const struct hp_field *fields;
    int32_t field_count;
    bool has_time, has_ip, has_addr, has_period;
    bool is_recorded, is_tracking;
};

struct hp_frames {
    const struct hp_frame *items;
    int32_t count;
};

struct hp_indexes {
    const int32_t *items;
    int32_t count;
};

struct hp_engine;
/* Never defined: lua/hookperf/runtime/sample.lua gives pointers to these their behaviour. */
struct hp_view;
struct hp_fields_view;

struct hp_shared *hp_shared(struct hp_engine *engine);
const char *hp_failure(void);
void hp_fail(const char *message);
void hp_log(bool is_error, const char *message);
double hp_wall_clock(struct hp_engine *engine);

/* What these return is valid until the next call of any of them. */
const struct hp_indexes *hp_event_add(struct hp_engine *engine,
                                      const struct hp_event_request *request);
const struct hp_event_info *hp_event_info(struct hp_engine *engine, int32_t index);
const struct hp_frame *hp_locate(struct hp_engine *engine, uint64_t address, int32_t pid,
                                 bool kernel);
/* `addresses` are a leaf and the return addresses above it. */
const struct hp_frames *hp_locate_stack(struct hp_engine *engine, const uint64_t *addresses,
                                        int32_t count, int32_t pid);
const struct hp_frames *hp_sample_stack(struct hp_engine *engine, const struct hp_sample *sample);
const struct hp_frames *hp_stack(struct hp_engine *engine, uint32_t id);

uint32_t hp_sample_stack_id(struct hp_engine *engine, const struct hp_sample *sample);
bool hp_is_kernel_address(struct hp_engine *engine, uint64_t address);
const char *hp_comm(struct hp_engine *engine, int32_t tid);
bool hp_event_matches(struct hp_engine *engine, int32_t index, const char *pattern);
void hp_event_release(struct hp_engine *engine, int32_t index);

/* Until the next call, what is printed is for this client of the prompt; zero for none. */
void hp_print_to(struct hp_engine *engine, int32_t client);
const char *hp_real_path(struct hp_engine *engine, const char *path);

void hp_stop(struct hp_engine *engine, int32_t status);
void hp_pause(struct hp_engine *engine, bool paused);
/* Brings `counts` up to date with the samples before `end` in the batch. */
void hp_settle(struct hp_engine *engine, int32_t end);
int hp_keep_last(struct hp_engine *engine, const char *window);
bool hp_keeps_window(struct hp_engine *engine);
const char *hp_snapshot(struct hp_engine *engine, const char *path);
/* Once the present entry into Lua has returned, there is no other. */
void hp_end_scripting(struct hp_engine *engine, const char *cause);

int32_t hp_text_length(const void *text, int32_t size); /* up to the first NUL */
const char *hp_syscall_name(struct hp_engine *engine, int32_t number);
const char *hp_errno_name(int32_t number);
const char *hp_embedded_text(const char *name); /* NULL if there is no such file */
