#include "elf/file.h"

#include <elfutils/libdwelf.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "base/files.h"

static bool identify(struct elf_file *file)
{
    GElf_Ehdr header;
    const void *id;

    if (!file->elf || !gelf_getehdr(file->elf, &header)) {
        elf_end(file->elf);
        close_indirect(&file->fd);
        free(file->image);
        *file = (struct elf_file){0};
        return false;
    }
    file->machine = header.e_machine;
    ssize_t size = dwelf_elf_gnu_build_id(file->elf, &id);
    file->build_id = size > 0 ? build_id_from(id, size) : (struct build_id){0};
    return true;
}

bool elf_file_open(struct elf_file *file, const char *path)
{
    struct stat status;

    *file = (struct elf_file){.fd = file_open_regular(path)};
    elf_version(EV_CURRENT);
    if (file->fd >= 0 && fstat(file->fd, &status) == 0) {
        file->device = status.st_dev;
        file->inode = status.st_ino;
        file->size = status.st_size;
        file->modified = status.st_mtim;
        file->elf = elf_begin(file->fd, ELF_C_READ, NULL);
    }
    if (identify(file))
        file->path = xstrdup(path);
    return file->elf;
}

struct build_id build_id_of_file(const char *path, uint64_t inode)
{
    AUTO_ELF_FILE struct elf_file file;

    return elf_file_open(&file, path) && file.inode == inode ? file.build_id : (struct build_id){0};
}

bool elf_file_open_image(struct elf_file *file, const void *image, size_t size)
{
    /* A copy, because libelf may write to its image. */
    *file = (struct elf_file){.fd = -1, .image = memcpy(xzalloc(size), image ?: "", size)};
    file->size = size;
    elf_version(EV_CURRENT);
    file->elf = elf_memory(file->image, size);
    return identify(file);
}

bool elf_file_open_vdso(struct elf_file *file)
{
    const Elf64_Ehdr *vdso = (const void *)getauxval(AT_SYSINFO_EHDR);

    /* The section headers come last. */
    return elf_file_open_image(
        file, vdso, vdso ? vdso->e_shoff + (size_t)vdso->e_shnum * vdso->e_shentsize : 0);
}

void elf_file_detach(struct elf_file *file)
{
    if (file->elf && file->fd >= 0) {
        elf_cntl(file->elf, ELF_C_FDDONE);
        close_indirect(&file->fd);
    }
}

void elf_file_close(struct elf_file *file)
{
    elf_file_detach(file);
    elf_end(file->elf);
    free(file->path);
    free(file->image);
    *file = (struct elf_file){0};
}

bool elf_file_has_changed(const struct elf_file *file)
{
    struct stat status;

    return file->fd >= 0 && fstat(file->fd, &status) == 0 &&
           ((uint64_t)status.st_size != file->size ||
            memcmp(&status.st_mtim, &file->modified, sizeof(file->modified)) != 0);
}

/* The section headers come last. */
bool elf_file_is_whole(const struct elf_file *file)
{
    GElf_Ehdr header;

    return gelf_getehdr(file->elf, &header) &&
           header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize <= file->size;
}

Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header)
{
    size_t names;

    if (!file->elf || elf_getshdrstrndx(file->elf, &names))
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        if (gelf_getshdr(section, header) && header->sh_type != SHT_NOBITS &&
            strcmp(elf_strptr(file->elf, names, header->sh_name) ?: "", name) == 0)
            return section;
    }
    return NULL;
}

uint64_t elf_file_code_start(const struct elf_file *file)
{
    uint64_t lowest = UINT64_MAX;
    GElf_Shdr header;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_EXECINSTR))
            lowest = MIN(lowest, header.sh_addr);
    }
    return lowest;
}
