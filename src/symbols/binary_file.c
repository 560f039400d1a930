#include "symbols/binary_file.h"

#include <fcntl.h>

#include "base/files.h"
#include "elf/go_table.h"
#include "elf/section.h"
#include "elf/symbols.h"

#define MOST_HELD_FILES 64

void held_file_take(struct held_file *held, const struct elf_file *file)
{
    if (held->fd >= 0 || *held->count >= MOST_HELD_FILES || file->fd < 0 ||
        !(section_exists(file, ".debug_info") || go_built(file)))
        return;
    held->fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
    held->modified = file->modified;
    *held->count += held->fd >= 0;
}

static bool open_held(const struct held_file *held, struct elf_file *file)
{
    if (held->fd < 0)
        return false;

    AUTO_FREE char *path = xformat("/proc/self/fd/%d", held->fd);
    if (elf_file_open(file, path) &&
        memcmp(&file->modified, &held->modified, sizeof(held->modified)) != 0)
        elf_file_close(file);
    return file->elf;
}

void held_file_let_go(struct held_file *held)
{
    *held->count -= held->fd >= 0;
    close_indirect(&held->fd);
}

static void read_segments(struct binary_file *own, const struct search *search,
                          const struct elf_file *file)
{
    const struct dso *dso = search->dso;
    GElf_Phdr segment;

    own->segments.count = 0;
    if (dso->anchor) {
        /* The kernel moves as a whole, and the recording says where one symbol was. */
        segment = (GElf_Phdr){.p_offset = dso->anchor_address,
                              .p_vaddr = elf_symbol_address(file, dso->anchor),
                              .p_filesz = -dso->anchor_address};
        if (segment.p_vaddr)
            array_push(&own->segments, segment);
        return;
    }
    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && !segment.p_offset)
            own->first_address = segment.p_vaddr;
        if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X))
            continue;
        /* A debug file has lost the offsets of the code, so the mapping has to tell. */
        if (segment.p_filesz < segment.p_memsz && !section_exists(file, ".text")) {
            uint64_t page = search_fit(search, &segment);

            if (page)
                segment.p_offset = search->map_offset + segment.p_vaddr % page;
            if (page || (!segment.p_offset && segment.p_filesz))
                segment.p_filesz = segment.p_memsz;
        }
        array_push(&own->segments, segment);
    }
}

static bool download_binary(const struct search *search, struct elf_file *file)
{
    const struct build_id *id = sources_build_id(search->sources, search->dso);
    bool is_pending =
        !search->dso->kernel && search_download(search, DOWNLOAD_EXECUTABLE, id, file);

    if (!is_pending && !file->elf)
        search_download(search, DOWNLOAD_DEBUG_FILE, id, file);
    return file->elf;
}

bool binary_file_open(struct binary_file *own, struct part *part, const struct search *search,
                      struct elf_file *file)
{
    if (part->loaded)
        return false;

    bool is_missing = part->was_missing &&
                      (part->missing_for == search->process.serial || !search->sources->live);
    if (is_missing || !(open_held(&own->held, file) || search_binary(search, file))) {
        part->was_missing = true;
        part->missing_for = search->process.serial;
        if (!download_binary(search, file))
            return false;
    }
    part->loaded = true;
    own->build_id = file->build_id;
    read_segments(own, search, file);
    return true;
}

bool binary_file_address(const struct binary_file *own, uint64_t offset, uint64_t *address)
{
    array_each (segment, &own->segments) {
        if (offset - segment->p_offset < segment->p_filesz) {
            *address = offset - segment->p_offset + segment->p_vaddr;
            return true;
        }
    }
    return false;
}

uint64_t binary_file_mapped_address(const struct binary_file *own, const struct search *search)
{
    uint64_t address = 0;

    /* A mapping begins at a page, and so perhaps before its segment, in the end of another. */
    array_each (segment, &own->segments) {
        if (segment->p_offset < search->map_offset + search->map_size &&
            search->map_offset < segment->p_offset + segment->p_filesz)
            address = segment->p_vaddr + (search->map_offset - segment->p_offset);
    }
    return address;
}

void binary_file_free(struct binary_file *own)
{
    held_file_let_go(&own->held);
    array_free(&own->segments);
}
