#include "stream/encode.h"

#include <string.h>
#include <sys/mman.h>

/* It leaves a record room for its other members. */
#define LONGEST_CHAIN 8000

static uint64_t first_id(const struct event *event)
{
    return event->ids.count ? event->ids.items[0] : 0;
}

/* `direction` is 1 for offsets from the start of a sample, and -1 for those of a trailer. */
static void put_stamp(void *base, int direction, const struct fixed_members *at,
                      const struct encoder *encoder)
{
    const struct stamp *stamp = &encoder->stamp;

    member_set(base, direction * at->tid, (uint64_t)stamp->tid << 32 | (uint32_t)stamp->pid);
    member_set(base, direction * at->time, stamp->time);
    member_set(base, direction * at->cpu, (uint32_t)stamp->cpu);
    member_set(base, direction * at->identifier, first_id(encoder->event));
    member_set(base, direction * at->id, first_id(encoder->event));
    member_set(base, direction * at->stream_id, first_id(encoder->event));
}

/* Gives the record at `start` its size. One that is too large is taken back. */
static bool end_record(struct buffer *out, size_t start)
{
    bool fits = out->size - start <= UINT16_MAX;

    ((struct record *)(out->bytes + start))->size = out->size - start;
    buffer_truncate(out, fits ? out->size : start);
    return fits;
}

int encode_sample(struct buffer *out, const struct event *event, const struct hp_sample *sample)
{
    const struct fixed_members *at = &event->layout.fixed;
    const struct encoder encoder = {
        out, event, {sample->time, sample->pid, sample->tid, sample->cpu}};
    size_t start = out->size;
    struct record *record = buffer_extend(out, at->size);

    record->type = PERF_RECORD_SAMPLE;
    record->misc = sample->kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
    put_stamp(record, 1, at, &encoder);
    member_set(record, at->ip, sample->ip);
    member_set(record, at->addr, sample->addr);
    member_set(record, at->period, sample->period);
    if (event->attr.sample_type & PERF_SAMPLE_CALLCHAIN) {
        enum chain_end end = sample->truncated ? CHAIN_NEVER_CAME
                             : sample->partial ? CHAIN_NO_CALLER
                                               : CHAIN_WHOLE;

        buffer_append_u64(out, sample->chain_length + end);
        buffer_append(out, sample->chain, sample->chain_length * sizeof(uint64_t));
        chain_append_end(out, end);
    }
    if (event->attr.sample_type & PERF_SAMPLE_RAW) {
        buffer_append_u32(out, sample->raw_size);
        buffer_append(out, sample->raw, sample->raw_size);
        buffer_append_zeros(out, (start - out->size) % sizeof(uint64_t));
    }
    if (event->attr.sample_type & PERF_SAMPLE_CGROUP)
        buffer_append(out, sample->rest, sizeof(uint64_t));
    return end_record(out, start) ? 0 : fail("the sample is larger than a record's 64 KiB");
}

static void encode(const struct encoder *encoder, const void *body, size_t size, const char *text)
{
    struct buffer *out = encoder->out;
    size_t start = out->size;

    buffer_append(out, body, size);
    if (text)
        buffer_append_padded(out, text, sizeof(uint64_t));
    buffer_append_zeros(out, encoder->event->layout.trailer.size);
    put_stamp(out->bytes + out->size, -1, &encoder->event->layout.trailer, encoder);
    end_record(out, start);
}

void encode_fork(const struct encoder *encoder, int pid, int tid, int ppid, int ptid)
{
    struct task_record record = {
        /* The flag tells readers not to copy the parent's mappings: the task's own follow. */
        .header = {.type = PERF_RECORD_FORK, .misc = PERF_RECORD_MISC_FORK_EXEC},
        .pid = pid,
        .ppid = ppid,
        .tid = tid,
        .ptid = ptid,
    };

    encode(encoder, &record, sizeof(record), NULL);
}

void encode_inheriting_fork(const struct encoder *encoder, int pid, int ppid)
{
    struct task_record record = {
        .header.type = PERF_RECORD_FORK, .pid = pid, .ppid = ppid, .tid = pid, .ptid = ppid};

    encode(encoder, &record, sizeof(record), NULL);
}

