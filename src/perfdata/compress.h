/* Packs records into perf's COMPRESSED records: one zstd stream, cut into pieces. */
#pragma once

#include "base/buffer.h"

#define COMPRESSION_LEVEL_MOST 22

struct compressor;

struct compressor *compressor_new(int level);
void compressor_free(struct compressor *compressor);

/* Appends to `out`. All that has been given so far can be unpacked from what has been appended. */
int compressor_pack(struct compressor *compressor, const char *records, size_t size,
                    struct buffer *out);

/* Appends the feature section that tells readers how to unpack. */
void compressor_describe(const struct compressor *compressor, struct buffer *section);
