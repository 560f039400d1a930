#include "elf/mini_debug.h"

#include <lzma.h>

#include "base/buffer.h"
#include "elf/section.h"

/* Far above any real one, and short of what a damaged one could claim. */
#define LARGEST (512 << 20)
#define STEP (64 << 10)

bool mini_debug_open(const struct elf_file *binary, struct elf_file *file)
{
    AUTO_SECTION struct section packed = section_read(binary, ".gnu_debugdata");
    AUTO_BUFFER struct buffer image = {0};
    lzma_stream stream = {.next_in = (uint8_t *)packed.bytes, .avail_in = packed.size};
    lzma_ret status = packed.size ? lzma_stream_decoder(&stream, LARGEST, 0) : LZMA_DATA_ERROR;

    while (status == LZMA_OK && image.size < LARGEST) {
        stream.next_out = buffer_extend(&image, STEP);
        stream.avail_out = STEP;
        status = lzma_code(&stream, LZMA_FINISH);
        buffer_truncate(&image, image.size - stream.avail_out);
    }
    lzma_end(&stream);
    *file = (struct elf_file){0};
    return status == LZMA_STREAM_END && elf_file_open_image(file, image.bytes, image.size);
}
