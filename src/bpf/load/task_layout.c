#include "bpf/load/task_layout.h"

#include <bpf/btf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"
#include "probe/abi.h"
#include "probe/btf.h"

#define FEWEST_MEMBERS 64 /* a task has more, and few other structs do */
#define READ_SIZE 4096

/* The bytes that follow a type's own. */
static long size_after(const struct btf_type *type)
{
    static const struct {
        uint8_t once, each;
    } sizes[32] = {
        [BTF_KIND_INT] = {4, 0},      [BTF_KIND_ARRAY] = {12, 0}, [BTF_KIND_STRUCT] = {0, 12},
        [BTF_KIND_UNION] = {0, 12},   [BTF_KIND_ENUM] = {0, 8},   [BTF_KIND_FUNC_PROTO] = {0, 8},
        [BTF_KIND_DATASEC] = {0, 12}, [BTF_KIND_VAR] = {4, 0},    [BTF_KIND_DECL_TAG] = {4, 0},
        [BTF_KIND_ENUM64] = {0, 12},
    };

    return sizes[btf_kind(type)].once + sizes[btf_kind(type)].each * btf_vlen(type);
}

struct btf_file {
    int fd;
    size_t size;
    char *bytes; /* of which the first `present` are there */
    size_t present;
};

/* NULL past the end. The file is read only as far as is asked for, unless it is mapped. */
static const void *reach(struct btf_file *file, size_t offset, size_t size)
{
    while (file->present < offset + size) {
        ssize_t got =
            read(file->fd, file->bytes + file->present, MIN(file->size - file->present, READ_SIZE));
        if (got <= 0)
            return NULL;
        file->present += got;
    }
    return file->bytes + offset;
}

/* Cut short if it is long, and empty if it cannot be read. */
static struct short_text name_at(const struct btf_file *file, uint32_t offset)
{
    const struct btf_header *header = (const void *)file->bytes;
    struct short_text name = {0};

    if (pread(file->fd, name.text, sizeof(name.text) - 1,
              header->hdr_len + header->str_off + offset) < 0)
        return (struct short_text){0};
    return name;
}

/* The struct with that id, or with the id 0 that of a task. */
static const struct btf_type *find_struct(struct btf_file *file, uint32_t wanted_id)
{
    const struct btf_header *header = reach(file, 0, sizeof(*header));
    const struct btf_type *type;
    size_t at = header ? header->hdr_len + header->type_off : 0;

    for (size_t end = header ? at + header->type_len : 0, id = 1;
         at < end && (type = reach(file, at, sizeof(*type)));
         at += sizeof(*type) + size_after(type), id++) {
        if (wanted_id ? id == wanted_id
                      : btf_is_struct(type) && btf_vlen(type) > FEWEST_MEMBERS &&
                            strcmp(name_at(file, type->name_off).text, "task_struct") == 0)
            return btf_is_struct(type) ? reach(file, at, sizeof(*type) + size_after(type)) : NULL;
    }
    return NULL;
}

/* A task starts with its struct thread_info. */
static int32_t compat_offset(struct btf_file *file, const struct btf_type *task)
{
    const struct btf_type *info = task ? find_struct(file, btf_members(task)->type) : NULL;

    for (int i = 0; info && i < btf_vlen(info); i++) {
        if (strcmp(name_at(file, btf_members(info)[i].name_off).text, ABI_COMPAT_MEMBER) == 0)
            return (int32_t)btf_member_bit_offset(info, i) / 8;
    }
    return ABI_COMPAT_OFFSET;
}

static struct hp_task_layout read_layout(struct btf_file *file)
{
    const struct btf_type *task = find_struct(file, 0);
    struct hp_task_layout layout = {0};

    for (int i = 0; task && i < btf_vlen(task) && !task_layout_is_whole(&layout); i++) {
        struct short_text name = name_at(file, btf_members(task)[i].name_off);
        int32_t offset = (int32_t)btf_member_bit_offset(task, i) / 8;

        if (strcmp(name.text, "pid") == 0)
            layout.pid = offset;
        else if (strcmp(name.text, "tgid") == 0)
            layout.tgid = offset;
        else if (strcmp(name.text, "comm") == 0)
            layout.comm = offset;
    }
    layout.compat = compat_offset(file, task);
    return layout;
}

const struct hp_task_layout *task_layout(void)
{
    static struct hp_task_layout layout = {.compat = ABI_COMPAT_OFFSET};
    AUTO_CLOSE int fd = layout.pid ? -1 : open(KERNEL_BTF, O_RDONLY | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status))
        return &layout;

    /* Older kernels have the task near the start. Newer ones sort by name, but allow mapping. */
    size_t size = status.st_size;
    char *mapped = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    AUTO_FREE char *copy = mapped == MAP_FAILED ? xrealloc(NULL, size) : NULL;

    layout = read_layout(&(struct btf_file){fd, size, copy ?: mapped, copy ? 0 : size});
    if (!copy)
        munmap(mapped, size);
    return &layout;
}
