#include "elf/build_id.h"

#include <fcntl.h>
#include <gelf.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/files.h"

struct build_id build_id_from(const void *bytes, size_t size)
{
    struct build_id id = {.size = MIN(size, BUILD_ID_MAX)};

    memcpy(id.bytes, bytes, id.size);
    return id;
}

static struct build_id search_notes(const char *notes, size_t size)
{
    Elf64_Nhdr note;

    for (size_t at = 0; at + sizeof(note) <= size;) {
        memcpy(&note, notes + at, sizeof(note));

        size_t name = at + sizeof(note);
        size_t description = name + ALIGN_UP((size_t)note.n_namesz, 4);

        at = description + ALIGN_UP((size_t)note.n_descsz, 4);
        if (at <= size && note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof("GNU") &&
            memcmp(notes + name, "GNU", sizeof("GNU")) == 0)
            return build_id_from(notes + description, note.n_descsz);
    }
    return (struct build_id){0};
}

/* For a file that has been stripped of its section headers. */
static struct build_id search_segments(Elf *elf)
{
    struct build_id id = {0};
    GElf_Phdr segment;

    for (int i = 0; !id.size && gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type != PT_NOTE)
            continue;

        const Elf_Data *data =
            elf_getdata_rawchunk(elf, (int64_t)segment.p_offset, segment.p_filesz, ELF_T_BYTE);
        if (data && data->d_buf)
            id = search_notes(data->d_buf, data->d_size);
    }
    return id;
}

struct build_id build_id_of_elf(Elf *elf)
{
    struct build_id id = {0};

    for (Elf_Scn *section = NULL; !id.size && (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;

        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_NOTE)
            continue;

        const Elf_Data *data = elf_getdata(section, NULL);
        if (data && data->d_buf)
            id = search_notes(data->d_buf, data->d_size);
    }
    return id.size ? id : search_segments(elf);
}

int open_regular_file(const char *path, uint64_t *inode)
{
    struct stat status;

    if (stat(path, &status) || !S_ISREG(status.st_mode))
        return -1;
    *inode = status.st_ino;
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

struct build_id build_id_of_file(const char *path, uint64_t inode)
{
    uint64_t found_inode;
    AUTO_CLOSE int fd = open_regular_file(path, &found_inode);

    if (fd < 0 || found_inode != inode)
        return (struct build_id){0};
    elf_version(EV_CURRENT);

    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    struct build_id id = build_id_of_elf(elf);
    elf_end(elf);
    return id;
}

struct build_id build_id_of_notes_file(const char *path)
{
    AUTO_BUFFER struct buffer notes = {0};

    file_read(path, &notes);
    return search_notes(buffer_text(&notes), notes.size);
}

bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
    /* Old perf.data files pad every id to the full size, so sizes are not compared. */
    return memcmp(a->bytes, b->bytes, BUILD_ID_MAX) == 0;
}

struct build_id_path build_id_path(const struct build_id *id)
{
    struct build_id_path path = {".build-id/"};
    char *end = path.text + strlen(path.text);

    for (int i = 0; i < id->size; i++)
        end += sprintf(end, i == 0 ? "%02x/" : "%02x", id->bytes[i]);
    return path;
}
