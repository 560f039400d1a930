#include <libdeflate.h>

#include "base/own_code.h"
#include "script/surface.h"

#define USUAL_LEVEL 6

size_t hp_gzip_bound(size_t size)
{
    OWN_CODE;
    return libdeflate_gzip_compress_bound(NULL, size);
}

size_t hp_gzip(const void *bytes, size_t size, void *packed, size_t room)
{
    OWN_CODE;
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(USUAL_LEVEL);
    size_t made = libdeflate_gzip_compress(compressor, bytes, size, packed, room);

    libdeflate_free_compressor(compressor);
    return made;
}

bool hp_gunzip(const void *packed, size_t packed_size, void *bytes, size_t size)
{
    OWN_CODE;
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    bool is_whole =
        !libdeflate_gzip_decompress(decompressor, packed, packed_size, bytes, size, NULL);

    libdeflate_free_decompressor(decompressor);
    return is_whole;
}
