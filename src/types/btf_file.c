#include "types/btf_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"

#define PAGE 4096 /* the most that sysfs gives at once */

struct btf_file {
    int fd;
    size_t size;
    char *bytes;
    bool *has_page; /* NULL if the file is mapped, as Linux 6.16 allows */
    struct btf_header header;
    struct btf_file *base;
    uint32_t first_id;
    ARRAY(uint32_t) offsets; /* of the types so far */
    size_t next_offset;
};

/* NULL unless the file has all those bytes. */
static const void *reach(struct btf_file *file, size_t offset, size_t size)
{
    if (offset + size > file->size)
        return NULL;
    for (size_t page = offset / PAGE; file->has_page && page * PAGE < offset + size; page++) {
        size_t at = page * PAGE, wanted = MIN(PAGE, file->size - at);

        if (!file->has_page[page] &&
            pread(file->fd, file->bytes + at, wanted, (off_t)at) != (ssize_t)wanted)
            return NULL;
        file->has_page[page] = true;
    }
    return file->bytes + offset;
}

/* With the bytes that follow it. */
static size_t size_of(const struct btf_type *type)
{
    static const struct {
        uint8_t once, each;
    } sizes[32] = {
        [BTF_KIND_INT] = {4, 0},      [BTF_KIND_ARRAY] = {12, 0}, [BTF_KIND_STRUCT] = {0, 12},
        [BTF_KIND_UNION] = {0, 12},   [BTF_KIND_ENUM] = {0, 8},   [BTF_KIND_FUNC_PROTO] = {0, 8},
        [BTF_KIND_DATASEC] = {0, 12}, [BTF_KIND_VAR] = {4, 0},    [BTF_KIND_DECL_TAG] = {4, 0},
        [BTF_KIND_ENUM64] = {0, 12},
    };

    return sizeof(*type) + sizes[btf_kind(type)].once +
           (size_t)sizes[btf_kind(type)].each * btf_vlen(type);
}

static bool index_next_type(struct btf_file *file)
{
    size_t at = file->next_offset;
    size_t end = file->header.hdr_len + file->header.type_off + file->header.type_len;
    const struct btf_type *type = at < end ? reach(file, at, sizeof(*type)) : NULL;

    if (!type || !reach(file, at, size_of(type)))
        return false;
    array_push(&file->offsets, at);
    file->next_offset += size_of(type);
    return true;
}

struct btf_file *btf_file_open(const char *path, struct btf_file *base)
{
    struct btf_file *file = xzalloc(sizeof(*file));
    struct stat status = {0};

    file->fd = open(path, O_RDONLY | O_CLOEXEC);
    fstat(file->fd, &status);
    file->size = status.st_size;
    file->bytes = mmap(NULL, file->size, PROT_READ, MAP_PRIVATE, file->fd, 0);
    if (file->bytes == MAP_FAILED) {
        file->bytes = xrealloc(NULL, file->size + 1);
        file->has_page = xzalloc(file->size / PAGE + 1);
    }

    const struct btf_header *header = reach(file, 0, sizeof(*header));
    if (!header || header->magic != BTF_MAGIC) {
        btf_file_close(file);
        return NULL;
    }
    file->header = *header;
    file->next_offset = header->hdr_len + header->type_off;
    file->base = base;
    while (base && index_next_type(base))
        continue;
    file->first_id = base ? base->first_id + base->offsets.count : 1;
    return file;
}

void btf_file_close(struct btf_file *file)
{
    if (file->has_page)
        free(file->bytes);
    else
        munmap(file->bytes, file->size);
    close_indirect(&file->fd);
    free(file->has_page);
    array_free(&file->offsets);
    free(file);
}

uint32_t btf_file_first_id(const struct btf_file *file)
{
    return file->first_id;
}

const struct btf_type *btf_file_type(struct btf_file *file, uint32_t id)
{
    if (id < file->first_id)
        return NULL;
    while (id - file->first_id >= file->offsets.count) {
        if (!index_next_type(file))
            return NULL;
    }
    return (const void *)(file->bytes + file->offsets.items[id - file->first_id]);
}

const char *btf_file_name(struct btf_file *file, uint32_t offset)
{
    if (file->base && offset < file->base->header.str_len)
        file = file->base;
    else if (file->base)
        offset -= file->base->header.str_len;

    size_t start = (size_t)file->header.hdr_len + file->header.str_off + offset;
    const char *part;

    for (size_t at = start; (part = reach(file, at, 1)); at += PAGE - at % PAGE) {
        if (memchr(part, '\0', MIN(PAGE - at % PAGE, file->size - at)))
            return file->bytes + start;
    }
    return NULL;
}
