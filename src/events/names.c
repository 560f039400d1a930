#include "events/names.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name

static const struct {
    const char *name, *alias;
    uint32_t type;
    uint64_t config;
} named_events[] = {
    {"cycles", "cpu-cycles", HARDWARE(CPU_CYCLES)},
    {"instructions", NULL, HARDWARE(INSTRUCTIONS)},
    {"cache-references", NULL, HARDWARE(CACHE_REFERENCES)},
    {"cache-misses", NULL, HARDWARE(CACHE_MISSES)},
    {"branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS)},
    {"branch-misses", NULL, HARDWARE(BRANCH_MISSES)},
    {"bus-cycles", NULL, HARDWARE(BUS_CYCLES)},
    {"stalled-cycles-frontend", "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND)},
    {"stalled-cycles-backend", "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND)},
    {"ref-cycles", NULL, HARDWARE(REF_CPU_CYCLES)},
    {"cpu-clock", NULL, SOFTWARE(CPU_CLOCK)},
    {"task-clock", NULL, SOFTWARE(TASK_CLOCK)},
    {"page-faults", "faults", SOFTWARE(PAGE_FAULTS)},
    {"minor-faults", NULL, SOFTWARE(PAGE_FAULTS_MIN)},
    {"major-faults", NULL, SOFTWARE(PAGE_FAULTS_MAJ)},
    {"context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES)},
    {"cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS)},
    {"alignment-faults", NULL, SOFTWARE(ALIGNMENT_FAULTS)},
    {"emulation-faults", NULL, SOFTWARE(EMULATION_FAULTS)},
    {"cgroup-switches", NULL, SOFTWARE(CGROUP_SWITCHES)},
    {"dummy", NULL, SOFTWARE(DUMMY)},
};

/* Both in the order of the kernel's enums. */
static const char *const caches[] = {"L1-dcache", "L1-icache", "LLC", "dTLB",
                                     "iTLB",      "branch",    "node"};
static const char *const accesses[][2] = {
    {"loads", "load-misses"},
    {"stores", "store-misses"},
    {"prefetches", "prefetch-misses"},
};

#define CACHE_EVENT_COUNT (COUNT_OF(caches) * COUNT_OF(accesses) * 2)

struct cache_event {
    char name[32];
    uint64_t config;
};

static struct cache_event cache_event(size_t index)
{
    uint64_t result = index % 2;
    uint64_t access = index / 2 % COUNT_OF(accesses);
    uint64_t cache = index / 2 / COUNT_OF(accesses);
    struct cache_event event = {.config = cache | access << 8 | result << 16};

    snprintf(event.name, sizeof(event.name), "%s-%s", caches[cache], accesses[access][result]);
    return event;
}

static bool resolved(struct perf_event_attr *attr, uint32_t type, uint64_t config)
{
    attr->type = type;
    attr->config = config;
    return true;
}

bool event_name_resolve(const char *name, struct perf_event_attr *attr)
{
    for (size_t i = 0; i < COUNT_OF(named_events); i++) {
        const char *alias = named_events[i].alias;

        if (strcmp(name, named_events[i].name) == 0 || (alias && strcmp(name, alias) == 0))
            return resolved(attr, named_events[i].type, named_events[i].config);
    }
    for (size_t i = 0; i < CACHE_EVENT_COUNT; i++) {
        struct cache_event event = cache_event(i);

        if (strcasecmp(name, event.name) == 0)
            return resolved(attr, PERF_TYPE_HW_CACHE, event.config);
    }

    const char *code = name[0] != 'r' ? "" : name + (starts_with(name, "r0x") ? 3 : 1);
    size_t digits = strspn(code, "0123456789abcdefABCDEF");
    if (digits >= 1 && digits <= 16 && code[digits] == '\0')
        return resolved(attr, PERF_TYPE_RAW, strtoull(code, NULL, 16));
    return false;
}

void event_name_suggest(const char *name, const char *kind, void *suggestion)
{
    (void)kind;
    suggestion_consider(suggestion, name);
}

void event_names_each(event_name_visitor *visit, void *context)
{
    for (size_t i = 0; i < COUNT_OF(named_events); i++) {
        bool hardware = named_events[i].type == PERF_TYPE_HARDWARE;

        visit(named_events[i].name, hardware ? "hardware" : "software", context);
    }
    for (size_t i = 0; i < CACHE_EVENT_COUNT; i++)
        visit(cache_event(i).name, "cache", context);
}
