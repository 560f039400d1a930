#include "elf/file.h"

#include <string.h>
#include <sys/auxv.h>

#include "base/files.h"

static bool identify(struct elf_file *file)
{
    GElf_Ehdr header;

    if (!file->elf || !gelf_getehdr(file->elf, &header)) {
        elf_end(file->elf);
        close_indirect(&file->fd);
        free(file->image);
        *file = (struct elf_file){0};
        return false;
    }
    file->machine = header.e_machine;
    file->build_id = build_id_of_elf(file->elf);
    return true;
}

bool elf_file_open(struct elf_file *file, const char *path)
{
    *file = (struct elf_file){0};
    file->fd = open_regular_file(path, &file->inode);
    elf_version(EV_CURRENT);
    if (file->fd >= 0)
        file->elf = elf_begin(file->fd, ELF_C_READ, NULL);
    return identify(file);
}

bool elf_file_open_vdso(struct elf_file *file)
{
    const Elf64_Ehdr *vdso = (const void *)getauxval(AT_SYSINFO_EHDR);

    *file = (struct elf_file){.fd = -1};
    elf_version(EV_CURRENT);
    if (vdso) {
        /* The section headers come last. A copy, because libelf may write to its image. */
        size_t size = vdso->e_shoff + (size_t)vdso->e_shnum * vdso->e_shentsize;

        file->image = memcpy(xzalloc(size), vdso, size);
        file->elf = elf_memory(file->image, size);
    }
    return identify(file);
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
    free(file->image);
    *file = (struct elf_file){0};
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
