/* An open ELF file. It is read, not mapped: a build that truncates it must not be our SIGBUS. */
#pragma once

#include <gelf.h>
#include <time.h>

#include "elf/build_id.h"

/* A zeroed one is closed. */
struct elf_file {
    Elf *elf;
    int fd;      /* negative when there is none */
    char *path;  /* likewise NULL */
    void *image; /* what `elf` reads instead */
    uint64_t device, inode, size;
    struct timespec modified; /* these two as they were when it was opened */
    struct build_id build_id;
    unsigned machine;
};

/* False unless `path` is a regular file in ELF format. */
bool elf_file_open(struct elf_file *file, const char *path);
bool elf_file_open_image(struct elf_file *file, const void *image, size_t size);
/* The vDSO of this process. */
bool elf_file_open_vdso(struct elf_file *file);
/* Gives back the descriptor. What has been read so far stays valid. */
void elf_file_detach(struct elf_file *file);
void elf_file_close(struct elf_file *file);

#define AUTO_ELF_FILE __attribute__((cleanup(elf_file_close)))

/* Whether it was written since it was opened. What has been read of it may then be of either. */
bool elf_file_has_changed(const struct elf_file *file);
/* Whether it is as long as its headers say. */
bool elf_file_is_whole(const struct elf_file *file);

/* NULL if the file has no such section, or has left out its contents. */
Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header);
/* The lowest address that any code was linked for. */
uint64_t elf_file_code_start(const struct elf_file *file);
/* Unknown unless the file at `path` is still the one with that inode. */
struct build_id build_id_of_file(const char *path, uint64_t inode);
