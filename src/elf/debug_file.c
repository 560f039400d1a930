#include "elf/debug_file.h"

#include <elfutils/libdwelf.h>
#include <unistd.h>
#include <zlib.h>

#define DEBUG_DIRECTORY "/usr/lib/debug"

static uint32_t checksum_of(int fd)
{
    uint8_t block[16384];
    uint32_t checksum = 0;

    for (ssize_t at = 0, got; (got = pread(fd, block, sizeof(block), at)) > 0; at += got)
        checksum = crc32(checksum, block, got);
    return checksum;
}

static string_list list_debug_files(const char *path, const string_list *roots,
                                    const struct build_id *id, const char *link)
{
    AUTO_FREE char *directory = xstrndup(path, (strrchr(path, '/') ?: path) - path);
    string_list paths = {0};

    array_each (root, roots) {
        if (id->size) {
            array_push(&paths,
                       xformat("%s" DEBUG_DIRECTORY "/%s.debug", *root, build_id_path(id).text));
            array_push(&paths, xformat("%s" DEBUG_DIRECTORY "%s.debug", *root, path));
            array_push(&paths, xformat("%s" DEBUG_DIRECTORY "%s", *root, path));
        }
        if (link) {
            array_push(&paths, xformat("%s%s/%s", *root, directory, link));
            array_push(&paths, xformat("%s%s/.debug/%s", *root, directory, link));
            array_push(&paths, xformat("%s" DEBUG_DIRECTORY "%s/%s", *root, directory, link));
        }
    }
    if (id->size) {
        array_push(&paths, build_id_cache_path(id, "/debug"));
        array_push(&paths, build_id_cache_path(id, "/elf")); /* from before it was stripped */
    }
    return paths;
}

char *debug_file_find(const struct elf_file *binary, const char *path, const string_list *roots,
                      const char *section, struct elf_file *found)
{
    const struct build_id *id = &binary->build_id;
    GElf_Word checksum = 0;
    AUTO_STRINGS string_list paths =
        list_debug_files(path, roots, id, dwelf_elf_gnu_debuglink(binary->elf, &checksum));
    char *chosen = NULL;
    GElf_Shdr header;

    *found = (struct elf_file){0};
    array_each (candidate, &paths) {
        if (elf_file_open(found, *candidate) && elf_file_section(found, section, &header) &&
            (id->size ? build_id_equal(id, &found->build_id)
                      : checksum_of(found->fd) == checksum)) {
            chosen = xstrdup(*candidate);
            break;
        }
        elf_file_close(found);
    }
    return chosen;
}
