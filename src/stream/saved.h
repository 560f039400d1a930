/*
 * The records in which a file keeps the runs of kernel hooks. docs/files.md has their layouts.
 * This header is also ffi.cdef text.
 */
#pragma once

#include "base/ctypes.h"

enum {
    /* perf fails on a type that it does not know, but passes over this one, which it has retired.
     */
    HP_RECORD_SAVED = 65,
    /* These are in `misc`, where perf wrote zero. */
    HP_SAVED_NOTES = 0x4801,
    HP_SAVED_EVENT,
    HP_SAVED_STACK,
    HP_SAVED_LOSS,
    HP_SAVED_FRAME,
};

/* One run of kernel code. It starts as a call does, and what the code has read follows. */
struct __attribute__((packed)) hp_saved_event {
    uint32_t type;
    uint16_t misc, size;
    uint64_t time;
    uint64_t site; /* the number of the note that describes the rest */
    int32_t pid, tid;
    uint64_t cgroup; /* zero unless the code has read it */
};

#ifndef HP_CDEF
#include "stream/chain.h"

#define LARGEST_SAVED_RECORD (UINT16_MAX & ~7)

/* Notes are lines of JSON, which only Lua reads. A record may end in the middle of one. */
struct RECORD_LAYOUT saved_notes {
    struct record header;
    uint64_t time; /* zero for those that a file starts with */
    uint64_t size;
    char text[];
};

/* After the chain come MMAP2 records, for the mappings that its user frames are in. */
struct RECORD_LAYOUT saved_stack {
    struct record header;
    uint64_t time;
    uint64_t id, final_id, pid;
    uint64_t taken_time;
    uint64_t length;
    uint64_t chain[];
};

/* Events that are missing from the file. */
struct RECORD_LAYOUT saved_loss {
    struct record header;
    uint64_t time;
    uint64_t count;
    char why[]; /* up to a zero or the end of the record */
};

/* What an address in chains stands for: see symbols/runtime_frames.h. */
struct RECORD_LAYOUT frame_record {
    struct record header;
    uint64_t time;
    uint64_t address;
    uint32_t line;
    uint16_t is_inlined, is_stepped;
    char texts[]; /* the runtime, its file, the function and its source; each ends at a NUL */
};

static inline bool record_is_saved(const struct record *record)
{
    return record->type == HP_RECORD_SAVED && record->misc >= HP_SAVED_NOTES &&
           record->misc <= HP_SAVED_FRAME;
}

static inline bool record_is_saved_as(const struct record *record, int kind)
{
    return record->type == HP_RECORD_SAVED && record->misc == kind;
}

/* Whether a saved record holds all that its kind demands. The rest of this file relies on that. */
bool saved_is_complete(const struct record *record);

/* Any word after an event's header may be an address, or the id of a stack. */
static inline struct chain saved_event_words(const struct record *record)
{
    const size_t header = sizeof(struct hp_saved_event);

    return (struct chain){(const loose_u64 *)((const char *)record + header),
                          (record->size - header) / sizeof(uint64_t)};
}

void saved_encode_notes(struct buffer *out, const char *text, size_t size, uint64_t time);
/* Texts that no record has room for are cut. */
void saved_encode_frame(struct buffer *out, const struct frame_record *start, const char *texts,
                        size_t size);
void saved_encode_loss(struct buffer *out, uint64_t count, const char *why, uint64_t time);
#endif
