#include "stream/encode.h"

#include <string.h>
#include <sys/mman.h>

static uint64_t first_id(const struct event *event)
{
    return event->ids.count ? event->ids.items[0] : 0;
}

static void append_trailer(const struct encoder *encoder)
{
    const struct perf_event_attr *attr = &encoder->event->attr;
    uint64_t layout = attr->sample_id_all ? attr->sample_type : 0;
    uint64_t id = first_id(encoder->event);
    struct buffer *out = encoder->out;

    if (layout & PERF_SAMPLE_TID) {
        buffer_append_u32(out, encoder->stamp.pid);
        buffer_append_u32(out, encoder->stamp.tid);
    }
    if (layout & PERF_SAMPLE_TIME)
        buffer_append_u64(out, encoder->stamp.time);
    if (layout & PERF_SAMPLE_ID)
        buffer_append_u64(out, id);
    if (layout & PERF_SAMPLE_STREAM_ID)
        buffer_append_u64(out, id);
    if (layout & PERF_SAMPLE_CPU)
        buffer_append_u64(out, (uint32_t)encoder->stamp.cpu);
    if (layout & PERF_SAMPLE_IDENTIFIER)
        buffer_append_u64(out, id);
}

static void encode(const struct encoder *encoder, const void *body, size_t size, const char *text)
{
    struct buffer *out = encoder->out;
    size_t start = out->size;

    buffer_append(out, body, size);
    if (text)
        buffer_append_padded(out, text, sizeof(uint64_t));
    append_trailer(encoder);
    if (out->size - start > UINT16_MAX)
        buffer_truncate(out, start);
    else
        ((struct record *)(out->bytes + start))->size = out->size - start;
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

void encode_lost(const struct encoder *encoder, uint64_t count)
{
    struct lost_record record = {
        .header.type = PERF_RECORD_LOST,
        .id = first_id(encoder->event),
        .count = count,
    };

    encode(encoder, &record, sizeof(record), NULL);
}
