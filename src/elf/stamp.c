#include "elf/stamp.h"

#include "base/table.h"
#include "elf/section.h"

/* The low two bits tell the kinds apart, and keep both from the two special values. */
#define BY_TIME 1
#define BY_GO_BUILD_ID 2
#define KIND_BITS 2

uint32_t stamp_of(const struct elf_file *file)
{
    AUTO_SECTION struct section go_id = section_read(file, ".note.go.buildid");

    if (go_id.size)
        return (uint32_t)hash_bytes(0, go_id.bytes, go_id.size) << KIND_BITS | BY_GO_BUILD_ID;
    return (uint32_t)hash_bytes(file->size, &file->modified, sizeof(file->modified)) << KIND_BITS |
           BY_TIME;
}

bool stamp_is_portable(uint32_t stamp)
{
    return stamp % (1 << KIND_BITS) == BY_GO_BUILD_ID;
}
