#include "elf/section.h"

#include <endian.h>
#include <libdeflate.h>
#include <unistd.h>
#include <zstd.h>

#include "base/text.h"

/* ELFCOMPRESS_ZSTD. Before version 0.189, libelf has neither the name nor the method. */
#define COMPRESSED_BY_ZSTD 2
/* The header of a .zdebug section: this, and the size in 8 big-endian bytes. */
#define GNU_MAGIC "ZLIB"

struct section section_slice(struct section whole, uint64_t offset, uint64_t size)
{
    bool is_inside = whole.bytes && offset <= whole.size && size <= whole.size - offset;

    return is_inside ? (struct section){whole.bytes + offset, size} : (struct section){0};
}

uint64_t section_number(struct section section, uint64_t offset, size_t size)
{
    struct section part = section_slice(section, offset, size);
    uint64_t number = 0;

    if (part.bytes)
        memcpy(&number, part.bytes, size);
    return le64toh(number);
}

/* Not xzalloc(): a damaged file may state any size, and that must not end the run. */
static struct section allocate(uint64_t size)
{
    char *bytes = size < PTRDIFF_MAX ? calloc(size + 1, 1) : NULL;

    return (struct section){bytes, bytes ? size : 0};
}

static struct section discard(struct section section)
{
    free(section.bytes);
    return (struct section){0};
}

struct section section_read_range(const struct elf_file *file, uint64_t offset, uint64_t size)
{
    struct section stored = allocate(size);

    if (file->image) {
        struct section image = {file->image, file->size};
        struct section part = section_slice(image, offset, stored.size);

        if (!part.bytes || !stored.bytes)
            return discard(stored);
        memcpy(stored.bytes, part.bytes, part.size);
        return stored;
    }
    for (size_t at = 0; at < stored.size;) {
        ssize_t got = pread(file->fd, stored.bytes + at, stored.size - at, (off_t)(offset + at));

        if (got <= 0)
            return discard(stored);
        at += got;
    }
    return elf_file_has_changed(file) ? discard(stored) : stored;
}

static struct section read_stored(const struct elf_file *file, const GElf_Shdr *header)
{
    return section_read_range(file, header->sh_offset, header->sh_size);
}

/* Returns the size that it made. libdeflate takes a third of zlib's time. */
static size_t inflate_into(struct section plain, struct section packed)
{
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    bool is_whole = inflater && !libdeflate_zlib_decompress(inflater, packed.bytes, packed.size,
                                                            plain.bytes, plain.size, NULL);

    libdeflate_free_decompressor(inflater);
    return is_whole ? plain.size : 0;
}

/* Frees `stored`. */
static struct section expand(struct section stored, size_t header_size, unsigned method,
                             uint64_t size)
{
    struct section packed = section_slice(stored, header_size, stored.size - header_size);
    struct section plain = allocate(size);
    size_t made = 0;

    if (packed.bytes && plain.bytes)
        made = method == COMPRESSED_BY_ZSTD
                   ? ZSTD_decompress(plain.bytes, plain.size, packed.bytes, packed.size)
                   : inflate_into(plain, packed);
    discard(stored);
    return made == size ? plain : discard(plain);
}

static bool find_gnu_compressed(const struct elf_file *file, const char *name, GElf_Shdr *header)
{
    AUTO_FREE char *other = xformat(".z%s", name + 1);

    return starts_with(name, ".debug_") && elf_file_section(file, other, header);
}

bool section_exists(const struct elf_file *file, const char *name)
{
    GElf_Shdr header;

    return elf_file_section(file, name, &header) || find_gnu_compressed(file, name, &header);
}

struct section section_read(const struct elf_file *file, const char *name)
{
    GElf_Shdr header;

    if (elf_file_section(file, name, &header)) {
        if (!(header.sh_flags & SHF_COMPRESSED))
            return read_stored(file, &header);

        struct section stored = read_stored(file, &header);
        size_t word = gelf_getclass(file->elf) == ELFCLASS64 ? 8 : 4;

        /* The header has three words: the method, the size and the alignment. */
        return expand(stored, 3 * word, section_number(stored, 0, 4),
                      section_number(stored, word, word));
    }
    if (!find_gnu_compressed(file, name, &header))
        return (struct section){0};

    struct section stored = read_stored(file, &header);
    return expand(stored, strlen(GNU_MAGIC) + 8, ELFCOMPRESS_ZLIB,
                  __builtin_bswap64(section_number(stored, strlen(GNU_MAGIC), 8)));
}
