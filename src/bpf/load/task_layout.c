#include "bpf/load/task_layout.h"

#include <bpf/btf.h>
#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"
#include "probe/btf.h"

#define FEWEST_MEMBERS 64 /* a task has more, and few other structs do */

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

static bool is_named(FILE *file, const struct btf_header *header, uint32_t offset, const char *name)
{
    char text[sizeof("task_struct")];
    ssize_t size = (ssize_t)strlen(name) + 1;

    return pread(fileno(file), text, size, header->hdr_len + header->str_off + offset) == size &&
           memcmp(text, name, size) == 0;
}

static int find_offset(FILE *file)
{
    struct btf_header header;
    struct btf_type type;
    struct btf_member member;

    if (!fread(&header, sizeof(header), 1, file) ||
        fseek(file, header.hdr_len + header.type_off, SEEK_SET))
        return -1;
    for (long left = header.type_len; left > 0 && fread(&type, sizeof(type), 1, file);) {
        bool is_task = btf_is_struct(&type) && btf_vlen(&type) > FEWEST_MEMBERS &&
                       is_named(file, &header, type.name_off, "task_struct");

        for (int i = 0; is_task && i < btf_vlen(&type) && fread(&member, sizeof(member), 1, file);
             i++) {
            if (is_named(file, &header, member.name_off, "pid"))
                return BTF_MEMBER_BIT_OFFSET(member.offset) / 8;
        }
        /* Seeking would take a system call for each type. */
        for (long rest = size_after(&type); rest > 0; rest--)
            getc_unlocked(file);
        left -= (long)sizeof(type) + size_after(&type);
    }
    return -1;
}

int task_layout_pid_offset(void)
{
    FILE *file = fopen(KERNEL_BTF, "re");
    int offset = file ? find_offset(file) : -1;

    if (file)
        fclose(file);
    return offset >= 0 ? offset
                       : fail("cannot find a task's id in " KERNEL_BTF "; the kernel needs "
                              "CONFIG_DEBUG_INFO_BTF");
}
