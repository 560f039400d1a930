#include "symbols/jitdump.h"

#include "base/memory.h"

#define JITDUMP_MAGIC 0x4a695444 /* "JiTD" */
#define FLAG_PROCESSOR_CLOCK 1
#define LONGEST_NAME 4096

struct file_header {
    uint32_t magic, version, size, machine, reserved, pid;
    uint64_t time, flags;
};

enum record_type {
    CODE_LOAD,
    CODE_MOVE,
};

struct record_header {
    uint32_t type, size;
    uint64_t time;
};

union record_body {
    struct {
        uint32_t pid, tid;
        uint64_t mapped_at, start, size, index;
        char name[LONGEST_NAME]; /* and then the code */
    } load;
    struct {
        uint32_t pid, tid;
        uint64_t mapped_at, old_start, start, size, index;
    } move;
};

static void read_header(struct jitdump *dump, FILE *file)
{
    struct file_header header;

    if (fread(&header, sizeof(header), 1, file) != 1 || header.magic != JITDUMP_MAGIC ||
        header.size < sizeof(header))
        return;
    dump->position = header.size;
    dump->ignores_times |= header.flags & FLAG_PROCESSOR_CLOCK;
}

static void read_record(struct jitdump *dump, const struct record_header *header, FILE *file)
{
    const size_t name_offset = offsetof(union record_body, load.name);
    union record_body body;
    size_t size = fread(&body, 1, MIN(sizeof(body), header->size - sizeof(*header)), file);
    struct code_place code = {.time = dump->ignores_times ? 0 : header->time};

    if (header->type == CODE_LOAD && size > name_offset) {
        code.start = body.load.start;
        code.size = body.load.size;
        code_table_add(&dump->codes, code, body.load.name,
                       strnlen(body.load.name, size - name_offset));
    } else if (header->type == CODE_MOVE && size >= sizeof(body.move)) {
        const struct code *old = code_table_find(&dump->codes, body.move.old_start, UINT64_MAX);

        code.start = body.move.start;
        code.size = body.move.size;
        if (old)
            code_table_add(&dump->codes, code, old->name, strlen(old->name));
    }
}

void jitdump_read(struct jitdump *dump, FILE *file, off_t size)
{
    struct record_header header;

    if (!dump->position)
        read_header(dump, file);
    while (dump->position && fseeko(file, dump->position, SEEK_SET) == 0 &&
           fread(&header, sizeof(header), 1, file) == 1 && header.size >= sizeof(header) &&
           header.size <= size - dump->position) {
        if (header.type == CODE_LOAD || header.type == CODE_MOVE)
            read_record(dump, &header, file);
        dump->position += header.size;
    }
}
