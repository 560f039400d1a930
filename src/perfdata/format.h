/* The perf.data format, as far as it goes beyond the kernel's records. docs/files.md has a map. */
#pragma once

#include "stream/records.h"

#define PERFDATA_MAGIC 0x32454c4946524550ULL    /* "PERFILE2" */
#define PERFDATA_MAGIC_V1 0x454c494646524550ULL /* "PERFFILE" */
#define FEATURE_BITS 256

struct file_section {
    uint64_t offset, size;
};

struct pipe_header {
    uint64_t magic, size;
};

struct file_header {
    uint64_t magic, size;
    uint64_t attr_size; /* of one attr with the section of its ids */
    struct file_section attrs;
    struct file_section data;
    struct file_section event_types; /* no longer used */
    uint64_t features[FEATURE_BITS / 64];
};

enum feature {
    FEATURE_TRACING_DATA = 1,
    FEATURE_BUILD_ID = 2,
    FEATURE_HOSTNAME = 3,
    FEATURE_OSRELEASE = 4,
    FEATURE_VERSION = 5,
    FEATURE_ARCH = 6,
    FEATURE_NRCPUS = 7,
    FEATURE_CPUDESC = 8,
    FEATURE_CPUID = 9,
    FEATURE_TOTAL_MEM = 10,
    FEATURE_CMDLINE = 11,
    FEATURE_EVENT_DESC = 12,
    FEATURE_CPU_TOPOLOGY = 13,
    FEATURE_NUMA_TOPOLOGY = 14,
    FEATURE_PMU_MAPPINGS = 16,
    FEATURE_GROUP_DESC = 17,
    FEATURE_CACHE = 20,
    FEATURE_MEM_TOPOLOGY = 22,
    FEATURE_CLOCKID = 23,
    FEATURE_DIR_FORMAT = 24,
    FEATURE_COMPRESSED = 27,
    FEATURE_CLOCK_DATA = 29,
    FEATURE_KNOWN_COUNT = 32,
};

enum user_record_type {
    RECORD_HEADER_ATTR = 64,
    RECORD_HEADER_EVENT_TYPE = 65,
    RECORD_HEADER_TRACING_DATA = 66,
    RECORD_HEADER_BUILD_ID = 67,
    RECORD_FINISHED_ROUND = 68,
    RECORD_AUXTRACE_INFO = 70,
    RECORD_AUXTRACE = 71,
    RECORD_EVENT_UPDATE = 78,
    RECORD_HEADER_FEATURE = 80,
    RECORD_COMPRESSED = 81,
    RECORD_COMPRESSED2 = 83,
};

#define EVENT_UPDATE_NAME 2
#define MISC_BUILD_ID_SIZE (1 << 15)
#define MISC_LOST_SAMPLES_BPF (1 << 15) /* they were not lost, but dropped by a filter */

struct RECORD_LAYOUT build_id_record {
    struct record header;
    int32_t pid;
    uint8_t build_id[BUILD_ID_MAX];
    uint8_t build_id_size; /* with MISC_BUILD_ID_SIZE */
    uint8_t reserved[3];
    char path[];
};

struct RECORD_LAYOUT clock_data {
    uint32_t version;
    uint32_t clock;
    uint64_t wall_time;
    uint64_t clock_time; /* the same moment on the recording's clock: its origin */
};

/*
 * hookperf's own addition, which perf never looks at: it lies between the attrs and the data.
 * perf lists a file's features after its data, so a recorder that is killed leaves none. This
 * lists those that are known at the start. The sections themselves follow it.
 */
#define PREAMBLE_MAGIC 0x465245504b4f4f48ULL /* "HOOKPERF" */

struct preamble {
    uint64_t magic;
    uint64_t size;     /* of this struct; later versions may add members */
    uint64_t end_time; /* when the events stopped; zero until the file is finished */
    struct file_section features[FEATURE_KNOWN_COUNT];
    /* From version 2. */
    uint64_t start_time;       /* where the records begin; zero until the file is finished */
    struct file_section names; /* see symbols/saved_format.h; empty if there are none */
    /* From version 3. */
    struct file_section
        postscript; /* the notes on saved hooks that came after the file had begun */
};

static inline bool record_is_compressed(const struct record *record)
{
    return record->type == RECORD_COMPRESSED || record->type == RECORD_COMPRESSED2;
}

/* How many bytes follow the record without being counted in its size. */
static inline uint64_t record_payload_size(const struct record *record)
{
    if (record->type == RECORD_AUXTRACE && record->size >= sizeof(*record) + sizeof(uint64_t))
        return *(const loose_u64 *)(record + 1);
    if (record->type == RECORD_HEADER_TRACING_DATA &&
        record->size >= sizeof(*record) + sizeof(uint32_t))
        return *(const loose_u32 *)(record + 1);
    return 0;
}
