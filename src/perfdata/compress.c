#include "perfdata/compress.h"

#include <zstd.h>

#include "base/memory.h"
#include "perfdata/format.h"

/* Even if it does not shrink at all, this much fits a record's 16-bit size. */
#define PIECE_SIZE (60 << 10)
#define METHOD_ZSTD 1
/* perf unpacks each record into a buffer of this size, which is that of its own default ring. */
#define UNPACK_BUFFER_SIZE (516 << 10)

struct compressor {
    ZSTD_CCtx *stream;
    int level;
};

struct compressor *compressor_new(int level)
{
    struct compressor *compressor = xzalloc(sizeof(*compressor));

    compressor->level = level;
    compressor->stream = ZSTD_createCCtx();
    if (!compressor->stream ||
        ZSTD_isError(ZSTD_CCtx_setParameter(compressor->stream, ZSTD_c_compressionLevel, level))) {
        fail("cannot start zstd at level %d", level);
        compressor_free(compressor);
        return NULL;
    }
    return compressor;
}

void compressor_free(struct compressor *compressor)
{
    if (compressor)
        ZSTD_freeCCtx(compressor->stream);
    free(compressor);
}

int compressor_pack(struct compressor *compressor, const char *records, size_t size,
                    struct buffer *out)
{
    for (size_t done = 0; done < size; done += PIECE_SIZE) {
        size_t start = out->size;
        struct record *record = buffer_extend(out, UINT16_MAX);
        ZSTD_inBuffer piece = {records + done, MIN(size - done, PIECE_SIZE), 0};
        ZSTD_outBuffer packed = {record + 1, UINT16_MAX - sizeof(*record), 0};

        if (ZSTD_compressStream2(compressor->stream, &packed, &piece, ZSTD_e_flush) != 0) {
            buffer_truncate(out, start);
            return fail("zstd cannot compress the records");
        }
        *record = (struct record){.type = RECORD_COMPRESSED, .size = sizeof(*record) + packed.pos};
        buffer_truncate(out, start + record->size);
    }
    return 0;
}

void compressor_describe(const struct compressor *compressor, struct buffer *section)
{
    const uint32_t version = 0;
    const uint32_t ratio = 1; /* only shown; the true one is not known until the end */
    const uint32_t words[] = {version, METHOD_ZSTD, compressor->level, ratio, UNPACK_BUFFER_SIZE};

    buffer_append(section, words, sizeof(words));
}