void encode_comm(const struct encoder *encoder, int pid, int tid, const char *comm)
{
    struct comm_record record = {.header.type = PERF_RECORD_COMM, .pid = pid, .tid = tid};

    encode(encoder, &record, sizeof(record), comm);
}

static void encode_ksymbol(const struct encoder *encoder, const struct mapping *mapping)
{
    struct ksymbol_record record = {
        .header.type = PERF_RECORD_KSYMBOL,
        .start = mapping->start,
        .length = mapping->end - mapping->start,
        .type = mapping->dso->ksymbol_type,
    };

    encode(encoder, &record, sizeof(record), mapping->dso->path);
}

static void encode_kernel_mapping(const struct encoder *encoder, const struct mapping *mapping)
{
    const struct dso *dso = mapping->dso;
    /* The suffix names the symbol whose address is in `offset`; perf undoes KASLR with it. */
    AUTO_FREE char *path = xformat("%s%s", dso->path, dso->anchor ?: "");
    struct mmap_record record = {
        .header = {.type = PERF_RECORD_MMAP, .misc = PERF_RECORD_MISC_KERNEL},
        .pid = KERNEL_PID,
        .start = mapping->start,
        .length = mapping->end - mapping->start,
        .offset = dso->anchor ? dso->anchor_address : mapping->offset,
    };

    encode(encoder, &record, sizeof(record), path);
}

static void encode_user_mapping(const struct encoder *encoder, int pid,
                                const struct mapping *mapping)
{
    const struct dso *dso = mapping->dso;
    struct mmap2_record record = {
        .header = {.type = PERF_RECORD_MMAP2, .misc = PERF_RECORD_MISC_USER},
        .pid = pid,
        .tid = pid,
        .start = mapping->start,
        .length = mapping->end - mapping->start,
        .offset = mapping->offset,
        .protection = PROT_READ | PROT_EXEC,
        .flags = MAP_PRIVATE,
    };

    if (dso->build_id.size) {
        record.header.misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
        record.build_id_size = dso->build_id.size;
        memcpy(record.build_id, dso->build_id.bytes, BUILD_ID_MAX);
    } else {
        record.inode = dso->inode;
        record.inode_generation = dso->generation;
    }
    encode(encoder, &record, sizeof(record), dso->path);
}

void encode_mapping(const struct encoder *encoder, int pid, const struct mapping *mapping)
{
    if (pid != KERNEL_PID)
        encode_user_mapping(encoder, pid, mapping);
    else if (mapping->dso->ksymbol_type)
        encode_ksymbol(encoder, mapping);
    else
        encode_kernel_mapping(encoder, mapping);
}

void encode_cgroup(const struct encoder *encoder, uint64_t id, const char *path)
{
    struct cgroup_record record = {.header.type = PERF_RECORD_CGROUP, .id = id};

    encode(encoder, &record, sizeof(record), path);
}

void encode_blocked(const struct encoder *encoder, struct chain chain, struct futex_call futex,
                    int kernel_tid)
{
    size_t kept = MIN(chain.length, LONGEST_CHAIN);
    enum chain_end end = kept < chain.length ? CHAIN_TOO_DEEP : CHAIN_WHOLE;
    struct blocked_record record = {
        .header = {.type = PERF_RECORD_SWITCH, .misc = PERF_RECORD_MISC_SWITCH_OUT},
        .mark = BLOCKED_MARK,
        .futex = futex,
        .kernel_tid = kernel_tid,
        .length = kept + end,
    };
    AUTO_BUFFER struct buffer body = {0};

    buffer_append(&body, &record, sizeof(record));
    buffer_append(&body, chain.words, kept * sizeof(uint64_t));
    chain_append_end(&body, end);
    encode(encoder, body.bytes, body.size, NULL);
}

void encode_lost(const struct encoder *encoder, uint64_t count)
{
    struct lost_record record = {
        .header.type = PERF_RECORD_LOST,
        .id = first_id(encoder->event),
        .count = count,
    };

    encode(encoder, &record, sizeof(record), NULL);
}
