/* The layouts of the kernel's records, which linux/perf_event.h gives only in comments. */
#pragma once

#include <linux/perf_event.h>

#include "elf/build_id.h"

/* Files from old versions of perf hold records at any multiple of four bytes. */
typedef uint64_t loose_u64 __attribute__((aligned(1), may_alias));
typedef uint32_t loose_u32 __attribute__((aligned(1), may_alias));

#define RECORD_LAYOUT __attribute__((packed, may_alias))

#define COMM_SIZE 16
#define KERNEL_PID (-1)
#define KERNEL_DSO_NAME "[kernel.kallsyms]"

/* Deferred user stacks are newer than the headers of most distributions. */
#define RECORD_CALLCHAIN_DEFERRED 22
#define CHAIN_USER_DEFERRED ((uint64_t)-640) /* a cookie follows, and ends the chain */
#define ATTR_DEFER_CALLCHAIN (1ULL << 38)
#define ATTR_DEFER_OUTPUT (1ULL << 39)

/* Ends a chain whose deferred frames never came: see CHAIN_NEVER_CAME. */
#define CHAIN_TRUNCATED ((uint64_t)PERF_CONTEXT_USER)

/* Types from here on are added by perf itself. They carry no time. */
#define RECORD_FIRST_USER_TYPE 64

struct RECORD_LAYOUT record {
    uint32_t type;
    uint16_t misc;
    uint16_t size; /* of the whole record */
};

struct RECORD_LAYOUT comm_record {
    struct record header;
    int32_t pid, tid;
    char comm[];
};

/* FORK and EXIT. */
struct RECORD_LAYOUT task_record {
    struct record header;
    int32_t pid, ppid, tid, ptid;
    uint64_t time;
};

struct RECORD_LAYOUT mmap_record {
    struct record header;
    int32_t pid, tid;
    uint64_t start, length, offset;
    char path[];
};

struct RECORD_LAYOUT mmap2_record {
    struct record header;
    int32_t pid, tid;
    uint64_t start, length, offset;
    union {
        struct RECORD_LAYOUT {
            uint32_t major, minor;
            uint64_t inode, inode_generation;
        };
        struct RECORD_LAYOUT { /* with PERF_RECORD_MISC_MMAP_BUILD_ID */
            uint8_t build_id_size, reserved[3];
            uint8_t build_id[BUILD_ID_MAX];
        };
    };
    uint32_t protection, flags;
    char path[];
};

struct RECORD_LAYOUT cgroup_record {
    struct record header;
    uint64_t id;
    char path[];
};

struct RECORD_LAYOUT lost_record {
    struct record header;
    uint64_t id, count;
};

struct RECORD_LAYOUT lost_samples_record {
    struct record header;
    uint64_t count;
};

struct RECORD_LAYOUT deferred_record {
    struct record header;
    uint64_t cookie, count;
    uint64_t frames[];
};

/* Neighbouring records, of which those up to the time `latest` are due. */
struct span {
    const struct record *next, *end;
    uint64_t latest;
};

/* The word that holds an attr's bit-fields. */
static inline loose_u64 *attr_flags(struct perf_event_attr *attr)
{
    return (loose_u64 *)((char *)attr + offsetof(struct perf_event_attr, wakeup_events)) - 1;
}

#define SAMPLE_USER_STATE ((uint64_t)(PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER))

static inline bool attr_copies_stack(const struct perf_event_attr *attr)
{
    return (attr->sample_type & SAMPLE_USER_STATE) == SAMPLE_USER_STATE;
}

struct RECORD_LAYOUT ksymbol_record {
    struct record header;
    uint64_t start;
    uint32_t length;
    uint16_t type, flags;
    char name[];
};

static inline const struct record *record_after(const struct record *record)
{
    return (const struct record *)((const char *)record + record->size);
}

/* For whole records whose sizes have been checked. `bytes` may be NULL if there are none. */
#define record_each(item, bytes, size)                      \
    for (const struct record *item = (const void *)(bytes); \
         (uintptr_t)item - (uintptr_t)(bytes) < (size); item = record_after(item))

/* The record at `offset`, unless it runs past `size`. Its own size may be too small to be one. */
static inline const struct record *record_within(const char *bytes, size_t offset, size_t size)
{
    const struct record *record = (const struct record *)(bytes + offset);

    return size - offset >= sizeof(*record) && size - offset >= record->size ? record : NULL;
}

static inline bool record_in_kernel(const struct record *record)
{
    return (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
}
