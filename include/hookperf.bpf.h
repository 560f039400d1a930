/*
 * What hookperf offers to BPF programs. It depends on no other header and on no GPL-only helper.
 *
 * Compiled objects carry a copy of this, so the maps' names, types and values never change.
 */
#pragma once

/* What is recorded on one CPU. */
enum hp_scope {
    HP_SCOPE_NONE = 0,
    HP_SCOPE_TASKS = 1, /* the threads in hp_target_tasks */
    HP_SCOPE_ALL = 2,
    HP_SCOPE_CGROUP = 3, /* the cgroup in hp_target_group, and those below it */
};

/* hookperf swaps each of these for a map that it keeps current and shares between objects. */
#define HP_SHARED_MAP(name, map_type, value_bytes) \
    struct {                                       \
        int (*type)[map_type];                     \
        int (*key_size)[4];                        \
        int (*value_size)[value_bytes];            \
        int (*max_entries)[1];                     \
    } name __attribute__((weak, section(".maps")))

HP_SHARED_MAP(hp_target_scope, 6 /* per-CPU array */, 4);
HP_SHARED_MAP(hp_target_tasks, 1 /* hash */, 8); /* by thread id in the first PID namespace */
HP_SHARED_MAP(hp_target_group, 8 /* cgroup array */, 4);

#undef HP_SHARED_MAP

/* Whether the current task is being recorded. */
static inline __attribute__((always_inline, unused)) _Bool hp_is_target(void)
{
    void *(*const hp_map_lookup_elem)(void *, const void *) = (void *)1;
    unsigned long long (*const hp_get_current_pid_tgid)(void) = (void *)14;
    long (*const hp_current_task_under_cgroup)(void *, unsigned) = (void *)37;

    unsigned key = 0;
    const unsigned *scope = hp_map_lookup_elem(&hp_target_scope, &key);

    if (!scope)
        return 0;
    if (*scope == HP_SCOPE_TASKS) {
        key = (unsigned)hp_get_current_pid_tgid();
        return hp_map_lookup_elem(&hp_target_tasks, &key) != 0;
    }
    if (*scope == HP_SCOPE_CGROUP)
        return hp_current_task_under_cgroup(&hp_target_group, 0) == 1;
    return *scope == HP_SCOPE_ALL;
}

/* What a program in SEC("perfhook:record_end") is given. Members are only ever added at the end. */
struct hp_record_end {
    unsigned long long samples; /* kept */
    unsigned long long dropped, lost, skipped;
    unsigned long long duration; /* nanoseconds */
    long long exit_status;       /* the workload's; -1 unless it ended by itself */
};

/*
 * HOOKPERF_LUA("..."), outside any function, adds to the Lua that `hookperf record -s` runs for
 * this object. It expands in two steps, to learn both the first and the last line of its use.
 */
#define HOOKPERF_LUA                                              \
    static const char HP_JOIN(hp_lua_, __COUNTER__)[]             \
        __attribute__((used, nodebug, section("hookperf.lua"))) = \
            HP_QUOTE(__LINE__) "\0" HP_LUA_TEXT
#define HP_LUA_TEXT(text) HP_QUOTE(__LINE__) "\0" __FILE__ "\0" text;
#define HP_JOIN(a, b) HP_JOIN_EXPANDED(a, b)
#define HP_JOIN_EXPANDED(a, b) a##b
#define HP_QUOTE(value) HP_QUOTE_EXPANDED(value)
#define HP_QUOTE_EXPANDED(value) #value
