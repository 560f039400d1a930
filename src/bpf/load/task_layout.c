#include "bpf/load/task_layout.h"

#include <bpf/btf.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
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

/* Cut short if it is long, and empty if it cannot be read. */
static struct short_text name_at(FILE *file, const struct btf_header *header, uint32_t offset)
{
    struct short_text name = {0};

    if (pread(fileno(file), name.text, sizeof(name.text) - 1,
              header->hdr_len + header->str_off + offset) < 0)
        return (struct short_text){0};
    return name;
}

static void read_members(FILE *file, const struct btf_header *header, int count,
                         struct hp_task_layout *layout)
{
    struct btf_member member;

    while (count-- && !task_layout_is_whole(layout) && fread(&member, sizeof(member), 1, file)) {
        struct short_text name = name_at(file, header, member.name_off);
        int32_t offset = BTF_MEMBER_BIT_OFFSET(member.offset) / 8;

        if (strcmp(name.text, "pid") == 0)
            layout->pid = offset;
        else if (strcmp(name.text, "tgid") == 0)
            layout->tgid = offset;
        else if (strcmp(name.text, "comm") == 0)
            layout->comm = offset;
    }
}

static void find_task(FILE *file, struct hp_task_layout *layout)
{
    struct btf_header header;
    struct btf_type type;

    if (!fread(&header, sizeof(header), 1, file) ||
        fseek(file, header.hdr_len + header.type_off, SEEK_SET))
        return;
    for (long left = header.type_len; left > 0 && fread(&type, sizeof(type), 1, file);) {
        if (btf_is_struct(&type) && btf_vlen(&type) > FEWEST_MEMBERS &&
            strcmp(name_at(file, &header, type.name_off).text, "task_struct") == 0) {
            read_members(file, &header, btf_vlen(&type), layout);
            return;
        }
        /* Seeking would take a system call for each type. */
        for (long rest = size_after(&type); rest > 0; rest--)
            getc_unlocked(file);
        left -= (long)sizeof(type) + size_after(&type);
    }
}

const struct hp_task_layout *task_layout(void)
{
    static struct hp_task_layout layout;
    FILE *file = layout.pid ? NULL : fopen(KERNEL_BTF, "re");

    if (file) {
        find_task(file, &layout);
        fclose(file);
    }
    return &layout;
}
